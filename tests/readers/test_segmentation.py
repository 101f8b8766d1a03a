"""SegmentationReader's samples, against Pillow and NumPy on the raw files."""

import json
import multiprocessing
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert
from dataprep.core import UsageError
from dataprep.readers import InriaDataset, InriaReader, SegmentationReader
from tests.support import masked, tiles
from tests.support.masked import IGNORE
from tests.support.reader_contract import ReaderRecipe, RecordContract, digest

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
JITTER = {"crop": 24, "scale": (0.5, 2), "max_class_share": 0.75}
LAND, LAND_MASK = masked.land_cover(0, 32, 32, np.float32)
LAND[:4], LAND[9, 9, 1], LAND[10, 10, 2] = -9999, np.nan, np.inf
IS_VALUE = np.isfinite(LAND) & (LAND != -9999)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    masked.draw_photos(masked.draw_photos(folder / "raw", "train", 23), "val", 5, seed=50)
    convert("segmentation", folder / "raw", folder / "out", workers=1, shards=2, class_names=masked.NAMES)
    convert("segmentation", folder / "raw", folder / "npy", workers=1, shards=2, patch=24)
    return folder


@pytest.fixture(scope="module")
def land(tmp_path_factory):
    """Train is the tile LAND, and val a brighter one."""
    folder = tmp_path_factory.mktemp("land")
    masked.write_land(folder / "raw", "train", "a", LAND, LAND_MASK, nodata=-9999)
    masked.write_land(folder / "raw", "val", "b", np.where(IS_VALUE, LAND + 100, 0), LAND_MASK)
    convert("segmentation", folder / "raw", folder / "out", workers=1, patch=32)
    return folder / "out"


def reader_of(path, split="train", kind=SegmentationReader, **options):
    return kind(path, split, **{"batch_size": 1, "workers": 0, "output": "numpy"} | options)


def samples(reader, epochs=1):
    for epoch in range(epochs):
        reader.set_epoch(epoch)
        for batch in reader:
            yield from ({key: values[at] for key, values in batch.items()} for at in np.flatnonzero(batch["valid"]))


def raw_pair(raw, split, name):
    with Image.open(raw / f"{split}/images/{name}.jpg") as image, Image.open(raw / f"{split}/masks/{name}.png") as mask:
        return np.array(image.convert("RGB")).transpose(2, 0, 1), np.array(mask)


def one_photo(folder, image, mask, suffix="png", **options):
    masked.write_photo(folder / "raw", "train", "a", image, mask, suffix, **options)
    convert("segmentation", folder / "raw", folder / "out", workers=1)
    return folder / "out"


class TestContract(RecordContract):
    @pytest.fixture
    def recipe(self, photos):
        return ReaderRecipe(SegmentationReader, photos / "out", photos / "npy", 23, {"output": "numpy"} | JITTER)


@pytest.mark.slow
class TestContractOfPatches(RecordContract):
    @pytest.fixture(scope="class")
    @staticmethod
    def patches(tmp_path_factory):
        folder = tmp_path_factory.mktemp("patches")
        for split, width in (("train", 16 + 22 * 12), ("val", 50)):
            masked.write_land(folder / "raw", split, split, *masked.land_cover(width, 16, width))
        convert("segmentation", folder / "raw", folder / "out", workers=1, shards=2, patch=16, stride=12)
        return folder / "out"

    @pytest.fixture
    def recipe(self, patches, photos):
        return ReaderRecipe(SegmentationReader, patches, photos / "npy", 23, {"output": "numpy", "bands": (2, 0)})


def test_evaluation_gives_whole_photos_padded_to_the_batchs_largest(photos):
    train = np.hstack([raw_pair(photos / "raw", "train", f"train{n}")[0].reshape(3, -1) for n in range(23)])
    mean, std = train.mean(1)[:, None, None], train.std(1)[:, None, None]
    reader = reader_of(photos / "out", "val", batch_size=5)
    assert (reader.num_classes, reader.ignore_index, reader.class_names[4]) == (5, IGNORE, "town")
    for sample in samples(reader):
        image, mask = raw_pair(photos / "raw", "val", sample["tile"])
        height, width = mask.shape
        padded = np.pad(mask, [(0, 41 - height), (0, 41 - width)], constant_values=IGNORE)
        np.testing.assert_array_equal(sample["mask"], padded.astype(np.int64), strict=True)
        np.testing.assert_allclose(sample["image"][:, :height, :width], (image - mean) / std, atol=1e-4)
        sample["image"][:, :height, :width] = 0
        assert np.abs(sample["image"]).max() <= 0.5 / std.min()


