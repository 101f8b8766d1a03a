"""Text files in whatever encoding an editor or a spreadsheet chose."""

import codecs
import csv
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from dataprep.core.errors import BadItemError, DataError, UsageError
from dataprep.core.raw.accounting import assume, use
from dataprep.core.raw.blobs import Blob

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

PADDING = (
    ' "\u00a0\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff\x1a\x00'
)

# Left to itself, the library takes short Windows-1252 text for other code pages.
_CANDIDATES = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_BLOCK = 1 << 12
_SEPARATORS = str.maketrans(";\t|", ",,,")
_REMEDY = "Name its encoding with --encoding, or save it as UTF-8."


def read_whole(blob: Blob) -> bytes:
    """For files that the whole conversion depends on, which no skip can do without."""
    try:
        return blob.read()
    except BadItemError as error:
        raise DataError(f"{blob.name}: {error.detail}.") from None


def codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise UsageError(f"encoding must be a name such as utf-8, cp1251 or gbk, not {encoding!r}.") from None
    return codecs.lookup(encoding).name


def read_utf8(blob: Blob, encoding: str | None) -> bytes:
    """A text file as UTF-8, without a byte order mark. One that is UTF-8 already is not copied."""
    data = read_whole(blob)
    use([blob.name])
    return _as_utf8(data, blob.name, encoding)


def decode_text(data: bytes, name: str, encoding: str | None) -> str:
    """For small files by the thousand: detection takes longer than all other work on one, so UTF-8 is spared it."""
    if not encoding and b"\0" not in data:
        with suppress(UnicodeError):
            return data.decode().removeprefix("\ufeff")
    return _as_utf8(data, name, encoding).decode()


def _as_utf8(data: bytes, name: str, encoding: str | None) -> bytes:
    codec = codec_name(encoding or _detected(data, name))
    if codec not in ("ascii", "utf-8") or encoding:
        try:
            data = data.decode(codec).encode()
        except UnicodeError as error:
            raise DataError(f"{name} is not {codec} text: {error}.", remedy=_REMEDY) from None
    return data.removeprefix(codecs.BOM_UTF8)


def read_table(blob: Blob, encoding: str | None) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and its cells, but for empty ones. Any of the usual separators counts."""
    for number, line in enumerate(read_utf8(blob, encoding).decode().splitlines(), 1):
        try:
            row = split_cells(line)
        except csv.Error as error:
            raise DataError(f"{blob.name}, line {number:,}: {error}.", remedy="Save it as CSV.") from None
        if row:
            yield number, row


def split_cells(line: str) -> list[str]:
    [row] = csv.reader([line.translate(_SEPARATORS)], skipinitialspace=True)
    return [cell for part in row if (cell := part.strip(PADDING))]


def _detected(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes  # Workers start faster without it.

    # The library holds several decoded copies, so it is spared the blocks that read the same in every candidate.
    blocks = (data[start : start + _BLOCK] for start in range(_BLOCK, len(data), _BLOCK))
    telling = b"".join([data[:_BLOCK], *(block for block in blocks if not block.isascii())])
    candidates = _CANDIDATES if b"\0" in telling else _CANDIDATES[:5]  # Any even number of bytes passes for UTF-16.
    matches = from_bytes(telling, threshold=math.inf, cp_isolation=candidates, preemptive_behaviour=False)
    if (match := max(matches, key=_plainness, default=None)) is None:
        raise DataError(f"{name} is not text in UTF-8, UTF-16, UTF-32 or Windows-1252.", remedy=_REMEDY)
    if match.encoding == "cp1252":
        sample = re.search(r"\w{0,10}[^\0-\x7f]\w{0,20}", str(match))
        about = f"{name}, as in {sample[0]!r}" if sample else name
        assume("text", "Text that is not Unicode is Windows-1252", "--encoding", [about])
    return match.encoding


def _plainness(match: "CharsetMatch") -> tuple[float, int]:
    """Labels are no prose. Ranked as prose, even an ASCII list such as `a_b` can come out as UTF-16."""
    in_ascii = (text := str(match)).encode("ascii", "ignore")
    controls = len(in_ascii) - len(in_ascii.translate(None, _CONTROLS))
    return (len(in_ascii) - 2 * controls) / (len(text) or 1), -_CANDIDATES.index(match.encoding)
