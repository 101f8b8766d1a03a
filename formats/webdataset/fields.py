"""Which file of a sample holds each value of a record.

Consumers decode a file by its last suffix, and Hugging Face wants the same files in every sample. So the schema alone
decides: pictures, other bytes and arrays are files, a class is `cls`, and all small values share one `json`.
This is a stored format: a schema must always give the layout that it gives today.
"""

import base64
import io
import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from dataprep.core.errors import BadItemError
from dataprep.core.hashing import Buffer
from dataprep.core.model.schema import Field, Record, Schema, Value
from dataprep.formats.base import DamagedRecordError, TarSample

KEY = "__key__"  # Only another writer's samples have it among their values.
BINARY_LABEL = "int64"  # `cls` once more, as 8 bytes, since DALI does not parse text.

Form = Literal["bytes", "text", "number", "array", "json", "json text", "json base64"]

_NUMBERS, _TEXTS = ("cls", "cls2", "id", "index", "inx"), ("txt", "text", "transcript", "json", "jsn")
_MISREAD = (*_NUMBERS, "text", "transcript", "ten", "tb", "mp", "msg")  # Words that a user may not mean as suffixes.
_PICTURES = {"encoded": "", "segmentation/class/encoded": "mask.", "segmentation/class/encoded_16bit": "mask."}
# The records of images hold their text as bytes.
_TEXT_KEYS = re.compile(
    r"filename|source_id|tile|colorspace|caption|label_names|key/sha256|class/synset|(.*/)?format|.*(class|keypoint)/text"
)
_MOST_IN_JSON = 8
_LONGEST_FIELD = 64


class Slot(NamedTuple):
    field: Field
    member: str
    form: Form


def layout(schema: Schema) -> list[Slot]:
    is_photo = any(field.name == "encoded" and re.search("JPEG|PNG", field.meaning) for field in schema.fields)
    slots, taken = list[Slot](), set[str]()

    def free(name: str) -> str:
        chosen = next(each for number in range(len(taken) + 1) if (each := _numbered(number, name)) not in taken)
        taken.add(chosen)
        return chosen

    for field in schema.fields:
        member, form = _place(field, is_photo)
        slots.append(Slot(field, member and free(member), form))
    shared = free("json")
    return [slot._replace(member=slot.member or shared) for slot in slots]


def _numbered(number: int, name: str) -> str:
    return f"{number + 1}.{name}" if number else name


def _place(field: Field, is_photo: bool) -> tuple[str, Form]:
    """An empty name stands for the shared JSON file."""
    name = re.sub(r"[^a-z0-9_.-]+", "_", field.name.lower()).strip("._")[-_LONGEST_FIELD:] or "value"
    suffix = name.rpartition(".")[2]
    if field.dtype == "bytes":
        if is_photo and _TEXT_KEYS.fullmatch(field.name):
            return "", "json text"
        if field.shape:
            return "", "json base64"
        if is_photo and (picture := re.search("JPEG|PNG", field.meaning)):
            return _PICTURES.get(field.name, f"{name}.") + ("jpg" if picture[0] == "JPEG" else "png"), "bytes"
        return f"{name}.bin" if name in _MISREAD else name, "bytes"
    if field.dtype == "str":
        return (name, "text") if suffix in ("txt", "json") and not field.shape else ("", "json")
    if not field.shape and "int" in field.dtype and (suffix == "cls" or (is_photo and field.name == "class/label")):
        return name if suffix == "cls" else "cls", "number"
    is_small = len(field.shape) < 2 and all(side is None or side <= _MOST_IN_JSON for side in field.shape)
    if is_small and "complex" not in field.dtype and suffix != "npy":
        return "", "json"
    return name if suffix == "npy" else f"{name}.npy", "array"


def has_binary_label(slots: list[Slot]) -> bool:
    return any(slot.member == "cls" and slot.field.name == "class/label" for slot in slots)


