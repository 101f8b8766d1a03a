"""Reading tiles: TIFF and PNG with every band and bit that they have, and any other format as 8-bit RGB."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import numpy as np
import tifffile

from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg, tiffs
from dataprep.core.imaging.decoding import decode_strictly, outline, unusual_samples
from dataprep.core.imaging.depths import PNG_CHANNELS, PNG_MAGIC, deep_samples, jpeg2000_header
from dataprep.core.imaging.geotiff import Georeference, read_georeference, read_nodata
from dataprep.core.imaging.pixels import TIFF_MAGIC, check_pixel_count, opened_image
from dataprep.core.imaging.samples import samples_to_rgb
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.raw.blobs import Blob


class RasterHeader(NamedTuple):
    """Of the pixels that `decode_tile` gives. `orientation` is the file's tag, which is never applied."""

    height: int
    width: int
    channels: int
    dtype: str
    georeference: Georeference
    nodata: float | None = None
    orientation: int = 1

    @property
    def nbytes(self) -> int:
        return self.height * self.width * self.channels * np.dtype(self.dtype).itemsize


def read_header(blob: Blob) -> RasterHeader:
    with blob.open() as file:
        is_tiff = file.read(4).startswith(TIFF_MAGIC)
        file.seek(0)
        if is_tiff:
            with only_page(file) as page:
                return _tiff_header(page)
        data = file.read()
    if jpeg.is_jpeg(data) and (header := jpeg.read_header(data)) and header.width and header.height:
        check_pixel_count(header.width, header.height)
        orientation = header.exif_tags[0].value if header.exif_tags else 1
        return RasterHeader(header.height, header.width, 3, "uint8", {}, None, orientation)
    (width, height), orientation, _ = outline(data)
    if not data.startswith(PNG_MAGIC):
        return RasterHeader(height, width, 3, "uint8", {}, None, orientation)
    dtype = f"uint{max(8, data[24])}"
    return RasterHeader(height, width, PNG_CHANNELS[data[25]], dtype, {}, png_nodata(data), orientation)


def decode_tile(data: bytes, bits: int | None = None) -> tuple[Array, list[Note]]:
    """H, W, C. `bits` is for 16-bit files that become 8-bit RGB."""
    if data.startswith(TIFF_MAGIC):
        with only_page(io.BytesIO(data)) as page:
            return tiff_pixels(page, data, bits)
    if data.startswith(PNG_MAGIC):
        if samples := deep_samples(data):
            return samples.values, []
        with opened_image(data) as image:
            return np.atleast_3d(np.asarray(image.convert({"P": "RGB", "1": "L"}.get(image.mode, image.mode)))), []
    if samples := unusual_samples(data):
        pixels, notes = samples_to_rgb(samples, bits)
        bands, depth = samples.values.shape[2], samples.bits
    else:
        pixels, notes = decode_strictly(data)
        bands, depth = header.channels if (header := jpeg2000_header(data)) else 3, 8
    if bands > 3 or depth > 8:
        notes.append(Note("reduced", f"{bands} x {depth} bits are stored as 8-bit RGB; a TIFF would keep them all"))
    return pixels, notes


def tiff_pixels(page: tifffile.TiffPage, data: bytes, bits: int | None = None) -> tuple[Array, list[Note]]:
    model = tiffs.foreign_model(page)
    if _becomes_rgb(page):
        pixels, notes = samples_to_rgb(tiffs.page_samples(page, data), bits)
        return pixels, [*notes, Note("colour-model", f"{model} converted to RGB")] if model else notes
    values = tiffs.stored_values(page, data)
    if (white := _white_of_inverted(page)) is None:
        return values, []
    inverted = np.dstack([white - values[..., :1], values[..., 1:]])
    return inverted, [Note("colour-model", f"{model} inverted, so that 0 is black")]


def png_nodata(data: bytes) -> float | None:
    """GDAL writes it as a gray PNG's transparent value."""
    with opened_image(data) as image:
        return image.info.get("transparency") if data[25] == 0 and data[24] >= 8 else None


@contextmanager
def only_page(file: BinaryIO) -> Iterator[tifffile.TiffPage]:
    """Later pages must be overviews."""
    with tiffs.first_page(file) as page:
        tiffs.require_convertible(page)
        if any(other.shape == page.shape and not getattr(other, "subfiletype", 0) for other in page.parent.pages[1:2]):
            raise BadItemError("several-pages", "the TIFF has several full-size pages; save its bands in one")
        yield page


def _becomes_rgb(page: tifffile.TiffPage) -> bool:
    return tiffs.palette_of(page) is not None or tiffs.foreign_model(page) not in (None, "MinIsWhite")


def _white_of_inverted(page: tifffile.TiffPage) -> int | None:
    is_inverted = tiffs.foreign_model(page) == "MinIsWhite" and page.samplesperpixel <= 2
    return (1 << page.bitspersample) - 1 if is_inverted else None


def _tiff_header(page: tifffile.TiffPage) -> RasterHeader:
    size, orientation = (page.imagelength, page.imagewidth), tiffs.orientation_of(page)
    if _becomes_rgb(page):
        return RasterHeader(*size, 3, "uint8", read_georeference(page), None, orientation)
    nodata, white = read_nodata(page), _white_of_inverted(page)
    if nodata is not None and white is not None:
        nodata = white - nodata
    dtype = "uint8" if page.dtype == np.bool_ else np.dtype(page.dtype).name
    return RasterHeader(*size, page.samplesperpixel, dtype, read_georeference(page), nodata, orientation)
