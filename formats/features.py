"""The protobuf feature map that both tf.train.Example and OFRecord are made of.

Written by hand because the protobuf library would copy each image several times, order keys
differently from release to release, and clash with the versions that the frameworks pin.

    map      = entry*               entry   = field 1 (key), field 2 (feature)
    feature  = one list, whose field number gives its type
    list     = field 1, once per bytes value, or one packed run of numbers

An Example has its map in field 1. A SequenceExample has a second map in field 2, whose entries hold a feature per step.
"""

import re
import struct
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from dataprep.core.model.schema import Field, Record, Schema
from dataprep.formats.base import DamagedRecordError

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_FIXED_SIZES = {_FIXED64: 8, _FIXED32: 4}
_FLOAT_CODES = {"float32": ("f", _FIXED32), "float64": ("d", _FIXED64)}
_ONE_BYTE = [bytes([number]) for number in range(128)]
_SHORT_BYTES = 128
_HEAD_BYTES = 400
_LONG_RUN_BYTES = 256
_WRAPPER = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f]")
_TEXT_ENTRY_BYTES = 10  # Five tags, each with a length of one byte.
_MASK64 = (1 << 64) - 1
_FEATURE_LISTS, _LIST_PREFIX = 2, "feature_lists/"


class Feature(NamedTuple):
    """A typed list. `dtype` is None for a feature with no type set."""

    dtype: str | None
    values: list[Any]


class ShapedFeature(Feature):
    """A value from another container, where it is known how many `axes` it has."""

    axes = 0


class Run(bytes):
    """A list of numbers as it lies in the payload. NumPy makes and reads a long one far faster than a loop does."""


class Steps(list[Any]):
    """One feature list of a SequenceExample: the values of each step."""


