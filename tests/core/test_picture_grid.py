"""Pictures of known colours in every form, through each layout and its audit."""

import io
import json
import re

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from dataprep.converters import convert
from dataprep.core import DataError, UsageError, read_ledger
from dataprep.core.errors import BadItemError
from dataprep.core.imaging import decoding
from dataprep.core.imaging.images import ImagePolicy, decode_image, prepare_image
from dataprep.readers import open_split
from dataprep.verifiers import verify
from dataprep.verifiers.source import decoders
from tests.support import grid
from tests.support.files import put
from tests.support.pictures import decoded, encoded

GRID = grid.grid()
LOSSY = re.compile(r" (10|12|16)\b|^jpeg2000 (gray\+alpha|rgba)")
SUFFIXES = {"tiff": "tif", "jpeg": "jpg", "jpeg2000": "jp2"}


def file_name(name):
    container = name.split()[0]
    return f"{name.replace(' ', '_')}.{'pbm' if 'bitmap' in name else SUFFIXES.get(container, container)}"


def wrong_colours(pictures):
    """Lab has 8 bits for a and b, which is coarse. Anything else is within the rounding of a JPEG."""
    assert pictures.keys() == set(map(file_name, GRID))
    errors = {name: np.abs(grid.middles(pictures[file_name(name)]) - case.shown).max() for name, case in GRID.items()}
    return {name: error for name, error in errors.items() if error > (6 if " lab " in name else 4)}


def by_file(out, field, split="train"):
    pairs = zip(read_ledger(out, split), open_split(out, split), strict=True)
    return {entry.source.rpartition("/")[2]: record[field] for entry, record in pairs}


def write_classes(raw, files):
    for number, (name, data) in enumerate(files.items()):
        put(raw / f"train/{'ab'[number % 2]}/{name}", data)
    return raw


def write_coco(raw, files):
    images = [{"id": k, "file_name": name, "width": 48, "height": 32} for k, name in enumerate(files, 1)]
    objects = [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [4, 4, 8, 8]}]
    document = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "a"}]}
    put(raw / "annotations/instances_train2017.json", json.dumps(document))
    for name, data in files.items():
        put(raw / "train2017" / name, data)
    return raw


WRITERS = {"imagenet": write_classes, "coco": write_coco}
FILES = {file_name(name): case.data for name, case in GRID.items()}


@pytest.mark.parametrize("dataset", WRITERS)
def test_photos(dataset, tmp_path, out):
    raw = WRITERS[dataset](tmp_path / "raw", FILES)
    convert(dataset, raw, out, workers=1, shards=1, strict=True)
    assert wrong_colours({name: decoded(data, "RGB") for name, data in by_file(out, "image/encoded").items()}) == {}
    assert verify(out, deep=True, against=raw, workers=1).faults == []


def test_tiles(tmp_path):
    """A TIFF or a PNG keeps its bands, and a split has one kind of them."""
    groups, pictures = {}, {}
    for name, case in GRID.items():
        is_gray = case.bands is None and name.split()[:2] in (["tiff", "white"], ["tiff", "fax"], ["png", "gray"])
        deep = name.endswith(("10", "12", "16")) and (is_gray or "ycbcr jpeg" in name)
        key = (1 if is_gray else 3, 1 + deep) if case.bands is None else (case.bands.shape[2], case.bands.itemsize)
        groups.setdefault(key, []).append(name)
    for key, names in groups.items():
        raw, out = tmp_path / f"raw{key}", tmp_path / f"out{key}"
        for name in names:
            put(raw / "test/images" / file_name(name), GRID[name].data)
        account = convert("inria", raw, out, workers=1, whole=True, shards=1).account
        # These are the forms of more than 8 bits, or with alpha, that keep no bands.
        lossy = [name for name in names if key == (3, 1) and GRID[name].bands is None and LOSSY.search(name)]
        assert [f"bits of {len(lossy)} images are lost" in each for each in account.objections()] == [True] * bool(
            lossy
        )
        assert verify(out, against=raw, workers=1).faults == []
        pictures |= by_file(out, "image", "test")
    for name, case in GRID.items():
        stored = pictures[file_name(name)]
        if case.bands is not None:
            np.testing.assert_array_equal(stored, case.bands, name, strict=True)
            pictures[file_name(name)] = grid.spread(case.shown)
        elif name.startswith(("tiff white", "tiff fax", "tiff ycbcr jpeg 12")):
            pictures[file_name(name)] = stored / (2 ** (1 if "fax" in name else int(name.split()[-1])) - 1) * 255
    assert wrong_colours(pictures) == {}


def test_the_audit_knows_the_colours():
    assert wrong_colours({name: decoders.shown(decoders.decode(data)) for name, data in FILES.items()}) == {}


