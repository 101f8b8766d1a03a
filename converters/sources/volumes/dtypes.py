"""The types to store."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.arrays import DType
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


def dtype_for(field: str, arrays: Sequence[StoredArray], given: dict[str, str]) -> str:
    """A type given for no field in particular leaves whole-number labels as they are, if they agree."""
    by_type: dict[str, list[str]] = {}
    for array in arrays:
        by_type.setdefault("uint8" if array.dtype == np.bool_ else array.dtype.name, []).append(array.title)
    usable = len(by_type) == 1 and min(by_type) in _DALI_DTYPES
    scaled = [array.title for array in arrays if field == "label" and array.scaling_error]
    if scaled and "label" not in given and "int" not in given.get("*", ""):
        warn(
            f"Labels that were saved with a slope may not be whole numbers: {abridged(scaled, 3)}. "
            "If they are classes, give --dtype label=uint8 or a wider type, and if not, --dtype label=float32."
        )
    keep = field == "label" and usable and "int" in min(by_type)
    if chosen := given.get(field) or (None if keep else given.get("*")):
        return chosen
    if not usable:
        raise DataError(
            f"The {field} is not of one type that DALI reads:",
            [f"{abridged(titles)} {'is' if len(titles) == 1 else 'are'} {name}" for name, titles in by_type.items()],
            "Cast it with --dtype, for example --dtype float32.",
        )
    return min(by_type)
