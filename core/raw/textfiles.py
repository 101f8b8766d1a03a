"""Text files in whatever encoding an editor or a spreadsheet chose."""

import codecs
import json
import logging

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.raw.blobs import Blob

_log = logging.getLogger("dataprep")


def read_whole(blob: Blob) -> bytes:
    """For files that the whole conversion depends on, which no skip can do without."""
    try:
        return blob.read()
    except BadItemError as error:
        raise DataError(f"{blob.name}: {error.detail}.") from None


def to_utf8(data: bytes, name: str) -> bytes:
    """Without a byte order mark. Plain UTF-8, the usual case, is not copied."""
    encoding = json.detect_encoding(data)  # By the mark, or by where the zero bytes are.
    if encoding.startswith("utf-8"):
        data = data.removeprefix(codecs.BOM_UTF8)
        if data.isascii() or _is_utf8(data):
            return data
    try:
        return data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        try:
            if encoding != "utf-8":
                raise
            text = data.decode("cp1252")
        except UnicodeDecodeError:
            raise DataError(
                f"{name} is not text in a known encoding (byte {error.start:,}).", remedy="Save it as UTF-8."
            ) from None
    _log.warning("%s is not UTF-8 and was read as Windows-1252. If names look wrong, save it as UTF-8.", name)
    return text.encode()


def _is_utf8(data: bytes) -> bool:
    """In pieces, since the whole as text could take four times the memory."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), 1 << 20):
            decoder.decode(data[start : start + (1 << 20)])
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True