class SampleEncoder:
    def __init__(self, schema: Schema) -> None:
        slots = layout(schema)
        self._files = [slot for slot in slots if not slot.form.startswith("json")]
        self._shared = [(slot.field, _to_json(slot)) for slot in slots if slot.form.startswith("json")]
        self._json_name = next((slot.member for slot in slots if slot.form.startswith("json")), "")
        self._has_binary_label = has_binary_label(slots)
        self._dump = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode  # msgspec would lose NaN.

    def __call__(self, record: Record) -> TarSample:
        members: dict[str, Buffer] = {}
        for field, member, form in self._files:
            if (value := record.get(field.name) if field.optional else record[field.name]) is not None:
                members[member] = value if form == "bytes" else _file_of(value, field, form)
        if self._has_binary_label and "cls" in members:
            members[BINARY_LABEL] = int(record["class/label"]).to_bytes(8, "little", signed=True)
        if self._shared:
            try:
                values = {
                    field.name: None if (value := record.get(field.name)) is None else plain(value)
                    for field, plain in self._shared
                }
                members[self._json_name] = self._dump(values).encode()
            except UnicodeError:
                raise BadItemError("not-text", "one of its names or captions is not UTF-8, which JSON needs") from None
        return TarSample(None, members)


def _file_of(value: Value, field: Field, form: Form) -> bytes:
    if form != "array":
        return b"%d" % value if form == "number" else str(value).encode()
    import numpy as np

    np.save(file := io.BytesIO(), np.asarray(value, np.dtype(field.dtype).newbyteorder("<"), order="C"), False)
    return file.getvalue()


def _to_json(slot: Slot) -> Callable[[Value], object]:
    """Each key keeps one type, and a float is rounded as its own type would round it."""
    import numpy as np  # verify starts faster without it.

    field, one = slot.field, _ONE_TO_JSON.get(slot.form if slot.field.dtype == "bytes" else slot.field.dtype)
    if one is None:
        return lambda value: [] if type(value) is list and not value else np.asarray(value, field.dtype).tolist()
    return (lambda values: list(map(one, values))) if field.shape else one


_ONE_TO_JSON: dict[str, Callable[[Any], object]] = {
    "json text": bytes.decode,
    "json base64": lambda data: base64.b64encode(data).decode(),
    "str": str,
    "int64": int,
}


class SampleDecoder:
    def __init__(self, schema: Schema) -> None:
        self.slots = layout(schema)

    def __call__(self, payload: TarSample, keys: Collection[str] | None = None) -> Record:
        record, shared = Record(), None
        for field, member, form in self.slots:
            if (keys is not None and field.name not in keys) or (data := payload.members.get(member)) is None:
                continue
            try:
                if not form.startswith("json"):
                    record[field.name] = bytes(data) if form == "bytes" else _from_file(bytes(data), form)
                elif (value := (shared := shared or json.loads(bytes(data))).get(field.name)) is not None:
                    record[field.name] = _from_json(value, field, form)
            except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
                raise DamagedRecordError(f"its {member} does not hold {field.name} as {field.dtype}") from None
        return record


def _from_file(data: bytes, form: Form) -> Value:
    if form != "array":
        return int(data) if form == "number" else data.decode()
    from dataprep.formats.webdataset.arrays import parsed_npy

    array = parsed_npy(data)
    return array if array.ndim else array.item()


def _from_json(value: Any, field: Field, form: Form) -> Value:
    if field.dtype == "bytes":
        one: Callable[[str], bytes] = str.encode if form == "json text" else base64.b64decode
        return list(map(one, value)) if field.shape else one(value)
    if field.dtype == "str" or not field.shape:
        return value
    import numpy as np

    return np.array(value, field.dtype)


def as_found(payload: TarSample, keys: Collection[str] | None = None) -> Record:
    """Another writer's sample. Whole numbers, text and arrays are decoded. The rest, pickles too, stays bytes."""
    record: Record = {KEY: payload.key} if keys is None or KEY in keys else {}
    for name, data in payload.members.items():
        if keys is None or name in keys:
            record[name], suffix = bytes(data), name.rpartition(".")[2]
            form = _form_by_suffix(suffix)
            with suppress(ValueError):
                value = record[name] if form == "bytes" else _from_file(record[name], form)
                record[name] = record[name] if type(value) is int and value.bit_length() > 63 else value
    return record


def _form_by_suffix(suffix: str) -> Form:
    return "number" if suffix in _NUMBERS else "text" if suffix in _TEXTS else "array" if suffix == "npy" else "bytes"


def member_for(decoder: object, key: str, form: str) -> str | None:
    """The file that a decoder takes a key's value from, if it is in that form."""
    if isinstance(decoder, SampleDecoder):
        return next((slot.member for slot in decoder.slots if (slot.field.name, slot.form) == (key, form)), None)
    return key if _form_by_suffix(key.rpartition(".")[2]) == form else None
