import itertools
import logging

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.core import UsageError
from dataprep.readers import VolumeReader
from dataprep.readers.volumes import small_batches
from tests.support.cubes import random_volume, read_crops, save_hdf5
from tests.support.reader_contract import ReaderRecipe, RecordContract, digest

COUNT, SHAPE = 23, (4, 4, 5)
DATA = random_volume(0, (COUNT, *SHAPE, 4)) - 50
LABEL = random_volume(1, (COUNT, *SHAPE), np.uint8) % 3
TARGET = random_volume(2, (COUNT, 2), np.float64)
CLASSES = np.array([0] * 20 + [3] * 3, np.uint8)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    for split in ("train", "val"):
        save_hdf5(folder / f"raw/{split}.h5", {"data": DATA, "label": LABEL, "target": TARGET})
    save_hdf5(folder / "classes.h5", {"data": DATA, "label": CLASSES})
    options = {"workers": 1, "sample_axis": 0, "axes": "DHWC", "shards": 3}
    convert("volumes", folder / "raw", folder / "out", **options)
    convert("volumes", folder / "classes.h5", folder / "classes", **options)
    return folder


def read_whole(path, split="train", **options):
    """An epoch's samples, and each one's number in its source."""
    names = VolumeReader(path, split, batch_size=1, output="numpy").volumes
    batch = read_crops(path, split, **{"crop": None, "batch_size": 6} | options)
    return batch, [int(names[volume].rpartition("/")[2]) for volume in batch["volume"]]


class TestContract(RecordContract):
    @pytest.fixture
    def recipe(self, packed, backend):
        return ReaderRecipe(
            VolumeReader, packed / "out", packed / "classes", COUNT, {"backend": backend, "output": "numpy"}
        )

    @pytest.mark.parametrize("kind", ["memory", "folder"])
    def test_a_cache_serves_the_second_epoch(self, recipe, kind, tmp_path):
        if (kind, recipe.options["backend"]) == ("memory", "dali"):
            with pytest.raises(UsageError, match='backend="cpu"'):
                recipe.open(cache=kind)
        else:
            super().test_a_cache_serves_the_second_epoch(recipe, kind, tmp_path)


@pytest.mark.parametrize(("split", "options"), [("val", {}), ("train", {"symmetries": "none"})])
def test_an_epoch_is_each_volume_once_and_whole(packed, backend, split, options):
    batch, numbers = read_whole(packed / "out", split, backend=backend, **options)
    assert sorted(numbers) == list(range(COUNT))
    np.testing.assert_array_equal(batch["data"], np.moveaxis(DATA[numbers], 4, 1), strict=True)
    np.testing.assert_array_equal(batch["label"], LABEL[numbers][:, None], strict=True)
    np.testing.assert_array_equal(batch["target"], TARGET[numbers].astype(np.float32), strict=True)
    assert not batch["origin"].any()


def test_training_turns_data_and_label_together_and_leaves_the_target(packed):
    batch, numbers = read_whole(packed / "out")
    flips = [axes for count in range(4) for axes in itertools.combinations((1, 2, 3), count)]
    seen = set()
    for data, label, number in zip(batch["data"], batch["label"], numbers, strict=True):
        both = np.concatenate([np.moveaxis(DATA[number], 3, 0), LABEL[number][None]])
        forms = {(swap, axes): np.flip(both.swapaxes(1, 1 + swap), axes) for swap in (0, 1) for axes in flips}
        [form] = [key for key, values in forms.items() if np.array_equal(values, np.concatenate([data, label]))]
        seen.add(form)
    assert len(seen) > 8
    np.testing.assert_array_equal(batch["target"], TARGET[numbers].astype(np.float32))


@pytest.mark.parametrize(
    "options",
    [
        {"vectors": {"data": (1, 2, 3)}, "dtype": "float16", "last_batch": "short"},
        {"crop": 3},
        {"crop": 6, "pad_value": {"data": 0.5, "label": 9}, "pad_mask": True},
    ],
    ids=str,
)
def test_the_backends_agree(packed, options):
    pytest.importorskip("nvidia.dali")
    readers = (
        VolumeReader(packed / "out", batch_size=5, output="numpy", backend=each, **options) for each in ("cpu", "dali")
    )
    assert len(set(map(digest, readers))) == 1


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_whole_batches_equal_volumes_taken_one_by_one(packed, dtype, monkeypatch):
    options = {"vectors": {"data": (3, 1, 2)}, "dtype": dtype, "pad_mask": True, "weights": np.arange(COUNT) % 3}
    reader = VolumeReader(packed / "out", batch_size=16, output="numpy", backend="cpu", **options)
    assert reader._small_batches()
    expected = digest(reader)
    monkeypatch.setattr(small_batches, "_MOST_VALUES", 0)
    assert digest(reader) == expected


def test_a_crop_is_central_in_evaluation_and_anywhere_in_training(packed):
    for split, origins in (("val", {(1, 1, 1)}), ("train", None)):
        batch, numbers = read_whole(packed / "out", split, crop=2, symmetries="none")
        for data, (d, h, w), number in zip(batch["data"], batch["origin"], numbers, strict=True):
            np.testing.assert_array_equal(np.moveaxis(data, 0, 3), DATA[number, d : d + 2, h : h + 2, w : w + 2])
        if origins:
            assert set(map(tuple, batch["origin"].tolist())) == origins
    assert (batch["origin"].min(0).tolist(), batch["origin"].max(0).tolist()) == ([0, 0, 0], [2, 2, 3])


def test_a_whole_number_is_a_class(packed):
    batch, numbers = read_whole(packed / "classes")
    np.testing.assert_array_equal(batch["target"], CLASSES[numbers].astype(np.int64), strict=True)
    assert VolumeReader(packed / "classes", batch_size=1).num_classes == 4
    counts = np.bincount(read_whole(packed / "classes", weights="balanced")[0]["target"])
    assert sorted(counts[[0, 3]]) == [11, 12]


def test_a_transform_gets_the_target_and_may_change_it_or_leave_it_out(packed, caplog):
    def named(sample, rng):
        return sample | {"target": sample["target"] * 0 + int(sample.name.rpartition("/")[2])}

    batch, numbers = read_whole(packed / "out", transform=named)
    assert batch["target"][:, 0].tolist() == numbers
    with caplog.at_level(logging.WARNING):
        batch, numbers = read_whole(packed / "out", transform=lambda each, _: {k: each[k] for k in ("data", "label")})
    np.testing.assert_array_equal(batch["target"], TARGET[numbers].astype(np.float32))
    assert not caplog.records


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"samples": 9}, "samples does not apply"),
        ({"tile": True}, "tile does not apply"),
        ({"foreground": 0.3}, "foreground does not apply"),
        ({"draw": "case"}, "draw does not apply"),
        ({"crop": 64}, r"are \(4, 4, 5\), smaller than crop=64"),
        ({"vectors": {"target": (0, 1, 2)}}, "vectors names target"),
    ],
    ids=str,
)
def test_what_is_for_crops_is_refused(packed, options, words):
    with pytest.raises(UsageError, match=words):
        VolumeReader(packed / "out", batch_size=2, **options)


def test_write_predictions_says_what_to_do(packed, tmp_path):
    with pytest.raises(UsageError, match=r"reader\.volumes\[index\]"):
        VolumeReader(packed / "out", "val", batch_size=2).write_predictions([], tmp_path)
