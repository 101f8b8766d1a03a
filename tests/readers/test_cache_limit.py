"""A cache folder with a limit, shared by several datasets and processes."""

import gc
import subprocess
import sys

import pytest

from dataprep.converters import write_dataset
from dataprep.core import UsageError
from dataprep.readers import RecordReader, open_split
from tests.support.files import put

SHARD = 10_100  # Each has two records of 5,000 bytes, and a little more.


def build(number):
    return {"data": bytes([number]) * 5000}


@pytest.fixture
def datasets(tmp_path):
    for name, first in zip("abc", (0, 50, 100), strict=True):
        write_dataset(tmp_path / name, {"train": range(first, first + 8)}, build, workers=1, shards=4)
    return tmp_path


def read(datasets, name, limit):
    split = open_split(datasets / name, cache=datasets / "cache", cache_limit=limit)
    assert list(split) == list(open_split(datasets / name))
    return split


def held(datasets):
    """How many copies each dataset has."""
    copies = [path.read_bytes() for path in datasets.glob("cache/*/[0-9]*.tfrecord")]
    return [sum(path.read_bytes() in copies for path in datasets.glob(f"{name}/*.tfrecord")) for name in "abc"]


def test_what_does_not_fit_is_read_from_where_it_is(datasets, caplog):
    read(datasets, "a", 3 * SHARD)
    assert (held(datasets), caplog.text.count("has reached its limit")) == ([3, 0, 0], 1)
    gc.collect()
    read(datasets, "a", "11kB")
    assert held(datasets) == [1, 0, 0]


def test_the_least_recently_read_go_first_and_other_files_stay(datasets):
    for name in "aba":
        read(datasets, name, 8 * SHARD)
        gc.collect()
    others = [
        put(folder / "notes.bin", bytes(10**6)) for folder in (datasets / "cache", *datasets.glob("cache/[!.]*/"))
    ]
    read(datasets, "c", 10 * SHARD)
    assert held(datasets) == [4, 2, 4]
    assert all(path.exists() for path in others)


def test_copies_in_use_stay_until_their_process_is_gone(datasets):
    script = """
import sys
from dataprep.indexers.opening import open_split
split = open_split(sys.argv[1], cache=sys.argv[2])
print(len(list(split)), flush=True), input()
"""
    command = [sys.executable, "-c", script, datasets / "a", datasets / "cache"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline().strip() == b"8"
        read(datasets, "b", 5 * SHARD)
        assert held(datasets) == [4, 1, 0]
        other.kill()
    read(datasets, "b", 5 * SHARD)
    assert held(datasets) == [1, 4, 0]


@pytest.mark.slow
def test_ranks_that_start_together_keep_the_limit(datasets):
    script = """
import sys
from dataprep.readers import open_split
split = open_split(sys.argv[1], cache=sys.argv[2], cache_limit=int(sys.argv[3]))
print(flush=True), input()
print(sum(split[(int(sys.argv[4]) + k) % 8]["data"][0] for k in range(8)), flush=True), input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", script, datasets / name, datasets / "cache", str(5 * SHARD), str(2 * k)], **pipes
        )
        for k, name in enumerate("aabb")
    ]
    for step in (lambda rank: rank.stdout.readline(), lambda rank: rank.stdin.write("\n")):
        list(map(step, ranks))
    assert [int(rank.stdout.readline()) for rank in ranks] == [28, 28, 428, 428]
    assert sum(held(datasets)) == 5
    for rank in ranks:
        rank.communicate("\n")


def test_an_append_keeps_the_copies(datasets):
    read(datasets, "a", None)
    before = {path: path.stat().st_ino for path in datasets.glob("cache/*/[0-9]*")}
    write_dataset(datasets / "a", {"train": range(9)}, build, workers=1, append=True)
    read(datasets, "a", None)
    assert held(datasets)[0] == 5
    assert before.items() < {path: path.stat().st_ino for path in datasets.glob("cache/*/[0-9]*")}.items()


def test_readers_take_it(datasets):
    options = {"batch_size": 8, "output": "numpy", "cache_limit": "21kB"}
    assert len(next(iter(RecordReader(datasets / "a", cache=datasets / "cache", **options)))["data"]) == 8
    assert held(datasets) == [2, 0, 0]
    with pytest.raises(UsageError, match="needs a folder"):
        RecordReader(datasets / "a", cache="memory", **options)
