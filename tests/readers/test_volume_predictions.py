"""Overlapping windows, and predictions back on the source's grid."""

import itertools
import runpy
import sys
import warnings

import nibabel
import numpy as np
import pytest
import SimpleITK
import zarr
from scipy.ndimage import gaussian_filter

from dataprep.converters import convert
from dataprep.core import DataError, OutputError, UsageError
from dataprep.core.storage.paths import on_disk
from dataprep.readers import VolumeReader
from dataprep.readers.volumes.crops import tile_starts
from dataprep.readers.volumes.predictions import scratch, writing
from tests.support.cubes import random_volume, read_crops, save, save_hdf5

SHAPES = {"a": (12, 16, 9), "b": (5, 8, 4)}
CROP = (8, 8, 6)
COIN = np.random.default_rng(0)
# Oblique, with the axes in the order S, L, A.
AFFINE = np.array([[0, -0.8, 0.1875, 30], [0, 0.1, 1.5, -20], [2.5, 0, 0, 7], [0, 0, 0, 1]])


def classes(name):
    d, h, w = np.indices(SHAPES[name])
    return ((d > 3) + 2 * (h > 4) * (w < 3)).astype(np.uint8)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for seed, (name, ending) in enumerate(zip(SHAPES, ("nii.gz", "nii"), strict=True)):
        for kind, array in (("images", random_volume(seed, SHAPES[name])), ("labels", classes(name))):
            (folder / "raw/val" / kind).mkdir(parents=True, exist_ok=True)
            (image := nibabel.Nifti1Image(array, AFFINE)).header.set_xyzt_units("micron")
            nibabel.save(image, folder / "raw/val" / kind / f"{name}.{ending}")
    convert("volumes", folder / "raw", folder / "plain", workers=1)
    return folder


def tiled(path, split="val", **options):
    usual = {"batch_size": 4, "crop": CROP, "tile": True, "overlap": 0.5, "pad": True, "output": "numpy", "workers": 1}
    return VolumeReader(path, split, **usual | options)


def predict(reader, model=lambda batch: batch["label"]):
    return [pair for batch in reader for pair in zip(batch["index"], model(batch), strict=True)]


def one_hot(batch):
    return np.concatenate([batch["label"] == number for number in range(4)], 1).astype(np.float32)


def values_of(file):
    return np.asarray(nibabel.load(file).dataobj)


@pytest.mark.parametrize(
    ("length", "side", "overlap", "starts"),
    [(110, 64, 0.5, [0, 23, 46]), (128, 64, 0.5, [0, 32, 64]), (64, 64, 0.5, [0]), (9, 64, 0.5, [0]),
     (5, 2, 0.99, [0, 1, 2, 3]), (10, 4, 0, [0, 4, 6])],
)  # fmt: skip
def test_windows_are_spread_as_nnunets(length, side, overlap, starts):
    assert tile_starts(length, side, overlap) == starts


def test_both_backends_give_the_same_windows(scans, dali):
    options = {"crop": CROP, "tile": True, "overlap": 0.5, "pad_value": -3, "pad_mask": True}
    cpu, by_dali = (read_crops(scans / "plain", "val", backend=backend, **options) for backend in ("cpu", "dali"))
    np.testing.assert_equal(by_dali, cpu)
    assert cpu["origin"].tolist() == [[d, h, w] for d in (0, 4) for h in (0, 4, 8) for w in (0, 3)] + [[0, 0, 0]]


@pytest.mark.parametrize(
    "options", [{}, {"overlap": 0}, {"overlap": 0.7, "crop": (3, 7, 5)}, {"shuffle": True}], ids=str
)
@pytest.mark.parametrize("model", [lambda batch: batch["label"][:, 0].astype(np.int64), one_hot], ids=["ids", "scores"])
def test_labels_come_back_as_they_were(scans, out, options, model):
    reader = tiled(scans / "plain", **options)
    files = reader.write_predictions(predict(reader, model), out)
    assert files == sorted(out.iterdir()) == [out / "a.nii.gz", out / "b.nii"]
    for name, file in zip(SHAPES, files, strict=True):
        np.testing.assert_array_equal(values_of(file), classes(name), strict=True)
        np.testing.assert_allclose(nibabel.load(file).affine, AFFINE, atol=1e-6)


def disagreeing(data):
    """Each window has its own opinion of a voxel."""
    return np.concatenate([data - data.mean((2, 3, 4), keepdims=True), data[:, :, ::-1]], 1)


