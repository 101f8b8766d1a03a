"""Which of a file's arrays is the data and which the label, which axis is which, and the types to store."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.layout import DATA_WORDS, LABEL_WORDS
from dataprep.core.errors import BadItemError, DataError, UsageError
from dataprep.core.model.arrays import DType
from dataprep.core.text import abridged

Arrays = dict[str, StoredArray]  # By field: data, and perhaps label.
DtypeOption = DType | Sequence[DType] | Mapping[str, DType] | None

_log = logging.getLogger("dataprep")
_CUSTOMARY_KEYS = {"data": (*DATA_WORDS, "nbody", "x"), "label": (*LABEL_WORDS, "hydro", "y")}
_DALI_DTYPES = (
    *(f"{kind}int{bits}" for kind in ("u", "") for bits in (8, 16, 32, 64)),
    "float16",
    "float32",
    "float64",
)
_MOST_CHANNELS = 32


def pick_arrays(arrays: list[StoredArray], file: str, keys: dict[str, str | None]) -> Arrays:
    """`keys` has the fields to look for in this file, the one it must supply first."""
    volumes = {array.key: array for array in arrays if len(array.shape) >= 3 or not array.key}
    if not volumes:
        raise BadItemError("not-a-volume", f"{file} holds no array of three or four dimensions")
    if "" in volumes:
        return {next(iter(keys)): volumes[""]}
    picked = {}
    for field, key in keys.items():
        if key is not None and key.strip("/") not in volumes:
            raise BadItemError("missing-key", f"{file} has no array {key!r}, only {abridged(volumes)}")
        if key is not None:
            picked[field] = volumes.pop(key.strip("/"))
    for field in [field for field in keys if field not in picked]:
        customary = [key for key in volumes if key.rpartition("/")[2].lower() in _CUSTOMARY_KEYS[field]]
        if len(customary) == 1:
            picked[field] = volumes.pop(customary[0])
    if (needed := next(iter(keys))) not in picked and len(volumes) == 1:
        picked[needed] = volumes.popitem()[1]
    if needed not in picked or (volumes and len(picked) < len(keys) and not any(keys.values())):
        raise DataError(
            f"It is unclear which arrays of {file} to convert: {abridged(array.key for array in arrays)}.",
            remedy="Choose with --data-key and --label-key.",
        )
    flat_labels = [each.key for each in arrays if len(each.shape) < 3 and each.key.lower() in _CUSTOMARY_KEYS["label"]]
    if volumes or flat_labels:
        _log.warning("Not converted from %s: %s.", file, abridged([*volumes, *flat_labels]))
    return {field: picked[field] for field in keys if field in picked}


def parse_axes(axes: str | None) -> str | None:
    if axes is None:
        return None
    letters = re.sub(r"[\s,]", "", axes).upper().translate(str.maketrans("ZYX", "DHW"))
    if sorted(letters) not in (sorted("DHW"), sorted("CDHW")):
        raise UsageError(f"axes must have D, H, W and perhaps C once each, as in CDHW or DHWC, not {axes!r}.")
    return letters


def axes_for(volumes: Sequence[Arrays], given: str | None) -> list[dict[str, str]]:
    """Each array's axes. What some volumes make plain holds for those that leave it open."""
    plain = {order for arrays in volumes if (order := _evident_order(arrays))}
    result = []
    for arrays in volumes:
        order = given or _evident_order(arrays) or (min(plain) if len(plain) == 1 else None)
        axes = {}
        for field, array in arrays.items():
            own = "DHWC" if array.channels_last and not given else order
            if len(array.shape) == 3:
                axes[field] = (own or "DHW").replace("C", "")
            elif own and "C" in own:
                axes[field] = own
            else:
                raise DataError(
                    f"{array.title} has the shape {array.shape}, and it is unclear which axis is the channels'.",
                    remedy="Give --axes CDHW or --axes DHWC.",
                )
        result.append(axes)
    return result


def _evident_order(arrays: Arrays) -> str | None:
    shapes = [array.shape for array in arrays.values() if len(array.shape) == 3 or not array.channels_last]
    spaces = {"CDHW": {shape[-3:] for shape in shapes}, "DHWC": {shape[:3] for shape in shapes}}
    if len(fitting := [order for order, seen in spaces.items() if len(seen) == 1]) == 1:
        return fitting[0]  # Only this way do data and label cover the same space.
    for first, *middle, last in (shape for shape in shapes if len(shape) == 4):
        # An end is the channels' if it is short, and the other end could pass for a side.
        for order, end, other in (("CDHW", first, last), ("DHWC", last, first)):
            if end < min(*middle, other, _MOST_CHANNELS + 1) and (2 * other > min(middle) or other > _MOST_CHANNELS):
                return order
    return None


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
