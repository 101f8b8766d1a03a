"""TIFFs of any depth, arrangement and colour model. Pillow refuses or garbles many of them."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from dataprep.core.errors import BadItemError, StorageError
from dataprep.core.imaging.pixels import check_expansion, check_pixel_count, turn_upright
from dataprep.core.imaging.samples import Samples, plain_mode
from dataprep.core.limits import MAX_RASTER_BYTES
from dataprep.core.model.arrays import Array

_ORIENTATION, _INK_SET, _YCBCR_COEFFICIENTS, _YCBCR_LEVELS = 274, 332, 529, 532
_FULL_LEVELS = (0, 1, 255, 1, 128, 1, 255, 1, 128, 1, 255, 1)  # Six fractions.
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_BEYOND_PILLOW = (
    *(COMPRESSION.WEBP, COMPRESSION.JPEGXL, COMPRESSION.LERC, COMPRESSION.JPEG2000, COMPRESSION.PNG),
    COMPRESSION.ZSTD,  # Only some of its builds have this.
)
_FAX = (2, 3, 4)  # Older versions of tifffile have other names for these, and no decoders.
_MOST_PHOTO_BANDS = 8
_MODELS: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "MinIsWhite",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "Lab",
    PHOTOMETRIC.ICCLAB: "Lab",
    PHOTOMETRIC.ITULAB: "ITU Lab",
}


@contextmanager
def first_page(file: BinaryIO) -> Iterator[TiffPage]:
    """Any failure to decode it inside the block is a BadItemError."""
    try:
        with tifffile.TiffFile(file) as tiff:
            yield tiff.pages.first
    except (BadItemError, StorageError, MemoryError):
        raise
    except Exception as error:  # Each codec has its own types.
        raise BadItemError("damaged-image", f"the TIFF is cut short or damaged ({error})") from None


def require_convertible(page: TiffPage, most_bytes: int = MAX_RASTER_BYTES) -> None:
    if page.dtype is None or page.dtype.kind not in "buif" or not page.nbytes:
        raise ValueError(f"{page.shape} values of type {page.dtype} are beyond what can be converted")
    if page.nbytes > most_bytes:
        limit = f"over the limit of {most_bytes >> 30:,} GiB"
        raise BadItemError(
            "too-large", f"its {page.shape} values of {page.dtype} are {limit}; cut it into smaller images"
        )
    if (piece := math.prod(page.chunks) * page.dtype.itemsize) > 4 * page.nbytes:  # A decoder sets a whole one aside.
        check_expansion(page.parent.filehandle.size, piece)


def orientation_of(page: TiffPage) -> int:
    orientation = page.tags.valueof(_ORIENTATION, 1)
    return int(orientation) if orientation in range(2, 9) else 1


def palette_of(page: TiffPage) -> Array | None:
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    return np.asarray(page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)


def foreign_model(page: TiffPage) -> str | None:
    """The colour model of `stored_values`, unless they are plain bands or a palette's indexes."""
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG and page.planarconfig == 1:
        return None  # The JPEG decoder gives RGB.
    if page.photometric == PHOTOMETRIC.MINISWHITE and (
        page.sampleformat != 1 or "PhotometricInterpretation" not in page.tags
    ):
        return None  # Signed and float values have no white. tifffile gives this model where the file names none.
    return _MODELS.get(page.photometric)


def stored_values(page: TiffPage, data: bytes) -> Array:
    """H, W, C."""
    _require_whole(page, data)
    if page.is_final and page.dtype is not None and page.parent.byteorder == "<":
        pixels: Array = np.frombuffer(data, page.dtype, page.size, page.dataoffsets[0])
    elif page.compression in _FAX and page.compression not in tifffile.TIFF.DECOMPRESSORS and palette_of(page) is None:
        pixels = (_shown_by_libtiff(page, data)[..., 0] > 0) ^ (page.photometric == PHOTOMETRIC.MINISWHITE)
    else:
        pixels = page.asarray(maxworkers=1)
    planes, _, height, width, samples = page.shaped
    pixels = pixels.reshape(planes, height, width, samples).transpose(1, 2, 0, 3).reshape(height, width, -1)
    return pixels.astype(np.uint8) if pixels.dtype == np.bool_ else pixels


