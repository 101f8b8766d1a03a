"""A table in memory: columns of text, packed, since a Python string per cell would take six times the room."""

import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, repeat

import msgspec

from dataprep.core.errors import DataError
from dataprep.core.limits import MAX_TABLE_COLUMNS
from dataprep.core.raw.textfiles import PADDING

_BLANKS = PADDING.replace('"', "") + "\t\r\n"  # A caption may end with a quotation mark.
_ROWS_AT_ONCE = 2048


def cleaned(cell: str) -> str:
    cell = cell.strip(_BLANKS)
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell)


def key_of(heading: str) -> str:
    """A column's name in records. A slash would clash with the keys that carry a value's shape."""
    return cleaned(heading).lower().replace("/", "_")


@dataclass
class Column:
    """`absent` rows came before it first appeared, as a key of JSON lines may."""

    heading: str
    absent: int = 0
    chunks: list[bytes] = field(default_factory=list)

    def __iter__(self) -> Iterator[str]:
        return chain(repeat("", self.absent), chain.from_iterable(map(msgspec.msgpack.decode, self.chunks)))


@dataclass(eq=False)
class Table:
    """`columns` are by key, and `lines` has the line on which each row starts.

    `faults` says, by row, why a row cannot be read. `header` is that line's number, or 0. JSON has no `separator`.
    `image` is the key of the column that names the images, and `split` the split that the file's path names.
    """

    name: str
    separator: str = ""
    header: int = 0
    columns: dict[str, Column] = field(default_factory=dict)
    lines: "array[int]" = field(default_factory=lambda: array("I"))
    faults: dict[int, str] = field(default_factory=dict)
    image: str = ""
    split: str | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]:,}"

    def cells(self, key: str) -> Iterator[str]:
        """Empty ones for a column that only other tables have."""
        return iter(self.columns[key]) if key in self.columns else repeat("", len(self))

    def add_column(self, heading: str) -> None:
        if (key := key_of(heading)) in self.columns:
            raise DataError(f"{self.name} has two columns named {key!r}.", remedy="Rename one.")
        if len(self.columns) == MAX_TABLE_COLUMNS:
            raise DataError(
                f"{self.name} is over the limit of {MAX_TABLE_COLUMNS:,} columns.",
                remedy="Put such values into one column, as a list in brackets.",
            )
        self.columns[key] = Column(cleaned(heading), len(self))

    def fill(self, rows: Iterable[tuple[int, dict[str, str], str | None]]) -> None:
        """Each row is its line, its cells by key, and its fault. Columns may be added meanwhile."""
        rows = iter(rows)
        while chunk := list(islice(rows, _ROWS_AT_ONCE)):
            for key, column in self.columns.items():
                column.chunks.append(msgspec.msgpack.encode([cells.get(key, "") for _, cells, _ in chunk]))
            self.faults.update((row, fault) for row, (_, _, fault) in enumerate(chunk, len(self)) if fault)
            self.lines.extend(line for line, _, _ in chunk)


def all_cells(tables: Iterable[Table], key: str) -> Iterator[str]:
    """Those of a column that are not empty."""
    return filter(None, chain.from_iterable(table.columns.get(key, ()) for table in tables))


def place_of(tables: Iterable[Table], key: str, value: str) -> str:
    """Where a column first has a value."""
    return next(each.place(row) for each in tables for row, cell in enumerate(each.cells(key)) if cell == value)


def require_column(tables: list[Table], heading: str, flag: str) -> str:
    if not any(key_of(heading) in table.columns for table in tables):
        problems = [f"{table.name} has {', '.join(list(table.columns)[:30])}" for table in tables]
        raise DataError(f"There is no column {heading!r}.", problems, f"Check {flag}.")
    return key_of(heading)
