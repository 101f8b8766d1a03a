"""What masks mean, where they lie, and what is said of them."""

import os
import resource

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert, plan_conversion, reshard
from dataprep.converters.sources.inria import mask_values, source
from dataprep.core import DataError, OutputError, UsageError, read_ledger
from dataprep.readers import InriaReader, open_split
from dataprep.reports import summarize
from dataprep.verifiers import verify
from tests.support import grid, tiles
from tests.support.files import dataprep, put, zip_folder
from tests.support.pictures import encoded
from tests.support.tiles import GEO_TAGS, random_tile, write_pair

IMAGE, MASK = random_tile(0)
GAP = np.zeros(MASK.shape, bool)
GAP[:8, 10:30] = True
WITH_GAP, ONLY_GAP = np.where(GAP, np.uint8(255), MASK), GAP * np.uint8(255)


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


def run(raw, **options):
    options = {"whole": "patch" not in options, "val_tiles": "none"} | options
    return convert("inria", raw, raw.with_name("out"), workers=1, overwrite=True, **options)


def tiff(values, nodata=None, tags=(), model="minisblack"):
    declared = [] if nodata is None else [(42113, "s", 0, str(nodata), True)]
    return grid.tiff(np.atleast_3d(values), model, extratags=[*tags, *declared])


def paletted(indexes, colours):
    image = Image.fromarray(indexes).convert("P")
    image.putpalette(colours)
    return encoded(image, "PNG")


def write(raw, *masks):
    for name, mask in zip("abc", masks, strict=False):
        write_pair(raw, name, IMAGE)
        put(raw / f"gt/{name}.tif", mask)
    return raw


def stored_masks(out):
    return [record["mask"] for record in sorted(open_split(out), key=lambda record: record["tile"])]


def assert_proved(out, raw):
    report = verify(out, deep=True, against=raw, workers=1)
    assert [finding for finding in report.findings if finding.check != "duplicate"] == []


FLOATS = np.where(GAP, np.float32("nan"), MASK)
LOWEST = np.where(GAP, np.finfo(np.float32).min, MASK)
BILEVEL = encoded(Image.fromarray(MASK > 0), "PNG")
CONVENTIONS = {
    "nodata": ([tiff(MASK, 255), tiff(ONLY_GAP, 255)], [MASK, ONLY_GAP], "255 is nodata, as declared by 2 masks"),
    "declared by another": ([tiff(MASK, 255), tiff(WITH_GAP)], [MASK, WITH_GAP], "255 is nodata"),
    "negative": ([tiff(np.where(GAP, -9999, MASK * np.int16(255)), -9999)], [WITH_GAP], "255 a building; -9999"),
    "nan": ([tiff(FLOATS)], [WITH_GAP], "nan is nodata"),
    "lowest float": ([tiff(LOWEST, "-3.40282e+38")], [WITH_GAP], "is nodata"),
    "png": ([encoded(Image.fromarray(WITH_GAP), "PNG", transparency=255)], [WITH_GAP], "255 is nodata"),
    "0 declared": ([tiff(MASK * 255, 0)], [MASK], "although these declare it nodata: gt/a.tif"),
    "white is 0": ([tiff(MASK, model="miniswhite")], [MASK], "show it as white"),
    "declared and absent": ([tiff(MASK, 255)], [MASK], None),
    "1 bit beside 255": ([BILEVEL, tiff(MASK * 255)], [MASK, MASK], None),
    "1 bit beside nodata": ([BILEVEL, tiff(WITH_GAP, 255)], [MASK, WITH_GAP], "255 is nodata"),
    "blank on white": ([paletted(m, [255] * 4 + [0, 0]) for m in (MASK, 0 * MASK)], [MASK, 0 * MASK], None),
    "16-bit pgm": ([b"P5 50 40 65535\n" + MASK.astype(">u2").tobytes()], [MASK], None),
    "16-bit jpeg 2000": ([encoded(Image.fromarray(MASK.astype(np.uint16)), "JPEG2000")], [MASK], None),
}


