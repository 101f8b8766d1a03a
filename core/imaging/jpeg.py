"""JPEG headers, read and patched without decoding a pixel."""

import re
import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple

END_OF_IMAGE = b"\xff\xd9"

_START_OF_SCAN = 0xDA
_APP0, _APP1 = 0xE0, 0xE1
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_BASELINE_FRAME = 0xC0
_HUFFMAN_DCT_FRAMES = (0xC0, 0xC1, 0xC2)
_LOSSLESS_FRAMES = (0xC3, 0xC7, 0xCB, 0xCF)
_FIRST_ARITHMETIC_FRAME = 0xC9
_BARE_MARKERS = frozenset({0x00, 0x01, *range(0xD0, 0xD9)})
_ORIENTATION_TAG = 0x0112
_SHORT, _LONG = 3, 4
_XMP_ORIENTATION = re.compile(rb"""tiff:Orientation(?:=["']|>)([2-8])""")
CHROMA_MARGIN = 2  # Upsampling a row's colour looks at the row below.


class OrientationTag(NamedTuple):
    """An active orientation (2 to 8), where it is stored, and the bytes that say `upright` there."""

    value: int
    offset: int
    upright: bytes


class JpegHeader(NamedTuple):
    """`portable` means 8-bit Huffman coding, the only kind that every decoder reads.

    `height_at` is where the height is stored, in a file whose rows come top to bottom in one scan. `coding` is
    the frame's marker.
    """

    width: int
    height: int
    channels: int
    portable: bool
    height_at: int | None
    bits: int
    coding: int
    exif_tags: list[OrientationTag]
    xmp_tags: list[OrientationTag]

    @property
    def is_huffman(self) -> bool:
        return self.coding < _FIRST_ARITHMETIC_FRAME

    @property
    def suits_simplejpeg(self) -> bool:
        """It knows only 8 bits, and overruns its buffer when asked to scale a lossless file."""
        return self.bits == 8 and self.coding not in _LOSSLESS_FRAMES


def is_jpeg(data: bytes) -> bool:
    return data.startswith(b"\xff\xd8\xff")


def read_header(data: bytes) -> JpegHeader | None:
    """The header, or None if it ends before the first scan."""
    frame: tuple[int, int, int, bool, int | None, int, int] | None = None
    exif_tags: list[OrientationTag] = []
    xmp_tags: list[OrientationTag] = []
    for marker, body, end in _segments(data):
        if marker == _START_OF_SCAN and frame:
            return JpegHeader(*frame, exif_tags, xmp_tags)
        if marker in _FRAME_MARKERS and body + 6 <= len(data):
            bits, height, width, channels = struct.unpack_from(">BHHB", data, body)
            portable = bits == 8 and marker in _HUFFMAN_DCT_FRAMES
            frame = (width, height, channels, portable, body + 1 if marker == _BASELINE_FRAME else None, bits, marker)
        elif marker == _APP1 and data.startswith(b"Exif\0", body):
            exif_tags += _exif_orientations(data, body + 6, end)
        elif marker == _APP1:
            matches = _XMP_ORIENTATION.finditer(data, body, end)
            xmp_tags += [OrientationTag(int(match[1]), match.start(1), b"1") for match in matches]
    return None


def cut_below(data: bytes, header: JpegHeader, rows: int) -> tuple[bytes | bytearray, int]:
    """The file and its height, patched so that a decoder stops after `rows`, where that is possible."""
    if header.height_at is None or rows >= header.height:
        return data, header.height
    patched = bytearray(data)
    patched[header.height_at : header.height_at + 2] = rows.to_bytes(2, "big")
    return patched, rows


def end_of_image(data: bytes) -> int | None:
    """Where the end marker after the scans is. A thumbnail before them, or a trailer, may have its own."""
    scan = max((end for _, _, end in _segments(data)), default=0)
    return at if (at := data.find(END_OF_IMAGE, scan)) >= 0 else None


def without_metadata(data: bytes) -> bytes:
    """Only the tables and the scans: no application segments, and no stray bytes between segments."""
    kept = [
        data[body - 4 : None if marker == _START_OF_SCAN else end]
        for marker, body, end in _segments(data)
        if marker < _APP0
    ]
    return b"".join([data[:2], *kept])


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Marker, start and end of each segment's body, up to the first scan.

    A segment is ff, the marker, a big-endian length that counts itself, and the body.
    """
    at = 2
    while 0 <= (at := data.find(b"\xff", at)) < len(data) - 3:
        marker = data[at + 1]
        if marker == 0xFF or marker in _BARE_MARKERS:
            at += 1
            continue
        end = at + 2 + (data[at + 2] << 8 | data[at + 3])
        yield marker, at + 4, end
        if marker == _START_OF_SCAN:
            return
        at = end


def neutralise(data: bytes, tags: list[OrientationTag]) -> bytes:
    """The same file with each tag saying `upright`. No other byte changes."""
    patched = bytearray(data)
    for tag in tags:
        patched[tag.offset : tag.offset + len(tag.upright)] = tag.upright
    return bytes(patched)


def _exif_orientations(data: bytes, start: int, end: int) -> list[OrientationTag]:
    """EXIF is a TIFF: byte order, 42, offset of a directory of 12-byte (tag, type, count, value)."""
    order: Literal["little", "big"] = "little" if data.startswith(b"II", start) else "big"

    def number(offset: int, size: int) -> int:
        return int.from_bytes(data[offset : offset + size], order)

    directory = start + number(start + 4, 4)
    last = min(directory + 2 + 12 * number(directory, 2), min(end, len(data)) - 11)
    tags = []
    for entry in range(directory + 2, last, 12):
        if number(entry, 2) == _ORIENTATION_TAG:
            size = {_SHORT: 2, _LONG: 4}.get(number(entry + 2, 2), 1)
            if 2 <= (value := number(entry + 8, size)) <= 8:
                tags.append(OrientationTag(value, entry + 8, (1).to_bytes(size, order)))
    return tags
