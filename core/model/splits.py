"""Split names, and the spellings that mean the same split."""

import re
from collections.abc import Iterable
from functools import lru_cache

from dataprep.core.errors import DataError
from dataprep.core.text import abridged

_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
STANDARD_SPLITS = ("train", "val", "test")
RESERVED_NAMES = ("index", "ledger", "checksums")  # An output has folders of these names.


def canonical_split(name: str) -> str:
    return _SPELLINGS.get(name.lower(), name.lower())


def match_split(wanted: str, available: Iterable[str]) -> str | None:
    """The available name that means `wanted`, if any."""
    names = list(available)
    if wanted in names:
        return wanted
    return next((name for name in names if canonical_split(name) == canonical_split(wanted)), None)


@lru_cache(1024)  # It is asked of each file's folders.
def split_in_name(name: str) -> str | None:
    """The standard split that a file or folder name speaks of, if it speaks of exactly one."""
    named = set(map(canonical_split, re.findall("[A-Za-z]+", name))) & set(STANDARD_SPLITS)
    return named.pop() if len(named) == 1 else None


def refuse_unnamed_beside_train(splits: dict[str, str | None]) -> None:
    """`splits` has the split that each file's path names. Beside a real train, `eval/` must not default to it."""
    if "train" in splits.values() and (unnamed := [path for path, split in splits.items() if split is None]):
        raise DataError(
            f"It is unclear which split these belong to: {abridged(unnamed)}.",
            remedy="Put them in a folder named train, val or test, or move them away.",
        )


def split_order(name: str) -> tuple[int, str]:
    """Sort key: train, val, test, then the rest by name."""
    canonical = canonical_split(name)
    return (STANDARD_SPLITS.index(canonical) if canonical in STANDARD_SPLITS else 3, name)
