"""From one container of features to another. Records of images get the keys, types and labels that each expects."""

import hashlib
import struct
from dataclasses import dataclass
from typing import Self

import msgspec

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.imaging.images import ImagePolicy, prepare_image
from dataprep.core.model.ledger import Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Field, Record, Schema
from dataprep.formats.registry import FRAMED_FORMATS
from dataprep.formats.spelling import COLUMN_PREFIX, Conventions, plain_key
from dataprep.formats.values import typed_lists
from dataprep.kinds.classification import position_field
from dataprep.kinds.keys import UNLABELLED
from dataprep.kinds.kind import Kind


@dataclass(frozen=True)
class Translation:
    """With `respells`, keys follow each side's conventions. With `positions`, the position key is ours to add or drop.

    `typed` records were written from their schema, so they are decoded and encoded by it, and no value changes.
    With `has_columns`, so are the columns of a table among the other keys.
    """

    source: str
    target: str
    respells: bool
    label_keys: tuple[str, ...]
    positions: bool
    typed: bool
    has_columns: bool
    old_schema: Schema | None = None

    @classmethod
    def of(cls, kind: Kind, source: str, target: str, adopted: bool) -> Self:
        own, respells = not adopted, kind.follows_conventions
        return cls(source, target, respells, kind.label_keys, own and kind.has_positions, own and not respells, own)

    def schema(self, old: Schema) -> Schema:
        if self.typed:
            return old
        fields = [*(self._field(field) for field in old.fields if not self._drops(field.name)), *self._added]
        if len({field.name for field in fields}) < len(fields):
            raise DataError("Some keys differ only by their prefix, and would be one.", remedy="Keep the container.")
        return Schema(tuple(fields), tuple(map(self._name, old.id_fields)))

    def classes(self, old: tuple[ClassEntry, ...]) -> tuple[ClassEntry, ...]:
        return tuple(msgspec.structs.replace(entry, label=entry.label + self._shift) for entry in old)

    def payload(self, old: bytes, position: int) -> tuple[bytes, list[Note]]:
        source, target = FRAMED_FORMATS[self.source], FRAMED_FORMATS[self.target]
        if self.typed and self.old_schema:
            return target.encoder(self.old_schema)(source.decoder(self.old_schema)(old)), []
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
        return FRAMED_FORMATS[self.source].conventions

    @property
    def _new(self) -> Conventions:
        return FRAMED_FORMATS[self.target].conventions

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
        return self._new.key(plain_key(name)) if self.respells else name

    def _field(self, old: Field) -> Field:
        if self._is_column(old.name):
            return old
        dtype = old.dtype
        if not FRAMED_FORMATS[self.target].codec.holds_as_it_is(old):
            dtype = "float32" if "float" in dtype else "int64"
        if self.respells and dtype == "int64":
            dtype = self._new.integer
        meaning = old.meaning.replace(f"from {self._old.first_label};", f"from {self._new.first_label};")
        return msgspec.structs.replace(old, name=self._name(old.name), dtype=dtype, meaning=meaning)

    def _label(self, label: int) -> int:
        if label == UNLABELLED or not self._shift:
            return label
        if label < (first := self._old.first_label):
            raise BadItemError("bad-label", f"its label is {label}, and {self.source}'s start at {first}")
        return label + self._shift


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
