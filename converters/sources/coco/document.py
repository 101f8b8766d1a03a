"""One annotation file, parsed no further than planning needs.

Polygons are most of the file. They stay as raw JSON until a worker needs them, which parses ten times
faster and takes a fraction of the memory.
"""

import json
import logging
import re
from typing import Any

import msgspec

from dataprep.core.errors import DataError
from dataprep.core.limits import MAX_JSON_DEPTH, is_nested_too_deep
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import read_whole, to_utf8

NULL = msgspec.Raw(b"null")

_log = logging.getLogger("dataprep")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


class ImageEntry(msgspec.Struct, gc=False):
    id: Any = None
    file_name: Any = None
    coco_url: Any = None
    width: Any = None
    height: Any = None


class Annotation(msgspec.Struct, gc=False):
    id: Any = None
    image_id: Any = None
    category_id: Any = None
    iscrowd: Any = None
    area: Any = None
    caption: Any = None
    bbox_mode: Any = None
    bbox: msgspec.Raw = NULL
    segmentation: msgspec.Raw = NULL
    keypoints: msgspec.Raw = NULL

    @property
    def captions(self) -> list[str]:
        if self.caption is None:
            return []
        return [str(text) for text in self.caption] if isinstance(self.caption, list) else [str(self.caption)]

    @property
    def is_object(self) -> bool:
        return self.caption is None or self.has_shape

    @property
    def has_shape(self) -> bool:
        return _has_content(self.bbox) or _has_content(self.segmentation)

    @property
    def has_keypoints(self) -> bool:
        return _has_content(self.keypoints)


def _has_content(raw: msgspec.Raw) -> bool:
    return raw != NULL and bool(bytes(raw).strip(b'[]" \t\r\n'))


class Category(msgspec.Struct):
    id: Any = None
    name: Any = None
    keypoints: Any = None


class _Content(msgspec.Struct):
    images: list[ImageEntry] | None = None
    annotations: list[Annotation] | None = None
    categories: list[Category] | None = None


class Document(msgspec.Struct):
    name: str
    images: list[ImageEntry]
    annotations: list[Annotation]
    categories: list[Category]


def load_document(blob: Blob) -> Document:
    data = to_utf8(read_whole(blob), blob.name)
    if is_nested_too_deep(data):
        raise DataError(
            f"{blob.name} is nested over the limit of {MAX_JSON_DEPTH} levels; COCO's own files have 5.",
            remedy="Export or download it again.",
        )
    try:
        try:
            content = msgspec.json.decode(data, type=_Content)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # Python writes NaN and Infinity, which are not JSON. Its parser also gives line numbers.
            lenient = json.loads(data, parse_constant=lambda _: None)
            content = msgspec.json.decode(_as_strict_json(lenient, blob.name), type=_Content)
    except msgspec.ValidationError as error:
        raise DataError(
            f"{blob.name} is not in COCO's form: {error}.",
            remedy="Correct it, or name the right file with --annotations.",
        ) from None
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{blob.name} is not valid JSON: {error}.",
            remedy="Correct it there, or export or download it again.",
        ) from None
    return Document(blob.name, content.images or [], content.annotations or [], content.categories or [])


def _as_strict_json(content: object, name: str) -> bytes:
    text, halves = _HALF_CHARACTER.subn("\ufffd", json.dumps(content, ensure_ascii=False))
    if halves:
        _log.warning("%s has %d halves of characters, as from a cut emoji. Each is stored as U+FFFD.", name, halves)
    return text.encode()
