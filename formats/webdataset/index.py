"""DALI's index of a tar: a line per sample, with each file's field, offset, size and name."""

import re
from collections.abc import Sequence
from itertools import pairwise

from dataprep.core.errors import DataError
from dataprep.core.raw.tar_headers import BLOCK, padded
from dataprep.formats.webdataset.tar import Member

_WORDS_PER_MEMBER = {b"v1.1": 3, b"v1.2": 4}
_SPACE = re.compile(r"[ \t\n\r\f\v]")
SPACE_MARK = b"\0"  # No name has it. It keeps a line whole for our own reader where DALI's could not split it.


def index_line(members: Sequence[Member]) -> bytes:
    if _SPACE.search("".join([member[3] for member in members])) or not all(member[0] for member in members):
        members = [(_marked(field), offset, size, _marked(name)) for field, offset, size, name in members]
    text = " ".join([f"{field} {offset} {size} {name}" for field, offset, size, name in members])
    return text.encode(errors="surrogateescape")


def _marked(name: str) -> str:
    return _SPACE.sub("\0", name) or "\0"


def encode_index(lines: Sequence[bytes]) -> bytes:
    return b"\n".join([b"v1.2 %d" % len(lines), *lines, b""])


def members_by_sample(text: bytes) -> list[list[tuple[bytes, ...]]]:
    """The field, offset and size of each, in either version."""
    step, lines = _lines(text)
    return [list(zip(words[::step], words[1::step], words[2::step], strict=False)) for words in map(bytes.split, lines)]


def sample_sizes(text: bytes) -> list[int]:
    """Each sample reaches from the end of the one before it to the end of its last file."""
    step, lines = _lines(text)
    try:
        lasts = (line.rsplit(None, step)[-step:] for line in lines)
        ends = [int(last[1]) + padded(int(last[2])) for last in lasts]
    except (ValueError, IndexError):
        raise DataError("it is not a list of fields, offsets and sizes") from None
    sizes = [end - start for start, end in pairwise([0, *ends])]
    if any(size < BLOCK or size % BLOCK for size in sizes):
        raise DataError("its offsets do not rise in steps of 512 bytes")
    return sizes


def _lines(text: bytes) -> tuple[int, list[bytes]]:
    head, *lines = text.strip().split(b"\n")
    version, _, count = head.strip().partition(b" ")
    if version not in _WORDS_PER_MEMBER:
        raise DataError("it does not start as an index of a tar does")
    if count != b"%d" % len(lines):
        raise DataError(f"it has {len(lines):,} samples, and its first line says otherwise")
    return _WORDS_PER_MEMBER[version], lines
