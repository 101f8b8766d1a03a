"""Datasets with the real ones' counts, and tiny images so that they fit on a disk."""

import io
import json
import math
import os
import random
import tarfile
from pathlib import Path

from PIL import Image

_LINKS_PER_FILE = 50_000  # ext4 allows 65,000.


def _jpeg(side: int) -> bytes:
    Image.effect_noise((side, side), 8).convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=30)
    return buffer.getvalue()


def _link_all(paths: list[Path], data: bytes) -> None:
    for number, path in enumerate(paths):
        if number % _LINKS_PER_FILE:
            os.link(paths[number - number % _LINKS_PER_FILE], path)
        else:
            path.write_bytes(data)


def draw_coco(raw: Path, images: int, annotations: int) -> Path:
    """Returns the JSON, which has train2017's 520 bytes per annotation, and a name that is not ASCII."""
    rng, side = random.Random(0), 48
    for folder in ("train2017", "annotations"):
        (raw / folder).mkdir(parents=True)
    _link_all([raw / f"train2017/{number:012d}.jpg" for number in range(images)], _jpeg(side))

    def shape() -> str:
        x, y, radius = rng.uniform(18, 30), rng.uniform(18, 30), rng.uniform(5, 16)
        turns = (math.tau * corner / 26 for corner in range(26))
        outline = [
            round(value, 2) for turn in turns for value in (x + radius * math.cos(turn), y + radius * math.sin(turn))
        ]
        box = [round(value, 2) for value in (x - radius, y - radius, 2 * radius, 2 * radius)]
        return json.dumps({"segmentation": [outline], "area": math.pi * radius**2, "iscrowd": 0, "bbox": box})[1:-1]

    shapes, path = [shape() for _ in range(1000)], raw / "annotations/instances_train2017.json"
    with path.open("w", encoding="utf-8") as file:
        file.write('{"images": [')
        for number in range(images):
            entry = {"id": number, "file_name": f"{number:012d}.jpg", "width": side, "height": side, "license": 1}
            file.write("," * bool(number) + json.dumps(entry | {"date_captured": "2013-11-14 11:18:45"}))
        file.write('], "annotations": [')
        for number in range(annotations):
            ids = f'"id": {number}, "image_id": {rng.randrange(images)}, "category_id": {1 + number % 80}'
            file.write(f"{',' * bool(number)}{{{shapes[number % 1000]}, {ids}}}")
        categories = [{"id": number, "name": f"cat\u00e9gorie {number}"} for number in range(1, 81)]
        file.write(f'], "categories": {json.dumps(categories, ensure_ascii=False)}}}')
    return path


def _imagenet_names(count: int) -> dict[str, list[str]]:
    synsets = [f"n{1440764 + 9973 * number:08d}" for number in range(1000)]
    return {
        each: [f"{each}_{number}.JPEG" for number in range(first, count, 1000)] for first, each in enumerate(synsets)
    }


def draw_imagenet_folders(raw: Path, count: int) -> None:
    for synset, names in _imagenet_names(count).items():
        (raw / "train" / synset).mkdir(parents=True)
        _link_all([raw / "train" / synset / name for name in names], _jpeg(8))


def draw_imagenet_tar(raw: Path, count: int) -> None:
    def member(name: str, data: bytes) -> bytes:
        info = tarfile.TarInfo(name)
        info.size = len(data)
        return info.tobuf(tarfile.GNU_FORMAT) + data + bytes(-len(data) % 512)

    raw.mkdir(parents=True)
    picture, end = _jpeg(8), bytes(1024)
    with (raw / "ILSVRC2012_img_train.tar").open("wb") as file:
        for synset, names in _imagenet_names(count).items():
            file.write(member(f"{synset}.tar", b"".join(member(name, picture) for name in names) + end))
        file.write(end)


def draw_table(raw: Path, count: int) -> Path:
    """Returns the CSV. It has Kaggle's ids of 32 digits, 1,000 classes, two numbers and a caption."""
    rng = random.Random(0)
    ids = [f"{rng.getrandbits(128):032x}" for _ in range(count)]
    (raw / "images").mkdir(parents=True)
    _link_all([raw / "images" / f"{each}.jpg" for each in ids], _jpeg(8))
    with (path := raw / "train.csv").open("w", encoding="utf-8") as file:
        file.write("id,label,age,weight,caption\n")
        for number, each in enumerate(ids):
            numbers = f"{rng.randrange(1000)},{rng.randrange(100)},{rng.random():.6f}"
            file.write(f'{each},{numbers},"Photo {number}, taken outside a caf\u00e9 on a bright day"\n')
    return path
