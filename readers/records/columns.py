"""From records to the columns of a batch."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Field, Record, Value
from dataprep.formats.features import Steps
from dataprep.indexers.split import Split
from dataprep.kinds.cards import spread
from dataprep.readers.outputs.base import aligned_zeros

_SURVEYED = 256


def surveyed_fields(split: Split) -> dict[str, Field]:
    """For records with no schema of their writer's: a key whose length never varies in a sample is taken as fixed."""
    positions = spread(len(split), _SURVEYED)
    forms: dict[str, list[tuple[str, int]]] = {}
    sequences, grids = set[str](), dict[str, set[tuple[int, ...]]]()
    with split.announcing() as announce:
        announce(positions)
        for position in positions:
            for key, value in split[position].items():
                forms.setdefault(key, []).append((dtype_of(value), len(value) if _is_list(value) else 1))
                if isinstance(value, Steps):
                    sequences.add(key)
                elif isinstance(value, np.ndarray) and value.ndim > 1:
                    grids.setdefault(key, set()).add(value.shape)
    fields = {}
    for key, seen in forms.items():
        (dtype, length), varies = max(seen, key=lambda form: form[1]), len(set(seen)) > 1 or "object/" in key
        shape: tuple[int | None, ...] = (None,) if varies or not length else () if length == 1 else (length,)
        if key in grids:
            shape = tuple(sides[0] if len(set(sides)) == 1 else None for sides in zip_longest(*grids[key]))
        is_optional = len(seen) < len(positions)
        fields[key] = Field(key, dtype, (None, None) if key in sequences else shape, optional=is_optional)
    return fields


def with_typed_numbers(record: Record, fields: Mapping[str, Field]) -> Record:
    """A key that always has one value gives that value, and a number is of its stored type."""
    for key, value in record.items():
        if key not in fields or fields[key].shape:
            continue
        if _is_list(value) and len(value) == 1:
            record[key] = value[0]
        elif isinstance(value, int | float | complex) and fields[key].dtype not in ("bytes", "str"):
            record[key] = np.dtype(fields[key].dtype).type(value)
    return record


def dtype_of(value: Value) -> str:
    if isinstance(value, Steps):
        return dtype_of(next((step for step in value if len(step)), []))
    first = next(iter(value), b"") if isinstance(value, list) else value
    return "str" if isinstance(first, str) else "bytes" if isinstance(first, bytes) else np.asarray(value).dtype.name


def column(values: Sequence[Value], field: Field | None, float_type: str | None) -> Array | list[Value]:
    """Numbers of one shape are stacked, unless their `field` says that the shape varies or that they may be absent."""
    arrays = [_as_array(value, float_type) for value in values]
    varies = field is not None and (field.optional or None in field.shape)
    if varies or not all(isinstance(each, np.ndarray) and each.shape == np.shape(arrays[0]) for each in arrays):
        # Copies, so that each is the caller's to change.
        return [np.array(each) if isinstance(each, np.ndarray) else each for each in arrays]
    dtype = np.result_type(*{each.dtype for each in arrays})
    return np.stack(arrays, out=aligned_zeros((len(arrays), *arrays[0].shape), dtype.name))


def _as_array(value: Value, float_type: str | None) -> Value:
    """What is not numbers comes back as it is."""
    if isinstance(value, Steps):
        return [_as_array(step.copy(), float_type) for step in value]
    if isinstance(value, list | tuple) and not (
        value and all(isinstance(each, int | float | np.number) for each in value)
    ):
        return list(value)
    if not (isinstance(value, int | float | complex | list | tuple) or hasattr(value, "__array__")):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        return array.tolist()
    return array.astype(float_type, copy=False) if float_type and array.dtype.kind == "f" else array


def _is_list(value: object) -> bool:
    return isinstance(value, list | np.ndarray)