def nnunets_weights(size):
    impulse = np.zeros(size)
    impulse[tuple(side // 2 for side in size)] = 1
    return gaussian_filter(impulse, [side / 8 for side in size], mode="constant")


@pytest.mark.slow
def test_blending_agrees_with_monais_under_nnunets_weights(scans, torch, out):
    with warnings.catch_warnings(action="ignore"):
        from monai.inferers import sliding_window_inference

    reader = tiled(scans / "plain")
    file, _ = reader.write_predictions(predict(reader, lambda batch: disagreeing(batch["data"])), out, scores=True)
    with warnings.catch_warnings(action="ignore"):
        expected = sliding_window_inference(
            torch.from_numpy(random_volume(0, SHAPES["a"]))[None, None],
            CROP,
            4,
            lambda data: torch.from_numpy(disagreeing(data.numpy())),
            overlap=0.5,
            roi_weight_map=torch.from_numpy(nnunets_weights(CROP)).float(),
        )
    np.testing.assert_allclose(np.moveaxis(values_of(file), 3, 0), expected[0], atol=1e-4)  # Of values up to 100.


@pytest.mark.parametrize("crop", [CROP, (7, 5, 4)], ids=str)
def test_scores_are_weighted_and_ids_come_from_the_heaviest_window(scans, out, crop):
    reader = tiled(scans / "plain", crop=crop)
    origins = dict(predict(reader, lambda batch: np.c_[batch["volume"], batch["origin"]]))
    weights = np.zeros((len(origins), *SHAPES["a"]))
    for index, (volume, *origin) in origins.items():
        if volume == 0:
            weights[index, *map(slice, origin, np.add(origin, crop))] = nnunets_weights(crop)
    file, _ = reader.write_predictions([(k, np.full(crop, float(k))) for k in origins], out, scores=True)
    np.testing.assert_allclose(values_of(file), np.tensordot(range(len(origins)), weights, 1) / weights.sum(0))
    file, _ = reader.write_predictions([(k, np.full(crop, k)) for k in origins], out)
    np.testing.assert_allclose(np.take_along_axis(weights, values_of(file)[None], 0)[0], weights.max(0))


@pytest.mark.parametrize(
    "options", [{"orient": "RAS"}, {"orient": "RAS", "spacing": "0.4,0.75,1.25"}, {"axes": "WDH"}], ids=str
)
@pytest.mark.parametrize("model", [lambda batch: batch["label"], one_hot], ids=["ids", "scores"])
def test_what_conversion_did_to_the_grid_is_undone(scans, tmp_path, out, options, model, monkeypatch):
    import SimpleITK

    convert("volumes", scans / "raw", tmp_path / "turned", workers=1, **options)
    monkeypatch.setattr(writing, "_BOX", (5, 7, 8))
    reader = tiled(tmp_path / "turned", crop=12)
    for name, file in zip(SHAPES, reader.write_predictions(predict(reader, model), out), strict=True):
        np.testing.assert_array_equal(values_of(file), classes(name), strict=True)
        np.testing.assert_allclose(nibabel.load(file).affine, AFFINE, atol=1e-6)
        ours, source = (SimpleITK.ReadImage(each) for each in (file, scans / "raw/val/images" / file.name))
        assert ours.IsSameImageGeometryAs(source)


@pytest.mark.parametrize("format", ["nifti", "npy", "zarr"])
def test_volumes_beyond_the_budget_go_through_files_with_the_same_result(scans, out, format, monkeypatch):
    reader, load = tiled(scans / "plain", shuffle=True), {"nifti": values_of, "npy": np.load, "zarr": zarr.load}[format]
    pairs, spilled = predict(reader, lambda batch: disagreeing(batch["data"])), set()

    def watched():
        for pair in pairs:
            yield pair
            spilled.update(out.rglob("*.raw"))

    expected = list(map(load, reader.write_predictions(watched(), out, format=format, scores=True)))
    assert (spilled, expected[0].shape) == (set(), (12, 16, 9, 2) if format == "nifti" else (2, 12, 16, 9))
    monkeypatch.setattr(scratch, "MOST_BYTES_IN_MEMORY", 100)
    files = reader.write_predictions(watched(), out, format=format, scores=True)
    np.testing.assert_equal(list(map(load, files)), expected)
    assert (bool(spilled), sorted(out.iterdir())) == (True, files)


def test_a_field_comes_back_as_values_in_its_sources_axes(tmp_path, out):
    hydro = random_volume(1, (5, 9, 10, 11))
    save_hdf5(tmp_path / "raw/cube_val.h5", {"Nbody": random_volume(0, (4, 9, 10, 11)), "Hydro": hydro})
    convert("volumes", tmp_path / "raw", tmp_path / "shards", workers=1, block=9, overlap=7)
    reader = tiled(tmp_path / "shards")
    [file] = reader.write_predictions(predict(reader), out)
    np.testing.assert_allclose(np.load(file), hydro, 1e-6, strict=True)
    [file] = reader.write_predictions(predict(reader), out, scores=False)
    np.testing.assert_array_equal(np.load(file), hydro.argmax(0))
    with pytest.raises(UsageError, match="no affine"):
        reader.write_predictions([], out, format="nifti")


@pytest.mark.parametrize("kind", ["zarr3", "npy", "nii", "nii.gz"])
def test_a_file_has_its_sources_format_and_replaces_only_an_earlier_prediction(kind, tmp_path, out):
    data = random_volume(0, (9, 10, 11)) / 100
    source = save(tmp_path / "raw/cube", kind, data)
    convert("volumes", source, tmp_path / "shards", workers=1)
    reader = tiled(tmp_path / "shards", "train", symmetries="none")
    pairs = predict(reader, lambda batch: batch["data"])
    [file] = reader.write_predictions(pairs, out)
    assert reader.write_predictions(pairs, out) == [file] == [out / source.name]
    load = {"zarr3": zarr.load, "npy": np.load}.get(kind, values_of)
    np.testing.assert_array_equal(load(file), (data >= 0.5).astype(np.uint8), strict=True)
    with pytest.raises(OutputError, match="no earlier prediction"):
        reader.write_predictions(pairs, source.parent)
    np.testing.assert_array_equal(load(source), data)


@pytest.mark.parametrize("ending", ["nrrd", "mha"])
def test_other_scans_give_npy_and_on_request_a_nifti_that_lies_on_them(scans, ending, tmp_path, out):
    import SimpleITK

    for kind in ("images", "labels"):
        (file := tmp_path / "raw/val" / kind / f"a.{ending}").parent.mkdir(parents=True)
        SimpleITK.WriteImage(label := SimpleITK.ReadImage(scans / "raw/val" / kind / "a.nii.gz"), file)
    convert("volumes", tmp_path / "raw", tmp_path / "shards", workers=1, orient="LPI")
    pairs = predict(reader := tiled(tmp_path / "shards"))
    npy, nifti, store = (reader.write_predictions(pairs, out, format=each)[0] for each in (None, "nifti", "zarr"))
    np.testing.assert_array_equal(np.load(npy).T, SimpleITK.GetArrayFromImage(label))
    assert SimpleITK.ReadImage(nifti).IsSameImageGeometryAs(label, 1e-4, 1e-4)
    assert SimpleITK.Hash(SimpleITK.ReadImage(nifti)) == SimpleITK.Hash(label)
    np.testing.assert_allclose(zarr.open(store).attrs["spacing"], label.GetSpacing())


@pytest.mark.parametrize("format", ["nifti", "zarr"])
def test_the_folder_may_be_a_url(scans, tmp_path, format):
    pairs = predict(reader := tiled(scans / "plain"))
    reader.write_predictions(pairs, url := f"memory://{tmp_path.name}/predictions", format=format)
    with on_disk(reader.write_predictions(pairs, url, format=format)[0]) as file:
        np.testing.assert_array_equal((values_of if format == "nifti" else zarr.load)(file), classes("a"))


def test_one_channel_of_logits_needs_a_threshold(scans, out):
    reader = tiled(scans / "plain")
    pairs = predict(reader, lambda batch: batch["data"] - 30)
    with pytest.raises(DataError, match="threshold=0"):
        reader.write_predictions(pairs, out, scores=False)
    file, _ = reader.write_predictions(pairs, out, threshold=0)
    np.testing.assert_array_equal(values_of(file), random_volume(0, SHAPES["a"]) >= 30)


def test_the_pairs_of_all_ranks_may_hold_their_filling_and_no_other_repeat(scans, out):
    readers = [tiled(scans / "plain", rank=rank, world_size=3) for rank in range(3)]
    pairs = [pair for reader in readers for pair in predict(reader)]
    assert (len(pairs), len(dict(pairs)), len(readers[0].write_predictions(pairs, out))) == (24, 13, 2)
    with pytest.raises(DataError, match="Window 12 has more than one"):
        readers[0].write_predictions([*pairs, (12, dict(pairs)[12])], out)


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_each_rank_writes_its_own_volumes(scans, out, backend, ranks):
    readers = [
        tiled(scans / "plain", rank=rank, world_size=ranks, backend=backend, batch_size=5) for rank in range(ranks)
    ]
    state, shares = readers[0].state_dict(), [predict(reader.by_volume()) for reader in readers]
    assert ([int(index) for share in shares for index, _ in share], readers[0].state_dict()) == (list(range(13)), state)
    files = [
        file for reader, share in zip(readers, shares, strict=True) for file in reader.write_predictions(share, out)
    ]
    np.testing.assert_equal(list(map(values_of, files)), list(map(classes, SHAPES)))


def test_a_ranks_share_of_a_pass_points_to_by_volume(scans, out):
    reader = tiled(scans / "plain", rank=0, world_size=2)
    for pairs in (predict(reader), predict(reader.by_volume())[1:], []):
        with pytest.raises(DataError, match=r"reader\.by_volume\(\)"):
            reader.write_predictions(pairs, out)


@pytest.mark.parametrize(("value", "dtype"), [(255, "uint8"), (300, "uint16"), (-1, "int16"), (2**40, "uint64")])
def test_ids_get_the_smallest_type_that_holds_them(scans, out, value, dtype):
    reader = tiled(scans / "plain")
    pairs = predict(reader, lambda batch: np.where(batch["label"] == 3, np.int64(value), batch["label"]))
    expected = np.where(classes("a") == 3, np.int64(value), classes("a")).astype(dtype)
    np.testing.assert_array_equal(values_of(reader.write_predictions(pairs, out)[0]), expected, strict=True)


def test_fewer_channels_than_classes_may_be_regions_and_so_need_a_word(scans, out):
    reader = tiled(scans / "plain")
    pairs = predict(reader, lambda batch: one_hot(batch)[:, 1:])
    with pytest.raises(DataError, match="3 channels of floats, and the labels 4 classes"):
        reader.write_predictions(pairs, out)
    assert values_of(reader.write_predictions(pairs, out, scores=True)[0]).shape == (*SHAPES["a"], 3)


def test_a_volume_that_lacks_a_window_is_not_written(scans, out):
    reader = tiled(scans / "plain")
    with pytest.raises(DataError, match=r"1 of the 13 windows have no prediction, such as window 7\..*written: a\."):
        reader.write_predictions([pair for pair in predict(reader) if pair[0] != 7], out)
    assert list(out.iterdir()) == [out / "b.nii"]


@pytest.mark.parametrize(
    ("pair", "words"),
    [
        ((13, np.zeros((2, *CROP))), "has 13 windows"),
        ((-1, np.zeros((2, *CROP))), "window -1"),
        ((1, np.zeros((*CROP, 2))), r"window 1, in a, has the shape \(8, 8, 6, 2\)"),
        ((1, np.zeros((3, *CROP))), "3 channels of scores, and those before it 2"),
        ((1, np.zeros(CROP, int)), "class ids, and those"),
        ((1, np.full((2, *CROP), np.nan)), "NaN"),
        ((np.arange(4), np.zeros((4, 2, *CROP))), "zip"),
        (np.zeros((2, *CROP)), "pair of an index"),
    ],
)
def test_wrong_pairs(scans, out, pair, words):
    with pytest.raises((DataError, UsageError), match=words):
        tiled(scans / "plain").write_predictions([(0, np.zeros((2, *CROP))), pair], out, scores=False)
    assert list(out.iterdir()) == []


def standardised(data):
    return (data - data.mean()) / data.std()


def mirrors_by_its_own_coin(sample, rng):
    return sample | {"data": sample["data"][:, :: COIN.choice([1, -1])]}


@pytest.mark.parametrize(
    "change", [standardised, lambda data: data.clip(40, 60), lambda data: gaussian_filter(data, 2), np.zeros_like]
)
def test_a_transform_of_values_is_taken(scans, out, change):
    reader = tiled(scans / "plain", transform=lambda sample, rng: sample | {"data": change(sample["data"])})
    np.testing.assert_array_equal(values_of(reader.write_predictions(predict(reader), out)[0]), classes("a"))


def test_the_windows_of_another_reader_are_refused_unless_they_lie_alike(scans, out):
    options = {"crop": (7, 8, 6)}  # No other test reads these.
    training, writer = (
        tiled(scans / "plain", training=True, symmetries="flips", **options),
        tiled(scans / "plain", **options),
    )
    with pytest.raises(UsageError, match=r"another reader's crops \(.*augmented\)"):
        writer.write_predictions(predict(training), out)
    assert len(writer.write_predictions(predict(tiled(scans / "plain", **options)), out)) == 2
    with pytest.raises(UsageError, match="another reader's crops"):
        writer.write_predictions(
            (pair for batch in training for pair in zip(batch["index"], batch["label"], strict=True)), out
        )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tile": False, "overlap": 0}, "tile=True"),
        ({"training": True, "symmetries": "flips"}, "training=False"),
        ({"training": True, "transform": lambda sample, rng: sample}, "training=False"),
        ({"transform": lambda sample, rng: {k: np.flip(v, rng.integers(1, 4)) for k, v in sample.items()}}, "random"),
        ({"transform": mirrors_by_its_own_coin}, "random"),
        ({"transform": lambda sample, rng: sample | {"data": standardised(sample["data"][..., ::-1])}}, "moves voxels"),
        ({"transform": lambda sample, rng: sample | {"data": sample["data"].swapaxes(1, 2)}}, "moves voxels"),
    ],
)
def test_windows_that_were_augmented_are_refused(scans, out, options, words):
    with pytest.raises(UsageError, match=words):
        tiled(scans / "plain", **options).write_predictions([], out)


