"""What the layout leaves out, assumes and asks."""

import json
import re

import numpy as np
import pytest
import zarr

from dataprep.converters import convert
from dataprep.converters.sources.volumes import layout
from dataprep.core.errors import DataError, UnknownLayoutError, UsageError
from dataprep.verifiers import verify
from tests.support.cubes import random_volume, reassemble, save, save_hdf5
from tests.support.files import put

SCAN, MASK = random_volume(0, (4, 5, 6)), random_volume(1, (4, 5, 6), np.uint8) % 3


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


def run(raw, out, **options):
    return convert("volumes", raw, out, workers=1, overwrite=True, **options)


def scans(raw, names, kind="npy"):
    for number, name in enumerate(names):
        save(raw / name, kind, SCAN + number)


def stored(out, field="data", split="train"):
    return {name: volume[..., 0] for name, volume in reassemble(out, split, field).items()}


def unused(manifest):
    return {name for each in manifest.unused for name in each.names}


def assert_proved(raw, out):
    assert verify(out, against=raw, workers=1).findings == []


def test_files_folders_and_links_are_accounted_for(raw, out):
    save(raw / "a", "zarr2", SCAN).rename(raw / "store")
    for name in ("b.mgz", "notes.txt", "README.md"):
        put(raw / name, "x")
    (raw / "empty").mkdir()
    (raw / "more").symlink_to(raw / "unmounted")
    with pytest.raises(DataError, match=r"(?s)lead nowhere.*more"):
        run(raw, out)
    assert unused(run(raw, out, on_error="skip")) == {"b.mgz", "notes.txt", "empty/", "more"}
    assert_proved(raw, out)
    put(raw / "late.mrc", "x")
    assert "late.mrc" in str(verify(out, against=raw, workers=1).findings)


def test_another_layout_is_named(raw, out):
    put(raw / "annotations/instances_train.json", "{}")
    with pytest.raises(UnknownLayoutError, match="convert coco"):
        run(raw, out)


@pytest.mark.parametrize("kind", ["npz", "h5", "zarr"])
def test_arrays_that_are_not_read_are_listed(kind, raw, out):
    arrays = {"data": SCAN, "label": MASK, "weights": SCAN, "slice": SCAN[0], "spacing": np.ones(3)}
    raw.mkdir()
    path = raw / f"x.{kind}"
    if kind == "h5":
        save_hdf5(path, arrays)
    else:
        (np.savez if kind == "npz" else zarr.save_group)(path, **arrays)
    [left] = run(raw, out).unused
    assert (left.unit, left.names) == ("arrays", tuple(f"x.{kind} ({key})" for key in ("slice", "spacing", "weights")))
    run(raw, out, data_key="data", strict=True)


def test_the_samples_need_no_statement(samples, out):
    run(samples / "decathlon", out, dtype=["float32", "label=uint8"], strict=True)
    assert_proved(samples / "decathlon", out)
    run(samples / "decathlon", out, splits=["test"], strict=True)
    assert_proved(samples / "decathlon", out)
    for path in (samples / "volumes").iterdir():
        run(path, out, strict=True)


def test_a_description_is_compared_with_the_files(raw, out):
    scans(raw, ["imagesTr/a", "labelsTr/a", "imagesTs/c"])
    cases = [{"image": f"./imagesTr/{name}.npy", "label": f"./labelsTr/{name}.npy"} for name in "ab"]
    put(raw / "dataset.json", json.dumps({"numTraining": 2, "training": cases}))
    manifest = run(raw, out, splits=["train"])
    assert "2 files that RAW lacks: imagesTr/b.npy" in manifest.warnings[0]
    assert [(each.names, each.asked) for each in manifest.unused] == [(("imagesTs/c.npy",), True)]
    put(raw / "dataset.json", json.dumps({"numTraining": 1, "validation": cases[:1]}))
    assert list(run(raw, out).splits) == ["val", "test"]
    put(raw / "dataset.json", '{"numTraining": 1,')
    [left] = run(raw, out).unused
    assert (left.names, "not valid JSON" in left.reason) == (("dataset.json",), True)
    assert_proved(raw, out)


