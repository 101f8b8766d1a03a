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


def convert_all(folder, raw):
    for name, options in CONVERSIONS.items():
        convert(dataset := name.partition("-")[0], raw / dataset, folder / name, workers=1, **options)
    reshard(folder / "imagenet-ofrecord", folder / "imagenet-subset", format="tfrecord", subset=2, shards=1, workers=1)


def write(folder, raw):
    draw(raw)
    convert_all(folder, raw)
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
