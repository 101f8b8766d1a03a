"""Changing the container, and adopting other writers' shards."""

import gzip
import os

import pytest

from dataprep.converters import convert, reshard
from dataprep.core import DataError, Field, Schema, UsageError
from dataprep.core.hashing import crc32c
from dataprep.formats.tfrecord import FORMAT
from dataprep.readers import CocoReader, ImageNetReader, open_split
from dataprep.verifiers import diff, verify
from tests.support import imagenet, stock
from tests.support.cases import CASES
from tests.support.files import dataprep, put, snapshot
from tests.support.pictures import encoded, noise, opened


@pytest.mark.parametrize("dataset", ["coco", "imagenet"])
@pytest.mark.parametrize(("old", "new"), [("tfrecord", "ofrecord"), ("ofrecord", "tfrecord")])
def test_the_other_container_is_as_if_converted_to_it(dataset, old, new, tmp_path):
    case = CASES[f"{dataset}-tfrecord"]
    case.draw(raw := tmp_path / "raw")
    direct = {format: case.convert(raw, tmp_path / format, format=format, shards=2) for format in (old, new)}
    manifest = reshard(tmp_path / old, tmp_path / "new", format=new, shards=2, workers=1)
    assert (manifest.files, manifest.classes) == (direct[new].files, direct[new].classes)
    assert manifest.splits["train"].schema == direct[new].splits["train"].schema
    assert verify(tmp_path / "new", deep=True, against=raw).findings == []


def test_grayscale_gets_three_channels_for_oneflow(tmp_path, out):
    imagenet.irregular(tmp_path / "raw")
    convert("imagenet", tmp_path / "raw", out, workers=1)
    manifest = reshard(out, tmp_path / "new", format="ofrecord", workers=1)
    assert {opened(record["encoded"]).mode for record in open_split(tmp_path / "new")} == {"RGB"}
    assert manifest.splits["train"].tally.repairs["grayscale"] == 1


