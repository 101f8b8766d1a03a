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

    @property
    def source(self) -> str:
        return storable(self.blob.name)

    @property
    def size(self) -> int:
        return (
            self.blob.size + _BYTES_PER_RECORD + (_BYTES_PER_OBJECT + _BYTES_PER_MASK * self.masks) * len(self.objects)
        )

    @property
    def declared_size(self) -> tuple[int, int]:
        """Width and height, with 0 where there is none to go by."""
        return max(0, round(number(self.width) or 0)), max(0, round(number(self.height) or 0))

    def contents(self) -> dict[str, int]:
        counts = {"images": 1, "annotations": len(self.objects), "captions": len(self.captions)}
        return {unit: count for unit, count in counts.items() if count}

    def identity(self) -> bytes:
        text = (self.id, self.source, self.file_name, self.width, self.height, self.captions, self.repairs)
        # Reformatting the JSON changes only the white space inside raw polygons, and is no change.
        return msgspec.json.encode(text) + msgspec.json.encode(self.objects).translate(None, b" \t\r\n")
