"""The header of an NRRD file, as 3D Slicer, ITK and pynrrd write it."""

import re

import numpy as np

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.text_headers import (
    LPS,
    Values,
    flat_values,
    header_lines,
    numbers,
    ras_affine,
    required,
    unsupported,
)
from dataprep.core.errors import BadItemError
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import storable

_C_TYPES = {
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "longlong": "int64",
    "float": "float32",
    "double": "float64",
}
_PACKINGS = {"raw": None, "gzip": "gzip", "gz": "gzip", "bzip2": "bzip2", "bz2": "bzip2"}
_SIGNS = {"ras": (1, 1, 1), "las": (-1, 1, 1)}  # ITK takes any other space for LPS.
_DOMAINS = ("domain", "space", "???", "none")


def read_nrrd(path: AnyPath, name: str) -> list[StoredArray]:
    fields = {}
    with path.open("rb") as file:
        lines = header_lines(file)
        if not next(lines, "").startswith("NRRD000"):
            raise ValueError("it does not start as an NRRD file does")
        for line in iter(lambda: next(lines, ""), ""):
            if match := re.fullmatch(r"([A-Za-z ]+):(?!=)\s*(.*)", line):
                fields[match[1].replace(" ", "").lower()] = match[2]
        start = 0 if "datafile" in fields else file.tell()
    if (encoding := required(fields, "encoding").lower()) not in _PACKINGS:
        raise unsupported(name, f"has the encoding {encoding}")
    if int(fields.get("lineskip", 0)):
        raise unsupported(name, "has lines to skip")
    sizes = [int(size) for size in required(fields, "sizes").split()]
    steps = re.findall(r"\([^)]*\)|none", fields.get("spacedirections", ""))
    space = _space_axes(fields, steps, len(sizes))
    if len(space) < 3:
        raise BadItemError("not-a-volume", f"{storable(name)} has only {len(space)} axes of space")
    if steps:
        vectors = [numbers(steps[axis])[:3] for axis in space]
    else:
        spacings = np.nan_to_num(numbers(fields.get("spacings", "1 " * len(sizes))), nan=1)
        vectors = np.diag(spacings[space]).tolist()
    system = fields.get("space", "").lower()
    signs = _SIGNS.get(("".join(word[:1] for word in system.split("-")) if "-" in system else system)[:3], LPS)
    affine = ras_affine(vectors, numbers(fields.get("spaceorigin", "0 0 0"))[:3], signs)
    unit = re.search(r'"([^"]+)"', fields.get("spaceunits", fields.get("units", "")))
    skip = int(fields.get("byteskip", 0))
    values = Values(fields.get("datafile"), start, skip, _PACKINGS[encoding], _dtype(fields, name), sizes, space)
    return flat_values(path, name, values, affine, bool(steps), unit[1] if unit else "")


def _space_axes(fields: dict[str, str], steps: list[str], count: int) -> list[int]:
    """A fourth is time, as in NIfTI."""
    if steps:
        return [axis for axis, step in enumerate(steps) if step != "none"][:3]
    kinds = fields.get("kinds", "domain " * count).lower().split()
    return [axis for axis, kind in enumerate(kinds) if kind in _DOMAINS][:3]


def _dtype(fields: dict[str, str], name: str) -> np.dtype[np.generic]:
    spelled = required(fields, "type").lower()
    plain = re.sub(r"^(unsigned|signed|u) ?|_t$|(?<=short) int|(?<=long) int| ", "", spelled)
    if not re.fullmatch(r"int(8|16|32|64)|float(32|64)", plain := _C_TYPES.get(plain, plain)):
        raise unsupported(name, f"has values of the type {spelled}")
    dtype = np.dtype(f"u{plain}" if spelled.startswith("u") else plain)
    return dtype.newbyteorder(">" if dtype.itemsize > 1 and required(fields, "endian").lower() == "big" else "<")
