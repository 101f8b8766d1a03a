"""Ids and numbers, however an exporter spelled them."""

import math
import re

Key = int | str

_CONTAINERS = (list, dict)
_WHOLE = re.compile(r"\s*([+-]?[0-9]{1,100})(\.0*)?\s*")


def meaning(value: object) -> Key | None:
    """What an id stands for: 7, 7.0 and "7" are the same. None for a value that is no id."""
    if type(value) is int:
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else repr(value)
    if isinstance(value, str):
        return int(match[1]) if (match := _WHOLE.fullmatch(value)) else value or None
    return None


def spelling(value: object) -> str:
    """An id as text. "007" keeps its zeros; 7.0 loses what a float added."""
    if isinstance(value, str):
        return match[1] if (match := _WHOLE.fullmatch(value)) else value
    return str(meaning(value))


def number(value: object) -> float | None:
    """A finite number, or None."""
    if type(value) is float:
        return value if math.isfinite(value) else None
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def numbers(values: object) -> list[float] | None:
    """A list of finite numbers, or None."""
    if not isinstance(values, list):
        return None
    result = [each for value in values if (each := number(value)) is not None]
    return result if len(result) == len(values) else None


def flag(value: object) -> int | None:
    """0 or 1, or None."""
    if isinstance(value, int):
        return int(value) if value in (0, 1) else None
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return int(value.strip().lower() == "true")
    result = number(value)
    return int(result) if result is not None and result in (0, 1) else None


def is_absent(value: object) -> bool:
    """Nothing, or a container of nothing."""
    if isinstance(value, _CONTAINERS):
        return all(map(is_absent, value.values() if isinstance(value, dict) else value))
    return value is None or value == ""
