"""From one container of records to another. Records of images get the keys, types and labels that each expects."""

import dataclasses
import hashlib
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.imaging.images import ImagePolicy, prepare_image
from dataprep.core.model.ledger import Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Field, Record, Schema, Value
from dataprep.formats.base import Encoded
from dataprep.formats.features import Steps
from dataprep.formats.framed import FramedFormat
from dataprep.formats.records import Decoder
from dataprep.formats.registry import FRAMED_FORMATS, RECORD_FORMATS
from dataprep.formats.spelling import COLUMN_PREFIX, Conventions, plain_key
from dataprep.formats.values import typed_lists
from dataprep.formats.webdataset.fields import KEY
from dataprep.kinds.classification import position_field
from dataprep.kinds.key_maps import KeyMap
from dataprep.kinds.keys import UNLABELLED
from dataprep.kinds.kind import Kind


@dataclass(frozen=True)
class Translation:
    """With `respells`, keys follow each side's conventions. With `positions`, the position key is ours to add or drop.

    `typed` records were written from their schema, so they are decoded and encoded by it, and no value changes.
    With `has_columns`, so are the columns of a table among the other keys. A `view` gives another writer's records
    our keys first. `old_schema` describes records as that shows them, and `stored_schema` as they lie, if it is known.
    """

    source: str
    target: str
    respells: bool
    label_keys: tuple[str, ...]
    positions: bool
    typed: bool
    has_columns: bool
    old_schema: Schema | None = None
    stored_schema: Schema | None = None
    view: KeyMap | None = None

    @classmethod
    def of(cls, kind: Kind, source: str, target: str, adopted: bool) -> Self:
        own, respells = not adopted, kind.follows_conventions and (source != target or not adopted)
        typed = own and not kind.follows_conventions
        return cls(source, target, respells, kind.label_keys, own and kind.has_positions, typed, own)

    def schema(self, old: Schema) -> Schema:
        if self.typed:
            return old
        fields = [*(self._field(field) for field in old.fields if not self._drops(field.name)), *self._added]
        if len({field.name for field in fields}) < len(fields):
            raise DataError("Some keys differ only by their prefix, and would be one.", remedy="Keep the container.")
        return Schema(tuple(fields), tuple(map(self._name, old.id_fields)))

    def classes(self, old: tuple[ClassEntry, ...]) -> tuple[ClassEntry, ...]:
        return tuple(msgspec.structs.replace(entry, label=entry.label + self._shift) for entry in old)

    def payload(self, old: Encoded, position: int) -> tuple[Encoded, list[Note]]:
        source, target = RECORD_FORMATS[self.source], RECORD_FORMATS[self.target]
        if isinstance(source, FramedFormat) and isinstance(target, FramedFormat) and not self._needs_values:
            assert isinstance(old, bytes)
            return self._by_features(source, target, old, position)
        decode, encode, fields = self._coders
        record = self.view(decode(old)) if self.view else decode(old)
        if any(isinstance(value, Steps) for value in record.values()):
            raise BadItemError("not-features", "it holds feature lists, which only an exact copy keeps")
        if self.typed:
            return encode(record), []
        new, repairs = {field.name: b"%d" % position for field in self._added}, list[Note]()
        for before, after in fields:
            if (value := record.get(before.name)) is not None and not (before.optional and _is_untyped(value)):
                new[after.name] = self._value(value, before, after)
        if self._new.rgb_only and self.respells and "encoded" in new:
            lists: Record = {key: [new[key]] for key in ("encoded", "key/sha256", "format") if key in new}
            repairs = _make_rgb(lists)
            new |= {key: value for key, [value] in lists.items()}
        return encode(new), repairs

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @cached_property
    def _needs_values(self) -> bool:
        """Whether features alone do not say what the values are."""
        fields = self.old_schema.fields if self.old_schema else ()
        codec = FRAMED_FORMATS[self.source].codec
        return bool(self.typed or self.view) or not all(
            codec.holds_as_it_is(each) or self._is_column(each.name) for each in fields
        )

    @cached_property
    def _coders(self) -> tuple[Decoder, Callable[[Record], Encoded], list[tuple[Field, Field]]]:
        assert self.old_schema
        pairs = [(field, self._field(field)) for field in self.old_schema.fields if not self._drops(field.name)]
        encode = RECORD_FORMATS[self.target].encoder(self.schema(self.old_schema))
        return RECORD_FORMATS[self.source].decoder(self.stored_schema), encode, pairs

    def _value(self, value: Value, before: Field, after: Field) -> Value:
        is_label = plain_key(before.name) in self.label_keys and "int" in before.dtype
        if not is_label and before.dtype == after.dtype:
            return value
        values = np.ravel(value).tolist()
        values = _fitted(list(map(self._label, values)) if is_label else values, before.dtype, after)
        return values if after.shape else values[0]

    def _by_features(
        self, source: FramedFormat, target: FramedFormat, old: bytes, position: int
    ) -> tuple[bytes, list[Note]]:
        if source.codec.holds_more(old):
            raise BadItemError("not-features", f"it holds more than features, which {self.target} has no place for")
        fields, record = [], Record()
        for key, (dtype, values) in source.codec.decode(old).items():
            if (
                dtype and not self._drops(key) and not self._is_column(key)
            ):  # A key with no type reads as an absent one.
                fields.append(field := self._field(Field(key, dtype, (None,))))
                if plain_key(key) in self.label_keys and "int" in dtype:
                    values = [self._label(label) for label in values]
                record[field.name] = _fitted(values, dtype, field)
        for field, carried in self._columns(old).items():
            fields.append(field)
            record[field.name] = carried
        record |= {field.name: b"%d" % position for field in self._added}
        repairs = _make_rgb(record) if self._new.rgb_only and self.respells else []
        return target.codec.encode(Schema((*fields, *self._added)), record), repairs

    @property
    def _old(self) -> Conventions:
        return RECORD_FORMATS[self.source].conventions

    @property
    def _new(self) -> Conventions:
        return RECORD_FORMATS[self.target].conventions

    @property
    def _shift(self) -> int:
        return self._new.first_label - self._old.first_label if self.label_keys else 0

    @property
    def _added(self) -> list[Field]:
        return [position_field(self._new)] if self.positions and self._new.position_key else []

    def _is_column(self, name: str) -> bool:
        return self.has_columns and name.startswith(COLUMN_PREFIX)

    def _columns(self, old: bytes) -> dict[Field, object]:
        fields = self.old_schema.fields if self.old_schema else ()
        if not (schema := Schema(tuple(field for field in fields if self._is_column(field.name)))).fields:
            return {}
        values = FRAMED_FORMATS[self.source].decoder(schema)(old, schema.names)
        return typed_lists(FRAMED_FORMATS[self.target].codec, schema, values)

    def _drops(self, name: str) -> bool:
        return self.positions and name == self._old.position_key

    def _name(self, name: str) -> str:
        name = "key" if name == KEY else name  # It is a value like any other from now on.
        return self._new.key(plain_key(name)) if self.respells else name

    def _field(self, old: Field) -> Field:
        if self._is_column(old.name):
            return old
        dtype, source, target = old.dtype, FRAMED_FORMATS.get(self.source), FRAMED_FORMATS.get(self.target)
        if source and target and source.codec.holds_as_it_is(old) and not target.codec.holds_as_it_is(old):
            dtype = "float32" if "float" in dtype else "int64"
        if self.respells and dtype in ("int64", self._old.integer) and len(old.shape) < 2:
            dtype = self._new.integer
        meaning = old.meaning.replace(f"from {self._old.first_label};", f"from {self._new.first_label};")
        return msgspec.structs.replace(old, name=self._name(old.name), dtype=dtype, meaning=meaning)

    def _label(self, label: int) -> int:
        if label == UNLABELLED or not self._shift:
            return label
        if label < (first := self._old.first_label):
            # No bad item, since skipping would drop a whole class.
            raise DataError(
                f"A record has the label {label}, and {self.source}'s are taken to start at {first}.",
                remedy=f"Add --label-base {label}.",
            )
        return label + self._shift


def _is_untyped(value: Value) -> bool:
    return isinstance(value, list) and not value


def _fitted(values: list[object], dtype: str, field: Field) -> list[object]:
    if field.dtype != dtype and field.dtype != "int64":
        form = f"<{len(values)}{'i' if field.dtype == 'int32' else 'f'}"
        try:
            exact = repr(list(struct.unpack(form, struct.pack(form, *values)))) == repr(values)
        except (struct.error, OverflowError):
            exact = False
        if not exact:
            raise BadItemError("lossy-cast", f"its {field.name} has values that {field.dtype} cannot hold")
    return values


def _make_rgb(record: Record) -> list[Note]:
    """OneFlow misreads every image but a three-channel JPEG."""
    match record.get("encoded"):
        case [bytes(data)]:
            image = prepare_image(data, ImagePolicy(decode=False, rgb_only=True))
        case _:
            return []
    if image.data == data:
        return []
    record["encoded"] = [image.data]
    if "key/sha256" in record:
        record["key/sha256"] = [hashlib.sha256(image.data).hexdigest().encode()]
    if record.get("format") not in (None, [b"JPEG"]):
        record["format"] = [b"jpeg"]
    return image.repairs
