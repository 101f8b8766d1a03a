"""One COCO record against what pycocotools makes of its annotations."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from dataprep.core.execution.quiet import warnings_ignored
from dataprep.core.imaging.pixels import opened_image
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.schema import Record
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import text_of
from dataprep.kinds.keys import CORNERS
from dataprep.verifiers.source.audit import reasons
from dataprep.verifiers.source.coco_index import key
from dataprep.verifiers.source.pictures import picture_problems

_MASK_REPAIRS = ("no-segmentation", "polygon-mended", "polygon-unusable")
_PIXEL_TOLERANCE = 0.01
_Annotation = dict[str, Any]


class SourceImage(NamedTuple):
    blob: Blob
    objects: list[_Annotation]
    captions: list[str]


@dataclass(frozen=True)
class CocoComparer:
    """`classes` has the label and the name for each category id."""

    classes: dict[str, tuple[int | None, str]]

    def __call__(self, record: Record, entry: LedgerEntry, source: SourceImage) -> Iterator[str]:
        if key(text_of(record["source_id"])) != key(entry.id):
            yield f"the record's id is {text_of(record['source_id'])!r}, and the ledger's {entry.id!r}"
        yield from picture_problems(record["encoded"], source.blob.read(), entry)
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
        admitted, number = Counter(reasons(entry)), 0
        for annotation in annotations:
            name, box = f"annotation {annotation['id']}", _clipped_box(annotation, size)
            if box is None:  # Only a mended polygon says where it is.
                yield from () if admitted["box-computed"] or admitted["box-dropped"] else [f"{name} has no box"]
                is_kept = not admitted["box-dropped"]
            else:
                is_kept = box[2] > box[0] and box[3] > box[1]
            if not is_kept and admitted["box-dropped"]:
                admitted["box-dropped"] -= 1
            elif number < len(stored) and (box is None or np.allclose(stored[number], box, 1e-6, _PIXEL_TOLERANCE)):
                yield from (f"{name}: {each}" for each in self._differences(record, number, annotation, admitted))
                number += 1
            elif len(stored) + reasons(entry).get("box-dropped", 0) < len(annotations):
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
        crowd = str(annotation.get("iscrowd")).strip().lower() in ("1", "1.0", "true")
        if record["object/is_crowd"][number] != crowd:
            yield "its iscrowd is not the JSON's"
        if annotation.get("area") and not np.isclose(record["object/area"][number], float(annotation["area"]), 1e-6):
            yield "its area is not the JSON's"
        if "object/keypoint/x" in record and not _same_keypoints(record, number, annotation):
            yield "its keypoints are not the JSON's"
        if "object/mask" in record:
            with opened_image(record["object/mask"][number]) as image:
                mask = np.asarray(image)
            expected = _rasterised(annotation.get("segmentation"), (record["height"], record["width"]))
            if expected is None or not np.array_equal(mask, expected):
                excuse = next((reason for reason in _MASK_REPAIRS if admitted[reason]), "")
                admitted[excuse] -= 1
                yield from () if excuse else ["its mask is not what pycocotools draws, and the ledger names no repair"]


def _clipped_box(annotation: _Annotation, size: tuple[int, int]) -> list[float] | None:
    if annotation.get("bbox") and all(value not in (None, "") for value in annotation["bbox"]):
        x, y, width, height = map(float, annotation["bbox"])
        if key(annotation.get("bbox_mode")) == "0":
            width, height = width - x, height - y
    elif (mask := _rasterised(annotation.get("segmentation"), size)) is not None:
        x, y, width, height = coco_mask.toBbox(coco_mask.encode(np.asfortranarray(mask))).tolist()
    else:
        return None
    return [max(0, x), max(0, y), min(size[1], x + width), min(size[0], y + height)]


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
        if isinstance(part["counts"], str):
            return runs
        return coco_mask.frPyObjects(runs | {"counts": [int(float(run)) for run in part["counts"]]}, *size)
    polygon: Any = [float(value) for value in part]
    if len(polygon) < 6 or len(polygon) % 2 or max(map(abs, polygon)) > 1e6:
        raise ValueError
    return coco_mask.frPyObjects([polygon], *size)


def _same_keypoints(record: Record, number: int, annotation: _Annotation) -> bool:
    objects = len(record[CORNERS[0]])
    scales = {"x": record["width"], "y": record["height"], "visibility": 1}
    stored = np.stack(
        [record[f"object/keypoint/{axis}"].reshape(objects, -1)[number] * scales[axis] for axis in scales], 1
    )
    given = np.array(annotation.get("keypoints") or [], np.float64).reshape(-1, 3)
    padded = np.pad(given, [(0, len(stored) - len(given)), (0, 0)])
    return bool(np.allclose(stored, padded, 1e-5, _PIXEL_TOLERANCE))
