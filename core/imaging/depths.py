"""PNG, PNM, JPEG and JPEG 2000 of other depths than 8 bits, which Pillow refuses, garbles or cuts to the high byte."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import imagecodecs
import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.pixels import check_expansion, check_pixel_count, opened_image
from dataprep.core.imaging.samples import Mode, Samples, plain_mode
from dataprep.core.model.arrays import Array

PNG_MAGIC = b"\x89PNG"
PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # By colour type. A palette is expanded.

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_WIDE_PNM = re.compile(rb"P([2356])" + _GAP + rb"(\d{1,9})" + _GAP + rb"(\d{1,9})" + _GAP + rb"65535\s")
_ANY_PNM = re.compile(rb"P[2356]" + (_GAP + rb"(\d{1,9})") * 3)
_JP2_MAGIC, _CODESTREAM = b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"
_JP2_CMYK, _JP2_LAB = 12, 14
_FILLER = b"\x5a\xa5" * 32


class Jpeg2000Header(NamedTuple):
    """With a palette, `bits` is that of its colours. `space` is the number of the colour space, or 0."""

    channels: int
    bits: int
    space: int
    has_palette: bool

    @property
    def is_cmyk(self) -> bool:
        return self.space == _JP2_CMYK and self.channels >= 4

    @property
    def suits_pillow(self) -> bool:
        return self.bits == 8 and not self.has_palette and self.space != _JP2_LAB


def deep_samples(data: bytes) -> Samples | None:
    """None for a file that is left to Pillow. For JPEGs, see `rare_jpeg_samples`."""
    if data.startswith(PNG_MAGIC) and data[24:25] == b"\x10":
        with opened_image(data) as image:
            check_expansion(len(data), image.width * image.height * PNG_CHANNELS[data[25]] * 2)
            values = np.atleast_3d(imagecodecs.png_decode(data))[..., : PNG_CHANNELS[data[25]]]
            return Samples(values, 16, plain_mode(values.shape[2]))
    if match := _WIDE_PNM.match(data):
        with opened_image(data):
            return _pnm_samples(data[match.end() :], *map(int, match.groups()))
    if (header := jpeg2000_header(data)) and not header.suits_pillow:
        with opened_image(data) as image:
            check_expansion(len(data), image.width * image.height * header.channels * -(-header.bits // 8))
            return _jpeg2000_samples(data, header)
    return None


def narrowed_bits(data: bytes) -> int:
    """The depth of a PNM or an AVIF, which Pillow scales to 8 bits without saying so. 8 for other files."""
    if match := _ANY_PNM.match(data):
        return int(match[3]).bit_length()
    if data[4:8] == b"ftyp" and (at := data.find(b"av1C")) >= 0:
        flags = int.from_bytes(data[at + 6 : at + 7])  # Its third byte has high_bitdepth and twelve_bit.
        return (12 if flags & 0x20 else 10) if flags & 0x40 else 8
    return 8


def _pnm_samples(body: bytes, kind: int, width: int, height: int) -> Samples:
    channels = 3 if kind in (3, 6) else 1
    count = width * height * channels
    if kind >= 5:
        values = np.frombuffer(body, ">u2", count).astype(np.uint16)
    else:
        values = np.array(re.sub(rb"#[^\r\n]*", b"", body).split()[:count]).astype(np.uint16)
    return Samples(
        values.reshape(height, width, channels), 16, plain_mode(channels), "exact" if channels > 1 else "down"
    )


def jpeg2000_header(data: bytes) -> Jpeg2000Header | None:
    """The codestream starts with its sizes: the channels at byte 40, then the first one's sign and depth less one."""
    if not data.startswith((_JP2_MAGIC, _CODESTREAM)):
        return None
    boxes = dict(_boxes(data, 0, len(data))) if data.startswith(_JP2_MAGIC) else {b"jp2c": 0}
    try:
        channels, depth = struct.unpack_from(">HB", data, boxes[b"jp2c"] + 40)
        if b"pclr" in boxes:
            channels, depth = struct.unpack_from(">BB", data, boxes[b"pclr"] + 2)
        method, space = struct.unpack_from(">B2xI", data, boxes[b"colr"]) if b"colr" in boxes else (0, 0)
    except (KeyError, struct.error):
        return None
    return Jpeg2000Header(channels, (depth & 0x7F) + 1, space if method == 1 else 0, b"pclr" in boxes)


def _boxes(data: bytes, at: int, end: int, nested: bool = False) -> Iterator[tuple[bytes, int]]:
    """Each box's name and the start of its body. A length of 1 says that a longer one follows the name."""
    while at + 8 <= end:
        length, name, body = int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8], at + 8
        if length == 1:
            length, body = int.from_bytes(data[body : body + 8]), body + 8
        yield name, body
        if name == b"jp2h" and not nested:
            yield from _boxes(data, body, min(end, at + length), True)
        if length < 8 or name == b"jp2c":
            return
        at += length


def _jpeg2000_samples(data: bytes, header: Jpeg2000Header) -> Samples:
    if header.space == _JP2_LAB:
        raise BadItemError("unknown-colours", "JPEG 2000 in Lab cannot be read; save it as RGB")
    values = np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False))  # It turns sYCC into RGB.
    if values.dtype.kind == "i":
        values = values.astype(np.int32) + (1 << (header.bits - 1))
    bits = min(header.bits, 16)
    mode = "CMYK" if header.space == _JP2_CMYK and values.shape[2] >= 4 else plain_mode(values.shape[2])
    return Samples(values >> (header.bits - bits), bits, mode, "nearest" if values.shape[2] > 1 else "down")


def rare_jpeg_samples(data: bytes, header: jpeg.JpegHeader) -> Samples:
    """For a JPEG that is lossless, or not of 8 bits."""
    check_pixel_count(header.width, header.height)
    check_expansion(len(data), header.width * header.height * header.channels * -(-header.bits // 8))
    with _jpeg_errors():
        end = jpeg.end_of_image(data)
        values, mode = _decode_jpeg(data, header)
        # This decoder does not say when it runs out of data. Only then do further bytes change the pixels.
        if end is None or (
            header.is_huffman
            and not np.array_equal(values, _decode_jpeg(data[:end] + _FILLER + jpeg.END_OF_IMAGE, header)[0])
        ):
            raise ValueError("premature end of its data")
    return Samples(
        (1 << header.bits) - 1 - values if mode == "CMYK" else values, header.bits, mode
    )  # Adobe inverts inks.


def _decode_jpeg(data: bytes, header: jpeg.JpegHeader) -> tuple[Array, Mode]:
    mode: Mode = "CMYK" if header.channels == 4 else plain_mode(header.channels)
    try:
        return np.atleast_3d(imagecodecs.jpeg8_decode(data, outcolorspace=None if mode == "L" else mode)), mode
    except imagecodecs.Jpeg8Error as error:
        if mode != "RGB" or "color conversion" not in str(error):  # libjpeg does none in a lossless file.
            raise
    return imagecodecs.jpeg8_decode(data, colorspace="YCbCr", outcolorspace="YCbCr"), "YCbCr"


@contextmanager
def _jpeg_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        detail = f"the JPEG is cut short, damaged or of a kind that cannot be read ({error})"
        raise BadItemError("damaged-image", detail) from None
