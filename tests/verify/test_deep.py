"""Records that are wrong inside, though every checksum holds."""

import json

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert
from dataprep.converters.sources.coco.builder import CocoBuilder
from dataprep.converters.sources.imagenet.builder import EncodedBuilder
from dataprep.converters.sources.segmentation.patches import PatchBuilder
from dataprep.verifiers import verify
from dataprep.verifiers.deep.order import is_sorted_by_label
from tests.support import imagenet, tiles
from tests.support.coco import write_raw
from tests.support.files import dataprep, put
from tests.support.pictures import encoded, noise
from tests.support.planted import tamper


def mask(height, width, value):
    return encoded(Image.fromarray(np.full((height, width), value, np.uint8)), "PNG")


def deep_faults(dataset, raw, out, **options):
    convert(dataset, raw, out, workers=1, **options)
    assert verify(out).ok
    faults = verify(out, deep=True).faults
    assert {(fault.check, fault.record is not None) for fault in faults} == {("content", True)}
    return "\n".join(map(str, faults))


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("height", lambda height: height + 1, "decodes to 48 x 32, and it declares 48 x 33"),
        ("encoded", lambda data: data[:-200] + data[-2:], "cut short or damaged"),
        ("key/sha256", lambda _: b"0" * 64, "sha256"),
        ("object/bbox/xmax", lambda values: [1.5] * len(values), "not ordered fractions"),
        ("object/bbox/ymin", lambda values: [np.nan] * len(values), "not ordered fractions"),
        ("object/class/label", lambda values: values[1:], "values of object/class/label"),
        ("object/class/label", lambda values: [2] * len(values), "label 2 is not among the classes"),
        ("object/class/text", lambda values: [b"cat"] * len(values), "the record says 'cat'"),
        ("object/mask", lambda values: [mask(8, 8, 1)] * len(values), "has the shape (8, 8)"),
        ("object/mask", lambda values: [mask(32, 48, 255)] * len(values), "has the value 255"),
        ("object/mask", lambda values: [value[:60] for value in values], "mask 0:"),
    ],
)
def test_coco(key, change, words, tmp_path, out, monkeypatch):
    tamper(monkeypatch, CocoBuilder, lambda record: {key: change(record[key])})
    assert words in deep_faults("coco", write_raw(tmp_path / "raw"), out)


@pytest.mark.parametrize(
    ("format", "change", "words"),
    [
        ("tfrecord", {"class/label": 0}, "labels start at 1"),
        ("ofrecord", {"class/label": 4}, "not among the classes"),
        ("ofrecord", {"encoded": encoded(noise(42, 30).convert("L"))}, "OneFlow's decoder misreads"),
    ],
)
def test_imagenet(format, change, words, tmp_path, out, monkeypatch):
    tamper(monkeypatch, EncodedBuilder, lambda _: change)
    assert words in deep_faults("imagenet", imagenet.flat(tmp_path / "raw"), out, format=format)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"mask": np.full((32, 32), 255)}, "has the value 255"), ({"offset": (0, 99)}, "no pixel [0, 99]")],
)
def test_inria(change, words, tmp_path, out, monkeypatch):
    tamper(monkeypatch, PatchBuilder, lambda _: change)
    assert words in deep_faults("inria", tiles.draw(tmp_path / "raw"), out, patch=32)


def test_duplicates_and_leaks_warn_and_fail_when_strict(tmp_path, out):
    raw = imagenet.flat(tmp_path / "raw")
    picture = imagenet.TRAIN["n01440764/n01440764_10.JPEG"]
    put(raw / "train/n02119789/n02119789_7.JPEG", picture)
    put(raw / "validation/ILSVRC2012_val_00000002.JPEG", picture)
    convert("imagenet", raw, out, workers=1, shards=1)
    report = verify(out, deep=True)
    assert report.ok
    assert [(each.check, each.file[:5]) for each in report.findings] == [("duplicate", "train"), ("leak", "valid")]
    assert report.findings[1].record == 1
    assert dataprep("verify", out, "--deep", "--strict").returncode == 1


def test_shards_sorted_by_label_from_tensorflows_writer(tf, tmp_path):
    labels = np.repeat(np.arange(1, 6), 12)
    for name, order in (("sorted", labels), ("shuffled", np.random.default_rng(0).permutation(labels))):
        (tmp_path / name).mkdir()
        with tf.io.TFRecordWriter(str(tmp_path / name / "train-00000-of-00001")) as writer:
            for number, label in enumerate(order):
                example = tf.train.Example()
                example.features.feature["image/encoded"].bytes_list.value.append(encoded(noise(8, 8, number)))
                example.features.feature["image/class/label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())
    assert [finding.check for finding in verify(tmp_path / "sorted", deep=True).findings] == ["order"]
    assert verify(tmp_path / "shuffled", deep=True).findings == []


def test_no_shuffle_passes_for_sorted():
    rng = np.random.default_rng(0)
    for _ in range(500):
        weights = rng.dirichlet(np.full(rng.integers(1, 30), 0.3))
        assert not is_sorted_by_label(rng.choice(len(weights), rng.integers(0, 400), p=weights).tolist())


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--expect", "train=24", "--expect", "validation=9"], 0),
        (["--expect", "train=25"], 1),
        (["--expect", "test=0"], 1),
        (["--expect", "24"], 2),
        (["--world-size", "2"], 2),
    ],
)
def test_expect_and_usage(flags, code, drawn, out):
    convert("coco", drawn, out, workers=1)
    result = dataprep("verify", out, *flags, "--json")
    assert result.returncode == code
    assert code == 2 or json.loads(result.stdout)["ok"] == (code == 0)
