"""Every layout drawn from a list of numbers, so that a part and the whole can be converted."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dataprep.converters import convert
from tests.support import cubes, scenes, tiles
from tests.support.files import put
from tests.support.pictures import encoded, noise
from tests.support.sidecars import voc_object, voc_xml

ALL = list(range(24))
NEW = [number for number in ALL if number % 3 == 0]  # Between the old ones, in any order of names.
OLD = [number for number in ALL if number % 3]
ANIMALS = ["ant", "cat", "dog"]


def split_of(number):
    return "val" if number % 4 == 3 else "train"


def only_train(number):
    return "train"


def photo(number):
    return encoded(noise(64, 48, number))


def class_of(number):
    return number // 3 % 3


def class_folders(raw, numbers, split_of):
    for n in numbers:
        put(raw / f"{split_of(n)}/{ANIMALS[class_of(n)]}/p{n:03d}.jpg", photo(n))


def coco(raw, numbers, split_of, categories=None):
    categories = categories or {2 * k + 1: name for k, name in enumerate(ANIMALS)}
    for split in {split_of(n) for n in numbers}:
        own = sorted((n for n in numbers if split_of(n) == split), key=NEW.__contains__)  # New ones come last.
        for n in own:
            put(raw / f"{split}/p{n:03d}.jpg", photo(n))
        ids = {name: key for key, name in categories.items()}
        shapes = {"bbox": [4, 4, 20, 16], "area": 320, "iscrowd": 0, "segmentation": [[4, 4, 24, 4, 24, 20, 4, 20]]}
        document = {
            "images": [{"id": n, "file_name": f"p{n:03d}.jpg", "width": 64, "height": 48} for n in own],
            "annotations": [{"id": n, "image_id": n, "category_id": ids[ANIMALS[class_of(n)]], **shapes} for n in own],
            "categories": [{"id": key, "name": name} for key, name in categories.items()],
        }
        put(raw / f"annotations/instances_{split}.json", json.dumps(document))


def yolo(raw, numbers, split_of):
    splits = "".join(f"{split}: images/{split}\n" for split in sorted({split_of(n) for n in numbers}))
    put(raw / "data.yaml", f"{splits}names: {ANIMALS}\n")
    for n in numbers:
        put(raw / f"images/{split_of(n)}/p{n:03d}.jpg", photo(n))
        put(raw / f"labels/{split_of(n)}/p{n:03d}.txt", f"{class_of(n)} 0.5 0.5 0.{n + 10} 0.4\n")


def voc(raw, numbers, split_of):
    for n in numbers:
        put(raw / f"JPEGImages/p{n:03d}.jpg", photo(n))
        put(raw / f"Annotations/p{n:03d}.xml", voc_xml(voc_object(ANIMALS[class_of(n)]), size=(64, 48), official=True))
    for split in {split_of(n) for n in numbers}:
        put(raw / f"ImageSets/Main/{split}.txt", "".join(f"p{n:03d}\n" for n in numbers if split_of(n) == split))


def table(raw, numbers, split_of):
    for split in {split_of(n) for n in numbers}:
        own = [n for n in numbers if split_of(n) == split]
        for n in own:
            put(raw / f"{split}/p{n:03d}.jpg", photo(n))
        rows = "".join(f"p{n:03d}.jpg,{ANIMALS[class_of(n)]},{n if n in NEW else n / 4}\n" for n in own)
        put(raw / f"{split}.csv", f"image,label,weight\n{rows}")


def name_of(number):
    """The new ones have longer names, which npy stores at a fixed width."""
    return f"p{number:03d}" + ("_later" if number in NEW else "")


def masks(raw, numbers, split_of):
    for n in numbers:
        values = (0, 2, 255) if n in NEW else (0, 1, 2, 255)
        scenes.pair(raw, f"{split_of(n)}/images/{name_of(n)}.png", f"{split_of(n)}/masks/{name_of(n)}.png", n, values)


def aerial(raw, numbers, split_of):
    for n in numbers:
        tiles.write_pair(raw / split_of(n), name_of(n), *tiles.random_tile(n, 20, 20 + n))


def volumes(raw, numbers, split_of):
    for n in numbers:
        cubes.save(raw / split_of(n) / "images" / name_of(n), "npy", n + cubes.random_volume(n, (6, 5, 7)))
        cubes.save(
            raw / split_of(n) / "labels" / name_of(n), "npy", cubes.random_volume(n + 50, (6, 5, 7), np.uint8) % 3
        )
        cubes.save(raw / split_of(n) / "params" / name_of(n), "npy", cubes.random_volume(n + 99, (3,)))


@dataclass(frozen=True)
class Growing:
    dataset: str
    drawer: Callable
    options: dict = field(default_factory=dict)

    def draw(self, raw, numbers, split_of=split_of):
        self.drawer(raw, numbers, split_of)
        return raw

    def convert(self, raw, out, **options):
        return convert(self.dataset, raw, out, workers=1, **self.options | options)

    def append(self, raw, out, **options):
        """With none of the conversion's options."""
        return convert(self.dataset, raw, out, workers=1, append=True, **options)


_TARGETS = {"target_files": "*/params/*"}
GROWING = {
    "imagenet-tfrecord": Growing("imagenet", class_folders, {"seed": 3}),
    "imagenet-ofrecord": Growing("imagenet", class_folders, {"format": "ofrecord"}),
    "imagenet-webdataset": Growing("imagenet", class_folders, {"format": "webdataset"}),
    "imagenet-npy": Growing("imagenet", class_folders, {"size": 8}),
    "coco": Growing("coco", coco),
    "yolo": Growing("yolo", yolo, {"format": "webdataset"}),
    "voc": Growing("voc", voc, {"format": "ofrecord"}),
    "table": Growing("table", table, {"format": "ofrecord"}),
    "segmentation": Growing("segmentation", masks, {"format": "webdataset"}),
    "segmentation-patches": Growing("segmentation", masks, {"patch": 16}),
    "inria": Growing("inria", aerial, {"patch": 16}),
    "inria-resized": Growing("inria", aerial, {"resize": 8}),
    "volumes": Growing("volumes", volumes, _TARGETS | {"block": 6}),
    "volumes-packed": Growing("volumes", volumes, _TARGETS | {"pack": True}),
}