class FeatureCodec:
    """`kinds` gives each type's field number. `wrapped` nests the map one level deeper, as Example does."""

    def __init__(self, kinds: dict[str, int], wrapped: bool) -> None:
        self._tags = {dtype: bytes([number << 3 | _DELIMITED]) for dtype, number in kinds.items()}
        self._dtypes = {number: dtype for dtype, number in kinds.items()}
        self._wrapped = wrapped
        # Most entries, such as labels, sizes and empty lists, repeat from record to record.
        self._short_entry = lru_cache(1 << 14)(lambda name, dtype, *values: b"".join(self._entry(name, dtype, values)))

    def holds_as_it_is(self, field: Field) -> bool:
        return field.dtype in self._tags and len(field.shape) <= 1

    def carrier(self, field: Field) -> str:
        """The type of list that holds a field's values. For an array of numbers, `bytes` means its memory."""
        if field.dtype in self._tags:
            return field.dtype
        if field.dtype == "float64" and field.shape in ((), (None,)):  # What Python's floats become.
            return "float32"
        if field.shape or field.dtype == "str" or "complex" in field.dtype:
            return "bytes"
        return "float32" if "float" in field.dtype else "int64"

    def encode(self, schema: Schema, record: Record) -> bytes:
        """Every key of the schema, in its order. An empty list keeps its type."""
        chunks = [b""]
        for field in schema.fields:
            value = record[field.name]
            if field.shape and len(value):
                chunks += self._entry(field.name, field.dtype, value)
            elif field.shape:
                chunks.append(self._short_entry(field.name, field.dtype))
            elif type(value) is int or (type(value) is bytes and len(value) < _SHORT_BYTES):
                chunks.append(self._short_entry(field.name, field.dtype, value))
            else:
                chunks += self._entry(field.name, field.dtype, (value,))
        if self._wrapped:
            chunks[0] = b"\n" + _varint(sum(map(len, chunks)))
        return b"".join(chunks)

    def _entry(self, name: str, dtype: str, values: Sequence[Any]) -> list[bytes]:
        """In pieces, so that an image is copied only once, when the whole record is joined."""
        body = _encode_list(dtype, values)
        size, key = sum(map(len, body)), _key_bytes(name)
        list_head = self._tags[dtype] + _varint(size)
        head = key + _varint(len(list_head) + size) + list_head
        return [b"\n" + _varint(len(head) + size) + head, *body]

    def decode(
        self, payload: bytes | memoryview, keys: Collection[str] | None = None, runs: bool = False
    ) -> dict[str, Feature]:
        """All features, or those in `keys`. The last of a repeated key wins. With `runs`, a long list is one Run."""
        return {
            key: self._decode_feature(payload, start, end, runs)
            for key, start, end in self._entries(payload)
            if keys is None or key in keys
        }

    def holds_more(self, payload: bytes | memoryview) -> bool:
        """Whether there is anything beside the feature map, as in a SequenceExample."""
        return any(number != 1 for number, *_ in _fields(payload, 0, len(payload)))

    def feature_lists(self, payload: bytes | memoryview) -> dict[str, list[Feature]]:
        """A SequenceExample's lists, with a feature per step. One that has a feature's name gets a prefix."""
        if not self._wrapped or (payload[:1] == b"\n" and sum(_read_varint(payload, 1, len(payload))) == len(payload)):
            return {}
        taken = {key for key, _, _ in self._entries(payload)}
        return {
            (_LIST_PREFIX + key if key in taken else key): [
                self._decode_feature(payload, *step) for step in _submessages(payload, start, end)
            ]
            for key, start, end in self._entries(payload, _FEATURE_LISTS)
        }

    def first_values(self, payload: bytes | memoryview, keys: Sequence[str]) -> list[Any]:
        """The first value of each key, or None. Stops reading once it has seen them all."""
        found = self._leading_texts(payload, keys)
        for key, start, end in self._entries(payload) if len(found) < len(keys) else ():
            if key in keys:
                found[key] = next(iter(self._decode_feature(payload, start, end).values), None)
                if len(found) == len(keys):
                    break
        return [found.get(key) for key in keys]

    def _leading_texts(self, payload: bytes | memoryview, keys: Sequence[str]) -> dict[str, Any]:
        """Our records start with their ids, each one short text. Taking those directly halves the cost of verify."""
        head, found, starts = bytes(payload[:_HEAD_BYTES]), dict[str, Any](), _text_entry_starts(tuple(keys))
        at = match.end() if self._wrapped and (match := _WRAPPER.match(head)) else 0
        for _ in keys:
            text = at + _TEXT_ENTRY_BYTES + (head[at + 3] if at + 3 < len(head) else 0)
            if (start := starts.get(head[at:text])) is None or (at := text + start[1]) > len(head):
                break
            found[start[0]] = head[text:at]
        return found

    def _entries(self, data: bytes | memoryview, field: int = 1) -> Iterator[tuple[str, int, int]]:
        whole = (0, len(data))
        for span in _submessages(data, *whole, field) if self._wrapped else [whole]:
            for entry in _submessages(data, *span):
                key, start, end = _plain_entry(data, *entry) or _any_entry(data, *entry)
                try:
                    yield str(key, "utf-8"), start, end
                except UnicodeDecodeError:
                    raise DamagedRecordError("a key is not UTF-8 text") from None

    def _decode_feature(self, data: bytes | memoryview, start: int, end: int, runs: bool = False) -> Feature:
        feature = Feature(None, [])
        if runs and end - start > _LONG_RUN_BYTES and (whole := self._as_one_run(data, start, end)):
            return whole
        for number, wire, list_start, list_end in _fields(data, start, end):
            if wire == _DELIMITED and (dtype := self._dtypes.get(number)):
                if dtype != feature.dtype:
                    feature = Feature(dtype, [])
                feature.values.extend(_decode_list(dtype, data, list_start, list_end))
        return feature

    def _as_one_run(self, data: bytes | memoryview, start: int, end: int) -> Feature | None:
        number, wire, at, stop = next(_fields(data, start, end))
        if (dtype := self._dtypes.get(number, "bytes")) == "bytes" or wire != _DELIMITED or not at < stop == end:
            return None
        number, wire, at, stop = next(_fields(data, at, stop))
        return Feature(dtype, [Run(data[at:stop])]) if (number, wire, stop) == (1, _DELIMITED, end) else None


def _varint(number: int) -> bytes:
    if number < 128:
        return _ONE_BYTE[number]
    if number < 16384:
        return bytes((number & 127 | 128, number >> 7))
    groups = bytearray()
    while number >= 128:
        groups.append(number & 127 | 128)
        number >>= 7
    groups.append(number)
    return bytes(groups)


@lru_cache(1024)
def _key_bytes(name: str) -> bytes:
    """An entry's key, and the tag of the feature after it."""
    return b"\n%b%b\x12" % (_varint(len(name.encode())), name.encode())


