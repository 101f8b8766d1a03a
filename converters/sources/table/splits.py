"""Each row's split: from a column, else from the table's path, else from the images' folders."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache

from dataprep.converters.sources.table.cells import Table, all_cells, place_of, require_column
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import Note
from dataprep.core.model.splits import RESERVED_NAMES, STANDARD_SPLITS, canonical_split, split_in_name
from dataprep.core.raw.accounting import assume, warn
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import abridged

_HEADING = re.compile(r"(data)?[ _-]?(split|set|subset|partition|phase|usage|stage|mode)|is[ _]?(val|valid|test|train)")
_SURE_HEADING = re.compile(r"(data[ _-]?)?(split|partition)|is[ _]?(val|valid|test|train)")
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,63}")
_SWITCH = re.compile(r"is[ _]?(val|valid|test|train)")
_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@lru_cache(4096)
def split_of_folder(path: str) -> str | None:
    """The innermost name counts."""
    return next(filter(None, map(split_in_name, reversed(path.split("/")))), None)


def choose_split_column(tables: list[Table], given: str | None) -> str | None:
    if given:
        return None if given == "none" else require_column(tables, given, "--split-column")
    keys = []
    for key in sorted({key for table in tables for key in table.columns if _HEADING.fullmatch(key)}):
        names = {_split_named(key, cell) for cell in set(all_cells(tables, key))}
        are_splits = all(name and re.search("train|val|test|dev", name) for name in names)  # A train is a mode too.
        if names and (are_splits or _SURE_HEADING.fullmatch(key)):
            keys.append(key)
    if len(keys) > 1:
        raise DataError(f"The split could be in {' or '.join(keys)}.", remedy="Choose with --split-column.")
    if keys:
        assume("split", f"The column {keys[0]} gives each row's split", "--split-column")
    return keys[0] if keys else None


def stated_splits(table: Table, key: str | None) -> list[str | None]:
    """None where neither a column nor the table's path says."""
    if key not in table.columns:
        return [table.split] * len(table)
    assert key
    names = {cell: _split_named(key, cell) for cell in set(table.cells(key))}
    splits = [names[cell] for cell in table.cells(key)]
    if None in splits:
        odd = [
            f"{table.place(row)}: {cell!r}"
            for row, (cell, image) in enumerate(zip(table.cells(key), table.cells(table.image), strict=True))
            if names[cell] is None and image
        ]
        if odd:  # Such a row has no split whose ledger could list it.
            raise DataError(
                f"The column {key} has values that name no split:",
                odd,
                "Write names such as train, val and test, or keep it as a plain column with --split-column none.",
            )
    if strange := sorted(cell for cell, name in names.items() if name and name not in STANDARD_SPLITS):
        listed = abridged(f"{cell!r} ({place_of([table], key, cell)})" for cell in strange)
        warn(f"Beside train, val and test, these become splits of their own: {listed}. Correct any that is misspelt.")
    usual = min(filter(None, names.values()), key=lambda name: (name != "train", name), default="train")
    return [split or usual for split in splits]


def splits_by_folder(table: Table, images: Sequence[Blob | Note]) -> list[str] | None:
    """For a table that says nothing of splits. A class may be called `test`, so every image must lie in one."""
    splits = [split_of_folder(posixpath.dirname(each.name)) if isinstance(each, Blob) else "" for each in images]
    named = {split for split in splits if split}
    if named <= {"train"}:
        return None
    if None in splits:
        assume("split", "All rows are of train, though some folders name a split", "--split-column", [table.name])
        return None
    assume("split", "Each image's folder gives its split", "--split-column", [table.name])
    usual = min(named, key=STANDARD_SPLITS.index)
    return [split or usual for split in splits]


def _split_named(key: str, cell: str) -> str | None:
    if switch := _SWITCH.fullmatch(key):
        named, truth = canonical_split(switch[1]), _TRUTHS.get(cell.lower())
        return None if truth is None else named if truth else "test" if named == "train" else "train"
    return split_name(cell)


def split_name(word: str) -> str | None:
    """It becomes part of a path, so it must be plain."""
    name = canonical_split(word)
    return name if _NAME.fullmatch(name) and name not in RESERVED_NAMES else None
