"""One COCO record against what pycocotools makes of its annotations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from dataprep.core.execution.quiet import warnings_ignored
from dataprep.core.imaging.pixels import opened_image
from dataprep.core.limits import MAX_OUTLINE_PIXELS
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.schema import Record
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import text_of
from dataprep.kinds.keys import CORNERS
from dataprep.verifiers.source.audit import reasons
from dataprep.verifiers.source.coco_index import key
from dataprep.verifiers.source.pictures import picture_problems

_MASK_REPAIRS = ("no-segmentation", "polygon-mended", "polygon-unusable", "bad-annotation")
_PIXEL_TOLERANCE = 0.01
_Annotation = dict[str, Any]


class SourceImage(NamedTuple):
    blob: Blob
    objects: list[_Annotation]
    captions: list[str]
    segments: Sequence[_Annotation] = ()
    png: Blob | None = None


@dataclass(frozen=True)
class CocoComparer:
    """`classes` has the label and the name for each category id."""

    classes: dict[str, tuple[int | None, str]]
    bits: int | None

    def __call__(self, record: Record, entry: LedgerEntry, source: SourceImage) -> Iterator[str]:
        if key(text_of(record["source_id"])) != key(entry.id):
            yield f"the record's id is {text_of(record['source_id'])!r}, and the ledger's {entry.id!r}"
        yield from picture_problems(record["encoded"], source.blob.read(), entry, self.bits)
        if list(map(text_of, record["caption"])) != source.captions:
            yield f"the record's {len(record['caption'])} captions are not the JSON's {len(source.captions)}"
        try:
            yield from self._objects(record, entry, source.objects)
        except (TypeError, ValueError, LookupError) as error:
            yield f"its annotations are not in a form that could have been converted ({error})"

    def _objects(self, record: Record, entry: LedgerEntry, annotations: list[_Annotation]) -> Iterator[str]:
        """Objects keep the JSON's order, so each annotation is the next object, or was dropped."""
        size = (record["height"], record["width"])
        stored = np.stack([record[corner] for corner in CORNERS], 1).astype(np.float64) * (size[::-1] * 2)
        admitted, number, dropped = Counter(reasons(entry)), 0, entry.skipped.get("annotations", 0)
        for annotation in annotations:
            name, box = f"annotation {annotation['id']}", _clipped(_given_box(annotation), size)
            may_be_dropped = box is None or _crowd(annotation) is None
            box = box or _box_of_the_rest(annotation, size)
            is_unknown = box is None and admitted["polygon-mended"] + admitted["box-computed"] + admitted["box-rebuilt"]
            fits = number < len(stored) and box and np.allclose(stored[number], box, 1e-6, _PIXEL_TOLERANCE)
            if may_be_dropped and dropped and not (fits and _crowd(annotation) is not None):
                dropped -= 1
            elif fits or (is_unknown and number < len(stored)):  # Only a mended polygon says where that one is.
                yield from (f"{name}: {each}" for each in self._differences(record, number, annotation, admitted))
                number += 1
            elif len(stored) + entry.skipped.get("annotations", 0) < len(annotations):
                yield f"{name} is neither in the record nor in the ledger as skipped"
            else:
                yield f"{name}: its box is not the JSON's"
                number += 1
        if number < len(stored):
            yield f"the record has {len(stored) - number} objects that the JSON lacks"

    def _differences(
        self, record: Record, number: int, annotation: _Annotation, admitted: Counter[str]
    ) -> Iterator[str]:
        label, name = self.classes[annotation["category_id"]]
        stored = (int(record["object/class/label"][number]), text_of(record["object/class/text"][number]))
        if stored != (stored[0] if label is None else label, name):
            yield f"its class is {stored}, and the JSON's {(label, name)}"
        if record["object/is_crowd"][number] != _crowd(annotation):
            yield "its iscrowd is not the JSON's"
        [area] = _numbers([annotation.get("area")]) or [0]
        if 0 < abs(area) < 3.4e38 and not np.isclose(record["object/area"][number], area, 1e-6):
            yield "its area is not the JSON's"
        if "object/keypoint/x" in record and not _same_keypoints(record, number, annotation):
            admitted["bad-annotation"] -= 1
            if admitted["bad-annotation"] < 0 or record["object/keypoint/num"][number]:
                yield "its keypoints are not the JSON's"
        if "object/mask" in record:
            with opened_image(record["object/mask"][number]) as image:
                mask = np.asarray(image)
            expected = _rasterised(annotation.get("segmentation"), (record["height"], record["width"]))
            if expected is None or not np.array_equal(mask, expected):
                excuse = next((reason for reason in _MASK_REPAIRS if admitted[reason] > 0), "")
                admitted[excuse] -= 1
                yield from () if excuse else ["its mask is not what pycocotools gives, and the ledger names no repair"]


