"""Datasets that differ only in one value that fills them, so that their files have the same sizes and offsets."""

import numpy as np
import pytest

from dataprep.converters import convert, write_dataset
from dataprep.core import DataError
from tests.support import cubes, tiles
from tests.support.files import put
from tests.support.pictures import encoded

OLD, NEW = 40, 80
COUNT = 24
IN_ORDER = {"batch_size": 1, "crop": 4, "tile": True, "shuffle": False, "output": "numpy", "workers": 1}
_AGAIN = {"overwrite": True, "workers": 1}


def write_numbers(out, value, scratch=None, **options):
    write_dataset(out, {"train": range(COUNT)}, lambda _: {"data": value}, shards=4, **_AGAIN, **options)


def write_volumes(out, value, scratch, count=COUNT, side=4):
    for number in range(count):
        cubes.save(scratch / f"raw{value}/train/images/v{number}", "npy", np.full((side,) * 3, value, np.float32))
    convert("volumes", scratch / f"raw{value}", out, **_AGAIN)


def write_tiles(out, value, scratch):
    for number in range(COUNT):
        image = np.full((8, 8, 3), value, np.uint8)
        tiles.write_pair(scratch / f"raw{value}/train", f"t{number}", image, np.eye(8, dtype=np.uint8))
    convert("inria", scratch / f"raw{value}", out, patch=8, val_tiles="none", shards=4, **_AGAIN)


def write_pictures(out, value, scratch):
    from PIL import Image

    for number in range(COUNT):
        put(scratch / f"raw{value}/train/{number % 2}/{number}.jpg", encoded(Image.new("RGB", (8, 8), (value,) * 3)))
    convert("imagenet", scratch / f"raw{value}", out, shards=4, **_AGAIN)


def values_in(batches):
    return {value for batch in batches for value in np.unique(batch.get("data", batch.get("image"))).tolist()}


def assert_never_mixed(reader, change, words="the split was opened"):
    """The change comes after the first batch, and before the reader can have read all of the others."""
    batches = iter(reader)
    seen = [next(batches)]
    change()
    with pytest.raises(DataError, match=words):
        seen.extend(batches)
    assert values_in(seen) == {OLD}
