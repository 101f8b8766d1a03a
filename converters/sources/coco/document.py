"""One annotation file, parsed no further than planning needs.

Polygons are most of the file. They stay as raw JSON until a worker needs them, which parses ten times
faster and takes a fraction of the memory.
"""

import msgspec

from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.jsonfiles import parse_json
from dataprep.core.raw.textfiles import read_utf8

NULL = msgspec.Raw(b"null")


class ImageEntry(msgspec.Struct, gc=False):
    id: object = None
    file_name: object = None
    coco_url: object = None
    width: object = None
    height: object = None


class Annotation(msgspec.Struct, gc=False):
    id: object = None
    image_id: object = None
    category_id: object = None
    iscrowd: object = None
    area: object = None
    caption: object = None
    bbox_mode: object = None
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
    id: object = None
    name: object = None
    keypoints: object = None


class _Content(msgspec.Struct):
    images: list[ImageEntry] | None = None
    annotations: list[Annotation] | None = None
    categories: list[Category] | None = None


class Document(msgspec.Struct):
    name: str
    images: list[ImageEntry]
    annotations: list[Annotation]
    categories: list[Category]


def load_document(blob: Blob, encoding: str | None) -> Document:
    content = parse_json(read_utf8(blob, encoding), blob.name, _Content, "COCO's form")
    return Document(blob.name, content.images or [], content.annotations or [], content.categories or [])
