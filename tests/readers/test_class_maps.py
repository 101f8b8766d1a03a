"""Predictions go back to pictures and tiles, which Pillow and rasterio then read."""

import numpy as np
import pytest
import rasterio
from PIL import Image

from dataprep.converters import convert
from dataprep.core import DataError, OutputError, UsageError
from dataprep.readers import InriaReader, SegmentationReader, open_split, stitch_tiles, write_predictions
from dataprep.readers.segmentation import parking, passes
from tests.support import masked, tiles
from tests.support.masked import CLASSES, IGNORE

IMAGE, MASK = masked.land_cover(0, 300, 270)
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 2, 500_000, 1, -10, 4_100_000)}


def write_raster(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    form = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(path, "w", dtype=pixels.dtype, **form | PLACE | options) as file:
        file.write(bands)


def read_ids(path):
    with rasterio.open(path) as file:
        return file.read(1)


@pytest.fixture(autouse=True)
def _no_earlier_readers():
    passes._HISTORIES.clear()


@pytest.fixture(scope="module")
def land(tmp_path_factory):
    """One tile as GDAL writes it, in 20 overlapping patches."""
    folder = tmp_path_factory.mktemp("land")
    for kind, pixels in (("images", IMAGE), ("masks", MASK)):
        write_raster(folder / f"raw/train/{kind}/a.tif", pixels)
    convert("segmentation", folder / "raw", folder / "out", workers=1, patch=96, stride=60, class_names=masked.NAMES)
    return folder / "out"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    convert("segmentation", masked.draw_photos(folder / "raw", "train", 7), folder / "out", workers=1)
    convert("segmentation", folder / "raw", folder / "patches", workers=1, patch=24, stride=10)
    return folder


def reader_of(path, split="train", kind=SegmentationReader, **options):
    return kind(path, split, **{"batch_size": 3, "workers": 0, "output": "numpy", "training": False} | options)


def predicted(reader, model=lambda mask: mask):
    return ((index, model(mask)) for batch in reader for index, mask in zip(batch["index"], batch["mask"], strict=True))


def one_hot(mask, classes=CLASSES):
    return (mask == np.arange(classes)[:, None, None]).astype(np.float32)


def mean_iou(pairs):
    found, truth = (np.concatenate([np.ravel(each) for each in side]) for side in zip(*pairs, strict=True))
    found, truth = found[truth != IGNORE], truth[truth != IGNORE]
    return np.mean([((found == c) & (truth == c)).sum() / ((found == c) | (truth == c)).sum() for c in set(truth)])


@pytest.mark.parametrize("options", [{}, {"patch": 224, "stride": 160}])
def test_a_perfect_model_scores_an_iou_of_1_on_camvid(options, samples, tmp_path, torch):
    convert("segmentation", samples / "camvid", tmp_path / "out", workers=1, splits=["test"], **options)
    reader = reader_of(tmp_path / "out", "test", output="torch", device="cpu")

    def logits(mask):
        classes = torch.nn.functional.one_hot(mask % IGNORE, reader.num_classes).permute(2, 0, 1)
        return (classes * 8 - 3).bfloat16().requires_grad_()

    files = reader.write_predictions(predicted(reader, logits), tmp_path / "predicted")
    truths = sorted((samples / "camvid/testannot").iterdir())
    assert sorted(files) == [tmp_path / "predicted" / path.name for path in truths]
    pairs = [[np.array(Image.open(each)) for each in pair] for pair in zip(sorted(files), truths, strict=True)]
    assert mean_iou([(found, np.where(truth == 11, IGNORE, truth)) for found, truth in pairs]) == 1


@pytest.mark.parametrize("model", [lambda mask: mask, lambda mask: mask[None].astype(np.float32), one_hot])
def test_a_perfect_model_scores_an_iou_of_1_on_a_geotiff_that_lies_in_the_right_place(model, land, tmp_path):
    reader = reader_of(land, shuffle=True)
    [path] = reader.write_predictions(predicted(reader, model), tmp_path / "new/folder")
    with rasterio.open(path) as file:
        assert (path.name, file.count, file.dtypes, file.nodata) == ("a.tif", 1, ("uint8",), IGNORE)
        assert {"crs": file.crs.to_string(), "transform": file.transform} == PLACE
        assert mean_iou([(file.read(1), MASK)]) == 1
        assert next(file.sample([(500_000 + 2655 + 41, 4_100_000 + 265.5 - 205)])) == MASK[20, 265]


@pytest.mark.parametrize("memory", [parking.MEMORY_BYTES, 100_000])
def test_scores_are_averaged_over_overlaps_in_memory_or_on_disk(memory, land, tmp_path, monkeypatch):
    monkeypatch.setattr(parking, "MEMORY_BYTES", memory)
    rng, sums, pairs = np.random.default_rng(0), np.zeros((CLASSES, *MASK.shape)), []
    for index, (y, x) in enumerate(record["offset"] for record in open_split(land)):
        pairs.append((index, scores := rng.integers(-999, 999, (CLASSES, 96, 96)).astype(np.float16)))
        sums[:, y : y + 96, x : x + 96] += scores
    for files in (
        reader_of(land).write_predictions(pairs[::-1] + pairs[:2], tmp_path / "a"),
        write_predictions(land, "train", (scores for _, scores in pairs), tmp_path / "b"),
    ):
        np.testing.assert_array_equal(read_ids(*files), sums.argmax(0))


def test_class_ids_vote_and_a_tie_goes_to_the_more_central_patch(land, tmp_path):
    corners = [tuple(record["offset"]) for record in open_split(land)]
    pairs = [(index, np.full((96, 96), 4 if corner == (0, 0) else 2)) for index, corner in enumerate(corners)]
    ids = read_ids(*reader_of(land).write_predictions(pairs, tmp_path))
    assert set(np.unique(ids)) == {2, 4}
    assert (ids[30, :96].tolist(), np.unique(ids[60:, 60:])) == ([4] * 78 + [2] * 18, [2])


@pytest.mark.parametrize(
    ("name", "options"), [("out", {}), ("out", {"batch_size": 1}), ("out", {"crop": 48}), ("patches", {})]
)
def test_photos_go_back_at_their_own_sizes_without_the_padding(name, options, photos, tmp_path):
    files = []
    for rank in range(2):
        reader = reader_of(photos / name, rank=rank, world_size=2, replicate=name == "patches", **options)
        files += reader.write_predictions(predicted(reader), tmp_path)
    assert {path.name for path in files} == {f"train{number}.png" for number in range(7)}
    for path in files:
        with Image.open(path) as found, Image.open(photos / "raw/train/masks" / path.name) as truth:
            assert (found.mode, found.size, found.tobytes()) == ("L", truth.size, truth.tobytes())


def test_a_world_file_places_a_png_and_dropped_patches_are_nodata(tmp_path):
    image, mask = tiles.random_tile(0, 16, 32)[0] | 1, masked.regions(0, 16, 32, 4)
    image[:, :16] = 0
    masked.write_photo(tmp_path / "raw", "train", "a", image, mask)
    (tmp_path / "raw/train/images/a.pgw").write_text("2\n0\n0\n-2\n101\n499\n")
    convert("segmentation", tmp_path / "raw", tmp_path / "out", workers=1, patch=16, nodata=0, drop_empty=True)
    reader = reader_of(tmp_path / "out")
    [path] = reader.write_predictions(predicted(reader), tmp_path / "p")
    with rasterio.open(path) as file:
        assert (path, tuple(file.bounds)) == (tmp_path / "p/a.tif", (100, 468, 164, 500))
        np.testing.assert_array_equal(file.read(1), np.where(np.arange(32) < 16, IGNORE, mask))


def test_pictures_of_one_name_in_two_folders_get_two_files(tmp_path):
    masks = {f"{city}/a": masked.regions(seed, 16, 16, 4) for seed, city in enumerate(["bonn", "ulm"])}
    for name, mask in masks.items():
        masked.write_photo(tmp_path / "raw", "train", name, tiles.random_tile(0, 16, 16)[0], mask)
    convert("segmentation", tmp_path / "raw", tmp_path / "out", workers=1)
    (reader := reader_of(tmp_path / "out")).write_predictions(predicted(reader), tmp_path / "p")
    for name, mask in masks.items():
        with Image.open(tmp_path / f"p/{name}.png") as found:
            np.testing.assert_array_equal(found, mask)


@pytest.mark.parametrize("format", ["png", "tif"])
@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_over_255_classes_keep_their_16_bits(format, tmp_path):
    mask = np.arange(400, dtype=np.uint16).reshape(20, 20)
    masked.write_photo(tmp_path / "raw", "train", "a", tiles.random_tile(0, 20, 20)[0], mask)
    convert("segmentation", tmp_path / "raw", tmp_path / "out", workers=1, class_names=[f"c{n}" for n in range(400)])
    reader = reader_of(tmp_path / "out", crop=24)
    assert (reader.num_classes, reader.ignore_index) == (400, 65_535)
    files = reader.write_predictions(predicted(reader), tmp_path / "p", format=format)
    np.testing.assert_array_equal(read_ids(*files), mask, strict=True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda mask: one_hot(mask).transpose(1, 2, 0), "Move its channels to the front"),
        (lambda mask: one_hot(mask)[:, ::2, ::2], "resized to the size of its image"),
        (lambda mask: one_hot(mask, 4), "4 channels, and there are 5 classes"),
        (lambda mask: one_hot(mask) * np.nan, "has NaN"),
        (lambda mask: mask % IGNORE + 1, "the value 5, and class ids go from 0 to 4"),
        (lambda mask: mask * 0 - 1, "the value -1"),
        (lambda mask: mask * 0 + 0.5, "the value 0.5"),
    ],
)
def test_what_is_neither_ids_nor_scores_is_refused(model, message, land, tmp_path):
    reader = reader_of(land)
    with pytest.raises(DataError, match=message):
        reader.write_predictions(predicted(reader, model), tmp_path)
    assert not list(tmp_path.iterdir())