@pytest.mark.parametrize("case", CONVENTIONS)
def test_one_convention_is_decided_from_all_masks(case, raw, out):
    masks, expected, words = CONVENTIONS[case]
    manifest = run(write(raw, *masks))
    np.testing.assert_array_equal(stored_masks(out), expected)
    assert [(words in guess.statement, guess.flag) for guess in manifest.assumed] == [(True, "--mask-values")] * bool(
        words
    )
    statistics, counts = manifest.splits["train"].statistics["mask"], np.bincount(np.ravel(expected), minlength=256)
    assert (statistics.classes, statistics.nodata) == ({0: counts[0], 1: counts[1]}, counts[255])
    assert_proved(out, raw)


@pytest.mark.parametrize(
    ("masks", "words", "option", "expected"),
    [
        ([tiff(MASK), tiff(ONLY_GAP)], "1 is in gt/a.tif, and 255 in gt/b.tif", "building=1+255", [MASK, GAP]),
        ([tiff(WITH_GAP)], "which value is a building", "building=1, nodata=255", [WITH_GAP]),
        ([tiff(MASK * 255, 255)], "no other value could be", "building=255", [MASK]),
        ([tiff(MASK, 255), tiff(ONLY_GAP)], "only mark in gt/b.tif", "nodata=255,building=1", [MASK, ONLY_GAP]),
        (
            [paletted(MASK, [0, 0, 0, 9, 0, 0]), paletted(0 * MASK, [9, 0, 0])],
            "palettes differ",
            "building=1",
            [MASK, 0 * MASK],
        ),
        ([tiff(MASK + 1)], "values 1, 2.*--mask-values", "background=1,building=2", [MASK]),
        ([paletted(1 - MASK, [9, 0, 0, 0, 0, 0])], "shows 1 as black", "background=1,building=0", [MASK]),
    ],
    ids=range(7),
)
def test_conflicts_stop_until_the_values_are_given(masks, words, option, expected, raw, out):
    with pytest.raises(DataError, match=words):
        run(write(raw, *masks))
    run(raw, mask_values=option, strict=True)
    np.testing.assert_array_equal(stored_masks(out), expected)
    assert_proved(out, raw)


def test_the_masks_of_other_splits_are_evidence(raw):
    write(raw / "train", tiff(MASK))
    write(raw / "val", tiff(ONLY_GAP))
    with pytest.raises(DataError, match="which value is a building"):
        plan_conversion("inria", raw, workers=1, splits="val")


@pytest.mark.parametrize("option", ["1", "building=x", "nodata=255", "building=1,nodata=1", "roof=1", ""])
def test_wrong_mask_values(option, raw):
    with pytest.raises(UsageError, match="mask_values"):
        run(raw, mask_values=option)


@pytest.mark.parametrize(
    ("nodata", "words"), [(255, "its mask is not that of images/b"), (None, "all stored as building")]
)
def test_the_audit_catches_a_convention_per_file(nodata, words, raw, out, monkeypatch):
    monkeypatch.setattr(source, "decide", lambda *_: mask_values.MaskValues(building=("1", "255")))
    run(write(raw, tiff(MASK, nodata), tiff(ONLY_GAP, nodata)))
    assert words in str(verify(out, against=raw, workers=1).faults)


def test_the_audit_catches_buildings_taken_for_nodata(raw, out, monkeypatch):
    monkeypatch.setattr(source, "decide", lambda *_: mask_values.MaskValues(building=("1",), nodata=("255",)))
    run(write(raw, tiff(MASK * 255)))
    assert "no mask declares it" in str(verify(out, against=raw, workers=1).faults)


@pytest.mark.parametrize("options", [{"patch": 32}, {"patch": 32, "format": "tfrecord"}, {}], ids=str)
def test_the_reader_marks_what_is_known(options, raw, out, tmp_path, torch):
    """The image shows its own mask, so that all three can be followed through crops and turns."""
    for name in "abcdefgh":
        write_pair(raw, name, np.dstack([WITH_GAP] * 3))
        put(raw / f"gt/{name}.tif", tiff(WITH_GAP, 255))
    run(raw, **options)
    reshard(out, tmp_path / "new", workers=1, shards=2)
    for training in (True, False):
        keywords = {"normalize": None, "brightness": 0, "workers": 0, "output": "numpy", "training": training}
        for batch in InriaReader(tmp_path / "new", batch_size=4, crop=(options and 30) or None, **keywords):
            shown = batch["image"][:, :1]
            np.testing.assert_array_equal(batch["known"], shown != 255, strict=True)
            np.testing.assert_array_equal(batch["mask"], shown == 1)


