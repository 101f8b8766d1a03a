"""The fields of a tar header, in the ustar, GNU and pax dialects."""

import re
from zlib import adler32

BLOCK = 512
END = bytes(BLOCK)
MAX_NAME_BYTES = 1 << 20
PAX_RECORD = re.compile(rb"\d+ (path|linkpath|size|GNU\.sparse\.(?:name|size|realsize))=([^\n]*)\n")

Overrides = dict[bytes, bytes]  # What the headers before a member's own say of it.

_ADLER_MODULUS = 65521


def stored_size(header: bytes, overrides: Overrides) -> int:
    """Raises ValueError if this is no sound header."""
    stated = header[148:156]
    # Adler-32's low half is the sum of the bytes plus 1, and comes ten times as fast as from `sum`.
    if ((adler32(header) & 0xFFFF) - 1 - sum(stated) + 8 * ord(" ") - _number(stated)) % _ADLER_MODULUS:
        raise ValueError
    return int(overrides[b"size"]) if b"size" in overrides else _number(header[124:136])


def stored_name(header: bytes, overrides: Overrides) -> str:
    name = overrides.get(b"GNU.sparse.name") or overrides.get(b"path")
    if name is None:
        name = header[:100].partition(b"\0")[0]
        if header[345] and header[257:263] == b"ustar\0":
            name = header[345:500].partition(b"\0")[0] + b"/" + name
    return name.decode(errors="surrogateescape")


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def _number(field: bytes) -> int:
    """Octal text, or GNU's big-endian binary for sizes from 8 GiB."""
    return int.from_bytes(field[1:], "big") if field[0] == 0x80 else int(field.strip(b"\0 ") or b"0", 8)