def test_predictions_must_be_complete_and_of_known_records(land, photos, tmp_path):
    reader, shuffled, dropping = (
        reader_of(land),
        reader_of(land, shuffle=True),
        reader_of(photos / "out", drop_last=True),
    )
    pairs = list(predicted(reader))
    for writer, given, error, message in [
        (reader, pairs[2:], DataError, "1 of the 20 records"),
        (reader, [], DataError, "20 of the 20 records"),
        (reader, [(20, pairs[0][1])], DataError, "record 20, but train has 20"),
        (reader, [pairs[0], (1, one_hot(pairs[1][1]))], DataError, "an earlier one had class ids"),
        (reader, ((batch["index"], batch["mask"]) for batch in reader), UsageError, "a whole batch"),
        (shuffled, (mask for _, mask in predicted(shuffled)), UsageError, "position does not say"),
        (reader_of(land, crop=64), pairs, UsageError, "no crop"),
        (dropping, predicted(dropping), DataError, "1 of the 7 records"),
    ]:
        with pytest.raises(error, match=message):
            writer.write_predictions(given, tmp_path)
    assert not list(tmp_path.glob("*.tif"))
    with pytest.raises(DataError, match="whose average would be another class"):
        list(stitch_tiles(land, "train", pairs))


def test_a_dataset_that_was_replaced_is_refused(tmp_path):
    convert("segmentation", raw := masked.draw_photos(tmp_path / "raw", "train", 1), tmp_path / "out", workers=1)
    pairs = list(predicted(reader := reader_of(tmp_path / "out")))
    convert("segmentation", raw, tmp_path / "out", workers=1, patch=16, overwrite=True)
    with pytest.raises(DataError, match="was replaced"):
        reader.write_predictions(pairs, tmp_path / "p")


