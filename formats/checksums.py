"""A checksum table, for containers that carry none.

bytes 0-5   `DPCRC` and a zero
bytes 6-7   version, uint16
then        one CRC-32C per record or row, uint32; all little-endian
"""

import struct
from collections.abc import Sequence

from dataprep.core.errors import DataError

CHECKSUMS_VERSION = 1
CHECKSUMS_FOLDER = "checksums"
_MAGIC = b"DPCRC\0"
_HEADER = struct.Struct("<6sH")


def checksums_path(file: str) -> str:
    return f"{CHECKSUMS_FOLDER}/{file}.crc"


def encode_checksums(crcs: Sequence[int]) -> bytes:
    return _HEADER.pack(_MAGIC, CHECKSUMS_VERSION) + struct.pack(f"<{len(crcs)}I", *crcs)


def decode_checksums(table: bytes) -> tuple[int, ...]:
    if len(table) < _HEADER.size or len(table) % 4 or not table.startswith(_MAGIC):
        raise DataError("This is not a checksum table.", remedy="Run the same convert command again.")
    if (version := _HEADER.unpack_from(table)[1]) > CHECKSUMS_VERSION:
        raise DataError(f"The checksum tables have version {version}.", remedy="Upgrade dataprep.")
    return struct.unpack_from(f"<{(len(table) - _HEADER.size) // 4}I", table, _HEADER.size)
