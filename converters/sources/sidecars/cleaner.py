"""COCO's cleaning of objects, for shapes that can be put into pixels only once their image is known."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar, cast

import msgspec

from dataprep.converters.sources.coco.boxes import Box, clipped
from dataprep.converters.sources.coco.document import NULL, Annotation
from dataprep.converters.sources.coco.objects import CleanObject, ObjectCleaner

Shape = TypeVar("Shape", bound=Annotation)

_encode = msgspec.json.Encoder().encode


class SidecarCleaner(ObjectCleaner, Generic[Shape]):
    """`noun` goes before an id in the ledger, as in `labels/a.txt, line`. `kept` has the shapes that became objects."""

    def __init__(
        self, size: tuple[int, int], masks: bool, keypoint_count: int, noun: str, place: Callable[[Shape], Annotation]
    ) -> None:
        super().__init__(size[1], size[0], masks, keypoint_count)
        self.noun, self._place = noun, place
        self.kept: list[Shape] = []

    def _clean(self, annotation: Annotation) -> CleanObject | None:
        shape = cast(Shape, annotation)
        if cleaned := super()._clean(self._place(shape)):
            self.kept.append(shape)
        return cleaned

    def _note(self, reasons: list[str], annotation: Annotation) -> None:
        if reasons:  # These formats have no area, so computing it repairs nothing.
            super()._note([reason for reason in reasons if reason != "area-computed"], annotation)


def in_pixels(
    shape: Annotation, box: Box, size: tuple[int, int], segmentation: object = None, keypoints: Sequence[float] = ()
) -> Annotation:
    """`box` is left, top, width and height. The area is that of the segmentation, or else of the clipped box."""
    placed = Annotation(shape.id, None, shape.category_id, shape.iscrowd or 0, bbox=msgspec.Raw(_encode(box)))
    if inside := clipped(box, *size):
        if segmentation:
            placed.segmentation = msgspec.Raw(_encode(segmentation))
        else:
            placed.area = (inside[2] - inside[0]) * (inside[3] - inside[1])
        placed.keypoints = msgspec.Raw(_encode(keypoints)) if keypoints else NULL
    return placed
