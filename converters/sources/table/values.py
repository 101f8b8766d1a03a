"""What a cell's text can stand for: a number in either of two notations, a truth value, a list, or nothing."""

import ast
import re
import warnings

import msgspec

Scalar = str | int | float | bool

MISSING = frozenset(("", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"))
TRUTHS = {"true": True, "false": False}
WHOLE = re.compile(r"[-+]?[0-9]{1,18}")

_LONGEST_LIST = 1 << 17


def _notation(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}\u00a0\u202f'][0-9]{{3}})+"
    return re.compile(
        rf"(?i)[-+]?(?:(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"
    )


NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ". ")}  # By decimal mark.
_AS_PYTHON = {
    ".": str.maketrans("", "", ",\u00a0\u202f'"),
    ",": str.maketrans(",", ".", ". \u00a0\u202f'"),
}


def number(cell: str, decimal: str) -> float:
    return float(cell.translate(_AS_PYTHON[decimal]))


def as_list(cell: str) -> list[Scalar] | None:
    """A flat list in brackets, as JSON or pandas writes it."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        return msgspec.json.decode(cell, type=list[Scalar])
    except msgspec.DecodeError:
        if len(cell) > _LONGEST_LIST or "'" not in cell:
            return None
    try:
        with warnings.catch_warnings(action="ignore"):  # Of backslashes that escape nothing.
            values = ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None
    # NumPy prints no commas, and Python would join such texts into one.
    is_plain = isinstance(values, list) and all(isinstance(each, str) for each in values)
    return values if is_plain and repr(values) == cell else None
