"""One annotation file, parsed no further than planning needs.

Polygons are most of the file. They stay as raw JSON until a worker needs them, which parses ten times
faster and takes a fraction of the memory.
"""

from collections.abc import Iterator
from itertools import count
from typing import TypeVar

import msgspec

from dataprep.converters.sources.coco.unread import keys_of, leave_unread_keys, take_rotation
from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import leave, warn
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.jsonfiles import parse_json
from dataprep.core.raw.textfiles import read_utf8

Entry = TypeVar("Entry")
NULL = msgspec.Raw(b"null")
NEEDS_PANOPTIC = "Panoptic labels are converted only with --panoptic."


class ImageEntry(msgspec.Struct, gc=False):
    id: object = None
    file_name: object = None
    coco_url: object = None
    width: object = None
    height: object = None


class Annotation(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """With the official files' keys alone. That it fits shows, at no cost, that no key goes unread."""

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


class ExtendedAnnotation(Annotation, gc=False, forbid_unknown_fields=False):
    """`rotation` is CVAT's: degrees about the box's centre."""

    rotation: float | msgspec.UnsetType = msgspec.field(default=msgspec.UNSET, name="attributes/rotation")


def _has_content(raw: msgspec.Raw) -> bool:
    return raw != NULL and bool(bytes(raw).strip(b'[]" \t\r\n'))


class PanopticAnnotation(msgspec.Struct, gc=False):
    """There is one per image. `file_name` is its PNG's."""

    image_id: object = None
    file_name: object = None
    segments_info: msgspec.Raw = NULL


class Category(msgspec.Struct):
    id: object = None
    name: object = None
    keypoints: object = None
    isthing: object = None


class Document(msgspec.Struct):
    """`strays` has the entries that are no JSON objects, such as null, by part and position. The lists lack them."""

    name: str
    images: list[ImageEntry]
    annotations: list[Annotation]
    categories: list[Category]
    strays: dict[str, dict[int, str]] = {}
    panoptic: list[PanopticAnnotation] = []

    def positions(self, part: str) -> Iterator[int]:
        """Where each entry of one of the lists stands in the file."""
        strays = self.strays.get(part, {})
        return (position for position in count() if position not in strays)


def load_document(blob: Blob, encoding: str | None, is_panoptic: bool = False) -> Document:
    parts = parse_json(read_utf8(blob, encoding), blob.name, dict[str, msgspec.Raw], "COCO's form")
    strays: dict[str, dict[int, str]] = {}

    def entries(part: str, form: type[Entry]) -> list[Entry]:
        try:
            return msgspec.json.decode(parts.get(part, NULL), type=list[form] | None) or []  # type: ignore[valid-type]
        except msgspec.DecodeError as error:
            problem, _, place = str(error).partition(" - at `$")
            raise DataError(
                f"{blob.name} is not in COCO's form: {problem}, at $.{part}{place.rstrip('`')}.",
                remedy="Correct it, or name the right file.",
            ) from None

    def objects(part: str, form: type[Entry]) -> list[Entry]:
        try:
            return entries(part, form)
        except DataError:
            texts = [bytes(raw) for raw in entries(part, msgspec.Raw)]
            sound = [text for text in texts if text.startswith(b"{")]
            if not sound and set(texts) != {b"null"}:  # The whole list has another form.
                raise
        strays[part] = {at: _brief(text) for at, text in enumerate(texts) if not text.startswith(b"{")}
        parts[part] = msgspec.Raw(b"[%b]" % b",".join(sound))
        return entries(part, form)

    images, categories = objects("images", ImageEntry), objects("categories", Category)
    nameless = (f"{blob.name}: categories[{position}]" for position in strays.get("categories", ()))
    leave(nameless, "Only a JSON object can be a category.", "entries")
    leave_unread_keys("", [parts], ("images", "annotations", "categories"))
    leave_unread_keys("images", keys_of(entries("images", msgspec.Raw)), ImageEntry.__struct_fields__)
    if is_panoptic:
        per_image, read = objects("annotations", PanopticAnnotation), PanopticAnnotation.__struct_fields__
        leave_unread_keys("annotations", keys_of(entries("annotations", msgspec.Raw)), read)
        return Document(blob.name, images, [], categories, strays, per_image)
    try:
        return Document(blob.name, images, entries("annotations", Annotation), categories, strays)
    except DataError:
        extended = objects("annotations", ExtendedAnnotation)

    def with_rotation_taken() -> Iterator[dict[str, msgspec.Raw]]:
        for annotation, keys in zip(extended, keys_of(entries("annotations", msgspec.Raw)), strict=True):
            if not _has_content(annotation.segmentation) and (degrees := take_rotation(keys)):
                annotation.rotation = degrees  # A segmentation is turned already, and so is the box around it.
            if annotation.category_id is None and "segments_info" in keys:
                warn(f"{blob.name} is a panoptic file. {NEEDS_PANOPTIC}")
            yield keys

    leave_unread_keys("annotations", with_rotation_taken(), Annotation.__struct_fields__)
    return Document(blob.name, images, [*extended], categories, strays)


def _brief(text: bytes) -> str:
    return f"{' '.join(text[:1000].decode(errors='ignore').split()):.40}"
