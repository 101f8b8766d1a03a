"""Crops of three sides, symmetries, foreground, drawing by case, padding and transforms."""

import json
import logging
from collections import Counter

import nibabel
import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.core import DataError, UsageError
from dataprep.readers import VolumeReader
from tests.support.cubes import random_volume, read_crops, save, save_hdf5
from tests.support.reader_contract import ReaderContract, ReaderRecipe

SHAPES = {"empty": (3, 5, 4), "large": (12, 20, 16)}
SPACING = (5, 1, 1)
TUMOUR, ORGAN = (6, 4, 9), np.s_[8:, 14:, 10:]


def scan(name):
    """Each voxel holds its own place, from 1."""
    return np.moveaxis(np.indices(SHAPES[name], np.uint8), 0, 3) + 1


def label(name):
    classes = np.zeros(SHAPES[name], np.uint8)
    if name == "large":
        classes[ORGAN], classes[TUMOUR] = 1, 2
    return classes


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for split in ("train", "val"):
        for name in SHAPES:
            for kind, array in (("images", scan(name)), ("labels", label(name))):
                (folder / "raw" / split / kind).mkdir(parents=True, exist_ok=True)
                image = nibabel.Nifti1Image(array, np.diag([*SPACING, 1.0]))
                nibabel.save(image, folder / "raw" / split / kind / f"{name}.nii")
    convert("volumes", folder / "raw", folder / "whole", workers=1)
    convert("volumes", folder / "raw", folder / "blocks", workers=1, block=14, overlap=5)
    return folder


@pytest.mark.slow
class TestContract(ReaderContract):
    @pytest.fixture
    def recipe(self, scans, backend):
        options = {"crop": (4, 6, 6), "samples": 23, "foreground": 0.33, "draw": "case", "symmetries": "all"}
        options |= {"pad_value": -7, "pad_mask": True, "backend": backend, "output": "numpy"}
        return ReaderRecipe(VolumeReader, scans / "blocks", scans / "whole", 23, options)

    # These do not depend on how crops are chosen, and test_volumes.py has them.
    test_a_bad_record_is_named_after_the_good_batches = test_a_cache_serves_the_second_epoch = None
    test_leaving_early_leaks_no_thread = test_two_fresh_processes_agree = test_wrong_options = None
    test_each_sample_comes_once_and_the_same = test_a_short_last_batch_is_shared_evenly = None


def matrices(data):
    """Where one step along each axis of a crop leads in the source."""
    steps = np.stack([np.diff(data, axis=axis)[:, :, 0, 0, 0] for axis in (2, 3, 4)], 1)
    return Counter(tuple(matrix.astype(int).flat) for matrix in steps)


@pytest.mark.parametrize(
    ("crop", "symmetries", "count"),
    [
        (3, "all", 48),
        (3, "flips", 8),
        (3, "none", 1),
        ((2, 3, 3), None, 16),
        ([3, 2, 3], "all", 16),
        ((2, 3, 4), None, 8),
    ],
    ids=str,
)
def test_crops_keep_their_shape_under_each_set_of_symmetries(scans, crop, symmetries, count):
    crops = read_crops(scans / "blocks", crop=crop, samples=400, symmetries=symmetries)
    data, size = crops["data"], np.broadcast_to(crop, 3)
    assert (data.shape[2:], len(matrices(data))) == (tuple(size), count)
    np.testing.assert_array_equal(data.min((2, 3, 4)), crops["origin"] + 1)
    np.testing.assert_array_equal(data.max((2, 3, 4)), crops["origin"] + size)
    if count <= 8:
        assert {tuple(np.abs(matrix)) for matrix in matrices(data)} == {tuple(np.eye(3).flat)}


