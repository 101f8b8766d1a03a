"""Decoding that believes libjpeg when it says that pixels are lost, and only then."""

import re
from contextlib import suppress

import simplejpeg

from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.pixels import Pixels, opened_image, stored_pixels
from dataprep.core.model.ledger import Note

SIMPLEJPEG_REFUSALS = (ValueError, KeyError)  # It has no name for 4:4:1 sampling.

_LOST_PIXELS = re.compile("premature end|bad huffman|bad arithmetic|instead of rst|inconsistent progression", re.I)
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes")
_HARMLESS_LEFT_OVER = 16  # Some encoders leave a few bytes. More means that the decoder lost its place.


def check_jpeg(data: bytes) -> list[Note]:
    """Raises BadItemError if pixels are lost. Anything else that libjpeg minds in them becomes a note."""
    return _decode_despite_complaint(data)[1] if _complaint(data) else []


def decode_strictly(data: bytes) -> tuple[Pixels, list[Note]]:
    """The RGB pixels of any image, not turned, with the same checks."""
    if not jpeg.is_jpeg(data):
        with opened_image(data) as image:
            return stored_pixels(image), []
    with suppress(*SIMPLEJPEG_REFUSALS):
        if simplejpeg.decode_jpeg_header(data)[2] not in ("CMYK", "YCCK"):  # Pillow knows Adobe's inverted inks.
            return simplejpeg.decode_jpeg(data, "RGB"), []
    return _decode_despite_complaint(data)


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
