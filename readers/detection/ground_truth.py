"""A split as pycocotools' ground truth."""

import io
from contextlib import closing, redirect_stdout
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from dataprep.core.errors import DataError, UsageError
from dataprep.core.execution.engines import worker_count
from dataprep.core.execution.threads import ahead
from dataprep.core.model.schema import Record
from dataprep.core.storage.paths import StrPath
from dataprep.core.text import text_of
from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split
from dataprep.kinds import detection, photos
from dataprep.kinds.key_maps import GivenKeys
from dataprep.kinds.keys import CORNERS
from dataprep.kinds.registry import kind_of
from dataprep.readers.detection.samples import image_id
from dataprep.readers.foreign import view_as_images

if TYPE_CHECKING:
    from pycocotools.coco import COCO

Entry = dict[str, Any]


def coco_ground_truth(
    path: StrPath, split: str = "val", *, masks: bool = True, key_map: GivenKeys = None, label_base: int | None = None
) -> "COCO":
    """A pycocotools `COCO` for `COCOeval`, from the shards alone.

    Its image and category ids are those in `CocoReader`'s batches, and each category has its original id as
    `source_id`. Boxes are x, y, width and height in pixels. Masks are RLE; `masks=False` saves decoding them.
    `key_map` and `label_base` are the reader's.
    """
    from pycocotools.coco import COCO

    records = open_split(path, split)
    view_as_images(records, key_map, label_base)
    if kind_of(records) is not detection.KIND:
        raise UsageError(f"{path} does not hold detection records.")
    images: dict[int, Entry] = {}
    annotations: list[Entry] = []
    names = {label: entry.name for label, entry in records.classes.items()}
    with closing(ahead(lambda at: _entries(records, at, masks), range(len(records)), worker_count(None))) as entries:
        for position, (image, objects) in enumerate(entries):
            if images.setdefault(image["id"], image) is not image:
                raise DataError(f"{records.locate(position)}: another record has the image id {image['id']} too.")
            for each in objects:
                names.setdefault(each["category_id"], each.pop("name"))
                annotations.append({"id": len(annotations) + 1, **each})  # COCOeval takes 0 for no match.
    originals = {label: {"source_id": entry.source_id} for label, entry in records.classes.items()}
    categories = [{"id": label, "name": names[label], **originals.get(label, {})} for label in sorted(names)]
    truth: Any = COCO()
    truth.dataset = {"info": {}, "images": list(images.values()), "annotations": annotations, "categories": categories}
    with redirect_stdout(io.StringIO()):
        truth.createIndex()
    coco: COCO = truth
    return coco


def _entries(records: Split, position: int, masks: bool) -> tuple[Entry, list[Entry]]:
    from pycocotools.mask import encode

    record = detection.KIND.plain(records[position])
    width, height = photos.image_size(record["encoded"])
    image = {
        "id": image_id(record),
        "file_name": text_of(record.get("filename", b"")),
        "width": width,
        "height": height,
    }
    corners = np.array([record.get(corner, ()) for corner in CORNERS], np.float64).T * ([width, height] * 2)
    boxes = _rounded(np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]), width, height).tolist()
    objects = []
    for number, box in enumerate(boxes):
        label = int(record["object/class/label"][number])
        entry = {
            "image_id": image["id"],
            "category_id": label,
            "name": text_of(_of(record, "class/text", number, str(label).encode())),
            "bbox": box,
            "area": float(_of(record, "area", number, box[2] * box[3])),
            "iscrowd": int(_of(record, "is_crowd", number, 0)),
        }
        if masks and (png := _of(record, "mask", number, None)) is not None:
            pixels: Any = cv2.imdecode(np.frombuffer(png, np.uint8), 0)
            if np.shape(pixels) != (height, width):
                raise DataError(f"{records.locate(position)}: mask {number} is not a PNG of the image's size.")
            runs: Any = encode(cv2.transpose(np.minimum(pixels, 1)).T)
            entry["segmentation"] = {"size": runs["size"], "counts": runs["counts"].decode()}
        objects.append(entry)
    if boxes and len(record.get("object/keypoint/x", ())):
        points = np.stack([record[f"object/keypoint/{name}"] for name in ("x", "y", "visibility")], 1)
        points = _rounded(points * (float(width), float(height), 1), width, height).reshape(len(boxes), -1)
        for entry, own in zip(objects, points, strict=True):
            entry |= {"keypoints": own.tolist(), "num_keypoints": int(np.count_nonzero(own[2::3]))}
    return image, objects


def _of(record: Record, key: str, number: int, default: object) -> Any:
    values = record.get(f"object/{key}", ())
    return values[number] if len(values) else default


def _rounded(pixels: Any, width: int, height: int) -> Any:
    """To the digits that a float32 fraction of this image keeps, which restores a JSON's own."""
    return pixels.round(int(-np.log10(max(width, height) * 2.0**-22)))
