"""--orient, --spacing and --normalize, against nibabel, SciPy and SimpleITK."""

import itertools
import json

import nibabel
import numpy as np
import pytest
from scipy import ndimage

from dataprep.converters import convert, reshard
from dataprep.converters.sources.volumes import blocks
from dataprep.converters.sources.volumes.preprocessing import survey
from dataprep.converters.sources.volumes.preprocessing.holes import holes_in
from dataprep.core import limits
from dataprep.core.errors import DataError, OutputError, UsageError
from dataprep.core.imaging import regridding
from dataprep.readers import open_split
from dataprep.reports import preview, summarize
from dataprep.verifiers import verify
from tests.support.cubes import reassemble, save, save_hdf5
from tests.support.files import put
from tests.support.scans import affine_of, assert_best_labels, converted, details_of, phantom, save_case, zoomed

SCAN, LABEL = phantom(0, (15, 18, 11))
TOLERANCE = 1e-6  # Of the largest magnitude, as the manual states.


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


def stored(out, field="data", name="a", split="train"):
    return reassemble(out, split, field)[name].squeeze(3)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE * abs(theirs).max())


@pytest.mark.parametrize(
    ("spacing", "target", "shape", "coarse"),
    [
        ((1, 1, 1), "0.7,1.3,0.9", (21, 14, 12), None),
        ((1, 1, 1), 2, (8, 9, 6), None),  # Halves round to even, and most voxels lie between two classes.
        ((0.5, 0.5, 5), (0.75, 0.4, 2), (10, 22, 28), 2),
        ((4, 1, 1), "8,1,0.5", (8, 18, 22), 0),
        ((1, 1, 1), "0.5,3,0.6", (30, 6, 18), 1),  # Only the new spacing is coarse.
        ((0.25, 1.25, 1.25), "0.5,1,1", (8, 22, 14), None),  # Two axes are.
        ((1, 1, 3), "2,2,40", (8, 9, 1), 2),
    ],
)
def test_resampling_agrees_with_scipy(spacing, target, shape, coarse, raw, out):
    save_case(raw, "a", SCAN, LABEL, affine_of(spacing))
    converted(raw, out, spacing=target)
    assert (stored(out).shape, stored(out).dtype, stored(out, "label").dtype) == (shape, np.float32, np.uint8)
    assert_close(stored(out), zoomed(SCAN, shape, 3, coarse))
    assert_best_labels(stored(out, "label"), LABEL, coarse)