def write_upstream(tf, folder, compression="", first_label=1):
    """Sorted by label, and with a key that only some records have."""
    folder.mkdir()
    for shard in range(2):
        with tf.io.TFRecordWriter(str(folder / f"train-0000{shard}-of-00002"), compression) as writer:
            for number in range(30 * shard, 30 * shard + 30):
                features = (example := tf.train.Example()).features.feature
                features["image/encoded"].bytes_list.value.append(encoded(noise(8, 8, number)))
                features["image/filename"].bytes_list.value.append(b"%d.JPEG" % number)
                features["image/class/label"].int64_list.value.append(first_label + number // 12)
                if number % 3:
                    features["image/rating"].float_list.value.append(0.5)
                writer.write(example.SerializeToString())
    return folder


@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.slow
def test_adopting_shuffles_and_keeps_every_payload(compression, tf, tmp_path, out):
    upstream = write_upstream(tf, tmp_path / "upstream", compression)
    before = snapshot(upstream)
    result = dataprep("reshard", upstream, out, "--shards", 4)
    assert "60 found = 60 written + 0 skipped" in result.stdout
    shards, indexes = stock.shards_and_indexes(out, "train")
    old = list(tf.data.TFRecordDataset(sorted(map(str, upstream.iterdir())), compression).as_numpy_iterator())
    assert sorted(tf.data.TFRecordDataset(shards).as_numpy_iterator()) == sorted(old)
    report = verify(out, deep=True)
    assert (report.findings, report.unchecked, len(indexes), snapshot(upstream)) == ([], [], 4, before)
    assert [entry.label for entry in ImageNetReader(out, batch_size=1, backend="cpu").classes] == [0, 1, 2, 3, 4]


def test_adopting_into_the_other_container(tf, tmp_path, out):
    reshard(write_upstream(tf, tmp_path / "upstream"), out, format="ofrecord", workers=1)
    assert {record["class/label"] for record in open_split(out)} == {0, 1, 2, 3, 4}
    assert diff(tmp_path / "upstream", out).same_content
    zero = write_upstream(tf, tmp_path / "zero", first_label=0)
    with pytest.raises(DataError, match=r"(?s)has the label 0.*--label-base 0"):  # Skipping would lose a class.
        reshard(zero, tmp_path / "new", format="ofrecord", workers=1, on_error="skip")
    reshard(zero, tmp_path / "new", format="ofrecord", workers=1, label_base=0)
    assert sorted(record["class/label"] for record in open_split(tmp_path / "new")) == sorted(
        record["class/label"] for record in open_split(out)
    )


def test_a_sequence_example_is_kept_whole_or_refused(tf, tmp_path, out):
    example = tf.train.SequenceExample()
    example.context.feature["id"].int64_list.value.append(2**40)
    example.feature_lists.feature_list["frames"].feature.add().float_list.value.append(1)
    (tmp_path / "old").mkdir()
    with tf.io.TFRecordWriter(str(tmp_path / "old/val.tfrecord")) as writer:
        writer.write(example.SerializeToString())
    reshard(tmp_path / "old", out, workers=1)
    assert next(out.glob("val-*")).read_bytes() == (tmp_path / "old/val.tfrecord").read_bytes()
    with pytest.raises(DataError, match="more than features"):
        reshard(tmp_path / "old", tmp_path / "new", format="ofrecord", workers=1)


def test_a_missing_or_cut_shard_is_not_adopted(drawn, out, tmp_path):
    convert("coco", drawn, out, workers=1, shards=2)
    for name, change in (
        ("val-00000-of-00002.tfrecord", bytes),
        ("val.tfrecord", lambda data: gzip.compress(data)[:-9]),
    ):
        put(tmp_path / name / name, change((out / "val-00000-of-00002.tfrecord").read_bytes()))
        with pytest.raises(DataError, match=r"lacks number 1|cut short"):
            reshard(tmp_path / name, tmp_path / "new", workers=1)


@pytest.mark.parametrize(
    "options", [{"subset": 10}, {"subset": 1.5}, {"subset": {"test": 1}}, {"format": "npy"}, {"masks": False}]
)
def test_wrong_usage(options, drawn, out, tmp_path):
    convert("coco", drawn, out, workers=1, splits="val")
    with pytest.raises(UsageError):
        reshard(out, tmp_path / "new", **options)


@pytest.mark.parametrize("folder", ["foreign", "reference/coco"])
def test_real_upstream_shards(folder, samples, out):
    manifest = reshard(samples / folder, out, workers=1)
    assert (manifest.dataset, verify(out, deep=True).faults) == ("coco", [])
    assert diff(samples / folder, out).same_content
    reader = CocoReader(out, next(iter(manifest.splits)), batch_size=1, mode="plain", output="numpy")
    assert next(iter(reader))["images"][0].shape[0] == 3


def plain_shard(labels, source_id=b"0"):
    schema = Schema((Field("image/source_id", "bytes"), Field("n", "int64")))
    payloads = [FORMAT.codec.encode(schema, {"image/source_id": source_id, "n": label}) for label in labels]
    return b"".join(FORMAT.header(len(each)) + each + FORMAT.footer(crc32c(each)) for each in payloads)


@pytest.mark.parametrize(("subset", "kept"), [("5", 5), ("0.25", 5), ("1", 1), ("1.0", 20)])
def test_subsets_and_the_shuffle_do_not_rely_on_ids(subset, kept, tmp_path, out):
    put(tmp_path / "old/train.tfrecord", plain_shard(range(20)))
    assert "have the id of an earlier one" in dataprep("reshard", tmp_path / "old", out, "--subset", subset).stderr
    numbers = [int(record["n"][0]) for record in open_split(out)]
    assert (len(set(numbers)), numbers == list(range(20))) == (kept, False)


def test_an_empty_or_unrecognisable_shard_is_named(tmp_path, out, caplog):
    for name, data in (("aa", plain_shard([1], b"a")), ("ab", b"\1" + plain_shard([2], b"b")[1:]), ("0.tfrecord", b"")):
        put(tmp_path / f"old/train-{name}", data)
    with pytest.raises(DataError, match=r"train-0\.tfrecord: it holds no record"):
        reshard(tmp_path / "old", out, workers=1)
    assert reshard(tmp_path / "old", out, workers=1, on_error="skip").splits["train"].tally.skips == {"empty-shard": 1}
    assert "train-ab" in caplog.text
    assert any("train-ab" in sentence for sentence in verify(tmp_path / "old").unchecked)


def test_a_cache_does_not_take_one_writers_shards_for_anothers(tmp_path):
    for number, (folder, label) in enumerate((("a", 1), ("b", 7), ("b", 9))):
        os.utime(put(tmp_path / folder / "train.tfrecord", plain_shard([label])), (number // 2, number // 2))
        assert open_split(tmp_path / folder, cache=tmp_path / "cache")[0]["n"] == [label]
