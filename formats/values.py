"""Between feature lists and the values that users give and get: scalars, text, lists and NumPy arrays.

A feature is a flat list of one of a few types. What that cannot say goes under a second key: `KEY/shape` for an
array of several axes, and `KEY/float64` for the exact values of floats that the list holds rounded.
"""

from collections.abc import Collection

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Field, Record, Schema, Value
from dataprep.formats.base import DamagedRecordError
from dataprep.formats.features import Feature, FeatureCodec, Run, Steps
from dataprep.formats.spelling import CUSTOMARY_SCALARS

SHAPE, EXACT = "/shape", "/float64"

_LIST = (None,)


def encode_typed(codec: FeatureCodec, schema: Schema, record: Record) -> bytes:
    lists = typed_lists(codec, schema, record)
    return codec.encode(Schema(tuple(lists)), {field.name: values for field, values in lists.items()})


def typed_lists(codec: FeatureCodec, schema: Schema, record: Record) -> dict[Field, object]:
    """The feature lists that carry a record's values. An optional field with no value is left out."""
    lists: dict[Field, object] = {}
    for field in schema.fields:
        if (value := record.get(field.name) if field.optional else record[field.name]) is None:
            continue
        if codec.holds_as_it_is(field) and _is_plain(field, value):
            lists[field] = value
            continue
        carrier = Field(field.name, codec.carrier(field), _LIST)
        if field.dtype in ("bytes", "str"):
            texts = value if field.shape else [value]
            lists[carrier] = [text.encode() for text in texts] if field.dtype == "str" else texts
            continue
        array = np.asarray(value, np.dtype(field.dtype).newbyteorder("<"))
        lists[carrier] = [array.tobytes()] if carrier.dtype == "bytes" else _as_run(array, carrier.dtype)
        if (field.dtype, carrier.dtype) == ("float64", "float32"):
            lists[Field(field.name + EXACT, "bytes", _LIST)] = [array.tobytes()]
        if array.ndim > 1:
            lists[Field(field.name + SHAPE, "int64", _LIST)] = array.shape
    return lists


def _is_plain(field: Field, value: Value) -> bool:
    """Such values are most of an image's record, and would take several times as long through NumPy."""
    if field.shape:
        return type(value) is list and not value
    return field.dtype == "bytes" or (type(value) is int and "int" in field.dtype and abs(value) < 2**31)


class RecordDecoder:
    def __init__(self, codec: FeatureCodec, schema: Schema | None) -> None:
        self._codec, fields = codec, schema.fields if schema else ()
        self._scalars = frozenset(field.name for field in fields if not field.shape) if schema else CUSTOMARY_SCALARS
        self._typed = [field for field in fields if not codec.holds_as_it_is(field)]

    def __call__(self, payload: bytes | memoryview, keys: Collection[str] | None = None) -> Record:
        if keys is not None and self._typed:
            keys = {*keys, *(each.name + end for each in self._typed if each.name in keys for end in (SHAPE, EXACT))}
        record: Record = {}
        for key, feature in self._codec.decode(payload, keys, runs=True).items():
            if feature.values and type(feature.values[0]) is Run:
                record[key] = _from_run(feature)
            elif key in self._scalars and len(feature.values) == 1:
                record[key] = feature.values[0]
            else:
                record[key] = _values(feature)
        if keys is None or len(record) < len(keys):
            for key, steps in self._codec.feature_lists(payload).items():
                if keys is None or key in keys:
                    record[key] = Steps(map(_values, steps))
        for field in self._typed:
            try:
                if field.name in record:
                    record[field.name] = self._restored(field, record)
            except (KeyError, TypeError, ValueError, AttributeError):
                raise DamagedRecordError(f"its {field.name} is not stored as {field.dtype} {field.shape} is") from None
        return record

    def _restored(self, field: Field, record: Record) -> Value:
        value, carrier = record[field.name], self._codec.carrier(field)
        if field.dtype == "str":
            return [text.decode() for text in value] if field.shape else str(value, "utf-8")
        if (field.dtype, carrier) == ("float64", "float32"):
            value, carrier = record.pop(field.name + EXACT), "bytes"
        if carrier == "bytes":
            [memory] = value if isinstance(value, list) else [value]
            value = np.frombuffer(memory, np.dtype(field.dtype).newbyteorder("<"))
        array = np.asarray(value).astype(field.dtype)
        if len(field.shape) > 1:
            return array.reshape(record.pop(field.name + SHAPE))
        return array if field.shape else array.item()


def _values(feature: Feature) -> Value:
    return feature.values if feature.dtype in ("bytes", None) else np.array(feature.values, feature.dtype)


def _as_run(array: Array, dtype: str) -> Run:
    with np.errstate(over="ignore"):
        flat = array.reshape(-1).astype(np.dtype(dtype).newbyteorder("<"))
    if "float" in dtype or not flat.size:
        return Run(flat.tobytes())
    # Varints: seven bits to a byte, lowest first, with the top bit set where more follow.
    words = flat.astype(np.int64).view(np.uint64)
    groups = words[:, None] >> np.arange(0, max(1, int(words.max()).bit_length()), 7, dtype=np.uint64)
    needed = groups != 0
    needed[:, 0] = True
    return Run((groups.astype(np.uint8) & 127 | (groups > 127).view(np.uint8) << 7)[needed].tobytes())


def _from_run(feature: Feature) -> Array:
    dtype, data = np.dtype(feature.dtype), np.frombuffer(feature.values[0], np.uint8)
    if dtype.kind == "f":
        if len(data) % dtype.itemsize:
            raise DamagedRecordError("a list of floats ends inside a number")
        return data.view(dtype.newbyteorder("<")).astype(dtype)
    ends = np.flatnonzero(data < 128) + 1
    lengths = np.diff(ends, prepend=0)
    if data[-1] > 127 or lengths.max() > 10:
        raise DamagedRecordError("the payload is not a feature map: a number is cut off")
    shifts = 7 * (np.arange(len(data)) - (ends - lengths).repeat(lengths)).astype(np.uint64)
    numbers: Array = np.bitwise_or.reduceat((data & 127).astype(np.uint64) << shifts, ends - lengths).astype(dtype)
    return numbers
