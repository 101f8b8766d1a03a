"""One image with everything that the annotation files say about it."""

import msgspec

from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.coco.values import number
from dataprep.core.model.ledger import Note
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable

_BYTES_PER_RECORD = 600
_BYTES_PER_OBJECT = 35
_BYTES_PER_MASK = 650


class Segments(msgspec.Struct, gc=False):
    """An image's `segments_info`, which has `count` entries, and its PNG."""

    info: msgspec.Raw
    count: int
    png: Blob | None = None


class CocoItem(msgspec.Struct, gc=False):
    """`width` and `height` are as declared, whatever that is. `repairs` were made while planning."""

    id: str
    blob: Blob
    file_name: str
    width: object
    height: object
    objects: list[Annotation]
    captions: list[str]
    repairs: list[Note]
    masks: bool
    segments: Segments | None

    @property
    def source(self) -> str:
        return storable(self.blob.name)

    @property
    def size(self) -> int:
        per_object = _BYTES_PER_OBJECT + _BYTES_PER_MASK * self.masks
        panoptic = 2 * self.segments.png.size if self.segments and self.segments.png else 0
        return self.blob.size + _BYTES_PER_RECORD + per_object * len(self.objects) + panoptic

    @property
    def declared_size(self) -> tuple[int, int]:
        """Width and height, with 0 where there is none to go by."""
        return max(0, round(number(self.width) or 0)), max(0, round(number(self.height) or 0))

    def contents(self) -> dict[str, int]:
        counts = {"images": 1, "annotations": len(self.objects), "captions": len(self.captions)}
        if self.segments:
            counts["segments"] = self.segments.count
        return {unit: count for unit, count in counts.items() if count}

    def identity(self) -> bytes:
        text = (self.id, self.source, self.file_name, self.width, self.height, self.captions, self.repairs)
        # Reformatting the JSON changes only the white space inside raw polygons, and is no change.
        labels = msgspec.json.encode(self.objects)
        if self.segments and self.segments.png:
            labels += msgspec.json.encode((self.segments.info, storable(self.segments.png.name)))
        return msgspec.json.encode(text) + labels.translate(None, b" \t\r\n")