def test_the_audit_catches_pillows_mistakes(tmp_path, out, monkeypatch):
    names = map(file_name, ["jpeg2000 rgb 16 jp2", "tiff rgb 16 planar", "jpeg2000 palette 8", "png rgb 8"])
    raw = write_classes(tmp_path / "raw", {name: FILES[name] for name in names})
    monkeypatch.setattr(decoding, "unusual_samples", lambda data: None)
    convert("imagenet", raw, out, workers=1)
    stored = by_file(out, "image/encoded")
    wrong = {name for name in stored if np.abs(grid.middles(decoded(stored[name])) - grid.COLOURS).max() > 32}
    faults = verify(out, against=raw, workers=1).faults
    assert {fault.problem.partition(":")[0].rpartition("/")[2] for fault in faults} == wrong


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations_of_unusual_tiffs(orientation):
    tag, expected = {274: [orientation]}, Image.fromarray(grid.at_depth(grid.COLOURS, 8))
    ycbcr = grid.at_depth(grid.YCBCR, 8)
    luma = ycbcr[..., 0].reshape(16, 2, 24, 2).transpose(0, 2, 1, 3).reshape(16, 24, 4)
    expected.getexif()[0x0112] = orientation
    for data in (
        grid.bare_tiff([grid.at_depth(grid.COLOURS, 16).tobytes()], 3, 16, 2, tag),
        grid.bare_tiff([np.dstack([luma, ycbcr[::2, ::2, 1:]]).tobytes()], 3, 8, 6, tag),
    ):
        np.testing.assert_allclose(decode_image(data, ImagePolicy())[0], expected, atol=3)
        np.testing.assert_allclose(decoders.shown(decoders.decode(data)), expected, atol=3)
        turned = decode_image(data, ImagePolicy(apply_exif=True))[0]
        np.testing.assert_allclose(turned, ImageOps.exif_transpose(expected), atol=3)


@pytest.mark.parametrize(
    "name",
    ["jpeg gray 8 lossless", "jpeg rgb 16 lossless", "jpeg rgb 12", "png rgb 16", "pnm rgb 16", "jpeg2000 rgb 16 jp2"],
)
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_cut_files_are_refused(name, ending):
    data = GRID[name].data
    with pytest.raises(BadItemError):
        prepare_image(data[: len(data) * 9 // 10 - 12] + ending, ImagePolicy())


@pytest.mark.parametrize("dataset", WRITERS)
def test_narrow_values_in_16_bits(dataset, tmp_path, out):
    narrow = grid.at_depth(grid.COLOURS, 10)
    files = {"a.png": grid.png(narrow, 16, 2), "b.tif": grid.tiff(narrow, "rgb"), "c.png": GRID["png rgb 8"].data}
    raw = WRITERS[dataset](tmp_path / "raw", files)
    manifest = convert(dataset, raw, out, workers=1)
    [warning] = manifest.warnings
    assert ("2 images" in warning, "--bits" in warning, "bits" in manifest.options) == (True, True, False)
    assert convert(dataset, raw, out, workers=1, overwrite=True, bits=16).warnings == ()
    assert convert(dataset, raw, out, workers=1, overwrite=True, bits=10).warnings == ()
    for data in by_file(out, "image/encoded").values():
        np.testing.assert_allclose(grid.middles(decoded(data)), grid.COLOURS, atol=2)
    assert verify(out, against=raw, workers=1).faults == []
    with pytest.raises(DataError, match=r"a\.png: it has the value 1,023, which needs --bits 10"):
        convert(dataset, raw, out, workers=1, overwrite=True, bits=9)
    with pytest.raises(UsageError, match="bits"):
        convert(dataset, raw, out, workers=1, bits=17)


def test_a_tiff_whose_one_tile_is_far_larger_than_itself():
    data = bytearray(grid.tiff(grid.at_depth(grid.COLOURS, 16), "rgb", tile=(48, 48), compression="zlib"))
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        for name in ("TileWidth", "TileLength"):
            at = file.pages.first.tags[name].valueoffset
            data[at : at + 2] = (60_000).to_bytes(2, "little")
    with pytest.raises(BadItemError, match="limit"):
        prepare_image(bytes(data), ImagePolicy())


@pytest.mark.parametrize(("bits", "dtype"), [(14, np.uint16), (15, np.int16)])
def test_dim_16_bit_files(bits, dtype, tmp_path, out):
    data = grid.tiff(grid.at_depth(grid.GRAYS, bits).astype(dtype), "minisblack")
    raw = write_classes(tmp_path / "raw", {"a.tif": data, "b.png": GRID["png rgb 16"].data})
    [warning] = convert("imagenet", raw, out, workers=1).warnings
    assert "1 image fill" in warning
    pixels = decode_image(data, ImagePolicy(bits=bits))[0]
    np.testing.assert_allclose(grid.middles(pixels), grid.GRAYS.repeat(3, 2), atol=1)


def test_drawings_that_only_their_alpha_shows(tmp_path, out):
    alpha = grid.at_depth(grid.GRAYS, 8)
    black = np.dstack([alpha * 0] * 3 + [alpha])
    blank = {
        "rgba.png": grid.png(black, 8, 6),
        "deep.png": grid.png(black[..., 2:].astype(np.uint16) * 257, 16, 4),
        "palette.png": encoded(Image.fromarray(black).quantize(4), "PNG"),
        "planes.tif": grid.tiff(black, "rgb", planar=True, extrasamples=[1]),
        "lossy.webp": encoded(Image.fromarray(black), "WEBP"),
    }
    sound = {"opaque.png": grid.png(np.dstack([black[..., :3], alpha | 255]), 8, 6), "c.png": GRID["png rgba 8"].data}
    [warning] = convert("imagenet", write_classes(tmp_path / "raw", blank | sound), out, workers=1).warnings
    assert "leaves 5 images blank" in warning
    named = [entry for entry in read_ledger(out, "train") if entry.repairs[-1].reason == "blank-without-alpha"]
    assert {entry.source.rpartition("/")[2] for entry in named} == blank.keys()
