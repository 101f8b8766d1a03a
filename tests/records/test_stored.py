"""What write_dataset first stored, with every way of storing a value, still opens and is still what it writes."""

from pathlib import Path

import numpy as np
import pytest

from dataprep.converters import write_dataset
from dataprep.core import read_manifest
from dataprep.readers import open_split
from dataprep.verifiers import verify

STORED = Path(__file__).parents[1] / "stored/own-records-v1"


def build(number):
    return {
        "data": bytes([number]),
        "text": "\u00e9" * number,
        "words": ["a"] * (number + 1),
        "count": -number,
        "third": number / 3,
        "flag": number > 0,
        "vector": np.arange(3, dtype=np.float32) + number,
        "boxes": np.full((number + 1, 2), 0.5, np.float32),
        "pixels": np.full((2, 2), 200 + number, np.uint8),
        "halves": np.full(2, 0.25, np.float16),
    }


def write(out, container):
    return write_dataset(out, {"val": range(3)}, build, format=container, shards=1, workers=1)


@pytest.mark.parametrize("container", ["tfrecord", "ofrecord", "webdataset"])
def test_stored_records(container, out):
    stored = STORED / container
    assert verify(stored, deep=True).findings == []
    for number, record in zip(range(3), open_split(stored, "val"), strict=True):
        assert record.keys() == build(number).keys()
        for key, value in build(number).items():
            np.testing.assert_array_equal(record[key], value, strict=True)
    assert write(out, container).fingerprints == read_manifest(stored).fingerprints
