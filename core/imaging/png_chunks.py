"""PNG's framing, for files that are put together by hand."""

import struct
import zlib


def png_chunk(body: bytes) -> bytes:
    """`body` begins with the chunk's four letters."""
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
