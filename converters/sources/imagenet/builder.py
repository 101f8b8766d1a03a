"""Items and their records."""

from dataclasses import dataclass

import msgspec

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.imagenet.boxes import (
    Annotation,
    Box,
    clean_boxes,
    is_named,
    parse_annotation,
    turn_box,
)
from dataprep.core.errors import BadItemError
from dataprep.core.hashing import hash_sequence, hexdigest
from dataprep.core.imaging.images import ImagePolicy, StoredImage, decode_image, prepare_image
from dataprep.core.imaging.pixels import central_square
from dataprep.core.model.ledger import Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Schema
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable
from dataprep.formats.spelling import Conventions
from dataprep.kinds import classification, keys

UNLABELLED = ClassEntry(keys.UNLABELLED, "", "")


class ImageNetItem(msgspec.Struct, gc=False):
    """`position` is its place in the split before shuffling."""

    blob: Blob
    file_name: str
    entry: ClassEntry
    boxes: Blob | None
    position: int
    size: int

    @property
    def id(self) -> str:
        return f"{self.entry.source_id}/{self.file_name}".removeprefix("/")

    @property
    def source(self) -> str:
        return storable(self.blob.name)

    def contents(self) -> dict[str, int]:
        return {"images": 1}

    def identity(self) -> bytes:
        return msgspec.json.encode((self.source, self.file_name, self.entry, self.position, self.boxes is not None))


@dataclass(frozen=True)
class EncodedBuilder:
    """JPEG records. `drawn_upright` says that all boxes were drawn on the turned pictures."""

    conventions: Conventions
    policy: ImagePolicy
    classes: tuple[str, ...]
    drawn_upright: bool = False

    def schema(self) -> Schema:
        return classification.schema(self.conventions)

    def source_hash(self, item: ImageNetItem) -> str:
        return _read(item)[2]

    def build(self, item: ImageNetItem) -> Built:
        data, xml, source_hash = _read(item)
        annotation, faults = _annotation(item, xml)
        image = prepare_image(data, self.policy, annotation.size if annotation else None)
        boxes, repairs, skips = self._boxes(annotation, item, image) if annotation else ([], [], [])
        record = classification.record(self.conventions, item.file_name, image, item.entry, item.position, boxes)
        names = [name for name, _ in annotation.objects] if annotation else []
        strange = bool(boxes) and not any(is_named(name, item.entry.source_id) for name in names)
        observed = {classification.STRANGE_BOXES: len(boxes)} if strange else None
        return Built(record, source_hash, image.repairs + repairs, skips + faults, observed=observed)

    def _boxes(
        self, annotation: Annotation, item: ImageNetItem, image: StoredImage
    ) -> tuple[list[Box], list[Note], list[Note]]:
        boxes, repairs, skips = clean_boxes(annotation, item.entry.source_id, self.classes)
        width, height = annotation.size
        drawn_turned = self.drawn_upright or (
            image.orientation >= 5 and (width - height) * (image.width - image.height) > 0
        )
        if image.turned and not drawn_turned:
            boxes = [turn_box(box, image.orientation) for box in boxes]
        return boxes, repairs, skips


@dataclass(frozen=True)
class ArrayBuilder:
    """Decoded squares and their labels."""

    conventions: Conventions
    policy: ImagePolicy
    side: int

    def schema(self) -> Schema:
        return classification.array_schema(self.conventions, self.side)

    def source_hash(self, item: ImageNetItem) -> str:
        return _read(item)[2]

    def build(self, item: ImageNetItem) -> Built:
        data, xml, source_hash = _read(item)
        annotation, _ = _annotation(item, xml)  # Arrays have no boxes, so nothing is lost with it.
        pixels, repairs = decode_image(data, self.policy, annotation.size if annotation else None)
        return Built({"image": central_square(pixels, self.side), "label": item.entry.label}, source_hash, repairs)


def declared_size(item: ImageNetItem) -> tuple[int, int] | None:
    try:
        return parse_annotation(item.boxes.read(), "").size if item.boxes else None
    except BadItemError:
        return None


def _annotation(item: ImageNetItem, xml: bytes) -> tuple[Annotation | None, list[Note]]:
    try:
        return parse_annotation(xml, storable(item.boxes.name)) if item.boxes else None, []
    except BadItemError as error:
        return None, [Note(error.reason, error.detail)]


def _read(item: ImageNetItem) -> tuple[bytes, bytes, str]:
    """The image, its XML and the hash of both."""
    data = item.blob.read()
    if item.boxes is None:
        return data, b"", hexdigest(data)
    xml = item.boxes.read()
    return data, xml, hash_sequence([data, xml])
