"""One annotation file, parsed no further than planning needs.

Polygons are most of the file. They stay as raw JSON until a worker needs them, which parses ten times
faster and takes a fraction of the memory.
"""

import json
from typing import Any

import msgspec

from dataprep.core.blobs import Blob
from dataprep.core.errors import DataError
from dataprep.core.textfiles import read_whole, to_utf8

NULL = msgspec.Raw(b"null")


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
    bbox: msgspec.Raw = NULL
    segmentation: msgspec.Raw = NULL
    keypoints: msgspec.Raw = NULL

    @property
    def is_caption(self) -> bool:
        return self.caption is not None and self.bbox == NULL and self.segmentation == NULL

    @property
    def has_keypoints(self) -> bool:
        return self.keypoints != NULL and bool(bytes(self.keypoints).strip(b"[] \t\r\n"))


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
    try:
        try:
            content = msgspec.json.decode(data, type=_Content)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # Python writes NaN and Infinity, which are not JSON. Its parser also gives line numbers.
            lenient = json.loads(data, parse_constant=lambda _: None)
            content = msgspec.json.decode(msgspec.json.encode(lenient), type=_Content)
    except msgspec.ValidationError as error:
        raise DataError(
            f"{blob.name} is not in COCO's form: {error}.",
            remedy="Correct it, or name the right file with --annotations.",
        ) from None
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{blob.name} is not valid JSON: {error}.",
            remedy="If it was cut short, download or export it again.",
        ) from None
    return Document(blob.name, content.images or [], content.annotations or [], content.categories or [])