@pytest.mark.parametrize(
    ("options", "warns"),
    [
        ({}, True),
        ({"crop": (3, 2, 3)}, True),
        ({"crop": (2, 3, 3)}, False),
        ({"symmetries": "all"}, False),
        ({"symmetries": "flips"}, False),
        ({"training": False}, False),
        ({"transform": lambda sample, rng: sample}, False),
    ],
)
def test_the_default_warns_if_it_swaps_axes_of_unequal_spacing(scans, options, warns, caplog):
    VolumeReader(scans / "whole", **{"batch_size": 1, "crop": 3, "output": "numpy"} | options)
    assert ['2 volumes, such as empty with 5 x 1 x 1. Give symmetries="flips"' in each for each in caplog.messages] == (
        [True] if warns else []
    )


def test_nerscs_keys_bring_a_notice_of_the_velocities(tmp_path, out, caplog):
    save_hdf5(tmp_path / "cube_train.h5", {"Nbody": np.ones((4, 9, 9, 9), "f4"), "Hydro": np.ones((5, 9, 9, 9), "f4")})
    convert("volumes", tmp_path / "cube_train.h5", out, workers=1)
    caplog.clear()
    for options in ({"vectors": {"data": (1, 2, 3)}}, {"vectors": {}}, {"symmetries": "none"}, {"training": False}, {}):
        assert caplog.messages == []
        VolumeReader(out, batch_size=1, crop=3, output="numpy", **options)
    [(_, level, message)] = caplog.record_tuples
    assert (level, "velocities will not turn" in message) == (logging.WARNING, True)
    assert "vectors={'data': (1, 2, 3), 'label': (1, 2, 3)}" in message


def test_foreground_crops_are_centred_on_each_class_equally_often(scans):
    options = {"crop": (3, 5, 4), "samples": 600, "draw": "case", "symmetries": "none"}
    crops = read_crops(scans / "blocks", foreground=1, **options)
    large = crops["label"][crops["volume"] == 1, 0]
    has_tumour = large[:, 1, 2, 2] == 2
    assert 0.4 < has_tumour.mean() < 0.6
    assert (large[~has_tumour] == 1).any((1, 2, 3)).all(), "Those at the border are moved in, and keep their voxel."
    assert len({tuple(origin) for origin in crops["origin"][crops["volume"] == 1]}) > 5
    assert 250 < len(large) < 350, "A volume with no foreground keeps its share."


def test_only_the_share_of_foreground_crops_differs_from_plain_ones(scans):
    plain, some = (
        read_crops(scans / "whole", samples=900, symmetries="flips", foreground=share) for share in (0, 0.33)
    )
    moved = (plain["origin"] != some["origin"]).any(1)
    assert 0.28 < moved.mean() < 0.38
    assert some["label"][moved].any((1, 2, 3, 4)).all()


def test_nnunets_ignore_label_is_no_class(tmp_path, out):
    values = np.full((9, 9, 9), 2, np.uint8)
    values[4, 5, 6] = 1
    save(tmp_path / "raw/imagesTr/case_0000", "nii.gz", random_volume(0, values.shape))
    save(tmp_path / "raw/labelsTr/case", "nii.gz", values)
    description = {"channel_names": {"0": "T1"}, "labels": {"background": 0, "cyst": 1, "ignore": 2}, "numTraining": 1}
    (tmp_path / "raw/dataset.json").write_text(json.dumps(description | {"file_ending": ".nii.gz"}))
    convert("volumes", tmp_path / "raw", out, workers=1)
    assert read_crops(out, foreground=1, samples=20)["origin"].tolist() == [[3, 4, 5]] * 20
    assert VolumeReader(out, batch_size=1, crop=3, output="numpy").num_classes == 2


def test_foreground_reads_no_label_at_the_start(scans, monkeypatch):
    monkeypatch.setattr("dataprep.readers.mapped.whole_array", None)
    monkeypatch.setattr("dataprep.formats.npy_arrays.whole_array", None)
    assert len(VolumeReader(scans / "whole", batch_size=1, crop=3, samples=5, foreground=1, output="numpy")) == 5


