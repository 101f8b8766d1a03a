"""Reading tiles: TIFF and PNG with every band and bit that they have, and any other format as 8-bit RGB."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import numpy as np
import tifffile

from dataprep.converters.sources.segmentation.streaming import can_stream
from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg, tiffs
from dataprep.core.imaging.decoding import decode_strictly, outline, unusual_samples
from dataprep.core.imaging.depths import PNG_CHANNELS, PNG_MAGIC, deep_samples, jpeg2000_header, narrowed_bits
from dataprep.core.imaging.geotiff import Georeference, held_as, read_georeference, read_nodata
from dataprep.core.imaging.pixels import TIFF_MAGIC, check_pixel_count, opened_image
from dataprep.core.imaging.samples import REDUCED, samples_to_rgb
from dataprep.core.imaging.tiff_pages import has_more_pictures
from dataprep.core.limits import MAX_RASTER_BYTES, MAX_STREAMED_BYTES
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.raw.blobs import Blob


class RasterHeader(NamedTuple):
    """Of the pixels that `decode_tile` gives. `orientation` is the file's tag, which it does not apply.

    A raster that `streams` is read in blocks of rows. One that goes `to_rgb` has other channels in its file.
    """

    height: int
    width: int
    channels: int
    dtype: str
    georeference: Georeference
    nodata: float | None = None
    orientation: int = 1
    streams: bool = False
    to_rgb: bool = False

    @property
    def nbytes(self) -> int:
        return self.height * self.width * self.channels * np.dtype(self.dtype).itemsize


def read_header(blob: Blob, nodata: float | None = None, streams: bool = False, is_mask: bool = False) -> RasterHeader:
    """`nodata` is a sidecar's, which comes before the file's own."""
    with blob.open() as file:
        is_tiff = file.read(4).startswith(TIFF_MAGIC)
        file.seek(0)
        if is_tiff:
            with only_page(file, streams) as page:
                streams = streams and can_stream(page) and (is_mask or not _becomes_rgb(page))
                return _tiff_header(page, nodata)._replace(streams=streams)
        data = file.read()
    nodata = None if nodata is None else held_as(nodata, np.dtype(np.uint16))
    if jpeg.is_jpeg(data) and (header := jpeg.read_header(data)) and header.width and header.height:
        check_pixel_count(header.width, header.height)
        orientation = header.exif_tags[0].value if header.exif_tags else 1
        return RasterHeader(header.height, header.width, 3, "uint8", {}, nodata, orientation)
    (width, height), orientation, *_ = outline(data)
    if not data.startswith(PNG_MAGIC):
        return RasterHeader(height, width, 3, "uint8", {}, nodata, orientation)
    dtype = f"uint{max(8, data[24])}"
    if nodata is None or data[25] == 3:  # A palette's nodata is an index, and its colours are stored.
        nodata = png_nodata(data)
    return RasterHeader(height, width, PNG_CHANNELS[data[25]], dtype, {}, nodata, orientation)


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
        return pixels, notes + _losses(samples.values.shape[2], samples.bits, samples.mode == "CMYK")
    pixels, notes = decode_strictly(data)
    if header := jpeg2000_header(data):
        return pixels, notes + _losses(header.channels, 8, header.is_cmyk)
    return pixels, notes + _losses(1 if data.startswith((b"P2", b"P5")) else 3, narrowed_bits(data), False)


def _losses(bands: int, depth: int, is_cmyk: bool) -> list[Note]:
    if depth <= 8 and bands in ((4,) if is_cmyk else (1, 3)):
        return []
    return [Note(REDUCED, f"{bands} x {depth} bits are stored as 8-bit RGB; a gray or RGB TIFF would keep them all")]


def tiff_pixels(page: tifffile.TiffPage, data: bytes, bits: int | None = None) -> tuple[Array, list[Note]]:
    model = tiffs.foreign_model(page)
    if _becomes_rgb(page):
        pixels, notes = samples_to_rgb(tiffs.page_samples(page, data), bits)
        notes += _losses(page.samplesperpixel, page.bitspersample if model else 8, model == "CMYK")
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
def only_page(file: BinaryIO, streams: bool = False) -> Iterator[tifffile.TiffPage]:
    """Other pages must be overviews or masks."""
    with tiffs.first_page(file) as page:
        tiffs.require_convertible(page, MAX_STREAMED_BYTES if streams and can_stream(page) else MAX_RASTER_BYTES)
        if has_more_pictures(page):
            raise BadItemError("several-pages", "the TIFF has several full-size pages; save its bands in one")
        yield page


def _becomes_rgb(page: tifffile.TiffPage) -> bool:
    return tiffs.palette_of(page) is not None or tiffs.foreign_model(page) not in (None, "MinIsWhite")


def _white_of_inverted(page: tifffile.TiffPage) -> int | None:
    is_inverted = tiffs.foreign_model(page) == "MinIsWhite" and page.samplesperpixel <= 2
    return (1 << page.bitspersample) - 1 if is_inverted else None


def _tiff_header(page: tifffile.TiffPage, declared: float | None) -> RasterHeader:
    size, orientation = (page.imagelength, page.imagewidth), tiffs.orientation_of(page)
    if _becomes_rgb(page):
        return RasterHeader(*size, 3, "uint8", read_georeference(page), None, orientation)
    nodata = read_nodata(page) if declared is None else held_as(declared, np.dtype(page.dtype))
    white = _white_of_inverted(page)
    if nodata is not None and white is not None:
        nodata = white - nodata
    dtype = "uint8" if page.dtype == np.bool_ else np.dtype(page.dtype).name
    return RasterHeader(*size, page.samplesperpixel, dtype, read_georeference(page), nodata, orientation)
