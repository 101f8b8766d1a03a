"""Other writers' keys and label bases. TensorFlow writes the records, with the keys that TFDS uses."""

import io
import logging
import tarfile

import numpy as np
import pytest

from dataprep.converters import reshard, write_dataset
from dataprep.core import DataError, UsageError
from dataprep.readers import CocoReader, ImageNetReader, RecordReader, coco_ground_truth, open_split
from dataprep.reports.timing import time_reader
from dataprep.verifiers import verify
from tests.support.growing import photo

SMALL = {"batch_size": 6, "training": False, "output": "numpy", "workers": 1}
IMAGES = SMALL | {"size": 8, "backend": "cpu"}


def write(tf, folder, records):
    def feature(values):
        kind = (
            {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(values[0])] if values else "int64_list"
        )
        return tf.train.Feature(**{kind: {"value": values}})

    folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / "pets-train.tfrecord-00000-of-00001")) as writer:
        for record in records:
            features = tf.train.Features(feature={key: feature(values) for key, values in record.items()})
            writer.write(tf.train.Example(features=features).SerializeToString())
    return folder


@pytest.fixture
def classes(tf, tmp_path):
    records = ({"image": [photo(n)], "label": [n % 3], "file_name": [b"%d.jpg" % n]} for n in range(6))
    return write(tf, tmp_path / "classes", records)


@pytest.fixture
def objects(tf, tmp_path):
    shapes = {"objects/bbox": [0.25, 0.125, 0.75, 0.5, 0.0, 0.0, 1.0, 1.0], "objects/label": [0, 4]}
    return write(tf, tmp_path / "objects", ({"image": [photo(n)], "image/id": [n + 10], **shapes} for n in range(6)))


@pytest.mark.parametrize(
    "keys", [{"key_map": "tfds"}, {"key_map": {"image": "image", "label": "label"}, "label_base": 0}]
)
@pytest.mark.parametrize("format", [None, "ofrecord", "webdataset"])
def test_class_0_is_read_and_resharded(keys, format, classes, out):
    [batch] = reader = ImageNetReader(classes, **IMAGES, **keys)
    assert (batch["label"].tolist(), reader.num_classes) == ([0, 1, 2] * 2, 3)
    reshard(classes, out, format=format, workers=1, shards=1, **keys)
    assert verify(out, deep=True, workers=1).findings == []
    [again] = ImageNetReader(out, **IMAGES)
    by_pixels = [
        {image.tobytes(): label for image, label in zip(each["image"], each["label"], strict=True)}
        for each in (batch, again)
    ]
    assert by_pixels[0] == by_pixels[1]


def test_what_is_missing_is_named(classes):
    with pytest.raises(DataError, match='key_map="tfds"'):
        list(ImageNetReader(classes, **IMAGES))
    with pytest.raises(UsageError, match="label_base"):
        ImageNetReader(classes, key_map={"image": "image", "label": "label"}, **IMAGES)
    with pytest.raises(UsageError, match=r"no key target\. They have"):
        ImageNetReader(classes, key_map={"label": "target"}, label_base=0, **IMAGES)
    with pytest.raises(DataError, match="label 0, and the labels are said to start at 1"):
        list(ImageNetReader(classes, key_map="tfds", label_base=1, **IMAGES))


def test_boxes_labels_and_missing_areas(objects, out, caplog):
    reshard(objects, out, key_map="tfds", workers=1, format="webdataset")
    for path, keys in ((objects, {"key_map": "tfds"}), (out, {})):
        with caplog.at_level(logging.WARNING):
            [batch] = CocoReader(path, mode="plain", **SMALL, **keys)
        target = batch["targets"][0]
        assert target["boxes"].tolist() == [[8, 12, 32, 36], [0, 0, 64, 48]]
        assert (target["labels"].tolist(), target["area"].tolist(), "masks" in target) == ([1, 5], [576, 3072], False)
        assert {each["image_id"] for each in batch["targets"]} == set(range(10, 16))
        assert coco_ground_truth(path, "train", **keys).anns[1]["bbox"] == [8, 12, 24, 24]
    assert caplog.text.count("has no areas") == 2


