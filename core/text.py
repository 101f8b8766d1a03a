"""Text for people: escaping, counts and sizes."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

_URL_LOGIN = re.compile(r"://(?:[^/\s:@]*:(?!\d+/)\S*|[^/\s]*)@")  # A password may hold a slash.
_URL_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"]*")
_LONGEST_TEXT, _MOST_SHOWN = 200, 12
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)

UNICODE_FORMS = "Unicode's composed and decomposed forms of a letter (NFC and NFD, which macOS writes)"


def printable(text: str) -> str:
    """Escape control characters, so that a file name cannot drive the terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def redacted(text: str) -> str:
    """Without the user, password and signature of any URL in it."""
    return _URL_QUERY.sub(r"\1", _URL_LOGIN.sub("://", text)) if "://" in text else text


def storable(text: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, which JSON cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def folded(name: str) -> str:
    """Windows ignores case, and macOS stores accents decomposed."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """The groups of names that differ only in their Unicode form."""
    groups: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        groups.setdefault(unicodedata.normalize("NFC", name), []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def counted(number: int, plural: str) -> str:
    """`1 image`, `1,200 images`."""
    if number != 1:
        return f"{number:,} {plural}"
    if plural.endswith("ies"):
        return f"1 {plural[:-3]}y"
    return f"1 {plural[:-2] if plural.endswith(('xes', 'ches', 'sses')) else plural[:-1]}"


def percent(part: int, whole: int) -> str:
    """`12.5%`. A small part is never rounded to nothing."""
    return "<0.1%" if 0 < 2000 * part < whole else f"{part / (whole or 1):.1%}"


def abridged(values: Iterable[object], limit: int = 5) -> str:
    """`a, b, c and 12 more`."""
    names = [str(value) for value in values]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def natural_key(name: str) -> tuple[str, str]:
    """Sorts `austin2` before `austin10`."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.95:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def parse_size(text: str) -> int | None:
    """Bytes in `128MB` (powers of 1000) or `1GiB` (powers of 1024); None for anything else."""
    match = _SIZE.fullmatch(text)
    if not match:
        return None
    number, prefix, binary = match.groups()
    power = " kmgt".index((prefix or " ").lower())
    return int(float(number) * (1024 if binary else 1000) ** power)


def shown(value: Any) -> str:
    """A record's value on one line."""
    if isinstance(value, bytes | str):
        text = value if isinstance(value, str) else as_text(value)
        if text is None:
            return f"<{len(value):,} bytes>"
        return f"{text[:_LONGEST_TEXT]!r}..." if len(text) > _LONGEST_TEXT else repr(text)
    if getattr(value, "ndim", 0) > 1:
        return f"<{value.dtype} array of {' x '.join(map(str, value.shape))}>"
    if isinstance(value, list) or hasattr(value, "tolist"):
        return f"[{abridged(map(shown, value if isinstance(value, list) else value.tolist()), _MOST_SHOWN)}]"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def as_text(value: bytes) -> str | None:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None


def text_of(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