@pytest.mark.parametrize("options", [{"patch": 32}, {}, {"resize": "70x60", "whole": False}], ids=str)
def test_nodata_and_nan_are_not_measured(options, raw, out):
    heights = np.where(GAP, np.float32(-9999), np.float32(816))
    heights[30, 30] = np.nan
    put(write(raw, tiff(MASK)) / "images/a.tif", tiff(heights, -9999))
    manifest = run(raw, **options)
    found = manifest.splits["train"].statistics["image"]
    np.testing.assert_allclose([found.mean, found.min, found.max], 816, rtol=1e-6)
    assert "declares -9999 nodata" in str([entry.repairs for entry in read_ledger(out, "train")])
    if "resize" not in options:
        assert "mean 816; deviation 0; not counting 160 nodata and 1 NaN" in summarize(manifest)
    assert_proved(out, raw)


def moved(east=0.0, scale=0.3, system=26914, raster_type=1):
    keys = (1, 1, 0, 2, 1025, 0, 1, raster_type, 3072, 0, 1, system)
    ties = (0, 0, 0, 617100.0 + east, 3344400.5, 0)
    return [(33550, "d", 3, (scale, scale, 0.0), True), (33922, "d", 6, ties, True), (34735, "H", 12, keys, True)]


def matrix(row_step):
    return [(34264, "d", 16, (0.3, 0, 0, 617100.0, 0, row_step, 0, 3344400.5, *[0] * 7, 1), True)]


@pytest.mark.parametrize(
    ("tags", "words"),
    [
        (moved(east=3), "10.0 pixels away"),
        (moved(scale=0.6), "50.0 pixels away"),
        (moved(system=26915), "EPSG:26915, not EPSG:26914"),
        (matrix(0.3), "80.0 pixels away"),
        (moved(east=0.2, raster_type=2), None),
        (moved(east=0.001, scale=0.3000001, system=32767), None),
        (matrix(-0.3), None),
        (GEO_TAGS[2:], None),
    ],
    ids=range(8),
)
def test_a_mask_on_another_grid(tags, words, raw):
    write(raw, tiff(MASK), tiff(MASK, tags=tags))
    if words:
        with pytest.raises(DataError, match=f"images/b.tif: its mask gt/b.tif: its georeference .*{words}"):
            run(raw)
    assert run(raw, on_error="skip").splits["train"].records == (1 if words else 2)


@pytest.mark.parametrize(
    ("mask", "words"), [(0 * MASK, "no building pixel"), (0 * MASK + 1, "no background pixel"), (1 - MASK, "inverted")]
)
def test_masks_that_cannot_be_meant(mask, words, raw):
    [warning] = run(write(raw, tiff(mask * 255))).warnings
    assert words in warning


def test_inverted_masks_are_put_right_by_the_flag(raw, out):
    run(
        write(raw, tiff(255 - MASK * 255), encoded(Image.fromarray(MASK == 0), "PNG")),
        mask_values="background=255,building=0",
        strict=True,
    )
    np.testing.assert_array_equal(stored_masks(out), [MASK, MASK])
    assert_proved(out, raw)


def test_one_inverted_mask_among_others(raw):
    mask = np.zeros((800, 800), np.uint8)
    mask[:80] = 1
    for name in "abc":
        write_pair(raw, name, mask, 1 - mask if name == "b" else mask)
    [warning] = run(raw, patch=800).warnings
    assert "may be inverted: b." in warning


def test_rotation_tags_and_bands_that_differ(raw):
    put(raw / "train/images/a.jpg", encoded(Image.fromarray(IMAGE), orientation=3))
    put(raw / "train/gt/a.tif", tiff(MASK))
    write_pair(raw / "test", "b", IMAGE[..., :1])
    turned, bands = run(raw).warnings
    assert ("different rotation tags" in turned, "train has 3 of uint8, test has 1 of uint8" in bands) == (True, True)


