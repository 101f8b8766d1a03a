"""Readers over a bucket: the same batches, for about the bytes that they use."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.core import UsageError
from dataprep.core.storage.remote import RemotePath
from dataprep.readers import (
    CocoReader,
    ImageNetReader,
    InriaReader,
    RecordReader,
    VolumeReader,
    dali_reader_arguments,
    open_split,
)
from tests.support.cases import CASES
from tests.support.files import put, run_script, snapshot
from tests.support.pictures import encoded, noise
from tests.support.twins import IN_ORDER, NEW, OLD, assert_never_mixed, values_in, write_numbers, write_volumes


@pytest.fixture
def fetched(monkeypatch):
    """The size of each ranged read of a shard."""
    sizes, read = [], RemotePath.read_versioned

    def counting(path, offset, size):
        data, version = read(path, offset, size)
        sizes.extend([len(data)] * (path.suffix == ".tfrecord"))
        return data, version

    monkeypatch.setattr(RemotePath, "read_versioned", counting)
    return sizes


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for number in range(512):
        put(folder / f"raw/train/{number % 4}/{number}.jpg", encoded(noise(24, 24, number)))
    convert("imagenet", folder / "raw", folder / "out", workers=1, shards=2)
    return folder / "out", sum(path.stat().st_size for path in (folder / "out").glob("train-*"))


@pytest.mark.parametrize(
    ("name", "reader", "options"),
    [
        ("coco-ofrecord", CocoReader, {"image_size": (64, 64)}),
        ("imagenet-tfrecord", ImageNetReader, {"backend": "dali"}),
        ("imagenet-npy", ImageNetReader, {"backend": "cpu", "cache": "memory"}),
        ("inria-npy", InriaReader, {"workers": 2}),
        ("inria-npy", InriaReader, {"crop": 8, "workers": 0, "cache": True}),
        ("volumes-npy", VolumeReader, {"crop": 3, "samples": 6, "cache": True}),
        ("volumes-npy", VolumeReader, {"crop": 3, "samples": 6, "cache": "memory"}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_same_batches(name, reader, options, s3, tmp_path, out, dali, torch):
    CASES[name].draw(tmp_path / "raw")
    CASES[name].convert(tmp_path / "raw", out, splits="train")
    options = {"batch_size": 2, "output": "numpy", "device": "cpu"} | options
    local = list(reader(out, **options | {"cache": None}))
    url = s3.upload(out, "out")
    if options.get("cache") is True:
        with pytest.raises(UsageError, match="cache=FOLDER"):
            list(reader(url, **options | {"cache": None}))
        options["cache"] = tmp_path / "cache"
    remote = reader(url, **options)
    for _ in range(2):
        np.testing.assert_equal(list(remote), local)


@pytest.mark.parametrize(("shuffle", "most_requests"), [("global", 128), ("block", 12), (False, 6)])
def test_a_rank_fetches_its_share_and_no_more(shuffle, most_requests, many, s3, fetched):
    options = {"batch_size": 32, "rank": 1, "world_size": 4, "backend": "cpu", "output": "numpy", "size": 8}
    reader = ImageNetReader(s3.upload(many[0], "out"), shuffle=shuffle, **options)
    assert sum(len(batch["index"]) for batch in reader) == 128
    assert sum(fetched) == pytest.approx(many[1] / 4, rel=0.03)
    assert len(fetched) <= most_requests
    next(iter(reader))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("dataprep")]


def test_reading_on_reads_ahead_and_reading_here_and_there_does_not(many, s3, fetched):
    split = open_split(s3.upload(many[0], "out"))
    assert len([split[position] for position in range(0, 512, 8)]) == len(fetched)
    assert sum(fetched) == pytest.approx(many[1] / 8, rel=0.03)
    fetched.clear()
    assert (len(list(split)), sum(fetched)) == (512, many[1])
    assert len(fetched) < 60


def test_the_ranks_of_a_node_share_one_cache(many, s3, tmp_path):
    script = f"""
from dataprep.core.storage.files import SyncedFile
from dataprep.readers import open_split
finish = SyncedFile.finish
SyncedFile.finish = lambda file: print("downloaded") or finish(file)
assert len(list(open_split({s3.upload(many[0], "out")!r}, cache={str(tmp_path)!r}))) == 512
"""
    with ThreadPoolExecutor(3) as ranks:
        assert "".join(ranks.map(lambda _: run_script("-c", script), range(3))).split() == ["downloaded"] * 2
    shards = {value for name, value in snapshot(many[0]).items() if name.endswith(".tfrecord")}
    assert {value for name, value in snapshot(tmp_path).items() if name.endswith(".tfrecord")} == shards


def test_dalis_own_reader_gets_cached_copies(many, s3, tmp_path):
    remote = dali_reader_arguments(s3.upload(many[0], "out"), "train", cache=tmp_path)
    local = dali_reader_arguments(many[0], "train")
    for key in ("path", "index_path"):
        assert [Path(path).read_bytes() for path in remote[key]] == [Path(path).read_bytes() for path in local[key]]


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("shuffle", ["global", False])
def test_an_overwrite_in_mid_epoch_is_refused(cache, shuffle, s3, tmp_path):
    write_numbers(s3 / "out", OLD)
    options = {"batch_size": 2, "output": "numpy", "cache": tmp_path if cache else None}
    assert_never_mixed(RecordReader(s3 / "out", shuffle=shuffle, **options), lambda: write_numbers(s3 / "out", NEW))
    write_numbers(s3 / "out", OLD)
    assert values_in(RecordReader(s3 / "out", **options)) == {OLD}


@pytest.mark.parametrize("cache", ["memory", "folder"])
def test_replaced_volumes_are_refused(cache, s3, tmp_path):
    write_volumes(s3 / "out", OLD, tmp_path)
    reader = VolumeReader(s3 / "out", cache=cache if cache == "memory" else tmp_path / "cache", **IN_ORDER)
    assert_never_mixed(reader, lambda: write_volumes(s3 / "out", NEW, tmp_path))


def test_the_same_bytes_under_another_etag_are_read_on(s3):
    write_numbers(s3 / "out", OLD)
    split = open_split(s3 / "out")
    [shard] = split.shards[0].paths
    before = shard.stat().version
    shard.join([shard])  # A multipart upload has another kind of ETag.
    assert shard.stat().version != before
    assert {record["data"] for record in split} == {OLD}
