"""TIFFs of several pages, as photos and as tiles."""

import io

import numpy as np
import pytest
import tifffile

from dataprep.converters import convert
from dataprep.converters.sources.segmentation import rasters
from dataprep.core import DataError
from dataprep.core.errors import BadItemError
from dataprep.core.imaging.images import ImagePolicy, decode_image
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.files import put
from tests.support.pictures import encoded, noise

PICTURE = np.asarray(noise(48, 32))
PLANES, SMALL = PICTURE.transpose(2, 0, 1), PICTURE[::4, ::4]


def tiff(*pages, **options):
    with tifffile.TiffWriter(buffer := io.BytesIO(), **options) as writer:
        for values, own in pages:
            writer.write(values, **own)
    return buffer.getvalue()


CHANNELS = {"metadata": {"axes": "CYX"}, "photometric": "minisblack"}
SOUND = {
    "overviews": tiff((PICTURE, {}), (PICTURE[::2, ::2], {"subfiletype": 1}), (SMALL, {"subfiletype": 1})),
    "overviews below": tiff((PICTURE, {"subifds": 1}), (SMALL, {"subfiletype": 1})),
    "a later thumbnail": tiff((PICTURE, {}), (SMALL, {})),
    "a mask": tiff((PICTURE, {}), (PLANES[0] > 9, {"subfiletype": 4, "photometric": "mask"})),
    "ImageJ's RGB": tiff((PICTURE, {}), imagej=True),
}
NO_PICTURE = {
    "ImageJ": tiff((PLANES, CHANNELS), imagej=True),
    "ImageJ with one header": tiff((PLANES, CHANNELS | {"truncate": True}), imagej=True),
    "OME": tiff((PLANES.astype(np.uint16), CHANNELS), ome=True),
    "a thumbnail": tiff((SMALL, {"subfiletype": 1}), (PICTURE, {})),
    "an unmarked thumbnail": tiff((SMALL, {}), (PICTURE, {})),
    "a thumbnail above": tiff((SMALL, {"subfiletype": 1, "subifds": 1}), (PICTURE, {})),
}
PAGES = {
    "marked as pages": tiff(*((plane, {"subfiletype": 2, "metadata": None}) for plane in PLANES)),
    "a document": tiff((PICTURE, {}), (PICTURE[:30], {})),
    "behind an overview": tiff((PICTURE, {}), (SMALL, {"subfiletype": 1}), (PICTURE, {})),
}


def as_tile(data, tmp_path):
    put(tmp_path / "raw/test/images/a.tif", data)
    return convert("inria", tmp_path / "raw", tmp_path / "out", workers=1, whole=True, strict=True)


@pytest.mark.parametrize("name", SOUND)
def test_overviews_and_masks_are_no_loss(name, tmp_path, out):
    pixels, notes = decode_image(SOUND[name], ImagePolicy())
    assert [note.reason for note in notes] == ["not-jpeg"]
    as_tile(SOUND[name], tmp_path)
    np.testing.assert_equal([pixels, open_split(out, "test")[0]["image"]], [PICTURE] * 2)
    assert verify(out, against=tmp_path / "raw", workers=1).findings == []


@pytest.mark.parametrize("name", NO_PICTURE | PAGES)
def test_a_tile_has_one_page(name, tmp_path):
    with pytest.raises(DataError, match=r"a\.tif: .*(several full-size pages|thumbnail)") as caught:
        as_tile((NO_PICTURE | PAGES)[name], tmp_path)
    assert "Known layouts" not in str(caught.value)


@pytest.mark.parametrize("name", NO_PICTURE)
def test_a_photo_is_never_one_channel_or_a_thumbnail(name):
    with pytest.raises(BadItemError, match="thumbnail" if "thumbnail" in name else "3 channels"):
        decode_image(NO_PICTURE[name], ImagePolicy())


def test_other_pages_of_a_photo_are_a_warning(tmp_path, out):
    for name, data in PAGES.items():
        put(tmp_path / f"raw/a/{name}.tif", data)
    put(tmp_path / "raw/b/x.jpg", encoded(noise(8, 8)))
    [warning] = convert("imagenet", tmp_path / "raw", out, workers=1).warnings
    assert "first page is stored of 3 images" in warning


def test_the_audit_counts_pages_by_itself(tmp_path, out, monkeypatch):
    monkeypatch.setattr(rasters, "has_more_pictures", lambda page: False)
    as_tile(PAGES["marked as pages"], tmp_path)
    [fault] = verify(out, against=tmp_path / "raw", workers=1).faults
    assert "only its first page" in fault.problem