@pytest.fixture(scope="module")
def buildings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buildings")
    tiles.write_pair(folder / "raw/train", "a", *tiles.random_tile(0))
    convert("inria", folder / "raw", folder / "out", workers=1, patch=16, val_tiles="none")
    return folder / "out"


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("gather", [iter, list])
@pytest.mark.parametrize("kind", [SegmentationReader, InriaReader])
def test_a_training_readers_samples_are_refused(kind, gather, shuffle, land, buildings, tmp_path):
    path = land if kind is SegmentationReader else buildings
    training, other = reader_of(path, kind=kind, training=True, shuffle=shuffle), reader_of(path, kind=kind)
    list(other)
    for write in (
        training.write_predictions,
        other.write_predictions,
        lambda pairs, folder: write_predictions(path, "train", pairs, folder),
        lambda pairs, _: list(stitch_tiles(path, "train", pairs)),
    ):
        with pytest.raises(UsageError, match="training=False"):
            write(gather(predicted(training)), tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_unshuffled_training_readers_bare_arrays_are_refused_and_sorted_pairs_warned_of(buildings, tmp_path, caplog):
    masks = [mask for _, mask in predicted(reader_of(buildings, kind=InriaReader, training=True, shuffle=False))]
    with pytest.raises(UsageError, match="training=False"):
        write_predictions(buildings, "train", masks[:12], tmp_path)
    passes._HISTORIES.clear()
    list(reader_of(buildings, kind=InriaReader))
    pairs = dict(predicted(reader_of(buildings, kind=InriaReader, training=True)))
    write_predictions(buildings, "train", sorted(pairs.items()), tmp_path)
    assert "was a training reader" in caplog.text


@pytest.mark.parametrize("gather", [iter, list])
@pytest.mark.parametrize("shuffle", [True, False])
def test_predicting_after_training_is_neither_refused_nor_warned_of(shuffle, gather, land, tmp_path, caplog):
    list(reader_of(land, training=True, shuffle=shuffle))
    reader = reader_of(land, shuffle=shuffle)
    np.testing.assert_array_equal(read_ids(*reader.write_predictions(gather(predicted(reader)), tmp_path)), MASK)
    assert not caplog.messages


def test_two_classes_take_one_channel_of_probabilities_or_logits(buildings, tmp_path):
    reader, mask = reader_of(buildings, kind=InriaReader), tiles.random_tile(0)[1]
    for model, options in ((lambda mask: 0.4 + mask / 5, {}), (lambda mask: mask * 4 - 2, {"threshold": 0})):
        files = reader.write_predictions(predicted(reader, model), tmp_path, **options)
        np.testing.assert_array_equal(read_ids(*files), mask)
    with pytest.raises(DataError, match="For logits give threshold=0"):
        reader.write_predictions(predicted(reader, model), tmp_path)


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_class_ids_are_not_written_as_buildings(dtype, buildings, tmp_path):
    ids = [np.arange(256).reshape(16, 16).astype(dtype) % 4] * 12
    with pytest.raises(DataError, match="class ids such as 3"):
        write_predictions(buildings, "train", ids, tmp_path)


def test_scores_for_resized_tiles_are_resized_back(tmp_path):
    mask = (masked.regions(0, 32, 48) == 1).astype(np.uint8)
    tiles.write_pair(tmp_path / "raw/train", "a", tiles.random_tile(0, 32, 48)[0], mask)
    convert("inria", tmp_path / "raw", tmp_path / "out", workers=1, resize=(24, 16), val_tiles="none")
    reader = reader_of(tmp_path / "out")
    for model in (lambda ids: ids, lambda ids: one_hot(ids, 2)):
        np.testing.assert_array_equal(read_ids(*reader.write_predictions(predicted(reader, model), tmp_path)), mask)


def test_a_transform_may_change_values_but_not_places(land, tmp_path):
    def flipped(sample, rng):
        return sample | {key: sample[key][..., ::-1] for key in ("image", "mask")}

    reader = reader_of(land, transform=flipped)
    with pytest.raises(UsageError, match="transform moves pixels"):
        reader.write_predictions(predicted(reader), tmp_path)
    reader = reader_of(land, transform=lambda sample, _: sample | {"image": sample["image"] // 2})
    np.testing.assert_array_equal(read_ids(*reader.write_predictions(predicted(reader), tmp_path)), MASK)


@pytest.mark.parametrize("format", ["png", "tif"])
def test_only_a_prediction_is_replaced(format, land, tmp_path):
    reader = reader_of(land)
    reader.write_predictions(predicted(reader, lambda mask: mask * 0), tmp_path, format=format)
    [file] = reader.write_predictions(predicted(reader), tmp_path, format=format)
    with Image.open(file) as image:
        np.testing.assert_array_equal(image, MASK)
    Image.fromarray(MASK).save(file)
    truth = file.read_bytes()
    with pytest.raises(OutputError, match="is no earlier prediction"):
        reader.write_predictions(predicted(reader), tmp_path, format=format)
    assert file.read_bytes() == truth


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326", "+proj=laea +lat_0=48 +lon_0=11 +datum=WGS84 +units=m"])
@pytest.mark.parametrize("options", [{"driver": "PNG"}, {"profile": "BASELINE", "tfw": "YES"}])
def test_a_place_from_sidecars_reaches_the_prediction(options, crs, tmp_path, out):
    name = "a.png" if "driver" in options else "a.tif"
    write_raster(tmp_path / "raw/images" / name, IMAGE[..., :3], crs=crs, **options)
    write_raster(tmp_path / "raw/masks" / name, MASK, crs=crs, **options)
    convert("segmentation", tmp_path / "raw", out, workers=1, patch=256)
    reader = reader_of(out)
    with rasterio.open(*reader.write_predictions(predicted(reader), tmp_path / "predicted")) as file:
        assert (file.transform, file.crs.to_dict()) == (PLACE["transform"], rasterio.CRS.from_user_input(crs).to_dict())