@pytest.mark.parametrize(("city", "is_guess"), [("img", True), ("austin", False)])
def test_the_customary_hold_out_is_a_guess_for_other_cities(city, is_guess, raw):
    for number in range(1, 7):
        write_pair(raw, f"{city}{number}", IMAGE, MASK)
    guesses = plan_conversion("inria", raw, workers=1).assumed
    assert [("5 of 6: img1" in guess.statement, guess.flag) for guess in guesses] == [(True, "--val-tiles")] * is_guess
    plan_conversion("inria", raw, workers=1, val_tiles="customary", strict=True)


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_one_split_with_a_list_of_tiles_passes_strict(split, raw, out):
    listed = put(tiles.draw(raw) / "held.txt", "austin6\n")
    [unused] = run(raw, val_tiles=listed, splits=split, strict=True).unused
    assert (unused.count, unused.asked) == ({"train": 3, "val": 5, "test": 6}[split], True)
    assert verify(out, against=raw, workers=1).faults == []


def test_the_audit_takes_its_own_inventory(raw, out):
    put(tiles.draw(raw) / "train/overview.png", BILEVEL)
    assert run(raw).unused[0].names == ("train/overview.png",)
    assert_proved(out, raw)
    put(raw / "train/gt/austin7.tif", tiff(MASK))
    assert "this mask is neither in the shards" in str(verify(out, against=raw, workers=1).faults)


def test_the_real_sample_needs_no_guess(samples, out):
    convert("inria", samples / "inria", out, workers=1, val_tiles="none", strict=True)


def declaring(side):
    """A tiny TIFF that claims to be a square of this side."""
    tags = {256: [side], 257: [side], 278: [side], 259: [8]}
    return grid.bare_tiff([b"x\x9c" + bytes(50)], 1, 8, 1, tags)


def test_huge_declared_rasters_are_refused_at_once(raw, out):
    write(raw, tiff(MASK), declaring(60_000), declaring(60_000))
    put(raw / "images/b.tif", declaring(60_000))
    put(raw / "images/d.tif", grid.bare_tiff([bytes(9)], 3, 16, 2, {256: [65_535], 257: [65_535], 278: [65_535]}))
    put(raw / "images/e.png", grid.png(np.zeros((1, 1, 4)), 16, 6, size=(13_000, 13_000)))
    for name in "de":
        put(raw / f"gt/{name}.tif", tiff(MASK))
    result = dataprep(
        "convert",
        "inria",
        raw,
        out,
        "--workers",
        1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (3 << 30,) * 2),
    )
    assert (result.returncode, result.stderr.count("over the limit")) == (1, 3)
    assert "gt/c.tif: it is 60000 x 60000" in result.stderr