def test_tensors_are_taken_and_so_is_a_transform_that_draws_nothing(scans, torch, out):
    reader = tiled(scans / "plain", output="torch", transform=lambda sample, rng: sample | {"data": sample["data"] / 2})
    pairs = predict(reader, lambda batch: torch.from_numpy(one_hot(batch)).bfloat16().requires_grad_())
    np.testing.assert_array_equal(values_of(reader.write_predictions(pairs, out)[0]), classes("a"))


def test_the_decathlon_example_goes_from_the_download_to_predictions(samples, torch, tmp_path, out, monkeypatch):
    raw = samples / "decathlon"
    monkeypatch.setattr(sys, "argv", ["segment_decathlon", *map(str, (raw, tmp_path / "shards", out, 3))])
    runpy.run_path("examples/segment_decathlon.py", run_name="__main__")
    assert sorted(file.name for file in out.iterdir()) == ["hippocampus_023.nii.gz", "hippocampus_024.nii.gz"]
    for file in out.iterdir():
        prediction, scan = nibabel.load(file), nibabel.load(raw / "imagesTs" / file.name)
        assert (prediction.shape, set(np.unique(prediction.dataobj)) <= {0, 1, 2}) == (scan.shape, True)
        np.testing.assert_array_equal(prediction.affine, scan.affine)
    reader = tiled(tmp_path / "shards", "train", crop=40, training=False)
    for file in reader.write_predictions(predict(reader), tmp_path / "labels"):
        np.testing.assert_array_equal(values_of(file), values_of(raw / "labelsTr" / file.name))


