"""One image's annotations as clean objects, with an account of every repair."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.coco.segmentation import BadSegmentationError, Mask, rasterise
from dataprep.converters.sources.coco.values import Key, flag, is_absent, meaning, number, numbers
from dataprep.core.errors import BadItemError
from dataprep.core.model.ledger import Note

_PLAIN_BOX = msgspec.json.Decoder(tuple[float, float, float, float])
_FLOAT32_MAX = 3.4e38
_ROUNDING = 1e-6  # x + w can pass the edge by a float's last digit. That is no repair worth naming.
_DROPPED = "box-dropped"
_DETAILS = {
    _DROPPED: "box of no area or wholly outside the image",
    "box-clipped": "box clipped to the image",
    "box-computed": "no bbox; taken from the segmentation",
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
    box: tuple[float, float, float, float]
    area: float
    crowd: int
    mask: Mask | None
    keypoints: list[float]


class ObjectCleaner:
    def __init__(self, height: int, width: int, masks: bool, keypoint_count: int) -> None:
        self._height, self._width = height, width
        self._masks, self._keypoint_count = masks, keypoint_count
        self._touched: dict[str, list[object]] = {}

    def clean(self, annotations: list[Annotation]) -> list[CleanObject]:
        objects, problems = [], []
        for annotation in annotations:
            try:
                if (cleaned := self._clean(annotation)) is not None:
                    objects.append(cleaned)
            except BadSegmentationError as error:
                problems.append(f"the segmentation of annotation {annotation.id} {error}")
            except (ValueError, RecursionError) as error:
                problems.append(f"annotation {annotation.id}: {error}")
        if problems:
            raise BadItemError("bad-annotation", "; ".join(problems))
        ids = [meaning(annotation.id) for annotation in annotations]
        uses = Counter(ids) if len(set(ids)) < len(ids) else {}
        if repeated := [key for key, count in uses.items() if count > 1 and key is not None]:
            self._touched["repeated-annotation-id"] = list(repeated)
        return objects

    @property
    def repairs(self) -> list[Note]:
        return self._notes(reason for reason in self._touched if reason != _DROPPED)

    @property
    def skips(self) -> list[Note]:
        return self._notes(reason for reason in self._touched if reason == _DROPPED)

    def _notes(self, reasons: Iterable[str]) -> list[Note]:
        notes = []
        for reason in reasons:
            ids = self._touched[reason]
            notes.append(Note(reason, f"{_DETAILS[reason]} (annotation {', '.join(map(str, ids))})", len(ids)))
        return notes

    def _clean(self, annotation: Annotation) -> CleanObject | None:
        repairs: list[str] = []
        bbox = _decode_box(annotation.bbox)
        has_box = type(bbox) is tuple or not is_absent(bbox)
        mask = None
        if self._masks or not has_box or is_absent(annotation.area):
            mask = rasterise(annotation.segmentation, self._height, self._width)
            if self._masks and mask.repair:
                repairs.append(mask.repair)
        if has_box and annotation.bbox_mode is not None:
            bbox = _from_detectron(list(bbox) if type(bbox) is tuple else bbox, annotation.bbox_mode)
        if mask and not has_box:
            if mask.repair == "no-segmentation":
                raise ValueError("it has neither a bbox nor a segmentation")
            bbox = mask.box()
            repairs.append("box-computed")
        box = self._clipped(bbox, repairs)
        if box is None:
            self._note([_DROPPED], annotation)
            return None
        area = number(annotation.area)
        if mask and is_absent(annotation.area):
            area = mask.area() or (box[2] - box[0]) * (box[3] - box[1])
            repairs.append("area-computed")
        if area is None or abs(area) > _FLOAT32_MAX:
            raise ValueError(f"area {annotation.area!r} is not a usable number")
        crowd = flag(annotation.iscrowd)
        if is_absent(annotation.iscrowd):
            repairs.append("iscrowd-defaulted")
        elif crowd is None:
            raise ValueError(f"iscrowd {annotation.iscrowd!r} is neither 0 nor 1")
        self._note(repairs, annotation)
        return CleanObject(meaning(annotation.category_id), box, area, crowd or 0, mask, self._keypoints(annotation))

    def _clipped(self, bbox: object, repairs: list[str]) -> tuple[float, float, float, float] | None:
        values = bbox if type(bbox) is tuple else numbers(bbox)
        if values is None or len(values) != 4:
            raise ValueError(f"bbox {bbox!r} is not four numbers")
        x, y, w, h = values
        box = (max(0.0, x), max(0.0, y), min(x + w, self._width), min(y + h, self._height))
        if box[2] <= box[0] or box[3] <= box[1]:
            return None
        if max(-x, -y, x + w - self._width, y + h - self._height) > _ROUNDING:
            repairs.append("box-clipped")
        return box

    def _keypoints(self, annotation: Annotation) -> list[float]:
        if not annotation.has_keypoints:
            return []
        values = numbers(msgspec.json.decode(annotation.keypoints))
        if values is None or len(values) % 3 or len(values) > 3 * self._keypoint_count or max(map(abs, values)) > 1e9:
            raise ValueError(f"keypoints are not up to {self._keypoint_count} triples of x, y and visibility")
        if not set(values[2::3]) <= {0, 1, 2, 3}:
            raise ValueError("every third number of its keypoints must be a visibility, 0 to 3")
        return values

    def _note(self, reasons: list[str], annotation: Annotation) -> None:
        for reason in reasons:
            self._touched.setdefault(reason, []).append(meaning(annotation.id))


def _decode_box(raw: msgspec.Raw) -> Any:
    """A tuple if it is four plain numbers, which need no further check."""
    try:
        return _PLAIN_BOX.decode(raw)
    except msgspec.ValidationError:
        return msgspec.json.decode(raw)


def _from_detectron(bbox: object, mode: object) -> object:
    """Detectron2 says how a box is written: 0 is two corners, and 1 is as COCO has it."""
    if meaning(mode) == 0 and (values := numbers(bbox)) and len(values) == 4:
        return [values[0], values[1], values[2] - values[0], values[3] - values[1]]
    if meaning(mode) not in (0, 1):
        raise ValueError(f"bbox_mode {mode!r} is neither 0 (corners) nor 1 (corner and size)")
    return bbox
