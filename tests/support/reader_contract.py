"""The epoch contract. A reader's tests inherit this class and give it a `recipe` fixture."""

import gc
import hashlib
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest

from dataprep.core import DataError, UsageError, read_manifest
from dataprep.readers import EpochPlan
from tests.support.files import copy_tree, flip_bit


@dataclass(frozen=True)
class ReaderRecipe:
    """How to open a reader with NumPy output. `train` has an odd `size`; `other` is another dataset."""

    reader: type
    path: object
    other: object
    size: int
    options: dict

    def open(self, split="train", path=None, **options):
        return self.reader(path or self.path, split, **{"batch_size": 4, "workers": 1} | self.options | options)


def digest(batches):
    return hashlib.sha256(
        b"".join(np.asarray(batch[key]).tobytes() for batch in batches for key in sorted(batch))
    ).hexdigest()


def by_index(batches):
    """Each valid sample's content. No index may come twice."""
    rows = [
        (int(batch["index"][k]), b"".join(np.asarray(batch[key][k]).tobytes() for key in sorted(batch)))
        for batch in batches
        for k in np.flatnonzero(batch["valid"])
    ]
    assert len(dict(rows)) == len(rows)
    return dict(rows)


def all_ranks(recipe, world_size, state=None, **options):
    """The global batches."""
    readers = [recipe.open(rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    for reader in readers if state else ():
        reader.load_state_dict(state)
    steps = zip(*[list(reader) for reader in readers], strict=True)
    return [{key: np.concatenate([batch[key] for batch in step]) for key in step[0]} for step in steps]


def thread_count():
    """Child processes included."""
    threads = len(os.listdir("/proc/self/task")) if sys.platform == "linux" else threading.active_count()
    return threads + len(multiprocessing.active_children())


class ReaderContract:
    @pytest.mark.parametrize(("world_size", "batch_size"), [(1, 1), (2, 5), (3, 4), (7, 2), (64, 1), (1, 100)])
    def test_each_sample_comes_once_and_the_same(self, recipe, world_size, batch_size):
        batches = all_ranks(recipe, world_size, batch_size=batch_size)
        assert len(batches) == len(recipe.open(batch_size=batch_size, rank=0, world_size=world_size))
        assert {len(value) for batch in batches for value in batch.values()} == {world_size * batch_size}
        assert sorted(by_index(batches)) == list(range(recipe.size))
        assert by_index(batches) == by_index(recipe.open())

    def test_a_step_is_the_same_for_any_world_size_and_workers(self, recipe):
        expected = list(recipe.open(batch_size=12, seed=4))
        assert [batch["index"].tolist() for batch in expected] == list(EpochPlan(recipe.size, 12, seed=4))
        for world_size, workers in ((1, 3), (2, 2), (6, 1)):
            found = all_ranks(recipe, world_size, batch_size=12 // world_size, workers=workers, seed=4)
            assert digest(found) == digest(expected)

    def test_seed_and_epoch_change_order_and_draws(self, recipe):
        reader = recipe.open()
        first = list(reader)
        assert digest(reader) == digest(first)
        reader.set_epoch(1)
        for other in (list(reader), list(recipe.open(seed=1))):
            assert other[0]["index"].tolist() != first[0]["index"].tolist()
            assert len(by_index(first).items() & by_index(other).items()) < recipe.size / 4
        assert by_index(recipe.open(shuffle="block")) == by_index(recipe.open(shuffle=False)) == by_index(first)

    def test_evaluation_neither_shuffles_nor_augments(self, recipe):
        reader = recipe.open("val", seed=3)
        reader.set_epoch(5)
        assert digest(reader) == digest(recipe.open("validation"))
        assert list(by_index(reader)) == sorted(by_index(reader))

    @pytest.mark.slow
    def test_two_fresh_processes_agree(self, recipe):
        script = (
            "import pickle, sys; from tests.support.reader_contract import digest; "
            "print(digest(pickle.load(sys.stdin.buffer).open(workers=2)))"
        )
        for hash_seed in ("1", "2"):
            environment = os.environ | {"PYTHONHASHSEED": hash_seed}
            command = [sys.executable, "-c", script]
            result = subprocess.run(
                command, input=pickle.dumps(recipe), capture_output=True, env=environment, timeout=120
            )
            assert (result.returncode, result.stdout.decode().strip()) == (0, digest(recipe.open())), result.stderr

    def test_resume_at_every_step(self, recipe):
        reader = recipe.open()
        reader.set_epoch(np.int64(2))
        states, batches = [reader.state_dict()], []
        for batch in reader:
            batches.append(batch)
            states.append(json.loads(json.dumps(reader.state_dict())))
        reader.set_epoch(3)
        following = digest(reader)
        for step, state in enumerate(states):
            resumed = recipe.open()
            resumed.load_state_dict(state)
            resumed.set_epoch(2)
            assert (resumed.state_dict(), digest(resumed)) == (state, digest(batches[step:]))
            resumed.set_epoch(3)
            assert digest(resumed) == following

    def test_resume_on_another_world_and_batch_size(self, recipe):
        reader = recipe.open(batch_size=3, rank=1, world_size=2)
        list(islice(reader, 2))
        before = all_ranks(recipe, 2, batch_size=3)[:2]
        after = all_ranks(recipe, 5, reader.state_dict(), batch_size=2)
        assert by_index(before + after) == by_index(recipe.open())

    def test_a_state_refuses_what_it_does_not_fit(self, recipe):
        state = recipe.open().state_dict()
        for options, words in (({"path": recipe.other}, "dataset"), ({"seed": 9}, "seed was 0, and is now 9")):
            with pytest.raises(DataError, match=words):
                recipe.open(**options).load_state_dict(state)
        for wrong, words in ((state | {"version": 2}, "newer"), (state | {"samples": -1}, "damaged"), ({}, "not a")):
            with pytest.raises(DataError, match=words):
                recipe.open().load_state_dict(wrong)

    def test_drop_last_limit_and_replicate(self, recipe):
        dropping = all_ranks(recipe, 2, drop_last=True)
        assert (len(by_index(dropping)), len(dropping)) == (recipe.size // 8 * 8, recipe.size // 8)
        assert sorted(by_index(all_ranks(recipe, 2, limit=5))) == list(range(5))
        assert digest(recipe.open(rank=2, world_size=3, replicate=True)) == digest(recipe.open())

    @pytest.mark.parametrize(("world_size", "batch_size"), [(1, 5), (2, 5), (5, 2)])
    def test_a_short_last_batch_is_shared_evenly(self, recipe, world_size, batch_size):
        options = {"batch_size": batch_size, "last_batch": "short"}
        batches, rest = all_ranks(recipe, world_size, **options), recipe.size % (world_size * batch_size)
        assert by_index(batches) == by_index(recipe.open())
        assert {len(value) for value in batches[-1].values()} == {max(rest, world_size)}
        assert batches[-1]["valid"].sum() == rest

    def test_a_pickled_reader_goes_on_where_it_stood(self, recipe):
        reader = recipe.open()
        reader.set_epoch(2)
        expected, held = list(reader), iter(reader)
        next(held)
        twin = pickle.loads(pickle.dumps(reader))
        twin.load_state_dict(twin.state_dict())
        assert digest(twin) == digest(held) == digest(expected[1:])

    def test_a_consumer_that_counts_steps_gets_whole_epochs_after_a_resume(self, recipe):
        reader, resumed = recipe.open(), recipe.open()
        list(islice(reader, 2))
        resumed.load_state_dict(reader.state_dict())
        list(islice(resumed, len(reader) - 2))
        assert len(list(resumed)) == len(reader)

    def test_repeat_runs_through_the_epochs_and_resumes(self, recipe):
        plain, expected = recipe.open(), []
        for epoch in range(3):
            plain.set_epoch(epoch)
            expected += plain
        reader, resumed, stop = recipe.open(repeat=True), recipe.open(repeat=True), len(plain) + 2
        found = list(islice(reader, stop))
        resumed.load_state_dict(reader.state_dict())
        assert digest(found + list(islice(resumed, len(expected) - stop))) == digest(expected)

    @pytest.mark.parametrize("kind", ["memory", "folder"])
    def test_a_cache_serves_the_second_epoch(self, recipe, kind, tmp_path):
        path = copy_tree(recipe.path, tmp_path / "copy")
        reader = recipe.open(path=path, cache=kind if kind == "memory" else tmp_path / "cache", workers=2)
        expected = digest(recipe.open())
        assert digest(reader) == expected
        path.rename(tmp_path / "gone")
        assert digest(reader) == expected

    def test_synthetic_batches_have_the_right_shapes(self, recipe, tmp_path):
        reader = recipe.open(path=copy_tree(recipe.path, tmp_path / "copy"), synthetic=True)
        (tmp_path / "copy").rename(tmp_path / "gone")
        for fake, real in zip(reader, recipe.open(), strict=True):
            forms = [{k: (np.shape(v), getattr(v, "dtype", None)) for k, v in each.items()} for each in (fake, real)]
            assert forms[0] == forms[1]

    def test_a_bad_record_is_named_after_the_good_batches(self, recipe, tmp_path):
        path = copy_tree(recipe.path, tmp_path / "copy")
        shard = read_manifest(path).splits["train"].shards[-1]
        end_marker = 1024 if shard.files[0].endswith(".tar") else 0
        flip_bit(path / shard.files[0], (path / shard.files[0]).stat().st_size - end_marker - 30)
        good = []
        with pytest.raises(DataError, match=f"{shard.files[0]}, record {shard.records - 1} "):
            good.extend(recipe.open(path=path, shuffle=False))
        assert len(good) == (recipe.size - 1) // 4

    def test_leaving_early_leaks_no_thread(self, recipe):
        reader = recipe.open(workers=2, repeat=True)
        next(iter(reader))  # Libraries start threads of their own once.
        gc.collect()
        time.sleep(0.1)
        before = thread_count()
        gc.disable()
        try:
            for _ in range(3):
                for _ in reader:
                    assert thread_count() > before
                    break
            held = iter(reader)
            next(held)
            reader.close()
            for _ in range(100):  # A joined thread leaves the kernel's list a moment later.
                if thread_count() > before:
                    time.sleep(0.01)
            assert thread_count() <= before
        finally:
            gc.enable()

    @pytest.mark.parametrize(
        "options",
        [{"batch_size": 0}, {"rank": 2, "world_size": 2}, {"shuffle": "yes"}, {"dtype": "int3"}, {"device": "tpu"}],
        ids=str,
    )
    def test_wrong_options(self, recipe, options):
        with pytest.raises(UsageError):
            recipe.open(**options)


class RecordContract(ReaderContract):
    """For readers whose samples are whole records."""

    def test_indices_choose_records_and_keep_their_draws(self, recipe):
        chosen, everything = [20, 3, 4, 11, 17], by_index(recipe.open())
        assert by_index(all_ranks(recipe, 2, indices=chosen, batch_size=2)) == {at: everything[at] for at in chosen}
        assert list(by_index(recipe.open(indices=chosen, shuffle=False))) == chosen
        with pytest.raises(DataError, match="dataset"):
            recipe.open(indices=chosen[::-1]).load_state_dict(recipe.open(indices=chosen).state_dict())

    def test_weights_give_copies_with_draws_of_their_own_and_stay_elastic(self, recipe):
        def rows(batches):
            keys = sorted(batches[0].keys() - {"valid"})
            return [
                (int(batch["index"][k]), b"".join(np.asarray(batch[key][k]).tobytes() for key in keys))
                for batch in batches
                for k in np.flatnonzero(batch["valid"])
            ]

        weights = np.zeros(recipe.size)
        weights[[2, 7, 9]] = 12, 1, 4
        whole = rows(list(recipe.open(weights=weights)))
        assert np.bincount([index for index, _ in whole], minlength=recipe.size).tolist() == weights.tolist()
        assert len({content for index, content in whole if index == 2}) > 3
        reader = recipe.open(weights=weights, batch_size=3, rank=1, world_size=2)
        list(islice(reader, 1))
        assert rows(all_ranks(recipe, 3, reader.state_dict(), weights=weights, batch_size=2)) == whole[6:]
        with pytest.raises(DataError, match="dataset"):
            recipe.open(weights=weights[::-1]).load_state_dict(reader.state_dict())
