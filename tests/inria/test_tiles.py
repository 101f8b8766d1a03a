import numpy as np
import pytest
import tifffile
from PIL import Image

from dataprep.converters import convert
from dataprep.converters.sources.segmentation import loading
from dataprep.core import DataError, UsageError
from dataprep.readers import open_split, stitch_tiles, write_predictions
from tests.support import tiles
from tests.support.files import cut, put, snapshot, zip_folder
from tests.support.pictures import encoded
from tests.support.stock import run_dali, tf_records
from tests.support.tiles import random_tile, write_pair, write_tiff

IMAGE, MASK = random_tile(0)


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


def run(raw, **options):
    return convert("inria", raw, raw.with_name("out"), workers=1, overwrite=True, **options)


def stitched(out, field, split="train"):
    return dict(stitch_tiles(out, split, (record[field] for record in open_split(out, split))))


def names(manifest, split):
    return list(manifest.splits[split].details["tiles"])


@pytest.mark.parametrize("seed", range(25))
def test_patches_reassemble_exactly(seed, raw, out):
    rng = np.random.default_rng(seed)
    patch, channels = int(rng.integers(2, 40)), int(rng.choice([1, 3, 4, 6]))
    dtype = [np.uint8, np.uint16, np.float32][seed % 3]
    sources = {f"t{k}": random_tile(seed + k, *rng.integers(2, 70, 2), channels, dtype) for k in (6, 7)}
    for name, source in sources.items():
        write_pair(raw / "train", name, *source)
    split = run(raw, patch=patch, stride=int(rng.integers(patch // 3 + 1, patch + 1))).splits["train"]
    images, masks = stitched(out, "image"), stitched(out, "mask")
    for name, (image, mask) in sources.items():
        np.testing.assert_array_equal(images[name], image)
        np.testing.assert_array_equal(masks[name], mask)
    # By the stored name and offset alone, with stock NumPy.
    for shard in split.shards:
        for pixels, _, name, (y, x) in zip(*(np.load(out / file) for file in shard.files), strict=True):
            window = sources[name.decode()][0][y : y + patch, x : x + patch]
            np.testing.assert_array_equal(pixels[: len(window), : window.shape[1]], window, strict=True)

    pixels = np.concatenate([image.reshape(-1, channels) for image, _ in sources.values()]).astype(np.float64)
    found = split.statistics["image"]
    np.testing.assert_allclose([found.mean, found.std], [pixels.mean(0), pixels.std(0)], rtol=1e-9)
    assert (found.min, found.max) == (pixels.min(0).tolist(), pixels.max(0).tolist())
    buildings = sum(int(mask.sum()) for _, mask in sources.values())
    assert split.statistics["mask"].classes == {0: len(pixels) - buildings, 1: buildings}


def test_the_real_tile_returns_as_the_benchmark_takes_it(samples, tmp_path, out):
    convert("inria", samples / "inria", out, patch=384, stride=300)
    source = samples / "inria/train/images/sample6.tif"
    np.testing.assert_array_equal(
        stitched(out, "image")["sample6"], Image.open(put(tmp_path / "i", source.read_bytes()))
    )
    [path] = write_predictions(out, "train", (record["mask"][None] for record in open_split(out)), tmp_path / "p")
    with (
        Image.open(path) as result,
        Image.open(source) as tile,
        Image.open(samples / "inria/train/gt" / path.name) as gt,
    ):
        np.testing.assert_array_equal(np.asarray(result), np.asarray(gt), strict=True)
        geo = [code for code in (33550, 33922, 34735, 34736, 34737) if code in tile.tag_v2]
        assert geo
        assert [result.tag_v2[code] for code in geo] == [tile.tag_v2[code] for code in geo]


def test_overlaps_are_averaged_in_any_order(raw, tmp_path, out):
    write_pair(raw / "test", "sfo1", IMAGE[:4, :6])
    run(raw, patch=4, stride=2)
    scores = [(1, np.full((4, 4), 0.2)), [1, np.ones((4, 4))], (0, np.full((4, 4), 0.6))]
    [(name, mean)] = stitch_tiles(out, "test", scores)
    np.testing.assert_allclose(mean[0], [0.6, 0.6, 0.4, 0.4, 0.2, 0.2])
    [path] = write_predictions(out, "test", scores, tmp_path / "p", threshold=0.3)
    with tifffile.TiffFile(path) as tiff:
        assert (name, tiff.asarray()[3].tolist()) == ("sfo1", [255] * 4 + [0] * 2)
        assert tiff.geotiff_metadata["ProjectedCSTypeGeoKey"] == 26914
        assert tiff.geotiff_metadata["ModelTiepoint"][3:5] == [617100.0, 3344400.5]
    for wrong, words in ((scores[:1], "incomplete: sfo1"), ([np.ones((3, 3))], "shape"), ([(2, 0)], "has 2 records")):
        with pytest.raises(DataError, match=words):
            list(stitch_tiles(out, "test", wrong))


@pytest.mark.parametrize(
    "options",
    [
        {"rowsperstrip": 7, "photometric": "rgb"},
        {"tile": (16, 16), "compression": "zlib"},
        {"compression": "lzw", "predictor": True},
        {"compression": "packbits", "bigtiff": True},
        {"planarconfig": "separate", "photometric": "rgb"},
        {"byteorder": ">"},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tiff_forms(options, dtype, raw, out):
    image, mask = random_tile(1, dtype=dtype)
    write_pair(raw, "t9", image.transpose(2, 0, 1) if "planarconfig" in options else image, mask, **options)
    run(raw, whole=True)
    np.testing.assert_array_equal(open_split(out)[0]["image"], image, strict=True)


def palette(colours):
    image = Image.fromarray(MASK).convert("P")
    image.putpalette(colours)
    return image


MASK_FORMS = {
    "0 and 1": Image.fromarray(MASK),
    "0 and 255": Image.fromarray(MASK * 255),
    "1 bit": Image.fromarray(MASK > 0),
    "three channels": Image.fromarray(MASK * 255).convert("RGB"),
    "with alpha": Image.fromarray(MASK * 255).convert("RGBA"),
    "palette": palette([0, 0, 0, 128, 0, 0]),
}


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("form", MASK_FORMS)
def test_mask_forms(form, format, raw, out):
    put(raw / "images/T9.PNG", encoded(Image.fromarray(IMAGE), "PNG"))
    put(raw / f"gt/t9.{format.lower()}", encoded(MASK_FORMS[form], format))
    run(raw, whole=True)
    np.testing.assert_equal(open_split(out)[0], {"image": IMAGE, "mask": MASK, "tile": b"T9", "offset": [0, 0]})


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda raw: write_tiff(raw / "gt/b7.tif", MASK * 128), r"images/b7.tif: its mask gt/b7.tif: .*values 0, 128"),
        (lambda raw: write_tiff(raw / "gt/b7.tif", IMAGE), "channels differ"),
        (lambda raw: write_tiff(raw / "gt/b7.tif", MASK[1:]), r"images/b7.tif: its mask gt/b7.tif: it is 50 x 39"),
        (lambda raw: (raw / "gt/b7.tif").unlink(), r"images/b7.tif: .*no mask named b7 in the gt"),
        (lambda raw: (raw / "images/b7.tif").unlink(), r"gt/b7.tif: .*no image named b7"),
        (lambda raw: cut(raw / "images/b7.tif", 3000), "cut short"),
        (lambda raw: cut(raw / "images/b7.tif", 20), "cut short"),
        (lambda raw: write_tiff(raw / "images/b7.tif", IMAGE[..., :1]), "1 bands"),
        (lambda raw: put(raw / "gt/b7.tif", encoded(palette([255, 0, 0, 0, 0, 0]), "TIFF")), "shows 1 as black"),
        (lambda raw: put(raw / "gt/b7.tif", encoded(palette([255, 0, 0, 0, 0, 0]), "PNG")), "shows 1 as black"),
        (lambda raw: tifffile.imwrite(raw / "images/b7.tif", np.stack([MASK] * 6)), "several full-size pages"),
    ],
    ids=range(11),
)
def test_bad_tiles(spoil, words, raw, out):
    for name in ("a7", "b7", "c7"):
        write_pair(raw, name, IMAGE, MASK)
    spoil(raw)
    with pytest.raises(DataError, match=words) as caught:
        run(raw, patch=32)
    assert len(caught.value.problems) == 1
    assert run(raw, patch=32, on_error="skip").splits["train"].tally.skipped["tiles"] == 1
    assert sorted(stitched(out, "mask")) == ["a7", "c7"]


@pytest.mark.parametrize(
    ("val_tiles", "expected"),
    [
        (None, ["austin1", "austin5", "tyrol-w2"]),
        ("cerebras", ["austin10", "tyrol-w22"]),
        ("austin6.tif, tyrol-w2", ["austin6", "tyrol-w2"]),
        (["austin15"], ["austin15"]),
        ("list.txt", ["austin1", "austin10"]),
    ],
)
def test_validation_takes_whole_tiles(val_tiles, expected, raw, tmp_path, monkeypatch):
    every = ["austin1", "austin5", "austin6", "austin10", "austin15", "tyrol-w2", "tyrol-w22"]
    for name in every:
        write_pair(raw / "AerialImageDataset/train", name, IMAGE[:4, :4], MASK[:4, :4])
    put(tmp_path / "list.txt", "austin10\r\nAustin1\r\n".encode("utf-8-sig"))
    monkeypatch.chdir(tmp_path)
    manifest = run(raw, patch=4, val_tiles=val_tiles)
    assert (names(manifest, "val"), names(manifest, "train")) == (expected, [n for n in every if n not in expected])


def test_a_val_folder_is_kept_and_no_val_is_a_warning(raw, caplog):
    write_pair(raw / "train", "a9", IMAGE, MASK)
    assert (list(run(raw, patch=32).splits), "No tile falls" in caplog.text) == (["train"], True)
    with pytest.raises(UsageError, match="a8"):
        run(raw, val_tiles="a8")
    write_pair(raw / "train", "a1", IMAGE, MASK)
    write_pair(raw / "val", "b9", IMAGE, MASK)
    manifest = run(raw, patch=32)
    assert (names(manifest, "train"), names(manifest, "val")) == (["a1", "a9"], ["b9"])


def test_the_zip_and_gis_clutter_give_the_same_bytes(raw, tmp_path):
    tiles.draw(raw / "AerialImageDataset")
    convert("inria", raw, tmp_path / "a", workers=1, patch=32)
    for name in ("austin6.tif.aux.xml", "austin6.tif.ovr", "austin6.tfw", "._austin6.tif"):
        put(raw / "AerialImageDataset/train/images" / name, b"junk")
    zip_folder(raw, ".", tmp_path / "zipped/NEW2-AerialImageDataset.zip")
    manifest = convert("inria", tmp_path / "zipped", tmp_path / "b", workers=1, patch=32)
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")
    assert manifest.splits["test"].schema.names == ("image", "tile", "offset")


def test_each_tile_is_decoded_once(raw, monkeypatch):
    decoded, decode = [], loading.decode_tile
    monkeypatch.setattr(loading, "decode_tile", lambda data, bits: decoded.append(data) or decode(data))
    manifest = run(tiles.draw(raw), patch=8, shards={"train": 16})
    assert len(decoded) == len(set(decoded)) == 4 < manifest.splits["train"].records


def test_resizing_and_cropping_follow_pillow(raw, out):
    write_pair(raw, "t9", IMAGE, MASK)
    run(raw, resize="64x30")
    record = open_split(out)[0]
    np.testing.assert_array_equal(record["image"], Image.fromarray(IMAGE).resize((64, 30), Image.Resampling.BICUBIC))
    np.testing.assert_array_equal(record["mask"], Image.fromarray(MASK).resize((64, 30), Image.Resampling.NEAREST))
    assert stitched(out, "mask")["t9"].shape == MASK.shape
    run(raw, crop=21)
    np.testing.assert_equal(
        open_split(out)[0], {"image": IMAGE[9:30, 14:35], "mask": MASK[9:30, 14:35], "tile": b"t9", "offset": [9, 14]}
    )
    with pytest.raises(DataError, match="smaller than the crop"):
        run(raw, crop=41)


@pytest.mark.parametrize(
    "options", [{"stride": 513}, {"patch": 0}, {"whole": True, "patch": 9}, {"resize": "big"}, {"crop": 3, "resize": 3}]
)
def test_wrong_options(options, raw):
    with pytest.raises(UsageError):
        run(raw, **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tensorflow_reads_lossless_patches(tf, dtype, raw, out):
    image, mask = random_tile(2, dtype=dtype)
    write_pair(raw, "t9", image, mask)
    run(raw, patch=32, format="tfrecord")
    found = tf_records(tf, out.glob("train-*"))
    assert sorted(record["image/offset"][1] for record in found) == [[0, 0], [0, 18], [8, 0], [8, 18]]
    for record in found:
        y, x = record["image/offset"][1]
        window = np.s_[y : y + 32, x : x + 32]
        np.testing.assert_array_equal(tf.io.decode_png(record["image/encoded"][1][0], dtype=dtype), image[window])
        np.testing.assert_array_equal(
            tf.io.decode_png(record["image/segmentation/class/encoded"][1][0])[..., 0], mask[window]
        )


def test_dali_reads_one_patch_of_a_stack(dali, raw, out):
    write_pair(raw / "test", "t9", IMAGE)
    run(raw, patch=32, shards=2)

    def graph():
        lists = {"file_root": str(out), "file_list": str(out / "index/test/image.txt")}
        return dali.fn.readers.numpy(**lists, roi_start=[1], roi_shape=[1], roi_axes=[0], name="reader")

    np.testing.assert_array_equal([row[0][0] for row in run_dali(dali, graph)], [IMAGE[:32, 18:], IMAGE[8:, 18:]])


def test_a_folder_of_no_known_split_is_not_trained_on(raw):
    for folder in ("train", "eval"):
        write_pair(raw / folder, f"{folder}9", IMAGE, MASK)
    with pytest.raises(DataError, match=r"unclear which split.*eval/"):
        run(raw)