@pytest.mark.parametrize(
    "label", ["segmentations/liver", "annotations/liver", "liver_masks/1", "GroundTruth/liver", "brainmask", "aseg"]
)
def test_a_label_map_is_never_stored_as_a_scan(label, raw, out):
    for case in ("s1", "s2"):
        save(raw / case / "ct", "npy", SCAN)
        save(raw / case / label, "npy", MASK + (case == "s2"))
    with pytest.raises(DataError, match="--label-files"):
        run(raw, out)
    run(raw, out, label_files=f"*/{label}.npy", strict=True)
    np.testing.assert_equal(stored(out, "label"), {"s1/ct": MASK, "s2/ct": MASK + 1})
    assert_proved(raw, out)


def test_one_organ_none_or_every_file(raw, out):
    scans(raw, ["s1/ct", "s1/segmentations/liver", "s1/segmentations/spleen"])
    with pytest.raises(DataError, match=r"(?s)liver\.npy has the value.*--label-files"):
        run(raw, out, label_files="*/segmentations/*")
    with pytest.raises(UsageError, match="chooses no file"):
        run(raw, out, label_files="spleen.npy")
    assert unused(run(raw, out, label_files="*spleen*", strict=True)) == {"s1/segmentations/liver.npy"}
    np.testing.assert_equal(stored(out, "label"), {"s1/ct": SCAN + 2})
    assert_proved(raw, out)
    assert run(raw, out, label_files="none").splits["train"].schema.names == ("data",)
    run(raw, out, data_files="*", strict=True)
    assert sorted(stored(out)) == ["s1/ct", "s1/segmentations/liver", "s1/segmentations/spleen"]


def test_a_skip_excuses_no_other_file(raw, out, monkeypatch):
    scans(raw, ["a", "b", "tibia"])
    put(raw / "a.npy", "x")
    listed = layout.take_inventory
    monkeypatch.setattr(layout, "take_inventory", lambda request: listed(request)._replace(names=["a.npy", "b.npy"]))
    run(raw, out, on_error="skip")
    assert [finding.file for finding in verify(out, against=raw, workers=1).faults] == ["tibia.npy"]


def test_a_skipped_scan_takes_its_label_along(raw, out):
    scans(raw, ["img/img01", "img/img02", "truth/truth01", "truth/truth02"])
    put(raw / "img/img02.npy", "x")
    assert run(raw, out, on_error="skip").unused == ()
    assert verify(out, against=raw, workers=1).faults == []


@pytest.mark.parametrize(
    "names",
    [
        ["imagesTs/case_001_0000", "imagesTs/case_001_0001"],
        ["imagesTr/a_0000", "imagesTr/a_0001", "labelsTr/a"],
        ["scans/p7_0000", "scans/p7_0001"],
        ["B_01/B_01_t1", "B_01/B_01_t1ce", "B_01/B_01_flair", "B_01/B_01_seg"],
        ["B-1/B-1-t1n", "B-1/B-1-t2w"],
        ["sub-01/anat/sub-01_T1w", "sub-01/anat/sub-01_FLAIR"],
        ["p1/CT", "p1/PET"],
    ],
    ids=lambda names: names[0],
)
def test_a_file_per_channel_is_stacked_unless_one_is_chosen(names, raw, out):
    scans(raw, names, "nii")
    [split] = run(raw, out).splits
    [volume] = reassemble(out, split).values()
    np.testing.assert_equal(volume, np.stack([SCAN + k for k in range(max(2, len(names) - 1))], -1))
    assert_proved(raw, out)
    manifest = run(raw, out, data_files=f"{names[1]}.nii", strict=True)
    [split] = manifest.splits
    np.testing.assert_equal(list(stored(out, split=split).values()), [SCAN + 1])
    if len(names) > 2:
        np.testing.assert_equal(list(stored(out, "label").values()), [SCAN + (len(names) - 1)])


@pytest.mark.parametrize(
    ("names", "topics"),
    [
        (["cube_0000", "cube_0001"], []),
        (["imagesTs/amos_0001", "imagesTs/amos_0002"], []),
        (["a_ct", "a_ct_label", "a_mr", "a_mr_label"], []),
        (["liver_segmentation/a", "liver_segmentation/b"], []),
        (["v_x", "v_y", "v_z"], []),
        (["v_x", "v_y"], ["labels"]),
        (["sim1_0000", "sim1_0001", "sim2_0000", "sim2_0001"], ["channels"]),
        (["cube_t1", "cube_t2"], ["channels"]),
        (["segment_1_image", "segment_1_label"], []),
        (["segment_1", "segment_2"], ["data"]),
        (["cube_1", "stress_test_2"], ["split"]),
    ],
    ids=str,
)
def test_other_names_are_no_question(names, topics, raw, out):
    scans(raw, names)
    assert [guess.topic for guess in run(raw, out).assumed] == topics


