"""From TFRecord to OFRecord and back. COCO and ImageNet also get the keys, types and labels that each side expects."""

import hashlib
import struct
from dataclasses import dataclass
from typing import cast

import msgspec

from dataprep.converters.dialects import PREFIX, oneflow_dtype, oneflow_key
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.imaging.images import ImagePolicy, prepare_image
from dataprep.core.model.ledger import Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Field, Schema
from dataprep.formats.framed import FramedFormat
from dataprep.formats.registry import get_format
from dataprep.indexers.meaning import LABEL_KEYS, UNLABELLED, first_label

_POSITION = Field("data_id", "bytes", meaning="position before shuffling")


@dataclass(frozen=True)
class Translation:
    """With `positions`, OneFlow's `data_id` is ours: it is made for OFRecord, and TFRecord has none."""

    source: str
    target: str
    dataset: str
    positions: bool

    def schema(self, old: Schema) -> Schema:
        fields = [self._field(field) for field in old.fields if not self._drops(field.name)]
        fields += [_POSITION] * self._adds_position
        if len({field.name for field in fields}) < len(fields):
            raise DataError(f"Some keys differ only by {PREFIX}, and would be one.", remedy="Keep the container.")
        return Schema(tuple(fields), tuple(map(self._name, old.id_fields)))

    def classes(self, old: tuple[ClassEntry, ...]) -> tuple[ClassEntry, ...]:
        return tuple(msgspec.structs.replace(entry, label=entry.label + self._shift) for entry in old)

    def payload(self, old: bytes, position: int) -> tuple[bytes, list[Note]]:
        source, target = (cast(FramedFormat, get_format(name)) for name in (self.source, self.target))
        if source.codec.holds_more(old):
            raise BadItemError("not-features", f"it holds more than features, which {self.target} has no place for")
        fields, record = [], {}
        for key, (dtype, values) in source.codec.decode(old).items():
            if dtype and not self._drops(key):  # A key with no type reads as an absent one.
                fields.append(field := self._field(Field(key, dtype, (None,))))
                if oneflow_key(key) in LABEL_KEYS and "int" in dtype:
                    values = [self._label(label) for label in values]
                record[field.name] = _fitted(values, dtype, field)
        if self._adds_position:
            fields.append(_POSITION)
            record[_POSITION.name] = b"%d" % position  # type: ignore[assignment]
        repairs = _make_rgb(record) if self.target == "ofrecord" and self.dataset != "other" else []
        return target.codec.encode(Schema(tuple(fields)), record), repairs

    @property
    def _shift(self) -> int:
        return first_label(self.target) - first_label(self.source) if self.dataset == "imagenet" else 0

    @property
    def _adds_position(self) -> bool:
        return self.positions and self.target == "ofrecord"

    def _drops(self, name: str) -> bool:
        return self.positions and name == _POSITION.name

    def _name(self, name: str) -> str:
        if self.dataset == "other":
            return name
        return oneflow_key(name) if self.target == "ofrecord" else PREFIX + oneflow_key(name)

    def _field(self, field: Field) -> Field:
        if self.target == "tfrecord":
            dtype = {"int32": "int64", "float64": "float32"}.get(field.dtype, field.dtype)
        else:
            dtype = field.dtype if self.dataset == "other" else oneflow_dtype(field.dtype)
        old, new = (f"from {first_label(name)};" for name in (self.source, self.target))
        meaning = field.meaning.replace(old, new) if self._shift else field.meaning
        return msgspec.structs.replace(field, name=self._name(field.name), dtype=dtype, meaning=meaning)

    def _label(self, label: int) -> int:
        if label == UNLABELLED or not self._shift:
            return label
        if label < first_label(self.source):
            raise BadItemError(
                "bad-label", f"its label is {label}, and {self.source}'s start at {first_label(self.source)}"
            )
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


def _make_rgb(record: dict[str, list[object]]) -> list[Note]:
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