@pytest.mark.parametrize("codes", [(1, 2), (4, 4), (0, 2), (1, 0)])
def test_itk_places_a_prediction_where_it_places_the_scan(codes, tmp_path, out):
    image = nibabel.Nifti1Image(random_volume(0, SHAPES["a"]), None)
    image.set_qform(np.diag([2, 1, 3, 1]), codes[0])
    image.set_sform(np.array([[0, -1, 0, 5], [2, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]]), codes[1])
    nibabel.save(image, source := tmp_path / "a.nii")
    convert("volumes", source, out, workers=1, orient="LPS")
    reader = tiled(out, "train", training=False)
    [file] = reader.write_predictions(predict(reader, lambda batch: (batch["data"] > 0).astype(int)), tmp_path / "new")
    ours, theirs = (SimpleITK.ReadImage(path) for path in (file, source))
    for place in (SimpleITK.Image.GetOrigin, SimpleITK.Image.GetSpacing, SimpleITK.Image.GetDirection):
        np.testing.assert_allclose(place(ours), place(theirs), atol=1e-6)
    np.testing.assert_allclose(nibabel.load(file).affine, nibabel.load(source).affine, atol=1e-6)


def test_a_rare_flip_or_one_for_some_volumes_is_refused(scans, tmp_path):
    calls = itertools.count()
    for is_flipped in (lambda _: next(calls) % 50 == 49, lambda sample: sample.name == "b"):

        def transform(sample, rng, is_flipped=is_flipped):
            return sample | {"data": sample["data"][:, ::-1]} if is_flipped(sample) else sample

        reader = tiled(scans / "plain", transform=transform)
        with pytest.raises(UsageError, match="cannot be undone"):
            reader.write_predictions(predict(reader), tmp_path)
