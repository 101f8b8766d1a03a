"""Whole pictures and patches, as other readers see them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from PIL import Image, ImageOps

from dataprep.converters import convert
from dataprep.converters.sources.segmentation import streaming
from dataprep.core import DataError, UsageError, read_ledger
from dataprep.readers import open_split
from tests.support import scenes
from tests.support.files import cut, snapshot
from tests.support.garden import garden
from tests.support.scenes import converted, decoded, labels, pair, photo, save, write
from tests.support.tiles import write_tiff


def images(out):
    return {record["image/tile"].decode(): record["image/encoded"] for record in open_split(out, "train")}


def test_model_garden_reads_the_exact_ids(tf, raw, out):
    module, root = garden("vision.dataloaders.segmentation_input"), scenes.draw_voc(raw, 4, 1) / "VOC2012"
    save(root / "SegmentationClass/2007_000001.png", labels(1, scenes.VOC_COLOURS, 52, 60, np.uint16))
    save(
        root / "SegmentationClass/2007_000002.png",
        scenes.coloured(labels(2, scenes.VOC_COLOURS, 56, 64), scenes.VOC_COLOURS),
    )
    converted(raw)
    parser, seen = module.Parser([64, 64]), []
    for serialized in tf.data.TFRecordDataset(sorted(map(str, out.glob("train-*.tfrecord")))):
        data = module.Decoder().decode(serialized)
        _, label = parser._prepare_image_and_label(data)
        name = (
            tf.train.Example.FromString(serialized.numpy()).features.feature["image/tile"].bytes_list.value[0].decode()
        )
        assert data["image/encoded"].numpy() == (root / f"JPEGImages/{name}.jpg").read_bytes()
        size = decoded(data["image/encoded"].numpy()).shape[:2]
        assert_equal(label.numpy()[0], labels(int(name[-1]), scenes.VOC_COLOURS, *size))
        seen.append(name)
    assert len(set(seen)) == 4


def test_photos_of_every_sort_come_out_as_rgb(raw, out):
    sorts = {"plain.png": "RGB", "gray.png": "L", "alpha.png": "RGBA", "indexed.png": "P", "other.bmp": "RGB"}
    sorts |= {"inks.jpg": "CMYK", "dull.jpg": "L"}
    for seed, (name, mode) in enumerate(sorts.items()):
        pair(raw, f"images/{name}", f"masks/{name[:-4]}.png", seed)
        Image.fromarray(photo(seed)).convert(mode).save(raw / "images" / name)
    converted(raw)
    stored = images(out)
    assert [stored[name[:-4]] == (raw / "images" / name).read_bytes() for name in ("plain.png", "dull.jpg")] == [
        True
    ] * 2
    for name in list(sorts)[:-1]:
        assert_allclose(
            decoded(stored[name[:-4]]), Image.open(raw / "images" / name).convert("RGB"), atol=4 * ("jpg" in name)
        )


def tagged(raw, name, orientation, upright):
    (exif := Image.Exif())[0x0112] = orientation
    path = save(raw / f"images/{name}", photo(orientation), exif=exif, quality=100, subsampling=0)
    pixels = np.asarray(ImageOps.exif_transpose(Image.open(path)) if upright else Image.open(path))
    save(raw / f"masks/{name[:-4]}.png", labels(0, range(3), *pixels.shape[:2]))
    return pixels


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_the_sizes_of_masks_decide_rotation_for_all(upright, suffix, raw, out):
    expected = {str(tag): tagged(raw, f"{tag}.{suffix}", tag, upright) for tag in range(2, 9)}
    manifest = converted(raw)
    for name, data in images(out).items():
        assert_allclose(decoded(data), expected[name], atol=4)
    assert ([guess.topic for guess in manifest.assumed], manifest.warnings) == (["exif"], ())


def test_open_rotation_is_asked_about(raw, out):
    expected = tagged(raw, "3.png", 3, True)
    assert "--exif" in converted(raw).assumed[0].flag
    converted(raw, exif="apply", strict=True)
    assert_equal(decoded(images(out)["3"]), expected)
    tagged(raw, "6.png", 6, True)
    tagged(raw, "8.png", 8, False)
    with pytest.raises(DataError, match=r"unclear for 3.*--exif"):
        converted(raw)


def test_patches_keep_bands_and_bits_and_pad_with_the_ignore_value(raw, out):
    image = np.random.default_rng(0).integers(0, 65_536, (20, 50, 5), np.uint16)
    write_tiff(raw / "images/a.tif", image)
    write_tiff(raw / "masks/a.tif", mask := labels(0, range(3), 20, 50))
    with pytest.raises(UsageError, match=r"5 bands of uint16.*--patch"):
        converted(raw)
    converted(raw, patch=32, stride=16, shards=1)
    pixels, masks, offsets = (np.load(next(out.rglob(f"*{name}*.npy"))) for name in ("image", "mask", "offset"))
    assert sorted(offsets.tolist()) == [[0, 0], [0, 16], [0, 18]]
    for patch, own, (_, x) in zip(pixels, masks, offsets, strict=True):
        assert_equal(patch[:20], image[:, x : x + 32])
        assert_equal(own, np.vstack([mask[:, x : x + 32], np.full((12, 32), 255)]))


@pytest.mark.parametrize("told", ["tag", "flag", "nan"])
def test_nodata_is_left_out_of_patches_and_statistics(told, raw, out):
    image = np.random.default_rng(0).normal(800, 50, (32, 48, 2)).astype(np.float32)
    image[:16, :20] = np.nan if told == "nan" else -9999
    image[20, 3, 1] = np.nan
    (mask := labels(0, range(3), 32, 48))[16:, 32:] = 255
    tags = [(42113, "s", 0, "-9999", True)] if told == "tag" else []
    for name, pixels in (("a", image), ("blank", np.full_like(image, image[0, 0, 0]))):
        write_tiff(raw / f"images/{name}.tif", pixels, extratags=tags)
        write_tiff(raw / f"masks/{name}.tif", mask)
    split = converted(raw, patch=16, drop_empty=True, nodata=-9999 if told == "flag" else None).splits["train"]
    skipped = {entry.id: entry.skips[0].reason for entry in read_ledger(out, "train") if entry.status == "skipped"}
    assert (skipped.pop("a/0/0"), skipped.pop("a/16/32"), set(skipped.values())) == (
        "all-nodata",
        "no-class",
        {"all-nodata"},
    )
    assert (split.records, split.tally.skipped) == (4, {"images": 1, "patches": 8})
    known = np.where(image == -9999, np.nan, image).astype(np.float64)
    assert_allclose(split.statistics["image"].mean, np.nanmean(known, (0, 1)))
    assert_allclose(split.statistics["image"].std, np.nanstd(known, (0, 1)))


def test_a_world_file_places_a_png(raw):
    pair(raw, "images/a.png", "masks/a.png")
    write(raw / "images/a.pgw", "2\n0\n0\n-2\n101\n499\n")
    matrix = converted(raw, strict=True).splits["train"].details["tiles"]["a"]["georeference"]["transformation"]
    assert matrix[:8] == [2, 0, 0, 100, 0, -2, 0, 500]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"byteorder": ">"},
        {"tile": (16, 16), "compression": "zlib", "predictor": True},
        {"rowsperstrip": 7, "compression": "lzw"},
        {"planarconfig": "separate"},
        {"planarconfig": "separate", "tile": (16, 32), "compression": "zstd"},
    ],
    ids=str,
)
def test_a_streamed_tile_gives_the_same_patches(form, raw, tmp_path, monkeypatch):
    image = np.random.default_rng(0).integers(0, 9999, (70, 50, 4), np.uint16)
    write_tiff(raw / "images/a.tif", np.moveaxis(image, 2, 0) if "planarconfig" in form else image, **form)
    write_tiff(
        raw / "masks/a.tif", labels(0, range(3), 70, 50), **{k: v for k, v in form.items() if k != "planarconfig"}
    )
    options = {"patch": 24, "stride": 20, "shards": 1}
    whole = convert("segmentation", raw, tmp_path / "whole", workers=1, **options)
    monkeypatch.setattr(streaming, "WHOLE_BYTES", 0)
    monkeypatch.setattr(streaming, "BLOCK_BYTES", 1000)
    monkeypatch.setattr("dataprep.core.imaging.tiffs.stored_values", None)
    streamed = converted(raw, **options)
    assert streamed.fingerprints == whole.fingerprints
    assert_allclose(streamed.splits["train"].statistics["image"].std, image.std((0, 1)))
    cut(raw / "images/a.tif", (raw / "images/a.tif").stat().st_size - 500)
    with pytest.raises(DataError, match=r"a\.tif.*cut short"):
        converted(raw, **options)


def test_clutter_and_empty_masks_change_nothing(raw, out, tmp_path):
    converted(scenes.draw_land_cover(raw), tmp_path / "clean", patch=32)
    for name in ("img_dir/train/._north.tif", "ann_dir/train/north.tif.aux.xml", "ann_dir/Thumbs.db"):
        write(raw / name, "<PAMDataset/>")
    converted(raw, patch=32)
    assert snapshot(out) == snapshot(tmp_path / "clean")