@lru_cache(16)
def _text_entry_starts(keys: tuple[str, ...]) -> dict[bytes, tuple[str, int]]:
    """Every way in which a short entry with one text can start, with its key and the size of the text."""
    return {
        bytes((0x0A, len(start) + size + 5)) + start + bytes((size + 4, 0x0A, size + 2, 0x0A, size)): (key, size)
        for key in keys
        for start in [_key_bytes(key)]
        for size in range(128 - len(start) - 5)
    }


def _encode_list(dtype: str, values: Sequence[Any]) -> list[bytes]:
    if dtype == "bytes":
        return [chunk for value in values for chunk in (b"\n" + _varint(len(value)), value)]
    if not len(values):
        return []
    if type(values) is Run:
        return [b"\n" + _varint(len(values)), values]
    if dtype in _FLOAT_CODES:
        run = struct.pack(f"<{len(values)}{_FLOAT_CODES[dtype][0]}", *values)
    elif type(values) is list and type(values[0]) is int and 0 <= min(values) <= max(values) < 128:
        run = bytes(values)
    else:
        run = b"".join([_varint(int(value) & _MASK64) for value in values])
    return [b"\n%b%b" % (_varint(len(run)), run)]


def _decode_list(dtype: str, data: bytes | memoryview, start: int, end: int) -> Iterator[Any]:
    for number, wire, at, stop in _fields(data, start, end):
        if number != 1:
            continue
        if dtype == "bytes":
            if wire == _DELIMITED:
                yield bytes(data[at:stop])
        elif dtype in _FLOAT_CODES:
            code, unpacked_wire = _FLOAT_CODES[dtype]
            if wire in (_DELIMITED, unpacked_wire):
                count, rest = divmod(stop - at, _FIXED_SIZES[unpacked_wire])
                if rest:
                    raise DamagedRecordError("a list of floats ends inside a number")
                yield from struct.unpack_from(f"<{count}{code}", data, at)
        elif wire in (_DELIMITED, _VARINT):
            sign = 1 << (31 if dtype == "int32" else 63)
            while at < stop:
                value, at = _read_varint(data, at, stop)
                yield (value & (sign - 1)) - (value & sign)


def _read_varint(data: bytes | memoryview, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < 70:
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
        shift += 7
    raise DamagedRecordError("the payload is not a feature map: a number is cut off")


def _plain_entry(data: bytes | memoryview, at: int, end: int) -> tuple[bytes | memoryview, int, int] | None:
    """A short key and then its feature, as every writer has it. Reading that directly halves a record's cost."""
    if end - at < 4 or data[at] != 0x0A or data[at + 1] > 127:
        return None
    key_end = at + 2 + data[at + 1]
    if key_end + 2 > end or data[key_end] != 0x12:
        return None
    size, start = (data[key_end + 1], key_end + 2) if data[key_end + 1] < 128 else _read_varint(data, key_end + 1, end)
    return (data[at + 2 : key_end], start, end) if start + size == end else None


def _any_entry(data: bytes | memoryview, at: int, end: int) -> tuple[bytes | memoryview, int, int]:
    spans = {number: (start, stop) for number, wire, start, stop in _fields(data, at, end) if wire == _DELIMITED}
    return data[slice(*spans.get(1, (0, 0)))], *spans.get(2, (0, 0))


def _submessages(data: bytes | memoryview, start: int, end: int, field: int = 1) -> Iterator[tuple[int, int]]:
    for number, wire, at, stop in _fields(data, start, end):
        if number == field and wire == _DELIMITED:
            yield at, stop


def _fields(data: bytes | memoryview, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, wire type, and the start and end of its value."""
    while at < end:
        tag = data[at]
        if tag < 128:
            at += 1
        else:
            tag, at = _read_varint(data, at, end)
        wire = tag & 7
        if wire == _DELIMITED:
            size, at = _read_varint(data, at, end)
        elif wire == _VARINT:
            size = _read_varint(data, at, end)[1] - at
        else:
            size = _FIXED_SIZES.get(wire, end)
        if tag < 8 or at + size > end:
            raise DamagedRecordError("the payload is not a feature map: a field overruns its message")
        yield tag >> 3, wire, at, at + size
        at += size