# Every process of the run loads this, and then really crashes on a TIFF that is 41 pixels wide.
CRASHING = """
import ctypes, os
from dataprep.core.imaging import tiffs
name, bands = os.environ["CRASH"].split()
sound = getattr(tiffs, name)
is_poison = lambda page: (page.imagewidth, page.samplesperpixel) == (41, int(bands))
setattr(tiffs, name, lambda page, *rest: ctypes.string_at(0) if is_poison(page) else sound(page, *rest))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("crash", "form"),
    [
        ("require_convertible 3", "--patch=32"),
        ("stored_values 3", "--patch=32"),
        ("stored_values 1", "--patch=32"),
        ("stored_values 3", "--whole"),
    ],
)
def test_a_crash_names_the_tile(crash, form, raw, out, tmp_path):
    write_pair(raw, "a", IMAGE, MASK)
    write_pair(raw, "b", IMAGE[:, :41], MASK[:, :41])
    site = put(tmp_path / "site/sitecustomize.py", CRASHING).parent
    paths = os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))
    environment = os.environ | {"PYTHONPATH": paths, "CRASH": crash, "DATAPREP_IN_PROCESS": ""}
    command = ("convert", "inria", raw, out, "--workers", 1, form)
    result = dataprep(*command, env=environment)
    assert (result.returncode, "images/b.tif: reading it crashes the process" in result.stderr) == (1, True)
    assert dataprep(*command, "--on-error", "skip", env=environment).returncode == 0
    assert {record["tile"] for record in open_split(out)} == {b"a"}


def aux(*nodata, more=""):
    bands = "".join(f"<PAMRasterBand><NoDataValue>{value}</NoDataValue></PAMRasterBand>" for value in nodata)
    return f"<PAMDataset>{more}{bands}</PAMDataset>"


@pytest.mark.parametrize("zipped", [False, True])
def test_a_masks_nodata_in_a_sidecar(zipped, raw, out):
    write(raw, tiff(WITH_GAP), tiff(ONLY_GAP))
    for name in "ab":
        put(raw / f"gt/{name}.tif.aux.xml", aux("2.55000000000000E+02"))
    if zipped:
        zip_folder(raw, ".", (raw := raw.with_name("zipped")) / "all.zip")
    manifest = run(raw)
    assert (["255 is nodata" in each.statement for each in manifest.assumed], manifest.unused) == ([True], ())
    np.testing.assert_equal(stored_masks(out), [WITH_GAP, ONLY_GAP])
    assert_proved(out, raw)


def test_a_tiles_nodata_in_a_sidecar(raw, out):
    write_pair(raw, "a", np.where(GAP[..., None], np.int16(-9999), IMAGE), MASK)
    put(raw / "images/a.tif.aux.xml", aux(-9999, -9999, -9999))
    np.testing.assert_allclose(run(raw).splits["train"].statistics["image"].mean, IMAGE[~GAP].mean(0))
    assert_proved(out, raw)
    put(raw / "images/a.tif.aux.xml", aux(0))
    with pytest.raises(OutputError, match="have changed"):
        convert("inria", raw, out, workers=1, whole=True, val_tiles="none")


def world(east):
    """The tile's tags have its corner at 617100, 3344400.5, and a world file has the first pixel's centre."""
    return f"0.3\r\n0\r\n0\r\n-0.3\r\n{617100.15 + east}\r\n3344400.35\r\n"


@pytest.mark.parametrize("east", [0, 12])
@pytest.mark.parametrize("sidecar", ["a.tfw", "A.TFW", "a.wld", "a.pgw", "a.pngw", "a.tif.aux.xml"])
@pytest.mark.parametrize("is_tagged", [False, True])
def test_a_mask_that_a_sidecar_puts_on_another_grid(east, sidecar, is_tagged, raw, out):
    put(raw / "images/a.tif", grid.tiff(IMAGE, "rgb", extratags=GEO_TAGS if is_tagged else ()))
    put(raw / "images/a.tfw", world(99 if is_tagged else 0))
    put(raw / f"gt/a.{'png' if '.p' in sidecar else 'tif'}", BILEVEL if ".p" in sidecar else tiff(MASK))
    transform = f"<GeoTransform>{617100 + east}, 0.3, 0, 3344400.5, 0, -0.3</GeoTransform>"
    put(raw / "gt" / sidecar, aux(more=transform) if "aux" in sidecar else world(east))
    if east:
        with pytest.raises(DataError, match=r"a corner lies 40\.0 pixels away"):
            run(raw)
    else:
        run(raw, strict=True)
        assert_proved(out, raw)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tfw", "0.3\n0\n"),
        ("a.tif.aux.xml", aux(255)[:-9]),
        ("a.tif.aux.xml", aux(255, 7)),
        ("a.tif.aux.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "value.md">]>' + aux("&e;")),
    ],
)
def test_a_sidecar_that_cannot_be_read_is_a_warning(name, text, raw, out, monkeypatch):
    put(write(raw, tiff(MASK * 255)) / "gt" / name, text)
    monkeypatch.chdir(put(raw / "gt/value.md", "255").parent)
    [warning] = run(raw).warnings
    assert f"ignored: gt/{name}" in warning
    np.testing.assert_equal(stored_masks(out), [MASK])
    assert_proved(out, raw)


def test_lost_bands_and_bits_are_a_warning_and_not_proved(raw, out):
    put(raw / "images/a.jp2", imagecodecs.jpeg2k_encode(random_tile(0, channels=4, dtype=np.uint16)[0]))
    put(raw / "gt/a.tif", tiff(MASK))
    [warning] = run(raw).warnings
    assert "Bands or bits of 1 image are lost" in warning
    report = verify(out, against=raw, workers=1)
    assert any("beyond 8-bit RGB of 1 tile" in sentence for sentence in report.unchecked)
    assert "Apart from what this report names, every pixel" in str(report.proved)


@pytest.mark.parametrize("photometric", [0, 1])
def test_a_fax_mask_keeps_its_stored_bits(photometric, raw, out):
    data = encoded(Image.fromarray(MASK > 0), "TIFF", compression="group4")
    tag = b"\x06\x01\x03\0\x01\0\0\0"
    assert data.count(tag + b"\x01") == 1
    run(write(raw, data.replace(tag + b"\x01", tag + bytes([photometric]))))
    np.testing.assert_equal(stored_masks(out), [MASK])
    assert_proved(out, raw)
