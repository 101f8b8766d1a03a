import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert, write_dataset
from tests.support import records
from tests.support.files import put
from tests.support.pictures import encoded


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """23 training and 7 validation images in three classes, smooth enough to compare across resamplers."""
    raw, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for split, count in (("train", 23), ("val", 7)):
        for number in range(count):
            coarse = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8))
            image = coarse.resize(rng.integers(60, 400, 2).tolist(), Image.Resampling.BICUBIC)
            image = image.convert("L") if number == 1 else image
            data = encoded(image, progressive=number == 2, subsampling=2 * (number % 2))
            put(raw / split / "abc"[number % 3] / f"{number:02d}.jpg", data)
    return raw


@pytest.fixture(scope="session")
def shards(pictures, tmp_path_factory):
    """By format. `other` is TFRecord in another order."""
    folder = tmp_path_factory.mktemp("shards")
    forms = {
        "tfrecord": {},
        "ofrecord": {"format": "ofrecord"},
        "npy": {"size": 64},
        "other": {"seed": 1},
        "webdataset": {"format": "webdataset"},
    }
    for name, options in forms.items():
        convert("imagenet", pictures, folder / name, workers=1, shards=3, **options)
    return {name: folder / name for name in forms}


@pytest.fixture(params=["cpu", "dali"])
def backend(request):
    if request.param == "dali":
        request.getfixturevalue("dali")
    return request.param


@pytest.fixture(scope="session")
def numbers(tmp_path_factory):
    """A user's own records, which cost next to nothing to read."""
    out = tmp_path_factory.mktemp("numbers") / "out"
    write_dataset(out, records.ITEMS, records.build, workers=1, shards=3)
    return out
