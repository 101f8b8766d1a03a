"""Items, schemas and records."""

from dataclasses import dataclass

import msgspec

from dataprep.converters.dialects import record_for, schema_for
from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.imagenet.boxes import Annotation, Box, clean_boxes, parse_annotation, turn_box
from dataprep.core.hashing import hash_sequence, hexdigest
from dataprep.core.imaging.images import ImagePolicy, StoredImage, decode_image, prepare_image
from dataprep.core.imaging.pixels import central_square
from dataprep.core.model.ledger import Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Field, Schema
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable
from dataprep.formats.base import Conventions

UNLABELLED = ClassEntry(-1, "", "")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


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


def _label_meaning(conventions: Conventions) -> str:
    return f"from {conventions.first_label}; -1 if unlabelled"


@dataclass(frozen=True)
class EncodedBuilder:
    """JPEG records, as build_imagenet_data.py and OneFlow's converter write them."""

    conventions: Conventions
    policy: ImagePolicy
    classes: tuple[str, ...]

    def schema(self) -> Schema:
        fields = [
            Field("image/filename", "bytes"),
            Field("image/class/synset", "bytes"),
            Field("image/class/label", "int64", meaning=_label_meaning(self.conventions)),
            Field("image/class/text", "bytes"),
            Field("image/height", "int64"),
            Field("image/width", "int64"),
            Field("image/colorspace", "bytes", meaning="always RGB: what to decode to"),
            Field("image/channels", "int64", meaning="always 3: what to decode to"),
            Field("image/format", "bytes"),
            Field("image/encoded", "bytes", meaning="JPEG"),
            *(Field(f"image/object/bbox/{corner}", "float32", (None,), "fraction of the side") for corner in _CORNERS),
            Field("image/object/bbox/label", "int64", (None,), "the image's label, once per box"),
        ]
        if self.conventions.dialect == "oneflow":
            fields.append(Field("data_id", "bytes", meaning="position before shuffling"))
        return schema_for(self.conventions, Schema(tuple(fields), ("image/class/synset", "image/filename")))

    def source_hash(self, item: ImageNetItem) -> str:
        return _read(item)[2]

    def build(self, item: ImageNetItem) -> Built:
        data, xml, source_hash = _read(item)
        annotation = parse_annotation(xml, storable(item.boxes.name)) if item.boxes else None
        image = prepare_image(data, self.policy, annotation.size if annotation else None)
        boxes, repairs, skips = self._boxes(annotation, item, image) if annotation else ([], [], [])
        record = {
            "image/filename": item.file_name.encode(),
            "image/class/synset": item.entry.source_id.encode(),
            "image/class/label": item.entry.label,
            "image/class/text": item.entry.name.encode(),
            "image/height": image.height,
            "image/width": image.width,
            "image/colorspace": b"RGB",
            "image/channels": 3,
            "image/format": b"JPEG",
            "image/encoded": image.data,
            "image/object/bbox/xmin": [box[0] for box in boxes],
            "image/object/bbox/ymin": [box[1] for box in boxes],
            "image/object/bbox/xmax": [box[2] for box in boxes],
            "image/object/bbox/ymax": [box[3] for box in boxes],
            "image/object/bbox/label": [item.entry.label] * len(boxes),
            "data_id": b"%d" % item.position,
        }
        return Built(record_for(self.conventions, record), source_hash, image.repairs + repairs, skips)

    def _boxes(
        self, annotation: Annotation, item: ImageNetItem, image: StoredImage
    ) -> tuple[list[Box], list[Note], list[Note]]:
        boxes, repairs, skips = clean_boxes(annotation, item.entry.source_id, self.classes)
        width, height = annotation.size
        drawn_turned = image.orientation >= 5 and (width - height) * (image.width - image.height) > 0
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
        image = Field("image", "uint8", (self.side, self.side, 3), "RGB; the central square, resized")
        return Schema((image, Field("label", "int64", meaning=_label_meaning(self.conventions))))

    def source_hash(self, item: ImageNetItem) -> str:
        return _read(item)[2]

    def build(self, item: ImageNetItem) -> Built:
        data, xml, source_hash = _read(item)
        declared = parse_annotation(xml, storable(item.boxes.name)).size if item.boxes else None
        pixels, repairs = decode_image(data, self.policy, declared)
        return Built({"image": central_square(pixels, self.side), "label": item.entry.label}, source_hash, repairs)


def _read(item: ImageNetItem) -> tuple[bytes, bytes, str]:
    """The image, its XML and the hash of both."""
    data = item.blob.read()
    if item.boxes is None:
        return data, b"", hexdigest(data)
    xml = item.boxes.read()
    return data, xml, hash_sequence([data, xml])
