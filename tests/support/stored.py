"""Writes what this release stores into a new folder under tests/stored: python -m tests.support.stored FOLDER"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from dataprep.converters import convert, reshard
from dataprep.readers import ImageNetReader, open_split
from tests.support import cubes, tiles
from tests.support.coco import write_raw
from tests.support.files import put
from tests.support.pictures import encoded, quadrants


def described(record):
    """Each value as JSON, with a hash for what is long."""

    def plain(value):
        if isinstance(value, list):
            return list(map(plain, value))
        if isinstance(value, np.ndarray):
            return [value.dtype.name, list(value.shape), plain(value.tobytes())]
        return hashlib.sha256(value).hexdigest()[:12] if isinstance(value, bytes) else value

    return {key: plain(value) for key, value in record.items()}


def stateful_reader(folder):
    options = {"batch_size": 2, "seed": 3, "backend": "cpu", "output": "numpy", "size": 4}
    return ImageNetReader(folder / "imagenet-ofrecord", **options)


CONVERSIONS = {
    "coco-tfrecord": {"on_error": "skip"},
    "imagenet-ofrecord": {"format": "ofrecord", "shards": 2},
    "inria-npy": {"patch": 4, "shards": 1, "val_tiles": "none"},
    "volumes-npy": {"block": 3},
}


def draw(raw):
    picture = encoded(quadrants(), quality=10, optimize=True)
    write_raw(raw / "coco", pictures={"a.jpg": picture, "b.jpg": b""})
    for number in range(5):
        put(raw / f"imagenet/{'ab'[number % 2]}/{number}.jpg", encoded(quadrants(8 + number, 8), optimize=True))
    tiles.write_pair(raw / "inria/train", "austin6", *tiles.random_tile(0, 5, 6))
    cubes.save(raw / "volumes/cube", "npy", cubes.random_volume(0, (4, 3, 3)))


def draw_more(raw):
    """One more item for each dataset."""
    put(raw / "coco/test2017/c.jpg", encoded(quadrants(16, 8), optimize=True))
    put(raw / "imagenet/b/5.jpg", encoded(quadrants(13, 8), optimize=True))
    tiles.write_pair(raw / "inria/train", "austin7", *tiles.random_tile(1, 7, 6))
    cubes.save(raw / "volumes/other", "npy", 3 * cubes.random_volume(1, (3, 3, 3)))


def convert_all(folder, raw):
    for name, options in CONVERSIONS.items():
        convert(dataset := name.partition("-")[0], raw / dataset, folder / name, workers=1, **options)
    reshard(folder / "imagenet-ofrecord", folder / "imagenet-subset", format="tfrecord", subset=2, shards=1, workers=1)


def grow_all(folder, raw):
    """What came after version 1: appends, tars, and the voxels of each class. A longer name makes version 2."""
    draw(raw)
    cubes.save(raw / "labelled/images/a", "npy", cubes.random_volume(0, (3, 3, 3)))
    cubes.save(raw / "labelled/labels/a", "npy", cubes.random_volume(1, (3, 3, 3), np.uint8) % 3)
    convert("volumes", raw / "labelled", folder / "volumes-npy", workers=1)
    tars = {"format": "webdataset", "shards": 1, "workers": 1}
    convert("coco", raw / "coco", folder / "coco-webdataset", on_error="skip", **tars)
    convert("inria", raw / "inria", folder / "inria-webdataset", whole=True, val_tiles="none", **tars)
    convert("imagenet", raw / "imagenet", folder / "imagenet-webdataset", classes="b", **tars)
    for append in (False, True):
        for name in ("imagenet-ofrecord", "inria-npy"):
            dataset = name.partition("-")[0]
            convert(dataset, raw / dataset, folder / name, workers=1, append=append, **CONVERSIONS[name])
        put(raw / "imagenet/c/5.jpg", encoded(quadrants(13, 8), optimize=True))
        tiles.write_pair(raw / "inria/train", "austin10", *tiles.random_tile(1, 4, 4))


def write(folder, raw):
    grow_all(folder, raw)
    records = {
        out.name: {
            split: list(map(described, open_split(out, split)))
            for split in [ledger.stem for ledger in out.glob("ledger/*")]
        }
        for out in sorted(folder.iterdir())
    }
    reader = stateful_reader(folder)
    reader.set_epoch(2)
    next(batches := iter(reader))
    state = reader.state_dict()
    rest = [batch["index"].tolist() for batch in batches]
    put(folder / "expected.json", json.dumps({"records": records, "state": state, "rest": rest}, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(sys.argv[1]).mkdir(parents=True)
        write(Path(sys.argv[1]), Path(scratch))
