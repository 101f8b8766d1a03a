"""The header of a MetaImage: an .mha file, or an .mhd beside its values."""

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

_TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4", "LONG": "i4", "ULONG": "u4",
    "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8",
}  # fmt: skip
_SYNONYMS = {
    "Position": "Offset", "Origin": "Offset", "Rotation": "TransformMatrix", "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}  # fmt: skip


def read_metaimage(path: AnyPath, name: str) -> list[StoredArray]:
    fields = {}
    with path.open("rb") as file:
        for line in header_lines(file):
            key, _, value = (part.strip() for part in line.partition("="))
            fields[_SYNONYMS.get(key, key)] = value
            if key == "ElementDataFile":  # It ends the header.
                break
        end = file.tell()

    def is_set(key: str, default: str = "False") -> bool:
        return fields.get(key, default).upper().startswith(("T", "1"))

    sizes = [int(size) for size in required(fields, "DimSize").split()]
    if (count := len(sizes)) < 3:
        raise BadItemError("not-a-volume", f"{storable(name)} has only {count} axes of space")
    spelled = required(fields, "ElementType")
    if (code := _TYPES.get(spelled.removeprefix("MET_").removesuffix("_ARRAY"))) is None:
        raise unsupported(name, f"has values of the type {spelled}")
    if not is_set("BinaryData", "True"):
        raise unsupported(name, "has its values as text")
    spacing = numbers(fields.get("ElementSpacing", fields.get("ElementSize", "1 1 1")))[:3]
    directions = (
        np.reshape(numbers(fields["TransformMatrix"]), (count, -1)) if "TransformMatrix" in fields else np.eye(3)
    )
    affine = ras_affine(directions[:3, :3] * np.c_[spacing], numbers(fields.get("Offset", "0 0 0"))[:3], LPS)

    data = required(fields, "ElementDataFile")
    is_local, skipped = data.upper() == "LOCAL", int(fields.get("HeaderSize", 0))
    values = Values(
        None if is_local else data,
        skipped if skipped > 0 else end if is_local else 0,
        min(skipped, 0),
        "zlib" if is_set("CompressedData") else None,
        np.dtype((">" if is_set("BinaryDataByteOrderMSB") else "<") + code),
        [int(fields.get("ElementNumberOfChannels", 1)), *sizes],
        [1, 2, 3],
    )
    return flat_values(path, name, values, affine, "TransformMatrix" in fields or "Offset" in fields, "")
