"""One record, decoded no further than its sample needs."""

import struct
from contextlib import suppress
from typing import NamedTuple, Self

import imagecodecs
import numpy as np
import simplejpeg

from dataprep.core.imaging import jpeg
from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Record
from dataprep.kinds.segmentation_records import image_of, mask_of
from dataprep.readers.segmentation.windows import Size

_PNG_CHUNKS_AT, _PNG_HEADER_AT = 8, 16
_PLAIN_GRAY = [8, 0, 0, 0, 0]  # Bits, colour type, compression, filter method and interlacing.


class Picture(NamedTuple):
    """`image` is H, W, C, or a JPEG. `mask` is H, W."""

    image: Array | bytes
    size: Size
    mask: Array | None
    tile: str
    offset: Array

    @classmethod
    def of(cls, record: Record) -> Self:
        rest = mask_of(record, _decode_mask), record["tile"].decode(), record["offset"]
        if jpeg.is_jpeg(record.get("encoded", b"")):
            return cls(record["encoded"], (record["height"], record["width"]), *rest)
        return cls(image := image_of(record), image.shape[:2], *rest)

    def down_to(self, bottom: int) -> Array:
        """The pixels, perhaps without the rows from `bottom` on."""
        if not isinstance(self.image, bytes):
            return self.image
        header = jpeg.read_header(self.image)
        if header and header.portable and header.channels in (1, 3):
            data, _ = jpeg.cut_below(self.image, header, bottom + jpeg.CHROMA_MARGIN)
            with suppress(ValueError):
                # Not strict: the rows that were cut off are left over. The conversion has checked the whole file.
                pixels: Array = simplejpeg.decode_jpeg(data, "RGB", strict=False)
                return pixels
        return decode_strictly(self.image)[0]


def _decode_mask(png: bytes) -> Array:
    """Where no row is filtered, as in our masks, inflating is enough, and takes a fifth of libpng's time."""
    width, height, *form = struct.unpack_from(">IIBBBBB", png, _PNG_HEADER_AT)
    if form == _PLAIN_GRAY:
        rows = np.frombuffer(imagecodecs.deflate_decode(_pixel_data(png), out=height * (width + 1)), np.uint8)
        if rows.size == height * (width + 1) and not rows[:: width + 1].any():
            return rows.reshape(height, -1)[:, 1:]
    return imagecodecs.png_decode(png)


def _pixel_data(png: bytes) -> bytes:
    at, parts = _PNG_CHUNKS_AT, []
    while at < len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        if kind == b"IDAT":
            parts.append(png[at + 8 : at + 8 + length])
        at += length + 12  # With the length, the kind and a checksum.
    return b"".join(parts)
