"""One image's annotations as clean objects, with an account of every repair."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from dataprep.converters.sources.coco.boxes import Box, around_keypoints, around_turned, clipped, given_box
from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.coco.segmentation import BadSegmentationError, Mask, empty_rle, rasterise
from dataprep.converters.sources.coco.values import Key, flag, is_absent, meaning, number, numbers
from dataprep.core.limits import MAX_KEYPOINTS
from dataprep.core.model.ledger import Note

_FLOAT32_MAX = 3.4e38
_ROUNDING = 1e-6  # x + w can pass the edge by a float's last digit. That is no repair worth naming.
_DROPPED, _PLACEHOLDER = "box-dropped", "placeholder-dropped"
_DETAILS = {
    _DROPPED: "box of no area or wholly outside the image",
    _PLACEHOLDER: "neither a bbox nor a shape",
    "box-clipped": "box clipped to the image",
    "box-computed": "no bbox; taken from the segmentation",
    "box-rebuilt": "unusable bbox; taken from the segmentation or the keypoints",
    "box-rotated": "the upright box around the rotated one",
    "area-computed": "no area; taken from the mask or the box",
    "iscrowd-defaulted": "no iscrowd; taken as 0",
    "no-segmentation": "no segmentation; the mask is empty",
    "polygon-mended": "polygon nested wrongly, with a stray number, or with a part of under three points",
    "polygon-unusable": "no polygon of three points; the mask is empty",
    "repeated-annotation-id": "id used more than once; all are kept",
}


class CleanObject(NamedTuple):
    """`box` is xmin, ymin, xmax, ymax in pixels. `keypoints` is x, y, visibility, repeated."""

    category: Key | None
    box: Box
    area: float
    crowd: int
    mask: Mask | None
    keypoints: list[float]


class ObjectCleaner:
    """A part that makes no sense costs only itself, and an object goes only if it has no box or no meaning."""

    noun = "annotation"  # What an id is of, in the ledger.

    def __init__(self, height: int, width: int, masks: bool, keypoint_count: int) -> None:
        self._height, self._width = height, width
        self._masks, self._keypoint_count = masks, keypoint_count
        self._touched: dict[str, list[object]] = {}
        self._faults: list[Note] = []
        self.given_boxes: list[Box] = []

    def clean(self, annotations: list[Annotation]) -> list[CleanObject]:
        objects = []
        for annotation in annotations:
            try:
                if (cleaned := self._clean(annotation)) is not None:
                    objects.append(cleaned)
            except ValueError as error:
                self._fault(annotation, error, "the whole object")
        ids = [meaning(annotation.id) for annotation in annotations]
        uses = Counter(ids) if len(set(ids)) < len(ids) else {}
        if repeated := [key for key, count in uses.items() if count > 1 and key is not None]:
            self._touched["repeated-annotation-id"] = list(repeated)
        return objects

    @property
    def repairs(self) -> list[Note]:
        return self._notes(reason for reason in self._touched if reason not in (_DROPPED, _PLACEHOLDER))

    @property
    def skips(self) -> list[Note]:
        return self._notes(reason for reason in self._touched if reason in (_DROPPED, _PLACEHOLDER)) + self._faults

    def _notes(self, reasons: Iterable[str]) -> list[Note]:
        notes = []
        for reason in reasons:
            ids = self._touched[reason]
            notes.append(Note(reason, f"{_DETAILS[reason]} ({self.noun} {', '.join(map(str, ids))})", len(ids)))
        return notes

    def _clean(self, annotation: Annotation) -> CleanObject | None:
        if (crowd := flag(annotation.iscrowd)) is None and not is_absent(annotation.iscrowd):
            raise ValueError(f"iscrowd {annotation.iscrowd!r} is neither 0 nor 1")
        repairs: list[str] = []
        try:
            bbox, unreadable = given_box(annotation), None
        except ValueError as error:
            bbox, unreadable = None, error
        if bbox and min(bbox[2:]) > 0 and (degrees := getattr(annotation, "rotation", None)):
            bbox = around_turned(bbox, degrees)
            repairs.append("box-rotated")
        if bbox and bbox[2] > 0 and bbox[3] > 0:
            self.given_boxes.append(bbox)
        box, area = self._clipped(bbox, repairs), number(annotation.area)
        area = area if area is not None and abs(area) <= _FLOAT32_MAX else None
        mask = self._mask(annotation) if self._masks or box is None or area is None else None
        if self._masks and mask and mask.repair:
            repairs.insert(0, mask.repair)
        keypoints = self._keypoints(annotation)

        if box is None and mask:
            has_shape = mask.repair != "no-segmentation" or any(keypoints[2::3])
            box = self._clipped(mask.box(), repairs) or self._clipped(around_keypoints(keypoints), repairs)
            if box is None and unreadable:
                raise unreadable
            if box is None:
                self._note([_DROPPED if bbox or has_shape else _PLACEHOLDER], annotation)
                return None
            repairs.append("box-rebuilt" if bbox or unreadable or not mask.area() else "box-computed")
            area = area or None  # A tool that writes a box of zeros writes an area of zero too.
        assert box
        if area is None:
            if number(annotation.area) != 0 and not is_absent(annotation.area):
                self._fault(annotation, f"area {annotation.area!r:.80} is not a usable number", "the given area")
            area = (mask.area() if mask else 0) or (box[2] - box[0]) * (box[3] - box[1])
            repairs.append("area-computed")
        if crowd is None:
            repairs.append("iscrowd-defaulted")
        self._note(repairs, annotation)
        return CleanObject(meaning(annotation.category_id), box, area, crowd or 0, mask, keypoints)

    def _clipped(self, bbox: Box | None, repairs: list[str]) -> Box | None:
        if bbox is None:
            return None
        x, y, w, h = bbox
        box, outside = clipped(bbox, self._width, self._height), max(-x, -y, x + w - self._width, y + h - self._height)
        if box and outside > _ROUNDING:
            repairs.append("box-clipped")
        return box

    def _mask(self, annotation: Annotation) -> Mask:
        try:
            return rasterise(annotation.segmentation, self._height, self._width)
        except (BadSegmentationError, ValueError) as error:
            self._fault(annotation, f"its segmentation {error}", "its mask")
            return Mask(empty_rle(self._height, self._width), is_drawn=False)

    def _keypoints(self, annotation: Annotation) -> list[float]:
        if not annotation.has_keypoints:
            return []
        try:
            values = numbers(msgspec.json.decode(annotation.keypoints))
        except msgspec.ValidationError:
            values = None
        if not values or len(values) % 3 or len(values) > 3 * self._keypoint_count or max(map(abs, values)) > 1e9:
            problem = f"its keypoints are not up to {MAX_KEYPOINTS:,} triples of x, y and visibility"
        elif not set(values[2::3]) <= {0, 1, 2, 3}:
            problem = "every third number of its keypoints must be a visibility, 0 to 3"
        else:
            return values
        self._fault(annotation, problem, "its keypoints")
        return []

    def _fault(self, annotation: Annotation, problem: object, cost: str) -> None:
        self._faults.append(Note("bad-annotation", f"{self.noun} {annotation.id}: {problem}; a skip costs {cost}"))

    def _note(self, reasons: list[str], annotation: Annotation) -> None:
        for reason in reasons:
            self._touched.setdefault(reason, []).append(meaning(annotation.id))
