import json

import pytest

from dataprep.converters import convert
from dataprep.core import DataError
from dataprep.verifiers import Change, diff
from tests.support import imagenet
from tests.support.coco import document, write_raw
from tests.support.files import dataprep, flip_bit, put


def test_a_changed_record_is_named_with_its_fields(tmp_path):
    content = document()
    convert("coco", write_raw(tmp_path / "raw", content), tmp_path / "a", workers=1)
    content["annotations"][2] |= {"bbox": [20, 16, 16, 8], "iscrowd": 1}
    convert("coco", write_raw(tmp_path / "raw", content), tmp_path / "b", workers=1, format="ofrecord")
    changed = Change("val", "2", "changed", ("object/bbox/xmin", "object/is_crowd"))
    assert diff(tmp_path / "a", tmp_path / "b").changes == [changed]

    result = dataprep("diff", tmp_path / "a", tmp_path / "b")
    assert (result.returncode, "val: changed 2 in object/bbox/xmin, object/is_crowd" in result.stdout) == (1, True)
    same = dataprep("diff", tmp_path / "a", tmp_path / "a", "--json")
    assert (same.returncode, json.loads(same.stdout)["same_bytes"]) == (0, True)


def test_containers_with_other_label_bases_have_the_same_content(tmp_path):
    for format in ("tfrecord", "ofrecord"):
        convert("imagenet", imagenet.flat(tmp_path / "raw"), tmp_path / format, workers=1, format=format)
    difference = diff(tmp_path / "tfrecord", tmp_path / "ofrecord")
    assert (difference.same_bytes, difference.same_content) == (False, True)


def test_shards_with_no_manifest_and_a_repeat(drawn, out, tmp_path):
    convert("coco", drawn, out, workers=1, splits="val", shards=1)
    data = next(out.glob("val-*")).read_bytes()
    assert diff(out, put(tmp_path / "bare/val.tfrecord", data).parent).same_content
    changes = diff(out, put(tmp_path / "twice/val.tfrecord", data * 2).parent).changes
    assert [(each.id, each.kind) for each in changes] == [(f"{number} (copy 2)", "added") for number in range(25, 34)]


def test_equal_manifests_do_not_vouch_for_a_damaged_shard(drawn, tmp_path):
    for name in "ab":
        convert("coco", drawn, tmp_path / name, workers=1, splits="val")
    flip_bit(next((tmp_path / "b").glob("val-*")), 500)
    with pytest.raises(DataError, match="until it is repaired"):
        diff(tmp_path / "a", tmp_path / "b")
