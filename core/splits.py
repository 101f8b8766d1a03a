"""Split names, and the spellings that mean the same split."""

import re
from collections.abc import Iterable

_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
STANDARD_SPLITS = ("train", "val", "test")


def canonical_split(name: str) -> str:
    return _SPELLINGS.get(name.lower(), name.lower())


def match_split(wanted: str, available: Iterable[str]) -> str | None:
    """The available name that means `wanted`, if any."""
    names = list(available)
    if wanted in names:
        return wanted
    return next((name for name in names if canonical_split(name) == canonical_split(wanted)), None)


def split_in_name(name: str) -> str | None:
    """The standard split that a file or folder name speaks of, if it speaks of exactly one."""
    named = set(map(canonical_split, re.findall("[A-Za-z]+", name))) & set(STANDARD_SPLITS)
    return named.pop() if len(named) == 1 else None


def split_order(name: str) -> tuple[int, str]:
    """Sort key: train, val, test, then the rest by name."""
    canonical = canonical_split(name)
    return (STANDARD_SPLITS.index(canonical) if canonical in STANDARD_SPLITS else 3, name)
