"""Label and class files, as editors and spreadsheets save them."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from dataprep.core.errors import DataError
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import read_whole, to_utf8
from dataprep.core.raw.tree import Tree

Row = TypeVar("Row")

WNID = re.compile(r"n\d{8}", re.IGNORECASE)
_CELL_BREAK = re.compile(r"[,;\t|]")
_PADDING = ' "\u00a0\u200b\ufeff\x1a\x00'
_MOST_HEADER_LINES = 4


def files_named(tree: Tree, pattern: str) -> list[Blob]:
    """The tables, in any folder, whose name without its extension matches."""
    wanted = re.compile(rf"(?:.*/)?(?:{pattern})(?:\.txt|\.csv|\.tsv)+", re.IGNORECASE)
    return [tree[name] for name in sorted(tree) if name[-1] in "tvTV" and wanted.fullmatch(name)]


def read_rows(blob: Blob, parse: Callable[[list[str]], Row | None], expected: str) -> list[Row]:
    """Parse each line's cells. A title or header may come first; any other odd line is an error."""
    rows: list[Row] = []
    problems = []
    for position, (number, cells) in enumerate(_lines(blob)):
        if (row := parse(cells)) is not None:
            rows.append(row)
        elif rows or position >= _MOST_HEADER_LINES or re.match(r"(?i)n?\d+\b", cells[0]):
            problems.append(f"line {number:,} is {', '.join(cells)[:60]!r}")
    if problems or not rows:
        raise DataError(
            f"{blob.name} should have {expected} on each line.", problems, "Correct it, or download it again."
        )
    return rows


def words_of(cells: list[str]) -> list[str]:
    return [word.strip(_PADDING) for cell in cells for word in cell.split()]


def whole_number(word: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,9})(\.0*)?", word)
    return int(match[1]) if match else None


def _lines(blob: Blob) -> Iterator[tuple[int, list[str]]]:
    text = to_utf8(read_whole(blob), blob.name).decode()
    for number, line in enumerate(text.splitlines(), 1):
        cells = [cell for part in _CELL_BREAK.split(line) if (cell := part.strip(_PADDING))]
        if cells and not cells[0].startswith("#"):
            yield number, cells
