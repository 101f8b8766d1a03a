"""Decoding that believes libjpeg when it says that pixels are lost, and only then."""

import io
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import simplejpeg

from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.depths import deep_samples, rare_jpeg_samples
from dataprep.core.imaging.pixels import (
    TIFF_MAGIC,
    Pixels,
    check_pixel_count,
    exif_orientation,
    opened_image,
    stored_pixels,
)
from dataprep.core.imaging.samples import Samples, alpha_notes, is_blank, samples_to_rgb
from dataprep.core.model.ledger import Note

SIMPLEJPEG_REFUSALS = (ValueError, KeyError)  # It has no name for 4:4:1 sampling.

_LOST_PIXELS = re.compile("premature end|bad huffman|bad arithmetic|instead of rst|inconsistent progression", re.I)
_PNG_TAG_MARKS = (b"eXIf", b"type exif", b":Orientation")
_DESCRIPTION, _SUB_PAGES = 270, 330  # A TIFF's tags.
_STACK = re.compile('images=|"truncated"')
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes")
_HARMLESS_LEFT_OVER = 16  # Some encoders leave a few bytes. More means that the decoder lost its place.


class Outline(NamedTuple):
    """What the header of a file that is no JPEG says. `size` is before any turn, and `form` is for the ledger.

    A TIFF `may_have_pages` unless it plainly has just one.
    """

    size: tuple[int, int]
    orientation: int
    form: str
    may_have_pages: bool


def outline(data: bytes) -> Outline:
    try:
        with opened_image(data) as image:
            # Pillow would decode a whole PNG to find that it has no tag.
            is_bare = image.format == "PNG" and not any(mark in data for mark in _PNG_TAG_MARKS)
            orientation = 1 if is_bare else exif_orientation(image)
            size = image.size[::-1] if image.format == "TIFF" and orientation >= 5 else image.size
            frames = ", first frame" if getattr(image, "is_animated", False) else ""
            tags = getattr(image, "tag_v2", {})
            is_stack = _SUB_PAGES in tags or _STACK.search(str(tags.get(_DESCRIPTION, "")))
            may_have_pages = image.format == "TIFF" and bool(frames or is_stack)
            return Outline(size, orientation, f"{image.format} ({image.mode}{frames})", may_have_pages)
    except BadItemError as error:
        if not data.startswith(TIFF_MAGIC) or error.reason == "too-large":
            raise
    from dataprep.core.imaging import tiffs  # tifffile is slow to import.

    with tiffs.first_page(io.BytesIO(data)) as page:
        check_pixel_count(*(size := (int(page.imagewidth), int(page.imagelength))))
        frames = ", first frame" if page.parent.pages.is_multipage else ""
        form = f"TIFF ({page.samplesperpixel} x {page.bitspersample} bits{frames})"
        return Outline(size, tiffs.orientation_of(page), form, True)


def check_jpeg(data: bytes) -> list[Note]:
    """Raises BadItemError if pixels are lost. Anything else that libjpeg minds in them becomes a note."""
    if unusual_samples(data):
        return []
    return _decode_despite_complaint(data)[1] if _complaint(data) else []


def decode_strictly(data: bytes, bits: int | None = None) -> tuple[Pixels, list[Note]]:
    """The RGB pixels of any image, not turned, with the same checks. A 16-bit file is taken to use `bits` of them."""
    if samples := unusual_samples(data):
        return samples_to_rgb(samples, bits)
    if not jpeg.is_jpeg(data):
        with opened_image(data) as image:
            pixels = stored_pixels(image)
            if image.has_transparency_data and is_blank(pixels):
                return pixels, alpha_notes(np.asarray(image.convert("RGBA"))[..., 3])
            return pixels, []
    with suppress(*SIMPLEJPEG_REFUSALS):
        if simplejpeg.decode_jpeg_header(data)[2] not in ("CMYK", "YCCK"):  # Pillow knows Adobe's inverted inks.
            return simplejpeg.decode_jpeg(data, "RGB"), []
    return _decode_despite_complaint(data)


def unusual_samples(data: bytes) -> Samples | None:
    """The samples of a file that Pillow and simplejpeg cannot be trusted with, or None for any other."""
    if jpeg.is_jpeg(data):
        header = jpeg.read_header(data)
        return rare_jpeg_samples(data, header) if header and not header.suits_simplejpeg else None
    if data.startswith(TIFF_MAGIC):
        from dataprep.core.imaging import tiffs

        return tiffs.photo_samples(data)
    return deep_samples(data)


def _complaint(data: bytes) -> str:
    """Run the entropy decoder over the whole file. Grey at 1/8 scale does that and little else."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", fastdct=True, min_height=1, min_width=1, min_factor=8)
    except ValueError as error:
        return str(error)
    return ""


def _decode_despite_complaint(data: bytes) -> tuple[Pixels, list[Note]]:
    # libjpeg-turbo reports its first complaint only, and one about metadata would hide a cut.
    complaint = _complaint(jpeg.without_metadata(data))
    left_over = int(match[1]) if (match := _LEFT_OVER.search(complaint)) else 0
    is_padding = len(set(data[: data.rfind(jpeg.END_OF_IMAGE)][-left_over:])) == 1 and complaint.endswith("0xd9")
    if _LOST_PIXELS.search(complaint) or (left_over > _HARMLESS_LEFT_OVER and not is_padding):
        raise BadItemError("damaged-image", f"the JPEG is cut short or damaged ({complaint})")
    with opened_image(data) as image:
        return stored_pixels(image), [Note("jpeg-stray-bytes", f"kept, though: {complaint}")] if left_over else []
