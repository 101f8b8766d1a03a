"""Masks as 8-bit PNGs of 0 and 1, written from run lengths without touching a pixel.

Masks are most of a conversion's work if they go through an image library. In deflate, a run is its
first byte followed by copies at distance 1. One Huffman table serves all masks, and in it a copy of the
greatest length is two zero bits, so long runs cost nothing to write. The bytes depend on no zlib.
"""

import struct
from collections.abc import Sequence

import numpy as np

from dataprep.converters.sources.coco.runs import Ints, row_major_edges
from dataprep.core.imaging.png_chunks import png_chunk

_Bits = tuple[int, int]  # A value and its width. Deflate fills bytes from the lowest bit.

_END_OF_BLOCK, _LONGEST_COPY, _LONGEST = 256, 285, 258
_CODE_LENGTHS = {0: 3, 1: 3, _LONGEST_COPY: 1} | {symbol: 7 - (symbol > 281) for symbol in range(256, 285)}
_DISTANCE_ONE = (0, 1)
_ADLER_MODULUS = 65521


def _join(*pieces: _Bits) -> _Bits:
    value = width = 0
    for piece, piece_width in pieces:
        value |= piece << width
        width += piece_width
    return value, width


def _huffman(lengths: dict[int, int]) -> dict[int, _Bits]:
    """The canonical code of RFC 1951, bit-reversed for writing."""
    codes, code, previous = {}, 0, 0
    for length, symbol in sorted((length, symbol) for symbol, length in lengths.items()):
        code <<= length - previous
        codes[symbol] = (int(f"{code:0{length}b}"[::-1], 2), length)
        code, previous = code + 1, length
    return codes


_CODES = _huffman(_CODE_LENGTHS)


def _block_header() -> bytes:
    """A final block with its own tables. It takes 144 bits, so the runs start on a byte."""
    zeros = 18  # The symbol for 11 to 138 unused codes.
    table_lengths = {7: 1, 6: 3, 3: 3, 1: 3, zeros: 3}
    table = _huffman(table_lengths)
    order = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
    value, width = _join(
        *((1, 1), (2, 2)),  # last block, own tables
        *((286 - 257, 5), (2 - 1, 5), (len(order) - 4, 4)),  # the three tables' sizes
        *((table_lengths.get(symbol, 0), 3) for symbol in order),
        *(table[3], table[3]),  # bytes 0 and 1
        *(table[zeros], (138 - 11, 7), table[zeros], (116 - 11, 7)),  # no other byte
        *(table[_CODE_LENGTHS[symbol]] for symbol in range(256, 286)),
        *(table[1], table[1]),  # distances 1 and 2
    )
    return value.to_bytes(width // 8, "little")


def _run_start(value: int, copies: int) -> _Bits:
    """A byte and up to 257 repeats of it."""
    if copies < 3:
        return _join(*[_CODES[value]] * (1 + copies))
    extra_bits = max(0, (copies - 3).bit_length() - 3)
    symbol = 257 + 4 * extra_bits + (copies - 3 >> extra_bits)
    return _join(_CODES[value], _CODES[symbol], ((copies - 3) % (1 << extra_bits), extra_bits), _DISTANCE_ONE)


_STREAM_START = b"IDAT\x78\x01" + _block_header()
_START_BITS, _START_WIDTHS = np.array(
    [_run_start(value, copies) for value in (0, 1) for copies in range(_LONGEST)], np.int64
).T.copy()


_IMAGE_END = png_chunk(b"IEND")


def masks_to_png(strings: Sequence[bytes], height: int, width: int) -> list[bytes]:
    """A PNG for each of one image's masks, given as valid compressed run lengths."""
    if not strings:
        return []
    size = height * (width + 1)
    # Runs alternate 0, 1. Doubling each border between masks puts an empty run of ones there,
    # whose place the end-of-block code takes.
    borders = np.arange(len(strings) + 1) * size
    flips = row_major_edges(strings, height, width)
    edges = np.concatenate((flips, borders, borders[1:]))
    edges.sort(kind="stable")  # It merges sorted runs.
    ends = edges.searchsorted(borders[1:], side="right") - 2
    firsts = np.concatenate(([0], ends[:-1] + 1))
    stream, byte_ends = _deflate(edges[1:] - edges[:-1], firsts, ends)
    checksums = _adler32(edges, firsts, size)

    head = b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return [
        head + png_chunk(_STREAM_START + stream[start:end] + checksum.to_bytes(4, "big")) + _IMAGE_END
        for start, end, checksum in zip([0, *byte_ends], byte_ends, checksums, strict=False)
    ]


def _deflate(lengths: Ints, firsts: Ints, ends: Ints) -> tuple[bytes, list[int]]:
    """All masks' codes, and the byte at which each mask's end."""
    long_copies = (lengths - 1) // _LONGEST
    rest = lengths - 1 - long_copies * _LONGEST
    rest[1::2] += _LONGEST
    present = lengths > 0
    bits, widths = _START_BITS[rest] * present, (_START_WIDTHS[rest] + 2 * long_copies) * present
    bits[ends], widths[ends] = _CODES[_END_OF_BLOCK]
    widths[ends] += -np.add.reduceat(widths, firsts) % 8
    stops = widths.cumsum()
    starts = stops - widths
    # Codes have at most 16 bits and never overlap, so adding them up places them, exactly.
    sums = np.bincount(starts >> 4, bits << (starts & 15), int(stops[-1] >> 4) + 2).astype(np.int64)
    sums[1:] += sums[:-1] >> 16
    return sums.astype("<u2").tobytes(), (stops[ends] >> 3).tolist()


def _adler32(edges: Ints, firsts: Ints, size: int) -> list[int]:
    """Adler-32 counts the ones, and adds up their distances from the end."""
    starts, stops = edges[1::2], edges[2::2]
    lengths = stops - starts
    distances = lengths * (2 * (size - (starts - starts // size * size)) - lengths + 1) // 2
    low = (1 + np.add.reduceat(lengths, firsts // 2)) % _ADLER_MODULUS
    high = (size + np.add.reduceat(distances, firsts // 2)) % _ADLER_MODULUS
    checksums: list[int] = (high << 16 | low).tolist()
    return checksums
