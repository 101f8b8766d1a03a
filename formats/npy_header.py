"""The one kind of .npy header that DALI reads: version 1.0, C order, little-endian, keys in NumPy's order."""

import math
import re
from typing import NamedTuple

_MAGIC = b"\x93NUMPY\x01\x00"
# Fixed, so that a header can be corrected in place. It is also the length that np.save gives these arrays.
HEADER_BYTES = 128
BAD_HEADER = "its npy header is damaged"
_TEXT = re.compile(
    rb"\{'descr': '([<|][biufS]([1-9]\d{0,4}))', 'fortran_order': False, 'shape': \((\d+,|\d+(?:, \d+)+)\), \} *\n"
)


class NpyHeader(NamedTuple):
    """`descr` is NumPy's `dtype.str`, such as `<f4`."""

    descr: str
    shape: tuple[int, ...]

    @property
    def row_bytes(self) -> int:
        return int(self.descr[2:]) * math.prod(self.shape[1:])

    def fits(self, descr: str, rows: int, file_size: int) -> bool:
        """A header has no checksum of its own, but all that it says is known from elsewhere."""
        # An append may have brought longer names than this file has room for.
        is_narrower = self.descr[:2] == descr[:2] == "|S" and int(self.descr[2:]) < int(descr[2:])
        is_whole = (self.shape[0], HEADER_BYTES + rows * self.row_bytes) == (rows, file_size)
        return is_whole and (self.descr == descr or is_narrower)

    def encode(self) -> bytes:
        text = f"{{'descr': '{self.descr}', 'fortran_order': False, 'shape': {self.shape}, }}"
        length = HEADER_BYTES - len(_MAGIC) - 2
        return _MAGIC + length.to_bytes(2, "little") + text.ljust(length - 1).encode() + b"\n"


def decode_header(data: bytes) -> NpyHeader | None:
    """None for anything but a header that `encode` wrote."""
    match = _TEXT.fullmatch(data, len(_MAGIC) + 2)
    if match is None:
        return None
    header = NpyHeader(match[1].decode(), tuple(map(int, match[3].replace(b",", b" ").split())))
    return header if header.encode() == data and header.row_bytes else None