def _numbers(values: object) -> list[float] | None:
    try:
        found = [float(value) for value in values] if isinstance(values, list) else None
    except (TypeError, ValueError):
        return None
    return found if found and np.isfinite(found).all() else None


def _crowd(annotation: _Annotation) -> int | None:
    text = str(annotation.get("iscrowd") or 0).strip().lower()
    return 1 if text in ("1", "1.0", "true") else 0 if text in ("0", "0.0", "false") else None


def _keypoints(annotation: _Annotation) -> Array | None:
    values = _numbers(annotation["keypoints"]) if annotation.get("keypoints") else []
    return None if values is None or len(values) % 3 else np.reshape(values, (-1, 3))


def _given_box(annotation: _Annotation) -> Array | None:
    """Points whose extent is the box."""
    values, mode = _numbers(annotation.get("bbox")), key(annotation.get("bbox_mode"))
    if values is None or len(values) != 4 or mode not in ("0", "1", "None"):
        return None
    low, high = np.array(values[:2]), np.add(values[2:], 0 if mode == "0" else values[:2])
    attributes = annotation.get("attributes")
    degrees = _numbers([attributes.get("rotation")]) if isinstance(attributes, dict) else None
    corners = np.array([complex(x, y) for x in (low[0], high[0]) for y in (low[1], high[1])])
    if degrees and not annotation.get("segmentation"):
        corners = corners.mean() + (corners - corners.mean()) * np.exp(1j * np.radians(degrees[0]))
    return np.stack([corners.real, corners.imag], 1) if (high > low).all() else None


def _box_of_the_rest(annotation: _Annotation, size: tuple[int, int]) -> list[float] | None:
    if (mask := _rasterised(annotation.get("segmentation"), size)) is not None and mask.any():
        pixels = np.argwhere(mask)[:, ::-1]
        return _clipped(np.array([pixels.min(0), pixels.max(0) + 1]), size)
    points = _keypoints(annotation)
    return None if points is None else _clipped(points[points[:, 2] > 0, :2], size)


def _clipped(points: Array | None, size: tuple[int, int]) -> list[float] | None:
    if points is None or not len(points):
        return None
    low, high = np.maximum(points.min(0), 0), np.minimum(points.max(0), size[::-1])
    return [*low, *high] if (high > low).all() else None


def _rasterised(segmentation: Any, size: tuple[int, int]) -> Any:
    """None for what pycocotools cannot draw as it stands."""
    mask = np.zeros(size, np.uint8)
    try:
        for part in [segmentation] if isinstance(segmentation, dict) else segmentation:
            with warnings_ignored():  # pycocotools' decode trips a deprecation in NumPy 2.
                mask |= coco_mask.decode(_run_lengths(part, size)).reshape(size)
    except (TypeError, ValueError, LookupError, OverflowError):
        return None
    return mask if segmentation else None


def _run_lengths(part: Any, size: tuple[int, int]) -> Any:
    if isinstance(part, dict):
        runs: Any = {"size": list(size), "counts": part["counts"]}
        if not isinstance(part["counts"], str):
            runs = coco_mask.frPyObjects(runs | {"counts": [int(float(run)) for run in part["counts"]]}, *size)
        return runs
    polygon: Any = [float(value) for value in part]
    if len(polygon) < 6 or len(polygon) % 2 or max(map(abs, polygon)) > 1e6:
        raise ValueError
    steps = np.abs(np.diff(np.reshape([*polygon, *polygon[:2]], (-1, 2)), axis=0))
    if np.maximum(steps.max(1), 1).sum() > MAX_OUTLINE_PIXELS:
        raise ValueError
    return coco_mask.frPyObjects([polygon], *size)


def _same_keypoints(record: Record, number: int, annotation: _Annotation) -> bool:
    objects = len(record[CORNERS[0]])
    scales = {"x": record["width"], "y": record["height"], "visibility": 1}
    stored = np.stack(
        [record[f"object/keypoint/{axis}"].reshape(objects, -1)[number] * scales[axis] for axis in scales], 1
    )
    given = _keypoints(annotation)
    if given is None or len(given) > len(stored):
        return False
    padded = np.pad(given, [(0, len(stored) - len(given)), (0, 0)])
    return bool(np.allclose(stored, padded, 1e-5, _PIXEL_TOLERANCE))
