"""Reading tiles and masks with every band and bit that they have."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
import tifffile

from dataprep.core.errors import BadItemError, StorageError
from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.imaging.geotiff import Georeference, read_georeference
from dataprep.core.imaging.pixels import opened_image
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import abridged, storable

MAX_RASTER_BYTES = 4 << 30
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_MAGIC = b"\x89PNG"
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # By colour type. A palette is expanded.


class RasterHeader(NamedTuple):
    height: int
    width: int
    channels: int
    dtype: str
    georeference: Georeference


def read_header(blob: Blob) -> RasterHeader:
    with blob.open() as file:
        start = file.read(26)
        file.seek(0)
        if start.startswith(_TIFF_MAGIC):
            with _first_page(file) as page:
                return _tiff_header(page)
        with opened_image(file.read()) as image:
            if not start.startswith(_PNG_MAGIC):
                return RasterHeader(image.height, image.width, 3, "uint8", {})
            return RasterHeader(image.height, image.width, _PNG_CHANNELS[start[25]], f"uint{max(8, start[24])}", {})


def decode_tile(data: bytes) -> Array:
    """H, W, C."""
    if data.startswith(_TIFF_MAGIC):
        with _first_page(io.BytesIO(data)) as page:
            pixels = _tiff_pixels(page, data)
            return pixels if (palette := _palette(page)) is None else np.take(palette, pixels[..., 0], axis=0)
    if not data.startswith(_PNG_MAGIC):
        return decode_strictly(data)[0]
    with opened_image(data) as image:
        if data[24] == 16:  # Pillow would keep only the high byte of colour.
            pixels = np.atleast_3d(imagecodecs.png_decode(data))
            return pixels[..., : _PNG_CHANNELS[data[25]]]
        return np.atleast_3d(np.asarray(image.convert({"P": "RGB", "1": "L"}.get(image.mode, image.mode))))


def decode_mask(data: bytes) -> tuple[Array, list[Note]]:
    """H, W of 0 and 1. A TIFF's stored values count, whatever colours it shows them in, as for GDAL."""
    if data.startswith(_TIFF_MAGIC):
        with _first_page(io.BytesIO(data)) as page:
            values = _tiff_pixels(page, data)
            if (palette := _palette(page)) is not None:
                _refuse_black_buildings(values, palette)
    else:
        values = decode_tile(data)
        if data.startswith(_PNG_MAGIC) and data[25] == 3 and not _is_gray(values):
            with opened_image(data) as image:
                values = np.atleast_3d(np.asarray(image))  # A coloured palette: its indexes are the classes.
                _refuse_black_buildings(values, np.reshape(image.getpalette() or [], (-1, 3)))
    notes = []
    if values.shape[2] > 1:
        if values.shape[2] in (2, 4) and values[..., -1].min() == values[..., -1].max() > 0:
            values = values[..., :-1]  # Opaque alpha.
        if not _is_gray(values):
            raise BadItemError("bad-mask", "its channels differ, so it is no binary mask")
        notes.append(Note("mask-channels-merged", "the mask's channels were equal"))
    plane = values[..., 0]
    mask = plane != 0
    if not any(np.count_nonzero(plane == one) == np.count_nonzero(mask) for one in (255, 1)):
        found = abridged(np.unique(plane).tolist(), 8)
        raise BadItemError("bad-mask", f"it has the values {found}; a mask must be 0 and 255, or 0 and 1")
    return mask.view(np.uint8), notes


@contextmanager
def naming(blob: Blob) -> Iterator[None]:
    """A mask's faults are reported under its tile, so they must say that the mask is meant."""
    try:
        yield
    except BadItemError as error:
        raise BadItemError(error.reason, f"its mask {storable(blob.name)}: {error.detail}") from None


def _refuse_black_buildings(indexes: Array, palette: Array) -> None:
    """An editor may number a palette in any order, and then black, the background, need not be 0."""
    if (top := int(indexes.max())) and palette[0].any() and not palette[top].any():
        raise BadItemError(
            "bad-mask", f"its palette shows {top} as black, so it is unclear which is building; save it as grayscale"
        )


def _is_gray(values: Array) -> bool:
    return bool((values == values[..., :1]).all())


@contextmanager
def _first_page(file: BinaryIO) -> Iterator[tifffile.TiffPage]:
    """Later pages must be overviews."""
    try:
        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages.first
            if page.dtype is None or page.dtype.kind not in "buif" or not 0 < page.nbytes <= MAX_RASTER_BYTES:
                raise ValueError(f"{page.shape} values of type {page.dtype} are beyond what can be converted")
            if any(other.shape == page.shape and not getattr(other, "subfiletype", 0) for other in tiff.pages[1:2]):
                raise BadItemError("several-pages", "the TIFF has several full-size pages; save its bands in one")
            yield page
    except (BadItemError, StorageError, MemoryError):
        raise
    except Exception as error:  # Each codec has its own types.
        raise BadItemError("damaged-image", f"the TIFF is cut short or damaged ({error})") from None


def _palette(page: tifffile.TiffPage) -> Array | None:
    if page.photometric != tifffile.PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    return np.asarray(page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)


def _tiff_header(page: tifffile.TiffPage) -> RasterHeader:
    plain = _palette(page) is None
    dtype = np.dtype(page.dtype).name if plain and page.dtype != np.bool_ else "uint8"
    channels = page.samplesperpixel if plain else 3
    return RasterHeader(page.imagelength, page.imagewidth, channels, dtype, read_georeference(page))


def _tiff_pixels(page: tifffile.TiffPage, data: bytes) -> Array:
    # tifffile fills what lies past the end with zeros.
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > len(data):
        raise ValueError("its pixels reach past the end of the file")
    if page.is_final and page.dtype is not None and page.parent.byteorder == "<":
        pixels: Array = np.frombuffer(data, page.dtype, page.size, page.dataoffsets[0])
    else:
        pixels = page.asarray(maxworkers=1)
    planes, _, height, width, samples = page.shaped
    pixels = pixels.reshape(planes, height, width, samples).transpose(1, 2, 0, 3).reshape(height, width, -1)
    return pixels.astype(np.uint8) if pixels.dtype == np.bool_ else pixels
