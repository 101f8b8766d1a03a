"""JSON files. There is one parser, and what Python and JavaScript write that is not JSON is mended for it."""

import json
import re
from typing import TypeVar

import msgspec

from dataprep.core.errors import DataError
from dataprep.core.limits import MAX_JSON_DEPTH, is_nested_too_deep
from dataprep.core.raw.accounting import warn

Content = TypeVar("Content")

_STRING_OR_CONSTANT = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|-?Infinity|NaN')
_ESCAPE_OR_HALF = re.compile(rb"(?i)(\\ud[89ab]..\\ud[c-f]..|\\\\)|\\ud[89a-f]..")
_AT_BYTE = re.compile(r"\(byte (\d+)\)")


def parse_json(data: bytes, name: str, shape: type[Content], form: str) -> Content:
    """`data` is UTF-8, and `form` says in words what `shape` is. NaN and Infinity are read as null."""
    if is_nested_too_deep(data):
        raise DataError(
            f"{name} is nested over the limit of {MAX_JSON_DEPTH} levels.", remedy="Export or download it again."
        )
    try:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            data = _mended(data, name)
        # Parts that stay raw are hashed as they are spelled, and outputs have the hash of this spelling.
        return msgspec.json.decode(json.dumps(msgspec.json.decode(data), ensure_ascii=False), type=shape)
    except msgspec.ValidationError as error:
        raise DataError(f"{name} is not in {form}: {error}.", remedy="Correct it, or name the right file.") from None
    except msgspec.DecodeError as error:
        end = int(match[1]) if (match := _AT_BYTE.search(str(error))) else len(data)
        line = data.count(b"\n", 0, end) + 1
        raise DataError(
            f"{name} is not valid JSON, at line {line:,}: {error}.",
            remedy="Correct it there, or export or download it again.",
        ) from None


def _mended(data: bytes, name: str) -> bytes:
    if halves := sum(not match[1] for match in _ESCAPE_OR_HALF.finditer(data)):
        warn(f"{name} has {halves:,} halves of characters, as from a cut emoji. Each is stored as U+FFFD.")
        data = _ESCAPE_OR_HALF.sub(lambda match: match[1] or rb"\ufffd", data)
    if b"NaN" in data or b"Infinity" in data:
        data = _STRING_OR_CONSTANT.sub(lambda match: match[1] or b"null", data)
    return data