@pytest.mark.parametrize("label", [np.ones((10, 12, 12, 12), np.uint8), np.ones((10, 12, 12, 12)), np.arange(10)])
def test_samples_are_not_taken_for_channels(label, raw, out):
    save_hdf5(raw / "train.h5", {"data": (data := random_volume(0, (10, 12, 12, 12))), "label": label})
    with pytest.raises(DataError, match=r"(?s)samples or channels.*--axes CDHW"):
        run(raw, out)
    assert run(raw, out, axes="CDHW").assumed == ()
    np.testing.assert_array_equal(reassemble(out)["train"], data.transpose(1, 2, 3, 0))


def test_a_nifti_series_with_a_label_per_moment_is_stated(raw, out):
    for name, values in (("a", SCAN), ("a_gt", MASK)):
        save(raw / name, "nii", np.stack([values] * 3, -1))
    assert [guess.flag for guess in run(raw, out).assumed] == ["--axes"]
    run(raw, out, axes="DHWC", strict=True)


def test_a_file_given_by_itself(raw, out):
    file = save(raw / "cube_val", "npy", SCAN)
    assert [guess.topic for guess in run(file, out).assumed] == ["split"]
    with pytest.raises(UsageError, match="--data-key"):
        run(file, out, label_files="none")


def test_the_channel_axis_is_guessed_once(raw, out):
    for name, shape in (("a", (2, 8, 8, 8)), ("b", (2, 8, 8, 8)), ("c", (2, 8, 8, 2))):
        save(raw / name, "npy", random_volume(0, shape))
    assert [(guess.topic, guess.flag) for guess in run(raw, out).assumed] == [("axes", "--axes")]
    assert reassemble(out)["c"].shape == (8, 8, 2, 2)
    save(raw / "d", "npy", random_volume(0, (8, 8, 8, 2)))
    with pytest.raises(DataError, match=r"(?s)disagree.*a\.npy.*d\.npy"):
        run(raw, out)


def test_a_label_that_proves_the_axis_needs_no_guess(raw, out):
    save_hdf5(raw / "a.h5", {"Nbody": random_volume(0, (4, 8, 8, 8)), "Hydro": random_volume(1, (5, 8, 8, 8))})
    run(raw, out, strict=True)


def test_keys_that_say_nothing(raw, out):
    save_hdf5(raw / "a.h5", {"density": SCAN, "label": MASK})
    [guess] = run(raw, out).assumed
    assert (guess.flag, "a.h5 (density)" in guess.statement) == ("--data-key", True)
    save_hdf5(raw / "b.h5", {"raw": SCAN, "density": SCAN, "label": MASK})
    with pytest.raises(DataError, match=r"a\.h5 \(density\) would be taken for the data, while b\.h5"):
        run(raw, out)


@pytest.mark.parametrize("keys", [["segmentations"], ["data", "x", "y", "z"]], ids=str)
def test_keys_that_are_not_what_they_would_be_taken_for(keys, raw, out):
    save_hdf5(raw / "a.h5", dict.fromkeys(keys, SCAN))
    with pytest.raises(DataError, match="unclear which arrays"):
        run(raw, out)
    assert run(raw, out, data_key=keys[0]).splits["train"].schema.names == ("data",)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"data": SCAN, "label": MASK * 0}, "Every voxel of train's labels is 0"),
        ({"data": SCAN, "label": np.stack([MASK * 0 + 1, MASK * 0], -1)}, "labels is 1, 0"),
        ({"data": MASK}, "whole numbers from 0 to 2"),
        ({"data": (MASK > 0).astype(np.float32)}, "whole numbers from 0 to 1"),
        ({"data": (SCAN - SCAN.min()) / np.ptp(SCAN)}, None),
        ({"data": MASK > 0, "label": MASK}, None),
    ],
)
def test_the_judge(arrays, words, raw, out):
    save_hdf5(raw / "a.h5", arrays)
    assert [words in warning for warning in run(raw, out).warnings] == ([True] if words else [])


@pytest.mark.parametrize(("value", "warnings"), [(255, 1), (2, 0)])
def test_splits_that_number_their_classes_differently(value, warnings, raw, out):
    save_hdf5(raw / "train.h5", {"data": SCAN, "label": MASK})
    save_hdf5(raw / "val.h5", {"data": SCAN + 1, "label": np.sign(MASK) * value})
    assert ["val (255) share no class" in each for each in run(raw, out).warnings] == [True] * warnings


