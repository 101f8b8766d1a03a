"""The voxels of each class that a conversion notes."""

import numpy as np
import pytest

from dataprep.converters import convert, reshard
from dataprep.converters.sources.volumes import blocks
from dataprep.core.errors import DataError
from dataprep.indexers.foreground import foreground_of
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.cubes import random_volume, save
from tests.support.scans import converted

LABEL = np.zeros((64, 48, 40), np.uint8)
LABEL[4:60, 8:40, 10:30], LABEL[63, 47, 39] = 1, 7


def save_pair(raw, label, name="a"):
    save(raw / "images" / name, "npy", random_volume(0, label.shape[:3]))
    save(raw / "labels" / name, "npy", label)
    return raw


def noted(out):
    return foreground_of(open_split(out, "train"))


@pytest.mark.parametrize("options", [{}, {"block": 36, "overlap": 5}], ids=str)
def test_voxels_are_spread_over_each_class_however_small(options, tmp_path, out, monkeypatch):
    monkeypatch.setattr(blocks, "_SLAB_BYTES", 100_000)
    converted(save_pair(tmp_path / "raw", LABEL), out, **options)
    classes = noted(out)["a"]
    assert {value: each.count for value, each in classes.items()} == {1: 56 * 32 * 20, 7: 1}
    assert classes[7].voxels.tolist() == [[63, 47, 39]]
    voxels = classes[1].voxels
    assert (LABEL[tuple(voxels.T)] == 1).all()
    assert len(np.unique(voxels, axis=0)) == len(voxels) >= 200
    octants = np.bincount((voxels >= (32, 24, 20)) @ (1, 2, 4), minlength=8)
    np.testing.assert_allclose(octants / len(voxels), 1 / 8, atol=0.05)


def test_each_channel_of_a_label_is_a_class(tmp_path, out):
    converted(save_pair(tmp_path / "raw", np.stack([LABEL == 7, LABEL > 0], 3)), out)
    assert {value: each.count for value, each in noted(out)["a"].items()} == {1: 1, 2: 56 * 32 * 20 + 1}


@pytest.mark.parametrize("label", [LABEL / 3, np.arange(LABEL.size).reshape(LABEL.shape)])
def test_labels_that_are_no_classes_have_none(label, tmp_path, out):
    converted(save_pair(tmp_path / "raw", label), out)
    assert noted(out) is None


def test_a_subset_keeps_the_voxels_of_its_volumes(tmp_path, out):
    converted(save_pair(save_pair(tmp_path / "raw", LABEL), LABEL[::-1], "b"), out)
    [shard] = reshard(out, tmp_path / "part", subset=1, workers=1).splits["train"].shards
    name = shard.details["volume"]
    assert noted(tmp_path / "part") == {name: noted(out)[name]}
    assert verify(tmp_path / "part", deep=True, workers=1).ok


def test_damage_is_found_and_mended(tmp_path, out):
    converted(raw := save_pair(tmp_path / "raw", LABEL), out)
    intact = (path := out / "foreground/train.msgpack").read_bytes()
    path.write_bytes(intact[:-1] + b"\xff")
    assert "foreground/train.msgpack" in str(verify(out, deep=True, workers=1).findings)
    with pytest.raises(DataError, match="convert command again"):
        noted(out)
    convert("volumes", raw, out, workers=1)
    assert path.read_bytes() == intact
