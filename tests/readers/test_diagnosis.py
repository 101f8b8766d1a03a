"""What `dataprep bench` advises. The clock is left out: each trial's rate is what its options and data imply."""

import json
from dataclasses import replace

import pytest

from dataprep.converters import convert
from dataprep.readers import open_split
from dataprep.reports import diagnosis
from dataprep.reports.timing import time_reader
from tests.support.files import dataprep, put
from tests.support.pictures import encoded, quadrants

OPTIONS = {"backend": "cpu", "device": "cpu", "workers": 1, "output": "numpy"}


@pytest.fixture
def large(tmp_path, out):
    for number in range(3):
        put(tmp_path / f"raw/train/a/{number}.jpg", encoded(quadrants(640, 400 + number)))
    convert("imagenet", tmp_path / "raw", out, workers=1)
    return out


@pytest.fixture
def rates_by_width(monkeypatch):
    def timed(path, split, *sizes, **options):
        rate = 1e6 / open_split(path, split)[0]["image/width"] * (1.1 if options.get("dtype") == "uint8" else 1)
        return replace(time_reader(path, split, 1, 1, 0, **options), samples_per_second=rate)

    monkeypatch.setattr(diagnosis, "time_reader", timed)


@pytest.mark.usefixtures("rates_by_width")
def test_smaller_images_are_tried_and_small_gains_left_out(large):
    found = diagnosis.diagnose(large, "train", time_reader(large, "train", 1, 10, 0, **OPTIONS), OPTIONS)
    assert [each for each in found.advice if each.speed_up] == [
        ("Convert again with --max-side 320. Most crops are then enlarged, so check your accuracy", pytest.approx(2))
    ]


def test_slow_storage_is_named(shards, monkeypatch):
    monkeypatch.setattr(diagnosis, "_read_times", lambda reader: (0.5, 6))
    timing = replace(time_reader(shards["npy"], "train", 1, 1, 0, **OPTIONS), samples_per_second=100, cpu_ms=3)
    found = diagnosis.diagnose(shards["npy"], "train", timing, OPTIONS)
    assert list(found.time_ms.values()) == [0.5, 2.5, 6, 1]
    assert "cache=FOLDER" in found.advice[0].change


@pytest.mark.slow
def test_the_command_divides_the_time(shards):
    flags = ("--steps=2", "--warmup=0", "--batch-size=2", "--backend=cpu", "--device=cpu")
    found = json.loads(dataprep("bench", shards["tfrecord"], *flags, "--json").stdout)
    work = [ms for name, ms in found["time_ms"].items() if "waiting" not in name]
    assert 0 < sum(work) <= 1.001 * found["cpu_ms"]
    assert "Where a worker's time goes" in dataprep("bench", shards["tfrecord"], *flags).stdout


@pytest.mark.slow
def test_any_keyword_of_the_reader_can_be_set(shards):
    flags = ("--steps=1", "--warmup=0", "--batch-size=2", "--backend=cpu", "--device=cpu", "--no-advice")
    assert (
        "image 2 x 3 x 16 x 16" in dataprep("bench", shards["npy"], *flags, "--set=size=16", "--set=layout=NCHW").stdout
    )