@pytest.mark.parametrize(
    ("values", "words"),
    [(None, "has no labels"), (np.float32(0.5), "--dtype label=uint8"), (np.uint8(0), "class above 0")],
)
def test_foreground_says_why_it_has_no_voxels(values, words, tmp_path, out):
    save(tmp_path / "raw/x_data", "npy", np.arange(27.0).reshape(3, 3, 3) / 7)
    if values is not None:
        save(tmp_path / "raw/x_label", "npy", np.full((3, 3, 3), values))
    convert("volumes", tmp_path / "raw", out, workers=1)
    with pytest.raises(UsageError, match=words):
        read_crops(out, foreground=0.5)


def test_an_output_with_no_noted_voxels_names_the_remedy(scans, monkeypatch):
    monkeypatch.setattr("dataprep.indexers.foreground.foreground_path", lambda split: "not in the manifest")
    with pytest.raises(UsageError, match=r"(?s)earlier release.*--overwrite"):
        read_crops(scans / "whole", foreground=0.5)


def test_drawing_by_case_ignores_a_volumes_size(scans):
    by_voxel, by_case = (
        read_crops(scans / "whole", samples=800, symmetries="none", draw=how) for how in ("voxel", "case")
    )
    assert (by_voxel["volume"] == 0).sum() < 10  # It has 6 of 2,526 origins.
    small = Counter(map(tuple, by_case["origin"][by_case["volume"] == 0].tolist()))
    assert (sorted(small), 350 < small.total() < 450) == (list(np.ndindex(1, 3, 2)), True)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_padding_has_its_value_and_its_mask_turns_with_it(scans, backend, dtype):
    options = {"crop": (4, 6, 6), "samples": 60, "draw": "case", "backend": backend, "dtype": dtype}
    crops = read_crops(scans / "whole", pad_value={"data": -0.1, "label": 255}, pad_mask=True, **options)
    padding = crops["padding"]
    np.testing.assert_array_equal((~padding).sum((1, 2, 3, 4)), np.where(crops["volume"], 4 * 6 * 6, 3 * 5 * 4))
    assert len({mask.tobytes() for mask in padding}) > 8
    zeros = read_crops(scans / "whole", pad=True, **options | {"backend": "cpu"})
    assert "padding" not in zeros
    np.testing.assert_array_equal(zeros["data"][:, :1] == 0, padding, strict=True)
    np.testing.assert_array_equal(crops["data"], np.where(padding, np.array(-0.1, dtype), zeros["data"]), strict=True)
    np.testing.assert_array_equal(crops["label"], np.where(padding, np.uint8(255), zeros["label"]), strict=True)


def test_vectors_are_padded_with_zeros(backend, tmp_path, out):
    convert("volumes", save(tmp_path / "x", "npy", np.ones((2, 2, 2, 4), "f4")), out, workers=1, axes="DHWC")
    crops = read_crops(out, samples=9, pad_value=np.nan, pad_mask=True, vectors={"data": (1, 2, 3)}, backend=backend)
    np.testing.assert_array_equal(np.isnan(crops["data"][:, :1]), crops["padding"])
    np.testing.assert_array_equal(abs(crops["data"][:, 1:]), np.repeat(~crops["padding"], 3, 1))


@pytest.mark.parametrize("crop", [(2, 2, 8), (3, 4, 16), (3, 3, 5)], ids=str)
def test_one_channel_turns_as_several_do(crop, tmp_path, out):
    """It has a shorter way, and bytes in rows of eight another."""
    values = random_volume(0, (5, 6, 19, 1), np.uint8)
    save_hdf5(tmp_path / "x.h5", {"data": np.repeat(values, 2, 3), "label": values})
    convert("volumes", tmp_path / "x.h5", out, workers=1, axes="DHWC")
    crops = read_crops(out, crop=crop, samples=80)
    np.testing.assert_array_equal(crops["label"], crops["data"][:, :1])


def test_the_crops_and_states_of_the_first_release_stay(backend, tmp_path, out):
    convert("volumes", save(tmp_path / "x", "npy", np.arange(120, dtype="f4").reshape(4, 5, 6)), out, workers=1)
    reader = VolumeReader(out, batch_size=3, crop=2, samples=5, output="numpy", seed=3, backend=backend)
    reader.set_epoch(1)
    assert next(iter(reader))["data"].reshape(3, 8).tolist() == [
        [103, 109, 102, 108, 73, 79, 72, 78],
        [16, 15, 22, 21, 46, 45, 52, 51],
        [27, 57, 28, 58, 21, 51, 22, 52],
    ]
    assert reader.state_dict()["dataset"] == "19b881106eba893eca24e89024f2c741 crop 2"


