"""DALI's index file: a line per record, `offset size`, in decimal, framing included."""

from collections.abc import Sequence
from itertools import accumulate

from dataprep.core.errors import DataError

INDEX_FOLDER = "index"


def index_path(file: str) -> str:
    """Indexes have a folder of their own, since stock readers glob for `train*` beside the shards."""
    return f"{INDEX_FOLDER}/{file}.idx"


def encode_index(sizes: Sequence[int]) -> bytes:
    return b"".join([b"%d %d\n" % span for span in zip(accumulate(sizes, initial=0), sizes, strict=False)])


def decode_index(text: bytes) -> list[int]:
    """Record sizes in file order. Stricter than DALI, which stops silently at a bad line."""
    words = text.split()
    if len(words) % 2 or not all(word.isdigit() and len(word) < 20 for word in words):
        raise DataError("it is not a list of offsets and sizes")
    numbers = list(map(int, words))
    spans = sorted(zip(numbers[::2], numbers[1::2], strict=True))
    position = 0
    for offset, size in spans:
        if offset != position or not size:
            raise DataError(f"it has a gap or an overlap at byte {position:,}")
        position += size
    return [size for _, size in spans]
