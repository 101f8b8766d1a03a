"""Ordinary uses that once trained on the wrong data without a word."""

import sys

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.core import UsageError, read_ledger
from dataprep.readers import ImageNetReader, VolumeReader, open_split
from tests.support import cubes, tiles
from tests.support.files import run_script
from tests.support.trainers import SIZE, open_reader


def test_a_bare_loop_repeats_its_epoch_and_says_so_once(numbers, caplog):
    reader = open_reader(numbers, output="numpy")
    next(iter(reader))
    first = [batch["index"].tolist() for batch in reader]
    assert not caplog.records
    assert [[batch["index"].tolist() for batch in reader] for _ in range(2)] == [first] * 2
    assert caplog.text.count("repeats epoch 0") == 1


def test_loops_that_mean_it_get_no_warning(numbers, caplog):
    training, validation = (open_reader(numbers, split, output="numpy") for split in ("train", "val"))
    for _ in range(2):
        training.set_epoch(0)
        assert (len(list(training)), len(list(validation))) == (8, 3)
    assert not caplog.records


def test_a_repeated_tf_dataset_says_so(tf, numbers, caplog):
    assert len(list(open_reader(numbers).as_dataset().repeat(3))) == 24
    assert caplog.text.count("repeats epoch 0") == 1


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize("way", ["made before", "made inside", "shared by hand"])
def test_dataloader_workers_share_or_refuse(way, torch, numbers):
    early = open_reader(numbers, output="numpy")

    class Wrapped(torch.utils.data.IterableDataset):
        def __iter__(self):
            worker = torch.utils.data.get_worker_info()
            place = {"rank": worker.id, "world_size": worker.num_workers} if way == "shared by hand" else {}
            return iter(early if way == "made before" else open_reader(numbers, output="numpy", **place))

    def seen(workers):
        batches = iter(torch.utils.data.DataLoader(Wrapped(), batch_size=None, num_workers=workers))
        try:
            return sorted(index for batch in batches for index in batch["index"][batch["valid"]].tolist())
        finally:
            batches._shutdown_workers()  # Left to the collector, this takes ten seconds.

    assert seen(1) == list(range(SIZE))
    if way == "shared by hand":
        assert seen(2) == list(range(SIZE))
    else:
        with pytest.raises(UsageError, match="would read the same samples"):
            seen(2)


@pytest.mark.parametrize(
    "variables",
    [
        {"WORLD_SIZE": "2"},
        {"LOCAL_RANK": "1"},
        {"PMIX_RANK": "3"},
        {"WORLD_SIZE": "4", "LOCAL_RANK": "0", "NODE_RANK": "1"},
    ],
    ids=" ".join,
)
def test_signs_of_ranks_are_an_error_until_the_rank_is_known(variables, numbers, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    reader = open_reader(numbers, output="numpy")
    with pytest.raises(UsageError, match="nothing says which"):
        next(iter(reader))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert (reader.rank, reader.world_size, len(list(reader))) == (1, 4, 2)


def test_a_live_group_goes_before_the_environment(torch, numbers, monkeypatch):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    reader = open_reader(numbers)
    torch.distributed.init_process_group("fake", rank=2, world_size=3, store=FakeStore())
    try:
        assert (reader.rank, reader.world_size, len(reader)) == (2, 3, 3)
    finally:
        torch.distributed.destroy_process_group()


def test_a_mean_in_fractions_is_refused(shards):
    with pytest.raises(UsageError, match="255"):
        ImageNetReader(shards["tfrecord"], batch_size=1, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


@pytest.mark.parametrize(("format", "key"), [("tfrecord", "image/class/label"), ("ofrecord", "class/label")])
def test_a_label_finds_its_class(format, key, shards):
    folders = [entry.id[0] for entry in read_ledger(shards[format], "val")]
    split = open_split(shards[format], "val")
    assert [split.classes[record[key]].name for record in split] == folders
    reader = ImageNetReader(shards[format], "val", batch_size=7, size=8, backend="cpu", output="numpy")
    [batch] = reader
    assert [reader.class_names[label] for label in batch["label"]] == folders
    assert ([reader.classes[label].name for label in batch["label"]], reader.num_classes) == (folders, 3)


@pytest.mark.parametrize(("value", "narrow", "wide"), [(1e42, "float32", "float64"), (1e6, "float16", "float32")])
def test_values_that_would_overflow_are_refused(value, narrow, wide, tmp_path, out):
    cubes.save(tmp_path / "x", "npy", np.full((4, 4, 4), value))
    convert("volumes", tmp_path / "x.npy", out, workers=1)
    with pytest.raises(UsageError, match=f'inf.\\s+Give dtype="{wide}"'):
        VolumeReader(out, batch_size=1, crop=2, dtype=narrow)
    assert next(iter(VolumeReader(out, batch_size=1, crop=2, dtype=wide, output="numpy")))["data"].max() == value


FORKS = """
import os, sys
from dataprep.readers import ImageNetReader, InriaReader

for reader in (
    ImageNetReader(sys.argv[1], batch_size=2, size=16, workers=2, backend="dali", output="numpy"),
    ImageNetReader(sys.argv[1], batch_size=2, size=16, workers=2, backend="cpu", output="numpy"),
    InriaReader(sys.argv[2], batch_size=1, workers=2, output="numpy", repeat=True, limit=3),
):
    codes, steps = [], 0
    for steps, batch in zip(range(1, 13), reader):
        if steps == 2:
            sys.stdout.flush()
            if (child := os.fork()) == 0:
                sys.exit(0)
            codes.append(os.waitpid(child, 0)[1])
    print(codes, steps)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_child_that_is_forked_in_mid_epoch_harms_nobody(dali, torch, shards, tmp_path, out):
    convert("inria", tiles.draw(tmp_path / "raw"), out, workers=1, patch=16)
    assert run_script("-c", FORKS, shards["tfrecord"], out).splitlines() == ["[0] 12"] * 3
