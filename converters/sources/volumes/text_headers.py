"""What NRRD and MetaImage share: lines of text, and then the values, in the same file or another.

Their libraries read only whole volumes, only from local paths, and from any file that a header names. Both come out as
NIfTI does: X, Y, Z and any channels, with an affine into RAS.
"""

import math
import posixpath
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dataprep.converters.sources.volumes.arrays import FlatArray, StoredArray, flat_grain
from dataprep.converters.sources.volumes.grids import nifti_grid
from dataprep.core.errors import BadItemError
from dataprep.core.limits import MAX_VOLUME_HEADER_BYTES
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import storable

LPS = (-1, -1, 1)  # The signs that take it to RAS.


class Values(NamedTuple):
    """Where they lie, from `start` in `file` or in the header's own. `sizes` has the fastest axis first.

    `skip` is in unpacked bytes, and -1 puts the values at the file's end.
    """

    file: str | None
    start: int
    skip: int
    packing: str | None
    dtype: np.dtype[np.generic]
    sizes: list[int]
    space_axes: list[int]


def header_lines(file: IO[bytes]) -> Iterator[str]:
    while line := file.readline(MAX_VOLUME_HEADER_BYTES):
        if file.tell() >= MAX_VOLUME_HEADER_BYTES:
            raise ValueError(f"its header does not end within the limit of {MAX_VOLUME_HEADER_BYTES:,} bytes")
        yield line.decode(errors="surrogateescape").strip()


def numbers(text: str) -> list[float]:
    return [float(word) for word in re.findall(r"[^\s(),]+", text)]


def required(fields: dict[str, str], name: str) -> str:
    if name not in fields:
        raise ValueError(f"its header has no {name}")
    return fields[name]


def unsupported(name: str, what: str) -> BadItemError:
    return BadItemError(
        "unsupported", f"{storable(name)} {what}; save it as one file of raw or compressed binary values"
    )


def ras_affine(steps: ArrayLike, origin: ArrayLike, signs: tuple[int, ...]) -> list[list[float]]:
    """`steps` has a row for each axis of the array."""
    affine = np.eye(4)
    affine[:3] = np.nan_to_num(np.column_stack([np.transpose(steps), origin])) * np.array(signs)[:, None] + 0.0
    return [list(row) for row in affine.tolist()]


def flat_values(
    path: AnyPath, name: str, values: Values, affine: list[list[float]], is_placed: bool, unit: str
) -> list[StoredArray]:
    companions: tuple[str, ...] = ()
    if values.file is not None:
        relative = _within_folder(name, values.file)
        path, companions = path.parent / relative, (posixpath.join(posixpath.dirname(name), relative),)
        if not path.is_file():
            raise BadItemError(
                "missing-file", f"{storable(name)} has its values in {storable(relative)}, which is absent"
            )
    others = [axis for axis, size in enumerate(values.sizes) if axis not in values.space_axes and size != 1]
    axes = [*values.space_axes, *others]
    shape, order = tuple(values.sizes[axis] for axis in axes), tuple(map(axes.index, sorted(axes, reverse=True)))
    offset = values.skip if values.packing else _plain_offset(path.stat().st_size, values, shape)
    if offset < 0:
        raise unsupported(name, "is compressed, and has its values at its end")
    layout = (values.dtype, offset, True, values.packing, None, values.start, order)
    grid = nifti_grid(affine, is_placed, unit)
    grain = flat_grain(shape, True)
    return [
        FlatArray(path, name, "", shape, values.dtype, grain, *layout, grid=grid, affine=affine, companions=companions)
    ]


def _within_folder(name: str, file: str) -> str:
    if re.match(r"LIST\b|.*%.*d\S*(\s+-?\d+){2}", file):
        raise unsupported(name, "has its values in a list of files")
    relative = posixpath.normpath(file.replace("\\", "/"))
    if re.match(r"/|\.\.(/|$)|[A-Za-z]:", relative):
        problem = f"{storable(name)} has its values in {storable(file)}, outside its folder"
        raise BadItemError("outside-data", f"{problem}; put that file beside it, and correct the header")
    return relative


def _plain_offset(file_size: int, values: Values, shape: tuple[int, ...]) -> int:
    size = math.prod(shape) * values.dtype.itemsize
    offset = file_size - size if values.skip == -1 else values.start + values.skip
    if offset < values.start or file_size < offset + size:
        raise EOFError("it ends before its values do")
    # Nothing else would show that the header's sizes or type are wrong.
    if (surplus := file_size - offset - size) > 2 and surplus * max(shape) >= size:
        raise ValueError(f"it has {surplus:,} bytes more than its header says")
    return offset
