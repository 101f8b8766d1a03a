"""Weights, against worked examples and the definitions."""

import collections
import json
import math

import numpy as np
import pytest

from dataprep.converters import convert, write_dataset
from dataprep.core import UsageError
from dataprep.readers import CocoReader, EpochPlan, ImageNetReader, RecordReader, VolumeReader
from dataprep.verifiers import verify
from tests.support import cubes, planted
from tests.support.files import dataprep, put
from tests.support.pictures import encoded, noise


def counts(weights, **options):
    plan = EpochPlan(len(weights), 1 << 16, weights=weights, last_batch="short", **options)
    return np.bincount(np.concatenate(list(plan)), minlength=len(weights))


def labels_in(reader):
    return collections.Counter(label for batch in reader for label in batch["label"][batch["valid"]].tolist())


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    """Classes of 20, 3 and 1 images."""
    folder = tmp_path_factory.mktemp("skewed")
    for number, name in enumerate("a" * 20 + "b" * 3 + "c"):
        put(folder / f"raw/train/{name}/{number}.jpg", encoded(noise(12, 12, number)))
    for format in ("tfrecord", "ofrecord"):
        convert("imagenet", folder / "raw", folder / format, workers=1, shards=2, format=format)
    return folder


@pytest.mark.parametrize("seed", range(20))
def test_counts_are_the_weights_rounded_and_right_in_the_long_run(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random(rng.integers(5, 60)) * rng.choice([1, 4])
    weights[0] = 0
    weights *= round(weights.sum()) / weights.sum()
    epochs = np.array([counts(weights, seed=seed, epoch=epoch) for epoch in range(100)])
    assert set(epochs.sum(1)) == {round(weights.sum())}
    assert ((np.floor(weights) <= epochs) & (epochs <= np.ceil(weights))).all()
    np.testing.assert_allclose(epochs.mean(0), weights, atol=0.03)


def test_a_sum_that_is_not_whole_is_rounded():
    assert {counts([0.4] * 9 + [1], epoch=epoch).sum() for epoch in range(9)} == {5}


@pytest.mark.parametrize("format", ["tfrecord", "ofrecord"])
@pytest.mark.parametrize("manifest", [True, False], ids=["from the ledger", "from the records"])
def test_balanced_classes_are_equally_many(format, manifest, skewed, tmp_path):
    path = skewed / format
    if not manifest:
        for shard in (*path.glob("train-*"), *path.glob("train/*")):
            put(tmp_path / shard.relative_to(path), shard.read_bytes())
    reader = ImageNetReader(
        path if manifest else tmp_path, batch_size=5, size=8, backend="cpu", output="numpy", weights="balanced"
    )
    for epoch in range(3):
        reader.set_epoch(epoch)
        assert labels_in(reader) == {0: 8, 1: 8, 2: 8}
    assert (len(reader), reader.num_classes) == (5, 3)


def test_balancing_counts_only_the_chosen_records_and_takes_text(out):
    write_dataset(out, {"train": list("aaaaaabbbc")}, lambda letter: {"label": letter}, workers=1)
    reader = RecordReader(out, batch_size=10, shuffle=False, output="numpy")
    chosen = [at for at, letter in enumerate(next(iter(reader))["label"]) if letter != "a"]
    [batch] = RecordReader(out, batch_size=4, indices=chosen, weights="balanced", output="numpy")
    assert sorted(batch["label"]) == list("bbcc")
    with pytest.raises(UsageError, match="not whole numbers"):
        _ = reader.num_classes


def test_repeat_factors_follow_lvis(samples, out):
    convert("coco", samples / "coco", out, workers=1, splits="train", masks=False)
    document = json.loads((samples / "coco/annotations/instances_train2017.json").read_text())
    classes = {image["id"]: set() for image in document["images"]}
    for each in document["annotations"]:
        classes[each["image_id"]].add(each["category_id"])
    images = collections.Counter(label for own in classes.values() for label in own)
    factors = {
        image: max([1, *(math.sqrt(0.2 * 50 / images[label]) for label in own)]) for image, own in classes.items()
    }

    reader = CocoReader(
        out, mode="plain", dtype="uint8", batch_size=1, output="numpy", weights="repeat-factor", repeat_threshold=0.2
    )
    seen = collections.Counter(batch["targets"][0]["image_id"] for batch in reader)
    assert sorted(reader.weights) == pytest.approx(sorted(factors.values()))
    assert all(math.floor(factor) <= seen[image] <= math.ceil(factor) for image, factor in factors.items())
    assert seen.total() == round(sum(factors.values()))
    assert (len(reader.classes), reader.num_classes) == (80, 91)


def test_repeat_factors_that_change_nothing_are_pointed_out(skewed, caplog):
    assert len(RecordReader(skewed / "tfrecord", batch_size=1, weights="repeat-factor", output="numpy")) == 24
    assert "Raise repeat_threshold" in caplog.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": [1] * 22}, "there are 23 records"),
        ({"weights": [1] * 22 + [-1]}, "record 22 is -1"),
        ({"weights": [1] * 22 + [np.nan]}, "record 22 is nan"),
        ({"weights": [0] * 23}, "would be empty"),
        ({"weights": [1, 2], "indices": [4, 5]}, "23 records in all"),
        ({"repeat_threshold": 0.1}, "belongs to"),
        ({"weights": "even"}, "balanced"),
        ({"weights": "balanced"}, "has a label"),
        ({"indices": [1, 1]}, "give weights"),
        ({"indices": [23]}, "from 0 to 22"),
        ({"indices": [True] * 23}, "not a mask"),
        ({"last_batch": "short", "drop_last": True}, "contradicts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_choices(options, words, numbers):
    with pytest.raises(UsageError, match=words):
        RecordReader(numbers, batch_size=2, output="numpy", **options)


def test_probabilities_are_pointed_out(numbers, caplog):
    assert len(RecordReader(numbers, batch_size=1, weights=np.full(23, 1 / 23), output="numpy")) == 1
    assert "not a probability" in caplog.text


def test_crops_have_no_weights(tmp_path, out):
    convert("volumes", cubes.draw(tmp_path / "raw"), out, workers=1)
    with pytest.raises(UsageError, match="crops, not records"):
        VolumeReader(out, batch_size=1, weights="balanced")


def test_verify_accounts_for_a_weighted_epoch(skewed):
    printed = dataprep(
        "verify", skewed / "tfrecord", "--world-size", 2, "--batch-size", 5, "--weights", "balanced"
    ).stdout
    assert "every sample as often as its weight says" in printed


@pytest.mark.slow
def test_verify_runs_a_weighted_reader(skewed):
    options = {"world_size": 2, "batch_size": 5, "weights": "balanced"}
    report = verify(skewed / "tfrecord", reader=True, **options)
    assert (report.findings, "The real reader gives each sample as often" in report.proved[-1]) == ([], True)
    assert "misses" in str(verify(skewed / "tfrecord", reader=planted.UnweightedReader, **options).faults)