@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 2}, {"progressive": True}, {"gray": True}])
def test_a_crop_of_a_partly_decoded_jpeg_has_the_whole_ones_pixels(options, tmp_path):
    image = tiles.random_tile(0, 61, 20)[0]
    out = one_photo(
        tmp_path, image[..., 0] if "gray" in options else image, masked.regions(0, 61, 20), "jpg", **options
    )
    whole, mask = raw_pair(tmp_path / "raw", "train", "a")
    dataset, bottoms = reader_of(out, crop=(5, 19)).dataset, set()
    for sample in (dataset[epoch, 0] for epoch in range(400)):
        window = np.s_[..., (y := sample["offset"][0]) : y + 5, (x := sample["offset"][1]) : x + 19]
        np.testing.assert_array_equal(sample["image"], whole[window])
        np.testing.assert_array_equal(sample["mask"], mask[window])
        bottoms.add(y + 5)
    assert bottoms == set(range(5, 62))


@pytest.mark.parametrize("factor", [0.4, 0.75, 1.5, 2])
def test_scaling_agrees_with_pillow(factor, tmp_path):
    image = np.asarray(Image.fromarray(tiles.random_tile(0, 6, 9)[0]).resize((60, 40), Image.Resampling.BICUBIC))
    out, size = one_photo(tmp_path, image, mask := masked.regions(0, 40, 60, 3)), (int(60 * factor), int(40 * factor))
    [sample] = samples(reader_of(out, crop=size[::-1], scale=(factor, factor), symmetries="none", normalize=None))
    smooth = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))
    assert np.abs(sample["image"].transpose(1, 2, 0) - smooth).mean() < 1
    # Where a pixel's centre falls on an edge, either side is as near.
    rows, columns = (
        (np.arange(new) + 0.5) * old / new % 1 > 1e-6 for new, old in zip(size[::-1], mask.shape, strict=True)
    )
    nearest = np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))
    np.testing.assert_array_equal(sample["mask"][rows][:, columns], nearest[rows][:, columns])
    assert set(np.unique(sample["mask"])) <= set(np.unique(mask))