def test_a_transform_learns_the_volume_and_the_spacing_of_its_axes(scans):
    seen = []

    def look(sample, rng):
        assert list(sample) == ["data", "label"], "A transform that loops over its arrays must meet nothing else."
        along = [np.diff(sample["data"].astype(int), axis=axis)[:, 0, 0, 0] for axis in (1, 2, 3)]
        assert sample.spacing == tuple(np.abs(along) @ SPACING)
        seen.append((sample.name, sample.volume, *sample.origin))
        return sample

    options = {"samples": 30, "draw": "case", "symmetries": "all", "batch_size": 30}
    crops = read_crops(scans / "whole", transform=look, **options)
    np.testing.assert_equal(crops, read_crops(scans / "whole", **options))
    places = zip(crops["volume"].tolist(), crops["origin"].tolist(), strict=True)
    assert sorted(seen) == sorted((list(SHAPES)[volume], volume, *origin) for volume, origin in places)


def test_a_transform_moves_the_padding_too(scans, caplog):
    options = {"crop": 6, "samples": 9, "draw": "case", "pad_value": -1, "pad_mask": True}
    crops = read_crops(
        scans / "whole", transform=lambda sample, _: {k: v[:, ::-1] for k, v in sample.items()}, **options
    )
    np.testing.assert_array_equal(crops["data"][:, :1] == -1, crops["padding"])
    assert crops["padding"][crops["volume"] == 0, :, :3].mean() == 1
    with pytest.raises(UsageError, match="must return padding"):
        read_crops(
            scans / "whole", transform=lambda sample, _: {key: sample[key] for key in ("data", "label")}, **options
        )
    read_crops(scans / "whole", transform=lambda sample, _: {"data": sample["data"]}, workers=1)
    assert caplog.messages == ["transform does not return label, so batches have zeros there."]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"crop": (3, 3)}, "three as"),
        ({"crop": (3, 0, 3)}, "crop must be a whole number"),
        ({"crop": "big"}, "crop must be a whole number"),
        ({"crop": (3, 6, 3)}, r"empty is \(3, 5, 4\), smaller than crop=\(3, 6, 3\)"),
        ({"crop": (3, 10, 3), "pad": True}, r"(?s)overlap by 8.*--overlap 9"),
        ({"symmetries": True}, "all, flips, none"),
        ({"draw": "volume"}, "voxel, case"),
        ({"foreground": 33}, "from 0 to 1"),
        ({"foreground": 0.5, "tile": True}, "Leave out foreground"),
        ({"overlap": 0.5}, "tile=True"),
        ({"overlap": 1, "tile": True}, "below 1"),
        ({"pad_value": {"label": -1}}, "uint8, which cannot be padded with -1"),
        ({"pad_value": 1e6, "dtype": "float16"}, "float16, which cannot be padded"),
        ({"pad_value": "edge"}, "cannot be padded"),
        ({"pad_value": {"image": 1}}, "pad_value names image"),
    ],
    ids=str,
)
def test_wrong_keywords(scans, options, words):
    with pytest.raises(UsageError, match=words):
        read_crops(scans / "blocks", **options)


@pytest.mark.parametrize("options", [{"crop": (3, 3, 2)}, {"foreground": 0.5}, {"draw": "case"}], ids=str)
def test_a_state_refuses_other_crops(scans, options):
    def opened(**more):
        return VolumeReader(scans / "whole", **{"batch_size": 1, "crop": 3, "samples": 5, "output": "numpy"} | more)

    opened(crop=(3, 3, 3)).load_state_dict(state := opened().state_dict())
    with pytest.raises(DataError, match="dataset was"):
        opened(**options).load_state_dict(state)
