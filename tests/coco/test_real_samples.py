"""Real COCO, read by stock TensorFlow and DALI and compared with upstream's output."""

import json

import numpy as np
import pytest

from dataprep.converters import convert
from tests.support.coco import records
from tests.support.pictures import decoded
from tests.support.stock import run_dali, shards_and_indexes, tf_records


@pytest.fixture(scope="module")
def shards(samples, tmp_path_factory):
    out = tmp_path_factory.mktemp("coco") / "out"
    convert("coco", samples / "coco", out)
    return out


def load(samples, kind, split):
    return json.loads((samples / f"coco/annotations/{kind}_{split}2017.json").read_bytes())


def test_val_equals_the_reference_field_by_field(tf, samples, shards):
    ours = tf_records(tf, sorted(shards.glob("val*")))
    reference = tf_records(tf, (samples / "reference/coco").iterdir())
    assert len(ours) == len(reference) == 50
    for mine, theirs in zip(ours, reference, strict=True):
        assert theirs.keys() <= mine.keys()
        for key, (kind, values) in mine.items():
            if key == "image/object/mask" and key in theirs:
                for our_png, their_png in zip(values, theirs[key][1], strict=True):
                    np.testing.assert_array_equal(decoded(our_png), decoded(their_png), strict=True)
            elif "keypoint" not in key:
                assert (kind, values) == theirs.get(key, (kind, [])), key


@pytest.mark.parametrize("split", ["train", "val"])
def test_tensorflow_and_dali_give_every_record_once(tf, dali, samples, shards, split):
    source = load(samples, "instances", split)
    labels = {str(image["id"]).encode(): [] for image in source["images"]}
    for annotation in source["annotations"]:
        labels[str(annotation["image_id"]).encode()].append(annotation["category_id"])
    files, indexes = shards_and_indexes(shards, split)
    assert sorted(record["image/source_id"][1][0] for record in tf_records(tf, files)) == sorted(labels)

    def graph():
        kinds = dali.tfrecord
        features = {
            "image/source_id": kinds.FixedLenFeature((), kinds.string, ""),
            "image/encoded": kinds.FixedLenFeature((), kinds.string, ""),
            "image/object/class/label": kinds.VarLenFeature(kinds.int64, -1),
        }
        read = dali.fn.readers.tfrecord(path=files, index_path=indexes, features=features, name="reader")
        return read["image/source_id"], read["image/object/class/label"], dali.fn.decoders.image(read["image/encoded"])

    rows = run_dali(dali, graph, batch_size=10)
    assert sorted((row[0].tobytes(), row[1].tolist()) for row in rows) == sorted(labels.items())
    sizes = {str(image["id"]).encode(): (image["height"], image["width"], 3) for image in source["images"]}
    assert {row[0].tobytes(): row[2].shape for row in rows} == sizes


def test_keypoints_match_the_json(samples, shards):
    by_id = {each["id"]: each for each in load(samples, "person_keypoints", "val")["annotations"]}
    objects, seen = load(samples, "instances", "val")["annotations"], 0
    for record in records(shards):
        own = [each for each in objects if str(each["image_id"]).encode() == record["image/source_id"]]
        expected = np.array([by_id.get(each["id"], {}).get("keypoints", [0] * 51) for each in own]).reshape(-1, 3)
        found = [record[f"image/object/keypoint/{key}"] for key in ("x", "y", "visibility")]
        scale = [record["image/width"], record["image/height"], 1]
        np.testing.assert_allclose(np.transpose(found) * scale, expected, atol=1e-3)
        assert record["image/object/keypoint/num"] == [by_id.get(e["id"], {}).get("num_keypoints", 0) for e in own]
        assert record["image/object/keypoint/text"][::17] == [b"nose"] * len(own)
        seen += sum(each["id"] in by_id for each in own)
    assert seen == len(by_id) > 0
