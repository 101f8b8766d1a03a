"""One schema for old and new records."""

import msgspec

from dataprep.core.errors import DataError
from dataprep.core.model.schema import Field, Schema


def grown_schema(split: str, old: Schema, new: Schema) -> Schema:
    """The old one, but for names in npy, which may get longer."""
    fields, others = {field.name: field for field in old.fields}, {field.name: field for field in new.fields}
    problems = [f"they lack {name}" for name, field in fields.items() if name not in others and not field.optional]
    for name, field in others.items():
        if (known := fields.get(name)) is None:
            problems.append(f"they have {name}, which the old ones lack")
        elif _width(known) and _width(field):
            fields[name] = msgspec.structs.replace(known, dtype=max(known, field, key=_width).dtype)
        elif not _fits(field, known):
            problems.append(f"{name} is {field.dtype} {field.shape}, and was {known.dtype} {known.shape}")
    if problems:
        raise DataError(
            f"The new records of {split} would differ from the old:",
            problems,
            "Give the new data the form of the old, or convert all of it again with --overwrite.",
        )
    return msgspec.structs.replace(old, fields=tuple(fields.values()))


def _width(field: Field) -> int:
    return int(field.dtype[1:]) if field.dtype[0] == "S" else 0


def _fits(new: Field, old: Field) -> bool:
    """A table's column may have whole numbers only among the new rows."""
    is_widened = (new.dtype, old.dtype) == ("int64", "float64") and len(old.shape) < 2
    sides = zip(old.shape, new.shape, strict=False)
    return (
        (new.dtype == old.dtype or is_widened)
        and len(new.shape) == len(old.shape)
        and all(known in (None, side) for known, side in sides)
        and (old.optional or not new.optional)
    )
