"""The two hashes in use: CRC-32C, which TFRecord fixes, and XXH3-128 for everything else.

They detect accidents at memory speed. Neither resists a forger.
"""

from collections.abc import Iterable

from fastcrc import crc32
from xxhash import xxh3_128, xxh3_128_digest, xxh3_128_hexdigest

Buffer = bytes | bytearray | memoryview

crc32c = crc32.iscsi
digest = xxh3_128_digest
hexdigest = xxh3_128_hexdigest
Hasher = xxh3_128


def hash_sequence(parts: Iterable[bytes]) -> str:
    """A hash of byte strings that depends on their order and on where each ends."""
    hasher = Hasher()
    for part in parts:
        hasher.update(len(part).to_bytes(8, "little") + part)
    return hasher.hexdigest()


class UnorderedHash:
    """A hash of a multiset of hashes: their sum, so order is ignored and repeats are not."""

    def __init__(self) -> None:
        self._sum = 0

    def add(self, hex_hash: str) -> None:
        self._sum += int(hex_hash, 16)

    def hexdigest(self) -> str:
        return f"{self._sum % (1 << 128):032x}"


__all__ = ["Buffer", "Hasher", "UnorderedHash", "crc32c", "digest", "hash_sequence", "hexdigest"]