def suggested(flag, text):
    return re.search(f"{flag} '([^']+)'", text)[1]


@pytest.mark.parametrize(
    ("scan", "mask", "values"),
    [
        ("p{}/ct", "p{}/tumor", MASK.astype(np.int16)),
        ("CT/p{}", "liver/p{}", np.sign(MASK)),
        ("train/CT/p{}", "train/liver/p{}", np.sign(MASK) * 255),
        ("p{}_ct", "p{}_tumor", MASK.astype(np.float32)),
        ("brain_{}", "lesion_{}", MASK),
    ],
)
def test_masks_among_scans_are_named_with_the_flag_that_pairs_them(scan, mask, values, raw, out):
    for case in (1, 2):
        save(raw / scan.format(case), "npy", (SCAN + case).astype(values.dtype))
        save(raw / mask.format(case), "npy", np.roll(values, case))
    [warning] = run(raw, out, block=3).warnings
    assert f"label map does: {mask.format(1)}.npy, {mask.format(2)}.npy." in warning
    run(raw, out, label_files=suggested("--label-files", warning), strict=True)
    data, labels = stored(out), stored(out, "label")
    for case, name in enumerate(sorted(data), 1):
        np.testing.assert_equal((data[name], labels[name]), ((SCAN + case).astype(values.dtype), np.roll(values, case)))


def test_one_swapped_pair_is_named_and_a_scans_dark_corner_is_not(raw, out):
    scan = SCAN.astype(np.uint8)
    scan[:2] = MASK[:2]
    for name, (data, label) in {"a": (scan, MASK), "b": (MASK, scan), "c": (scan, MASK)}.items():
        save_hdf5(raw / f"{name}.h5", {"data": data, "label": label})
    [warning] = run(raw, out, block=2).warnings
    assert "label map does: b.h5." in warning


@pytest.mark.parametrize(
    ("marks", "dtype", "warns"),
    [
        ([(1, 1), (255, 255), (1, 1)], np.uint8, True),
        ([(1, 1), (255, 255)], np.float32, True),
        ([(1, 1), (2, 2)], np.uint8, False),
        ([(255, 255), (255, 255), (0, 0)], np.uint8, False),
        ([(1, 1), (255, 255), (1, 255), (1, 255)], np.uint8, False),
    ],
)
def test_masks_of_two_conventions(marks, dtype, warns, raw, out):
    for name, own in zip("abcd", marks, strict=False):
        save_hdf5(raw / f"{name}.h5", {"data": SCAN, "label": np.array([0, *own], dtype)[MASK]})
    assert ["only 0 and 255 (b.h5)" in each for each in run(raw, out).warnings] == [True] * warns


@pytest.mark.parametrize("names", [("sub-{}_T1w", "sub-{}_T2w"), ("s{}_CT_iso", "s{}_PET_iso"), ("{}/CT", "{}/PET")])
def test_the_suggested_channels_can_be_pasted(names, raw, out):
    scans(raw, [name.format(case) for case in (1, 2) for name in names], "nii.gz")
    [guess] = run(raw, out).assumed
    guessed = reassemble(out)
    run(raw, out, channels=guess.flag.removeprefix("--channels "), strict=True)
    np.testing.assert_equal(reassemble(out), guessed)
    np.testing.assert_equal([guessed[name][..., 1] for name in sorted(guessed)], [SCAN + 1, SCAN + 3])
    assert_proved(raw, out)


def test_the_suggested_types_keep_labels_whole(raw, out):
    save_hdf5(raw / "a.h5", {"data": SCAN, "label": MASK.astype(np.float32)})
    save_hdf5(raw / "b.h5", {"data": SCAN.astype(np.uint8), "label": MASK})
    with pytest.raises(DataError) as caught:
        run(raw, out)
    run(raw, out, dtype=re.findall(r"--dtype ([\w=]+)", caught.value.remedy), strict=True)
    np.testing.assert_array_equal(stored(out, "label")["a"], MASK, strict=True)
    [warning] = run(raw, out, dtype="float32").warnings
    assert "--dtype label=uint8" in warning


@pytest.mark.parametrize(("name", "is_layout"), [("a.npy", False), ("a_label.npy", True)])
def test_layouts_are_listed_only_where_one_is_at_fault(name, is_layout, raw, out):
    put(raw / name, "x")
    with pytest.raises(DataError, match="No volume") as caught:
        run(raw, out)
    assert ("Known layouts" in str(caught.value)) == is_layout