def test_jitter_covers_its_range_and_keeps_the_mask_on_its_image(tmp_path):
    mask = (np.indices((48, 48)) // 12).sum(0).astype(np.uint8) % 4
    out, sides = one_photo(tmp_path, np.dstack([mask * 60] * 3), mask), []
    for sample in samples(reader_of(out, crop=100, scale=(0.5, 2), symmetries="all", normalize=None), 60):
        inside = sample["mask"] != IGNORE
        sides.append(inside.sum() ** 0.5)
        assert np.median(np.abs(sample["image"][0] - sample["mask"] * 60)[inside]) == 0
        assert np.abs(sample["image"][0] - sample["mask"] * 60)[inside].mean() < 12
    assert (24 <= min(sides) < 30, 90 < max(sides) <= 96) == (True, True)


def test_crops_avoid_being_all_one_class(tmp_path):
    mask = np.zeros((32, 64), np.uint8)
    mask[:, 32:], mask[:8] = 1, IGNORE
    out = one_photo(tmp_path, tiles.random_tile(0, 32, 64)[0], mask)

    def mixed(**options):
        masks = (sample["mask"] for sample in samples(reader_of(out, crop=24, **options), 80))
        return np.mean([0.25 < each[each != IGNORE].mean() < 0.75 for each in masks])

    assert (mixed() < 0.45, mixed(max_class_share=0.75) > 0.9) == (True, True)


@pytest.mark.parametrize(
    ("is_aerial", "symmetries", "expected"),
    [
        (False, None, {0, 4}),
        (False, "all", set(range(8))),
        (True, None, set(range(8))),
        (True, "mirror", {0, 4}),
        (True, "flips", {0, 2, 4, 6}),
        (True, "none", {0}),
    ],
)
def test_symmetries(is_aerial, symmetries, expected, land, photos):
    options = {"indices": [0], "normalize": "zero_one", "crop": 32 if is_aerial else 41}
    path = land if is_aerial else photos / "out"
    [upright] = samples(reader_of(path, training=False, **options))
    source = np.vstack([upright["image"], upright["mask"][None]])
    turned = [np.rot90(each, turns, (1, 2)) for each in (source, source[..., ::-1]) for turns in range(4)]
    found = {
        [np.array_equal(each, np.vstack([sample["image"], sample["mask"][None]])) for each in turned].index(True)
        for sample in samples(reader_of(path, symmetries=symmetries, **options), 50)
    }
    assert found == expected


@pytest.mark.parametrize("bands", [None, (2, 1, 4)])
def test_bands_are_normalised_by_the_training_splits_values_alone(bands, land, caplog):
    chosen = list(bands or range(5))
    values = np.where(IS_VALUE, LAND, np.nan).astype(np.float64)[..., chosen]
    mean, std = np.nanmean(values, (0, 1)), np.nanstd(values, (0, 1))
    [train], [val] = (samples(reader_of(land, split, bands=bands, training=False)) for split in ("train", "val"))
    np.testing.assert_allclose(train["image"].transpose(1, 2, 0), np.nan_to_num((values - mean) / std), atol=1e-4)
    np.testing.assert_allclose(val["image"][:, 20].T, (values[20] + 100 - mean) / std, atol=1e-4)
    np.testing.assert_array_equal(train["mask"], LAND_MASK)
    assert not caplog.messages


def test_scaling_never_spreads_nodata_or_nan(land):
    assert max(np.abs(sample["image"]).max() for sample in samples(reader_of(land, **JITTER), 20)) < 5


def test_a_given_mean_and_std(photos):
    [sample] = samples(reader_of(photos / "out", "val", limit=1, mean=(10, 20, 30), std=(2, 4, 8)))
    image = raw_pair(photos / "raw", "val", sample["tile"])[0].transpose(1, 2, 0)
    np.testing.assert_allclose(sample["image"].transpose(1, 2, 0), (image - [10, 20, 30]) / [2, 4, 8])


def test_a_patch_of_a_small_picture_is_padded_as_the_reader_pads(photos):
    [sample] = [each for each in samples(reader_of(photos / "npy", "val")) if each["tile"] == "val0"][:1]
    assert (np.abs(sample["image"][:, 20:]).max() < 0.02, np.unique(sample["mask"][20:])) == (True, [IGNORE])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": (0.5, 2)}, "scale needs a crop"),
        ({"crop": 8, "scale": (2, 0.5)}, "a least and a most"),
        ({"crop": 8, "scale": 2}, "a least and a most"),
        ({"crop": 8, "max_class_share": 75}, "at most 1"),
        ({"crop": (8, 0)}, "crop"),
        ({"crop": 30, "pad": False}, "larger than the stored"),
        ({"pad": False, "batch_size": 4}, "pad=True"),
        ({"bands": [3]}, "bands"),
        ({"bands": "rgb"}, "list of positions"),
        ({"symmetries": "rot90"}, "mirror"),
        ({"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}, "Multiply them by 255"),
        ({"mean": (1, 2), "std": (1, 2)}, "3 bands are read"),
        ({"std": (1, 0, 1)}, "above 0"),
        ({"mean": (1, 2, 3), "normalize": "zero_one"}, "per_band"),
        ({"loss": "bce"}, "not just 0 and 1"),
        ({"mask_dtype": "bool"}, "mask_dtype"),
        ({"kind": InriaReader}, "Use SegmentationReader"),
        ({"batch_size": 1, "transform": lambda sample, _: sample | {"image": sample["image"].T}}, "Return C, H, W"),
    ],
)
def test_wrong_options_are_named(options, message, photos):
    with pytest.raises(UsageError, match=message):
        list(reader_of(photos / "out", **options))


def test_a_transform_gets_the_padded_crop_as_stored_and_is_followed_by_normalising(photos):
    def inverted(sample, rng):
        forms = {key: (value.shape, value.dtype.name) for key, value in sample.items() if key != "tile"}
        assert forms == {"image": ((3, 24, 24), "uint8"), "mask": ((24, 24), "uint8"), "offset": ((2,), "int64")}
        return sample | {"image": 255 - sample["image"], "weight": rng.random()}

    options = JITTER | {"mean": (127.5,) * 3, "std": (50,) * 3, "batch_size": 8}
    for symmetries in (None, "all"):
        plain = samples(reader_of(photos / "out", symmetries=symmetries or "none", **options))
        changed = samples(reader_of(photos / "out", symmetries=symmetries, transform=inverted, **options))
        for before, after in zip(plain, changed, strict=True):
            np.testing.assert_allclose(after["image"], -before["image"], atol=1e-6)
            np.testing.assert_array_equal(after["mask"], before["mask"])
            assert 0 <= after["weight"] < 1


@pytest.mark.parametrize("options", [JITTER, {"training": False}])
def test_processes_give_what_threads_give(options, photos, torch):
    expected = digest(reader_of(photos / "out", batch_size=6, workers=2, **options))
    assert not multiprocessing.active_children()
    with reader_of(photos / "out", batch_size=6, workers=1, persistent_workers=True, **options) as reader:
        assert (digest(reader), len(multiprocessing.active_children())) == (expected, 1)


def test_a_view_that_the_consumer_keeps_is_never_written_again(photos, torch):
    kept = [
        (batch["image"][0, 1], batch["image"][0, 1].clone())
        for batch in reader_of(photos / "out", output="torch", device="cpu", **JITTER)
    ]
    assert all(torch.equal(view, copy) for view, copy in kept)


@pytest.mark.parametrize("dataset", ["photos", "land"])
def test_bfloat16_is_rounded_as_pytorch_rounds(dataset, photos, land, torch):
    path, options = land if dataset == "land" else photos / "out", {"output": "torch", "device": "cpu", "limit": 1}
    [wide], [narrow] = (reader_of(path, dtype=dtype, **options) for dtype in ("float32", torch.bfloat16))
    assert torch.equal(wide["image"].bfloat16(), narrow["image"])


def test_balanced_weights_favour_the_pictures_of_a_rare_class(tmp_path):
    for number in range(4):
        mask = np.full((8, 8), int(number == 3), np.uint8)
        mask[0] = IGNORE if number else 0
        masked.write_photo(tmp_path / "raw", "train", str(number), tiles.random_tile(number, 8, 8)[0], mask)
    convert("segmentation", tmp_path / "raw", tmp_path / "out", workers=1, class_names="common,rare")
    reader = reader_of(tmp_path / "out", weights="balanced")
    weights = {reader.dataset[index]["tile"]: weight for index, weight in enumerate(reader.weights)}
    assert weights == pytest.approx({"0": 2 / 3, "1": 2 / 3, "2": 2 / 3, "3": 2})


def test_as_dataset_gives_the_readers_batches(photos, tf):
    reader = reader_of(photos / "out", batch_size=8, **JITTER)
    for element, batch in zip(reader.as_dataset(), reader, strict=True):
        for key in ("image", "mask", "offset", "index"):
            np.testing.assert_array_equal(element[key].numpy(), batch[key], strict=True)


def test_keras_gets_channels_last_and_masks_that_are_not_transposed(photos, tf):
    reader = reader_of(photos / "out", "val", batch_size=5, crop=(16, 20))
    [(images, masks)], [batch] = reader.as_keras(), reader
    np.testing.assert_array_equal(images, batch["image"].transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(masks, batch["mask"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out", "npy"])
def test_bench_and_verify_choose_this_reader(name, photos):
    def run(*words):
        return subprocess.check_output([Path(sys.executable).with_name("dataprep"), *words], text=True, timeout=120)

    timing = json.loads(run("bench", photos / name, "--steps=2", "--warmup=0", "--device=cpu", "--json"))
    assert timing["reader"] == "SegmentationReader"
    assert "torch with the backend cpu" in run("verify", photos / name, "--reader", "--device=cpu", "--workers=1")


def aerial_tile(folder, image, nodata=None):
    masked.write_land(folder / "raw", "train", "a", image, tiles.random_tile(0, *image.shape[:2])[1], nodata)
    convert("inria", folder / "raw", folder / "out", workers=1, patch=32, val_tiles="none")
    return folder / "out"


def test_inria_warns_of_a_flat_16_bit_tile(tmp_path, caplog):
    out = aerial_tile(tmp_path, masked.land_cover(0, 32, 32)[0])
    caplog.clear()
    [flat] = samples(reader_of(out, kind=InriaReader))
    [message] = caplog.messages
    assert f"contrast of {flat['image'][4].std():.2g}, under a brightness shift of 0.2" in message
    [mended] = samples(reader_of(out, kind=InriaReader, normalize="per_band"))
    np.testing.assert_allclose(mended["image"].std((1, 2)), 1, atol=1e-4)
    assert caplog.messages == [message]


def test_inria_warns_of_nan_and_fills_it_per_band(tmp_path, caplog):
    out = aerial_tile(tmp_path, LAND, -9999)
    caplog.clear()
    with np.errstate(invalid="ignore"):
        [spoilt] = samples(reader_of(out, kind=InriaReader, normalize="standard_score"))
    of_nodata, message = caplog.messages
    assert "have nodata in 640 values" in of_nodata
    assert (np.isnan(spoilt["image"]).all(), "NaN or infinity in 2 values" in message) == (True, True)
    for cache in (None, tmp_path / "cache"):
        [mended] = samples(reader_of(out, kind=InriaReader, normalize="per_band", training=False, cache=cache))
        np.testing.assert_allclose(mended["image"].transpose(1, 2, 0)[~IS_VALUE], 0, atol=1e-5)
    assert caplog.messages == [of_nodata, message]


def test_inria_takes_the_new_options_and_marks_padding_as_unknown(tmp_path, caplog):
    out = aerial_tile(tmp_path, image := tiles.random_tile(0, 32, 32)[0])
    caplog.clear()
    reader = reader_of(out, kind=InriaReader, crop=40, pad=True, bands=[2], symmetries="none", brightness=0)
    [sample] = samples(reader)
    np.testing.assert_allclose(sample["image"][0, :32, :32], image[..., 2] / 127.5 - 1, atol=1e-6)
    np.testing.assert_array_equal(sample["known"][0], np.pad(np.ones((32, 32), bool), (0, 8)))
    np.testing.assert_array_equal(sample["mask"][0], np.pad(tiles.random_tile(0, 32, 32)[1], (0, 8)))
    assert (isinstance(reader.dataset, InriaDataset), reader.num_classes, caplog.messages) == (True, 2, [])