def test_simpleitk_finds_the_same_values_at_the_stored_affine(raw, out):
    """ITK mirrors the edges, so only voxels far from them are compared."""
    import SimpleITK

    scan, label = phantom(1, (36, 34, 32))
    save_case(raw, "a", scan, label, affine_of((1, 1.5, 2), "PIL", 12))
    converted(raw, out, orient="RAS", spacing=(1.7, 0.8, 1.2))
    ours = stored(out)
    nibabel.save(nibabel.Nifti1Image(ours, np.array(details_of(out)["affine"])), out.parent / "ours.nii")
    source = SimpleITK.ReadImage(raw / "train/images/a.nii.gz", SimpleITK.sitkFloat64)
    grid = SimpleITK.ReadImage(out.parent / "ours.nii")
    theirs = SimpleITK.GetArrayFromImage(SimpleITK.Resample(source, grid, interpolator=SimpleITK.sitkBSpline)).T
    inner = tuple(slice(side // 3, -side // 3) for side in ours.shape)
    np.testing.assert_allclose(ours[inner], theirs[inner].clip(scan.min(), scan.max()), atol=1e-4 * abs(scan).max())


@pytest.mark.parametrize("code", ["RAS", "lps", "SPL", "IRA"])
def test_orienting_agrees_with_nibabel_and_keeps_values(code, raw, out):
    codes = ["RAS", "LPI", "ASR", "PRS", "SLA", "IAL", "RIP"]
    for own in codes:
        save_case(raw, own, SCAN, LABEL, affine_of((1, 2, 3), own, 20))
    converted(raw, out, orient=code)
    for own, (field, folder) in itertools.product(codes, [("data", "images"), ("label", "labels")]):
        image = nibabel.load(raw / "train" / folder / f"{own}.nii.gz")
        wanted = nibabel.orientations.axcodes2ornt(code.upper())
        image = image.as_reoriented(nibabel.orientations.ornt_transform(nibabel.io_orientation(image.affine), wanted))
        np.testing.assert_array_equal(stored(out, field, own), np.asarray(image.dataobj), strict=True)
        np.testing.assert_allclose(details_of(out, own)["affine"], image.affine, atol=1e-9)


def test_with_no_flag_nothing_changes(raw, out):
    save_case(raw, "a", SCAN, LABEL, affine_of((1, 2, 7), "PIL"))
    manifest = converted(raw, out)
    np.testing.assert_array_equal(stored(out), SCAN, strict=True)
    assert "preprocessed" not in details_of(out)
    assert not manifest.options.keys() & {"orient", "spacing", "normalize"}


@pytest.mark.parametrize(
    ("thicknesses", "depth", "wanted"),
    [((4, 5, 9), 4, 4.2), ((4, 5, 9), 6, 5), ((2, 2.5, 9), 4, 2.5), ((0.25, 0.25, 5, 5, 5), 4, 1.00001)],
)
def test_the_median_spacing_is_trains(thicknesses, depth, wanted, raw, out):
    for number, thickness in enumerate(thicknesses):
        save_case(raw, f"p{number}", SCAN[..., :depth], None, affine_of((1, 1, thickness)))
    save_case(raw, "a", SCAN, None, affine_of((2, 2, 2)), "test")
    converted(raw, out, spacing="median")
    assert details_of(out, split="test")["preprocessed"]["target_spacing"] == pytest.approx([1, 1, wanted])


def save_cts(raw):
    """The second has far fewer labelled voxels, and weighs as much."""
    cases = {"a": (SCAN, LABEL), "b": (SCAN[::-1] + np.int16(400), LABEL * (LABEL == 2)), "c": (SCAN, LABEL * 0)}
    for name, case in cases.items():
        save_case(raw, name, *case, affine_of((1, 1, 2)))
    save_case(raw, "v", SCAN * np.int16(3), LABEL, affine_of((1, 1, 2)), "val")
    return [scan[label > 0].astype(float) for scan, label in cases.values() if label.any()]


def test_ct_is_normalised_by_trains_labelled_voxels_and_then_resampled(raw, out):
    first, second = save_cts(raw)
    sample = np.concatenate([np.repeat(first, len(second)), np.repeat(second, len(first))])
    manifest = converted(raw, out, normalize="ct", spacing=1.5)
    [how] = details_of(out, "v", "val")["preprocessed"]["normalization"]
    assert (how["mean"], how["std"]) == pytest.approx((sample.mean(), sample.std()))
    assert how["clip"] == pytest.approx(np.percentile(sample, [0.5, 99.5]), abs=1)
    expected = zoomed(((3 * SCAN).clip(*how["clip"]) - sample.mean()) / sample.std(), (10, 12, 15), 3)
    assert_close(whole := stored(out, name="v", split="val"), expected)
    assert f"mean {sample.mean():.5g}" in summarize(manifest)

    converted(raw, out, normalize="ct", spacing=1.5, splits=["val"])
    np.testing.assert_array_equal(stored(out, name="v", split="val"), whole)


def test_held_out_volumes_give_no_figures(raw, out):
    for number in range(3):
        save_case(raw, f"p{number}", SCAN + np.int16(1000 * number**2), LABEL, affine_of((1, 1, 1)))
    train = converted(raw, out, normalize="ct", val=1).splits["train"].details["volumes"]
    mean = SCAN[LABEL > 0].mean() + np.mean([1000 * int(name[1]) ** 2 for name in train])
    assert [each["preprocessed"]["normalization"][0]["mean"] for each in train.values()] == pytest.approx([mean] * 2)


def test_each_channel_has_its_scheme_and_the_manifest_undoes_it(raw, out):
    scan = np.stack([SCAN, SCAN[::-1] * 2.5 + 900, SCAN / 7, SCAN * 0 + 4], 3).astype(np.float32)
    save_case(raw, "a", scan, LABEL, affine_of((1, 1, 1)))
    converted(raw, out, normalize="ct,zscore,none,zscore")
    data, channels = reassemble(out)["a"], details_of(out)["preprocessed"]["normalization"]
    assert (data[..., 1].mean(), data[..., 1].std()) == pytest.approx((0, 1), abs=1e-6)
    np.testing.assert_array_equal(data[..., 2], scan[..., 2])
    for number, how in enumerate(channels):
        source = scan[..., number].clip(*how.get("clip", (-np.inf, np.inf)))
        assert_close(data[..., number] * how["std"] + how["mean"], source)


def brain(seed, margin):
    """Two channels in a border of zeros, with many zeros inside, of which some are enclosed."""
    scan = np.stack([abs(phantom(seed + channel, (12, 13, 9))[0]) for channel in range(2)], 3)
    scan[np.random.default_rng(seed).random(scan.shape[:3]) < 0.25] = 0
    return np.pad(scan, [(margin, 2 * margin)] * 3 + [(0, 0)])


@pytest.mark.parametrize(("margins", "is_masked"), [((2, 1, 0), True), ((2, 0, 0), False)])
@pytest.mark.parametrize("coarse", [None, 2])
def test_zscore_keeps_to_the_body_where_most_scans_have_empty_borders(margins, is_masked, coarse, raw, out):
    scans = {f"p{seed}": brain(seed, margin) for seed, margin in enumerate(margins)}
    for name, scan in scans.items():
        save_case(raw, name, scan, None, affine_of((1, 1, 4 if coarse else 1)))
    converted(raw, out, normalize="zscore", spacing=(0.8, 1.3, 7 if coarse else 0.9))
    for name, data in reassemble(out).items():
        body = ndimage.binary_fill_holes(scans[name].any(3))
        assert body.sum() > scans[name].any(3).sum()
        [box] = ndimage.find_objects(body.astype(int))
        for channel, values in enumerate(np.moveaxis(scans[name].astype(float), 3, 0)):
            counted = values[body if is_masked else box]
            scores = np.where(body | (not is_masked), (values - counted.mean()) / counted.std(), 0)
            assert_close(data[..., channel], zoomed(scores, data.shape[:3], 3, coarse))


@pytest.mark.parametrize("seed", range(4))
def test_holes_are_those_that_scipy_fills(seed):
    random = np.random.default_rng(seed)
    for _ in range(25):
        shape = random.integers(1, 14, 3).tolist()
        mask, whole = random.random(shape) < random.choice([0, 0.5, 0.7, 0.8, 1]), [slice(0, side) for side in shape]
        tiles = list(regridding.tiles_of(whole, random.integers(3, 14, 3).tolist()))
        holes, filled = holes_in(mask.__getitem__, shape, tiles), ndimage.binary_fill_holes(mask)
        assert holes.voxels == filled.sum() - mask.sum()
        for tile in tiles:
            np.testing.assert_array_equal(holes.painted(mask[tile].copy(), tile), filled[tile])


@pytest.mark.parametrize("spacing", [(1, 1.2, 0.8), (1, 1, 5)])
def test_values_do_not_depend_on_tiles_slabs_or_blocks(spacing, raw, out, monkeypatch):
    scan = np.pad(brain(0, 2), [(0, 6), (0, 0), (0, 0), (0, 0)])
    save_case(raw, "a", scan, phantom(0, scan.shape[:3])[1], affine_of(spacing, "LSP"))
    options = {"orient": "RAS", "spacing": "0.8,1.5,0.7", "normalize": "ct,zscore"}
    converted(raw, out, **options)
    whole = [reassemble(out, field=field)["a"].tobytes() for field in ("data", "label")]
    monkeypatch.setattr(regridding, "TILE_EDGE", 11)
    monkeypatch.setattr(blocks, "_SLAB_BYTES", 10_000)
    monkeypatch.setattr(blocks, "_LARGEST_SLAB_BYTES", 40_000)
    for cut in ({}, {"block": 24, "overlap": 3}):
        converted(raw, out, **options, **cut)
        assert [reassemble(out, field=field)["a"].tobytes() for field in ("data", "label")] == whole


def test_figures_of_a_volume_that_is_measured_in_many_tiles(raw, out, monkeypatch):
    monkeypatch.setattr(survey, "_TILE_EDGE", 9)
    monkeypatch.setattr(survey, "_MOST_KEPT_VALUES", 30_000)
    scan, label = phantom(0, (44, 40, 38))
    save_case(raw, "a", np.stack([scan, scan], 3), label, affine_of((1, 1, 1)))
    converted(raw, out, normalize=["ct", "zscore"])
    ct, zscore = details_of(out)["preprocessed"]["normalization"]
    assert ct["clip"] == pytest.approx(np.percentile(scan[label > 0], [0.5, 99.5]), rel=0.03)
    assert (ct["std"], zscore["std"]) == pytest.approx((scan[label > 0].std(), scan.std()))


@pytest.mark.slow
def test_any_number_of_workers_gives_the_same_bytes(raw, tmp_path, monkeypatch):
    monkeypatch.delenv("DATAPREP_IN_PROCESS")
    save_cts(raw)
    options = {"orient": "LPS", "spacing": (0.1, 0.5, 0.25), "normalize": "ct"}
    for workers in (1, 3):
        convert("volumes", raw, tmp_path / str(workers), workers=workers, **options)
    one, three = (
        {path.relative_to(top): path.read_bytes() for path in top.rglob("*.*")}
        for top in (tmp_path / "1", tmp_path / "3")
    )
    assert one == three


def test_spacing_from_attributes_with_channels_first_and_float16(raw, out):
    import h5py

    path = save_hdf5(raw / "a.h5", {"data": np.stack([SCAN, -SCAN]), "label": LABEL})
    with h5py.File(path, "a") as file:
        file.attrs["element_size_um"] = (2, 1, 1)
    converted(raw, out, spacing=1, dtype="data=float16")
    assert details_of(out)["spacing"] == [1, 1, 1]
    np.testing.assert_allclose(reassemble(out)["a"][..., 1], zoomed(-SCAN, (30, 18, 11), 3), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("label", [LABEL.astype(np.float32), np.stack([LABEL == 1, LABEL > 1], 3).astype(np.uint8)])
def test_float_labels_and_regions_are_not_blended_either(label, raw, out):
    save_case(raw, "a", SCAN, label, affine_of((1, 1, 1)))
    converted(raw, out, spacing=0.7)
    ours = reassemble(out, field="label")["a"]
    codes = 2 ** np.arange(ours.shape[3])
    assert_best_labels(ours @ codes, label.reshape(*SCAN.shape, -1) @ codes)


def test_a_rerun_keeps_the_output_until_train_changes(raw, out, tmp_path):
    save_cts(raw)
    options = {"normalize": "ct", "spacing": "median", "splits": ["val"], "workers": 1}
    first = convert("volumes", raw, out, **options)
    assert convert("volumes", raw, out, **options).fingerprints == first.fingerprints
    reshard(out, tmp_path / "copy", workers=1)
    assert verify(tmp_path / "copy", deep=True, against=raw, workers=1).ok
    save_case(raw, "a", SCAN + np.int16(1), LABEL, affine_of((1, 1, 2)))
    with pytest.raises(OutputError, match="changed"):
        convert("volumes", raw, out, **options)


@pytest.mark.parametrize(
    "options",
    [
        *({"orient": code} for code in ("RAR", "XYZ", "RASS", "")),
        *({"spacing": spacing} for spacing in ("1,1", "0", "1,-1,1", "nan", "mean", (1, None, 1))),
        *({"normalize": scheme} for scheme in ("minmax", "none", "ct,zscore")),
        {"spacing": 1, "dtype": "int16"},
    ],
    ids=json.dumps,
)
def test_wrong_flags_are_refused(options, raw, out):
    save_case(raw, "a", SCAN, LABEL, affine_of((1, 1, 1)))
    with pytest.raises(UsageError, match=next(iter(options))):
        convert("volumes", raw, out, workers=1, **options)


def with_value(value):
    scan = SCAN.astype(np.float32)
    scan[3, 4, 5] = value
    return scan


@pytest.mark.parametrize(
    ("scan", "spacing", "options", "reason"),
    [
        (with_value(np.nan), 1, {"normalize": "zscore"}, "non-finite"),
        (with_value(-np.inf), 1, {"spacing": 2}, "non-finite"),
        (SCAN.astype(np.complex64), 1, {"spacing": 2}, "not-numbers"),
        (SCAN, 1000, {"spacing": 1}, "too-large"),
        (SCAN, 0.001, {"spacing": 1}, "too-small"),
        (SCAN, None, {"spacing": 1}, "no-spacing"),
        (SCAN, None, {"orient": "RAS"}, "no-orientation"),
    ],
)
def test_a_volume_that_cannot_be_preprocessed_is_a_bad_item(scan, spacing, options, reason, raw, out):
    save_case(raw, "good", SCAN, None, affine_of((1, 1, 1)))
    if spacing:
        save_case(raw, "odd", scan, None, affine_of([spacing] * 3))
    else:
        save(raw / "train/images/odd", "npy", scan)
    with pytest.raises(DataError, match=r"odd\.n"):
        convert("volumes", raw, out, workers=1, **options)
    tally = converted(raw, out, on_error="skip", **options).splits["train"].tally
    assert (tally.written, tally.skips) == ({"volumes": 1}, {reason: 1})


def test_a_mask_past_the_limit_is_refused(raw, out, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MASK_RUNS", 100)
    save_case(raw, "a", brain(0, 2), None, affine_of((1, 1, 1)))
    with pytest.raises(DataError, match="over 100 runs"):
        convert("volumes", raw, out, workers=1, normalize="zscore")


def test_ct_needs_labels_and_a_train_split(raw, out):
    save_case(raw, "a", SCAN, None, affine_of((1, 1, 1)), "test")
    with pytest.raises(DataError, match="come from train"):
        convert("volumes", raw, out, workers=1, normalize="ct")
    save_case(raw, "b", SCAN, LABEL * 0, affine_of((1, 1, 1)))
    with pytest.raises(DataError, match="label is above 0"):
        convert("volumes", raw, out, workers=1, normalize="ct")


def test_mixed_orientations_with_an_uneven_spacing_are_warned_of(raw, out):
    for code in ("RAS", "SAR"):
        save_case(raw, code, SCAN, None, affine_of((1, 1, 1), code))
    assert "--orient RAS" in str(converted(raw, out, spacing="1,1,2").warnings)
    assert not converted(raw, out, spacing="1,1,2", orient="RAS").warnings


def test_the_preview_shows_true_proportions_and_what_was_done(raw, out, tmp_path):
    save_case(raw, "a", SCAN, LABEL, affine_of((1, 1, 5), "LAS"))
    converted(raw, out, orient="RAS", spacing="0.5,1,5", normalize="zscore")
    preview(out, page := tmp_path / "page.html")
    for part in ("spacing 0.5 x 1 x 5", "from 15 x 18 x 11 voxels of 1 x 1 x 5, reoriented", f"mean {SCAN.mean():.5g}"):
        assert part in page.read_text()
    assert f"--ratio:{55 / 18:.4f}" in page.read_text()


def test_real_mris(samples, out):
    raw = samples / "decathlon"
    converted(raw, out, normalize="zscore", spacing="1.3,0.8,1.1", dtype="label=uint8", splits=["train"])
    split = open_split(out, "train")
    for record in (split[0], split[len(split) - 1]):
        sources = details_of(out, record["volume"])["sources"]
        scan, label = (nibabel.load(raw / sources[field]["file"]).get_fdata() for field in ("data", "label"))
        assert_close(record["data"][..., 0], zoomed((scan - scan.mean()) / scan.std(), record["shape"], 3))
        assert_best_labels(record["label"][..., 0], label)


def test_channels_from_several_files_follow_their_names(raw, out):
    """nnU-Net's layout, as MetaImage, with classes merged before they are resampled."""
    import SimpleITK

    names, labels = {"0": "PET", "1": "CT", "2": "nonorm"}, {"background": 0, "a": 1, "b": 2, "c": 3}
    put(raw / "dataset.json", json.dumps({"channel_names": names, "labels": labels, "file_ending": ".mha"}))
    files = {f"imagesTr/a_000{number}": SCAN + np.int16(number) for number in range(3)}
    for name, values in (files | {"labelsTr/a": LABEL.clip(max=3)}).items():
        (image := SimpleITK.GetImageFromArray(values.T)).SetSpacing((1, 1, 2))
        (raw / name).parent.mkdir(exist_ok=True)
        SimpleITK.WriteImage(image, raw / f"{name}.mha", useCompression=True)
    manifest = converted(raw, out, orient="RAS", normalize="ct", spacing=1.5, classes="c,both=a+b")
    assert "--normalize zscore,ct,none" in summarize(manifest)
    assert_close(reassemble(out)["a"][..., 2], zoomed(SCAN[::-1, ::-1] + 2, (10, 12, 15), 3))
    assert_best_labels(stored(out, "label"), np.array([0, 2, 2, 0, 0, 1])[LABEL[::-1, ::-1]])


def test_masks_of_organs_are_painted_and_then_resampled(raw, out):
    (raw / "a/segmentations").mkdir(parents=True)
    for name, values in {"ct": SCAN, "segmentations/liver": LABEL > 0, "segmentations/spleen": LABEL == 5}.items():
        nibabel.save(nibabel.Nifti1Image(values.astype(np.int16), np.eye(4)), raw / f"a/{name}.nii.gz")
    manifest = converted(raw, out, normalize="ct", spacing=0.8)
    [label] = reassemble(out, field="label").values()
    assert_best_labels(label[..., 0], (LABEL > 0) * 1 + (LABEL == 5))
    assert manifest.splits["train"].tally.repairs == {"masks-overlap": (LABEL == 5).sum()}
