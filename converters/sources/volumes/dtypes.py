"""The types to store."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.arrays import DType
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged

DtypeOption = DType | Sequence[DType] | Mapping[str, DType] | None

_DALI_DTYPES = (
    *(f"{kind}int{bits}" for kind in ("u", "") for bits in (8, 16, 32, 64)),
    "float16",
    "float32",
    "float64",
)


def parse_dtypes(option: DtypeOption) -> dict[str, str]:
    """By field, with `*` for a type that was given with none."""
    values = option if isinstance(option, list | tuple | Mapping) else [] if option is None else [option]
    pairs = (
        values.items()
        if isinstance(values, Mapping)
        else [value.split("=", 1) if isinstance(value, str) and "=" in value else ("*", value) for value in values]
    )
    dtypes = {}
    for field, value in pairs:
        try:
            dtypes[field] = np.dtype(cast(DType, value)).name
        except (TypeError, ValueError, SyntaxError):
            dtypes[field] = ""
        if field not in ("*", "data", "label") or dtypes[field] not in _DALI_DTYPES:
            raise UsageError(f"dtype must be [data=|label=] one of {', '.join(_DALI_DTYPES)}, not {value!r}.")
    return dict(sorted(dtypes.items()))


def dtypes_for(
    fields: Mapping[str, Sequence[StoredArray]], given: dict[str, str], classes: Sequence[ClassEntry]
) -> dict[str, str]:
    """A type given for no field in particular leaves whole-number labels as they are, if they agree."""
    _warn_of_slopes(fields.get("label", ()), given)
    chosen, unusable = {}, {}
    for field, arrays in fields.items():
        by_type: dict[str, list[str]] = {}
        for array in arrays:
            by_type.setdefault("uint8" if array.dtype == np.bool_ else array.dtype.name, []).append(array.title)
        own = min(by_type) if len(by_type) == 1 and min(by_type) in _DALI_DTYPES else ""
        if len(by_type) > 1 and "*" not in given and (classes or any(array.channel_names for array in arrays)):
            own = _common_type(field, by_type, classes)
        if dtype := given.get(field) or (own if field == "label" and "int" in own else given.get("*", own)):
            chosen[field] = dtype
        else:
            unusable[field] = by_type
        if field == "label" and "label" not in given and "float" in dtype and (whole := _whole_type(by_type)):
            warn(f"The labels are of several types, and become {dtype}. For classes, add --dtype label={whole}.")
        elif field == "label" and "label" not in given and "float" in dtype and classes:
            warn(f"The labels hold classes, and are stored as {dtype}. Add --dtype label={_class_type(classes)}.")
    if unusable:
        types = {field: (field == "label" and _whole_type(own)) or "float32" for field, own in unusable.items()}
        raise DataError(
            f"The {' and the '.join(unusable)} {'are' if len(unusable) > 1 else 'is'} not of one type that DALI reads:",
            [
                f"{abridged(titles)} {'is' if len(titles) == 1 else 'are'} {name}"
                for by_type in unusable.values()
                for name, titles in by_type.items()
            ],
            f"Cast with {' '.join(f'--dtype {field}={dtype}' for field, dtype in types.items())}, for example.",
        )
    return chosen


def _common_type(field: str, names: Iterable[str], classes: Sequence[ClassEntry]) -> str:
    """The standard datasets mix types, and say enough of their values to choose one. No cast may change a value."""
    if field == "label":
        return _class_type(classes) if classes else ""
    return common if (common := np.result_type(*names).name) in _DALI_DTYPES else ""


def _class_type(classes: Sequence[ClassEntry]) -> str:
    return np.min_scalar_type(max(entry.label for entry in classes)).name


def _whole_type(names: Iterable[str]) -> str | None:
    """One that holds all the integer types among these, if there are any."""
    if not (whole := [name for name in names if "int" in name]):
        return None
    return common.name if (common := np.result_type(*whole)).kind in "iu" else "int64"


def _warn_of_slopes(labels: Sequence[StoredArray], given: dict[str, str]) -> None:
    scaled = [array.title for array in labels if array.scaling_error]
    if scaled and "label" not in given and "int" not in given.get("*", ""):
        warn(
            f"Labels that were saved with a slope may not be whole numbers: {abridged(scaled, 3)}. "
            "If they are classes, give --dtype label=uint8 or a wider type, and if not, --dtype label=float32."
        )