def test_shards_with_our_keys_and_no_masks_need_no_keyword(objects, out, tmp_path, caplog):
    reshard(objects, out, key_map="tfds", workers=1, shards=1)
    (bare := tmp_path / "bare").mkdir()
    next(out.glob("train-*")).rename(bare / "train.tfrecord")
    [batch] = CocoReader(bare, batch_size=6, image_size=(64, 64), output="numpy")
    assert "cropped_gt_masks" not in batch
    assert time_reader(bare, "train", 1, 1, 0, workers=1).reader == "CocoReader"
    assert time_reader(objects, "train", 1, 1, 0, workers=1, key_map="tfds").reader == "CocoReader"
    with pytest.raises(UsageError, match="has no masks"):
        CocoReader(bare, batch_size=1, use_instance_mask=True, output="numpy")


def test_any_records_can_be_renamed_or_read_as_images(out):
    write_dataset(out, {"train": range(6)}, lambda n: {"photo": photo(n), "y": n + 1}, workers=1, shards=1)
    expected = [record["y"] - 1 for record in open_split(out)]
    [batch] = RecordReader(out, key_map={"label": "y"}, label_base=1, **SMALL)
    assert (batch["label"].tolist(), "y" in batch) == (expected, False)
    reader = ImageNetReader(out, key_map={"image": "photo", "label": "y"}, label_base=1, weights="balanced", **IMAGES)
    assert np.array_equal(next(iter(reader))["label"], expected)


def test_boxes_in_pixels_are_refused(tf, tmp_path, out, caplog):
    path = write(tf, tmp_path / "pixels", [{"img": [photo(0)], "bb": [8.0, 6.0, 16.0, 36.0], "c": [1]}])
    keys = {"image": "img", "boxes": "bb", "labels": "c"}
    with pytest.raises(DataError, match="fractions"):
        list(CocoReader(path, mode="plain", key_map=keys, **SMALL))
    with pytest.raises(DataError, match="fractions"):
        reshard(path, out, key_map=keys, workers=1)
    with caplog.at_level(logging.WARNING):
        CocoReader(path, mode="plain", key_map={"image": "img"}, **SMALL)
    assert "images have no objects" in caplog.text


def test_a_label_base_never_shifts_our_own_labels(shards):
    with pytest.raises(UsageError, match="has numbered the labels"):
        ImageNetReader(shards["tfrecord"], label_base=0, **IMAGES)


def tars(folder, labels):
    folder.mkdir()
    with tarfile.open(folder / "train-0.tar", "w") as tar:
        for number, label in enumerate(labels):
            for suffix, data in {"jpg": photo(number), "cls": label}.items():
                if data:
                    (member := tarfile.TarInfo(f"{number}.{suffix}")).size = len(data)
                    tar.addfile(member, io.BytesIO(data))
    return folder


@pytest.mark.parametrize("format", ["webdataset", "tfrecord"])
@pytest.mark.parametrize(("base", "expected"), [(None, [1, 2, 3]), (1, [0, 1, 2])])
def test_anyones_tars_stay_readable_after_reshard(format, base, expected, tmp_path, out):
    reshard(tars(tmp_path / "tars", [b"1", b"2", b"3"]), out, label_base=base, format=format, workers=1)
    [batch] = ImageNetReader(out, **IMAGES | {"batch_size": 3})
    assert sorted(batch["label"].tolist()) == expected


def test_a_sample_without_its_label_is_named(tmp_path, out):
    with pytest.raises(DataError, match="record 2 has no cls"):
        reshard(tars(tmp_path / "tars", [b"1", b"2", None]), out, key_map="webdataset", workers=1)
