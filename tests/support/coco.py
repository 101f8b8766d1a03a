"""A two-image COCO set that tests bend into the forms people really have."""

import json

import numpy as np

from dataprep.converters import convert
from dataprep.core import read_ledger
from dataprep.readers import open_split
from tests.support.files import put
from tests.support.pictures import encoded, noise, quadrants

WIDTH, HEIGHT = 48, 32
TRIANGLE = [4.0, 4.0, 20.0, 4.0, 12.0, 18.0]
PICTURES = {"a.jpg": encoded(quadrants()), "b.jpg": encoded(noise(WIDTH, HEIGHT))}


def document():
    def annotation(number, image, category, box, segmentation, crowd=0):
        return {
            "id": number,
            "image_id": image,
            "category_id": category,
            "bbox": box,
            "area": 100.5,
            "iscrowd": crowd,
            "segmentation": segmentation,
        }

    runs = {"size": [HEIGHT, WIDTH], "counts": [40, 10, 22, 10, WIDTH * HEIGHT - 82]}
    return {
        "images": [
            {"id": 1, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT},
            {"id": 2, "file_name": "b.jpg", "width": WIDTH, "height": HEIGHT},
        ],
        "annotations": [
            annotation(10, 1, 1, [4, 4, 16, 14], [list(TRIANGLE)]),
            annotation(11, 1, 3, [1, 8, 2, 10], runs, crowd=1),
            annotation(12, 2, 3, [24, 16, 12, 8], [[24, 16, 36, 16, 36, 24, 24, 24]]),
        ],
        "categories": [{"id": 1, "name": "café"}, {"id": 3, "name": "dog"}],
    }


def write_raw(raw, content=None, json_name="annotations/instances_val2017.json", folder="val2017", pictures=None):
    content = document() if content is None else content
    put(raw / json_name, content if isinstance(content, bytes | str) else json.dumps(content))
    for name, data in (PICTURES if pictures is None else pictures).items():
        put(raw / folder / name, data)
    return raw


def plain(record):
    return {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in record.items()}


def records(out, split="val"):
    return [plain(record) for record in open_split(out, split)]


class Converted:
    """Converts a variant of the set, and holds the results for one split."""

    def __init__(self, folder, content=None, split="val", pictures=None, **options):
        raw = folder / "raw"
        if not raw.exists():
            write_raw(raw, content, pictures=pictures)
        self.manifest = convert("coco", raw, folder / "out", workers=1, **options)
        self.records = records(folder / "out", split)
        self.ledger = list(read_ledger(folder / "out", split))
        self.tally = self.manifest.splits[split].tally
