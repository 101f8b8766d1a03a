"""From an image and its XML objects to a detection record."""

from array import array
from dataclasses import dataclass
from typing import Literal, cast

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.coco.builder import CocoBuilder, check_size
from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.coco.item import CocoItem
from dataprep.converters.sources.sidecars.cleaner import SidecarCleaner, in_pixels
from dataprep.converters.sources.sidecars.item import SidecarItem
from dataprep.converters.sources.voc.corners import SHIFTS, Convention
from dataprep.converters.sources.voc.document import CORNERS, VocObject
from dataprep.converters.sources.voc.instances import Instances
from dataprep.core.errors import BadItemError
from dataprep.core.hashing import hash_sequence, hexdigest
from dataprep.core.imaging.images import Size, StoredImage, prepare_image
from dataprep.core.model.ledger import Note
from dataprep.core.model.schema import Field, Record
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import abridged, storable

WrongSize = Literal["stop", "ignore", "scale"]

FIELDS = (
    Field("object/difficult", "int64", (None,)),
    Field("object/truncated", "int64", (None,)),
    Field("object/view", "bytes", (None,), "the XML's pose"),
)


@dataclass(frozen=True)
class VocBuilder(CocoBuilder):
    convention: Convention
    wrong_size: WrongSize

    def source_hash(self, item: CocoItem) -> str:
        mask = cast(SidecarItem, item).instances
        return hash_sequence([item.blob.read(), _read_mask(mask)]) if mask else hexdigest(item.blob.read())

    def build(self, item: CocoItem) -> Built:
        item = cast(SidecarItem, item)
        data, declared = item.blob.read(), item.declared_size
        image = prepare_image(data, self.policy, declared)
        size_repairs, scale = self._fit(item, declared, image)
        placer = _Placer(item, (image.width, image.height), SHIFTS[self.convention], scale)
        if item.instances:
            placer.open_instances(mask := _read_mask(item.instances))
        cleaner = SidecarCleaner(placer.size, self.masks, 0, f"{item.label_file}, object", placer.place)
        built = self._assemble(item, data, image, size_repairs, cleaner)
        record = cast(Record, built.record)
        record["object/difficult"] = [each.difficult for each in cleaner.kept]
        record["object/truncated"] = [each.truncated for each in cleaner.kept]
        record["object/view"] = [each.view.encode() for each in cleaner.kept]
        if item.instances:
            built = built._replace(source_hash=hash_sequence([data, mask]), skips=[*built.skips, *placer.faults])
        return built._replace(repairs=[*built.repairs, *placer.repairs]) if placer.repairs else built

    def _fit(self, item: SidecarItem, declared: Size, image: StoredImage) -> tuple[list[Note], tuple[float, float]]:
        """The repairs, and what to multiply x and y by."""
        try:
            return check_size(declared, image) if item.object_count else [], (1, 1)
        except BadItemError:
            problem = "{} says {} x {}, but the image is {} x {}".format(
                item.label_file, *declared, image.width, image.height
            )
        if self.wrong_size == "ignore":
            return [Note("size-ignored", problem)], (1, 1)
        if self.wrong_size == "scale" and all(declared):
            return [Note("boxes-scaled", problem)], (image.width / declared[0], image.height / declared[1])
        raise BadItemError(
            "size-mismatch",
            f"{problem}; give --wrong-size ignore if the boxes fit the image as it is, or scale if it was resized",
        )


class _Placer:
    """Puts one image's objects into pixels, and keeps the notes on that."""

    def __init__(self, item: SidecarItem, size: Size, shifts: tuple[int, int], scale: tuple[float, float]) -> None:
        self._item, self.size, self._shifts, self._scale = item, size, shifts, scale
        self._instances: Instances | None = None
        self.repairs: list[Note] = []
        self.faults: list[Note] = []

    def open_instances(self, data: bytes) -> None:
        try:
            self._instances = Instances(data, self.size)
        except ValueError as error:
            self._fault(error, "the image's masks")
            return
        if strays := self._instances.beyond(self._item.object_count):
            self._fault(f"{self._item.label_file} has no object {abridged(strays)}", "those pixels")

    def place(self, shape: VocObject) -> Annotation:
        left, top, right, bottom = CORNERS.unpack(shape.corners)
        if left > right or top > bottom:
            (left, right), (top, bottom) = sorted((left, right)), sorted((top, bottom))
            self.repairs.append(Note("box-swapped", f"corners reversed ({self._item.label_file}, object {shape.id})"))
        (low, high), (across, down) = self._shifts, self._scale
        extra = 0 if left == right and top == bottom else low - high  # A single point is a stray click.
        box = (
            (left - low) * across,
            (top - low) * down,
            (right - left + extra) * across,
            (bottom - top + extra) * down,
        )
        segmentation: object = None
        if self._instances:
            try:
                segmentation = self._instances.run_lengths(cast(int, shape.id), box)
            except ValueError as error:
                self._fault(error, "that mask")
        elif shape.polygons:
            segmentation = [
                [(value - low) * self._scale[at % 2] for at, value in enumerate(array("d", packed))]
                for packed in shape.polygons
            ]
        return in_pixels(shape, box, self.size, segmentation)

    def _fault(self, problem: object, cost: str) -> None:
        assert self._item.instances
        self.faults.append(
            Note("bad-annotation", f"{storable(self._item.instances.name)}: {problem}; a skip costs {cost}")
        )


def _read_mask(mask: Blob) -> bytes:
    try:
        return mask.read()
    except BadItemError as error:
        raise BadItemError(error.reason, f"its mask {storable(mask.name)}: {error.detail}") from None