def page_samples(page: TiffPage, data: bytes) -> Samples:
    """The picture that a page shows."""
    model, bands = foreign_model(page), page.samplesperpixel
    if model == "YCbCr" and page.bitspersample == 8:
        # libtiff knows the subsampling and the reference levels.
        _require_whole(page, data)
        return Samples(_shown_by_libtiff(page, data), 8, "RGB")
    if model == "YCbCr" or not isinstance(page.bitspersample, int):
        raise _unknown_colours(page)
    values, bits = stored_values(page, data), min(page.bitspersample, 16)
    if (palette := palette_of(page)) is not None:
        return Samples(np.take(palette, values[..., 0], axis=0), 8, "RGB")
    if model == "MinIsWhite" and bands <= 2:
        return Samples((1 << page.bitspersample) - 1 - values, bits, "L")
    if model == "CMYK" and bands >= 4 and page.tags.valueof(_INK_SET, 1) == 1:
        return Samples(values, bits, "CMYK")
    if model == "Lab" and bands >= 3 and page.bitspersample in (8, 16):
        lab = (values[..., :3] >> (bits - 8)).astype(np.uint8)
        return Samples(
            lab if page.photometric == PHOTOMETRIC.CIELAB else lab ^ np.array([0, 128, 128], np.uint8), 8, "LAB"
        )
    if model is None and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        return Samples(values, bits, "RGBa" if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,) else "RGB")
    # GDAL marks colour of more than 8 bits as three gray bands.
    if model is None and page.photometric <= PHOTOMETRIC.MINISBLACK and bands - any(page.extrasamples[-1:]) <= 3:
        return Samples(values, bits, plain_mode(bands))
    raise _unknown_colours(page)


def photo_samples(data: bytes) -> Samples | None:
    """None for a TIFF that is left to Pillow."""
    is_parsed = False
    try:
        with first_page(io.BytesIO(data)) as page:
            if _suits_pillow(page):
                return None
            is_parsed = True
            check_pixel_count(page.imagewidth, page.imagelength)
            check_expansion(len(data), page.nbytes)
            if page.samplesperpixel > _MOST_PHOTO_BANDS:
                raise _unknown_colours(page)
            if _has_jpegs_ycbcr(page):
                return Samples(stored_values(page, data), 8, "YCbCr")
            return page_samples(page, data)
    except BadItemError:
        if is_parsed:
            raise
        return None


def _shown_by_libtiff(page: TiffPage, data: bytes) -> Array:
    """RGB, not turned. Of an orientation libtiff applies only the mirroring."""
    return turn_upright(imagecodecs.tiff_decode(data, asrgb=True)[..., :3], (orientation_of(page) - 1) % 4 + 1)


def _suits_pillow(page: TiffPage) -> bool:
    bands, bits, model = page.samplesperpixel, page.bitspersample, page.photometric
    if page.compression in _BEYOND_PILLOW:
        return False
    if model == PHOTOMETRIC.YCBCR:
        return bits == 8 and page.compression != COMPRESSION.NONE  # Pillow hands only compressed files to libtiff.
    if model == PHOTOMETRIC.PALETTE and page.colormap is not None and page.colormap.max() <= 255:
        return False  # Some writers put 8-bit colours into the 16-bit table, and Pillow shows those as black.
    if bands == 1:
        return bits in (1, 2, 4, 8) and page.sampleformat == 1
    return (model, bands, bits, page.planarconfig) in ((PHOTOMETRIC.RGB, 3, 8, 1), (PHOTOMETRIC.RGB, 4, 8, 1))


def _has_jpegs_ycbcr(page: TiffPage) -> bool:
    """Uncompressed, and with the levels and weights that Pillow's conversion assumes."""
    return (
        (page.photometric, page.compression, page.bitspersample) == (PHOTOMETRIC.YCBCR, COMPRESSION.NONE, 8)
        and (page.samplesperpixel, page.planarconfig, page.subsampling) == (3, 1, (1, 1))
        and page.tags.valueof(_YCBCR_LEVELS, _FULL_LEVELS) == _FULL_LEVELS
        and _YCBCR_COEFFICIENTS not in page.tags
    )


def _require_whole(page: TiffPage, data: bytes) -> None:
    require_convertible(page)
    require_within(page, len(data))


def require_within(page: TiffPage, file_bytes: int) -> None:
    # tifffile fills what lies past the end with zeros.
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file_bytes:
        raise ValueError("its pixels reach past the end of the file")


def _unknown_colours(page: TiffPage) -> BadItemError:
    model = getattr(page.photometric, "name", page.photometric)
    what = f"{page.samplesperpixel} bands of {page.bitspersample} bits, marked {model}"
    return BadItemError("unknown-colours", f"it is unclear what colours its {what}, stand for; save it as RGB")
