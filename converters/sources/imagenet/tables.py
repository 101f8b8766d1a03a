"""Label and class files, as editors and spreadsheets save them."""

import re
from collections.abc import Callable
from typing import TypeVar

from dataprep.core.errors import DataError
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import PADDING, read_table
from dataprep.core.raw.tree import Tree

Row = TypeVar("Row")

WNID = re.compile(r"n\d{8}", re.IGNORECASE)
_MOST_HEADER_LINES = 4


def files_named(tree: Tree, pattern: str) -> list[Blob]:
    """The tables, in any folder, whose name without its extension matches."""
    wanted = re.compile(rf"(?:.*/)?(?:{pattern})(?:\.txt|\.csv|\.tsv)+", re.IGNORECASE)
    return [tree[name] for name in sorted(tree) if name[-1] in "tvTV" and wanted.fullmatch(name)]


def read_rows(blob: Blob, encoding: str | None, parse: Callable[[list[str]], Row | None], expected: str) -> list[Row]:
    """Parse each line's cells. A title or header may come first; any other odd line is an error."""
    rows: list[Row] = []
    problems = []
    lines = (line for line in read_table(blob, encoding) if not line[1][0].startswith("#"))
    for position, (number, cells) in enumerate(lines):
        if (row := parse(cells)) is not None:
            rows.append(row)
        elif rows or position >= _MOST_HEADER_LINES or re.match(r"(?i)n?\d+\b", cells[0]) or WNID.search(cells[0]):
            problems.append(f"line {number:,} is {', '.join(cells)[:60]!r}")
    if problems or not rows:
        raise DataError(
            f"{blob.name} should have {expected} on each line.", problems, "Correct it, or download it again."
        )
    return rows


def words_of(cells: list[str]) -> list[str]:
    return [word.strip(PADDING) for cell in cells for word in cell.replace(",", " ").split()]


def whole_number(word: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,9})(\.0*)?", word)
    return int(match[1]) if match else None
