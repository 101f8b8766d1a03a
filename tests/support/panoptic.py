"""Panoptic files for the two-image COCO set, and what their maps must be."""

import json

import numpy as np
from PIL import Image

from dataprep.converters.demo import draw_dataset
from tests.support.coco import HEIGHT, WIDTH, document, write_raw
from tests.support.files import put
from tests.support.pictures import encoded

CATEGORIES = [
    {"id": 1, "name": "café", "isthing": 1},
    {"id": 3, "name": "dog", "isthing": 1},
    {"id": 92, "name": "banner", "isthing": 0},
    {"id": 200, "name": "rug", "isthing": 0},
]
# By PNG: id, category, crowd, and left, top, width and height. The ids use all three channels.
SEGMENTS = {
    "a.png": [(0x010203, 200, 0, (0, 20, 48, 12)), (0xFFFFFF, 1, 0, (4, 4, 16, 14)), (255, 3, 1, (30, 2, 5, 9))],
    "b.png": [(256, 92, 0, (0, 0, 10, 32)), (0x030201, 200, 0, (24, 16, 12, 8))],
}


def painted(name, values):
    """The image's segments, each filled with its value."""
    pixels = np.zeros((HEIGHT, WIDTH), np.int64)
    for value, (*_, (x, y, width, height)) in zip(values, SEGMENTS[name], strict=True):
        pixels[y : y + height, x : x + width] = value
    return pixels


def colours(ids):
    return Image.fromarray(np.stack([ids % 256, ids // 256 % 256, ids // 65536], -1).astype(np.uint8))


def png(name):
    return encoded(colours(painted(name, [each[0] for each in SEGMENTS[name]])), "PNG")


def panoptic_document():
    annotations = [
        {
            "image_id": number,
            "file_name": name,
            "segments_info": [
                {"id": own, "category_id": category, "iscrowd": crowd, "bbox": list(box), "area": box[2] * box[3]}
                for own, category, crowd, box in segments
            ],
        }
        for number, (name, segments) in enumerate(SEGMENTS.items(), 1)
    ]
    return {"images": document()["images"], "annotations": annotations, "categories": [*map(dict, CATEGORIES)]}


def write_panoptic(raw, content=None, instances=True, folder="annotations/panoptic_val2017"):
    write_raw(raw, content or panoptic_document(), "annotations/panoptic_val2017.json")
    if instances:
        write_raw(raw)
    for name in SEGMENTS:
        put(raw / folder / name, png(name))
    return raw


def draw(folder):
    """The demo's set, with a band of stuff and a thing in each image."""
    draw_dataset(folder, train=10, val=3)
    for path in list(folder.rglob("instances_*.json")):
        content, stem = json.loads(path.read_text()), path.stem.replace("instances", "panoptic")
        first, annotations = content["categories"][0]["id"], []
        for number, image in enumerate(content["images"]):
            ids = np.zeros((image["height"], image["width"]), np.int64)
            ids[: 2 + number], ids[-4:, :4] = 70_000, 300
            put(path.with_name(stem) / f"{number}.png", encoded(colours(ids), "PNG"))
            segments = [{"id": 70_000, "category_id": 100}, {"id": 300, "category_id": first}]
            annotations.append({"image_id": image["id"], "file_name": f"{number}.png", "segments_info": segments})
        categories = [each | {"isthing": 1} for each in content["categories"]]
        categories.append({"id": 100, "name": "sky", "isthing": 0})
        put(path.with_stem(stem), json.dumps({"annotations": annotations, "categories": categories}))
