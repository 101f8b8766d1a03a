"""Targets in a table: a row for each volume that a column names, or the rows in the order of a file's samples."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.names import bare
from dataprep.converters.sources.volumes.number_tables import WHOLE_NUMBER, NumberTable, Row, is_number
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.raw.accounting import assume, leave
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import abridged, storable

Place = tuple[str, str]  # A volume's split and its name.

_ROW_NUMBERS = re.compile(r"(?i)|#|unnamed: 0|index|idx")
_COUNTER = re.compile(rf"{_ROW_NUMBERS.pattern}|((sample|case|subject|patient)[ _]?)?id|sample|name")


@dataclass(frozen=True)
class TableTarget(StoredArray):
    """`place` says where in the table its `values` lie, for the ledger. `words` are what the table calls them."""

    values: Array = field(repr=False, compare=False)
    place: dict[str, object] = field(compare=False)
    words: tuple[str, ...]

    @property
    def title(self) -> str:
        return storable(f"{self.name}, line {self.place['line']:,}" if "name" in self.place else self.name)


def names_of(files: Mapping[Place, str]) -> dict[str, list[Place]]:
    """What a cell may say to name some volumes. `files` has each one's data file."""
    named: dict[str, list[Place]] = {}
    for (split, name), file in files.items():
        parts, own = _plain(file).split("/"), name.casefold()
        endings = ("/".join(parts[at:]) for at in range(len(parts)))
        for word in {own, own.rpartition("/")[2], f"{split}/{own}", *parts, *endings}:
            named.setdefault(word, []).append((split, name))
    # A spreadsheet drops the zeros before a number.
    numbers = {word: str(int(word)) for word in named if WHOLE_NUMBER.fullmatch(word)}
    counts = Counter(numbers.values())
    named |= {short: named[word] for word, short in numbers.items() if counts[short] == 1}
    # A folder such as images/ names nothing, and two splits may well number their volumes alike.
    return {
        word: places
        for word, places in named.items()
        if len({split for split, _ in places}) == 1 and (len(places) < len(files) or len(files) == 1)
    }


def name_column(table: NumberTable, names: Mapping[str, list[Place]]) -> int | None:
    """The one that names the most. Targets may look like names, so numbers need a heading that allows for that."""
    named = {
        column: own
        for column in table.columns
        if _is_counter(table, column) or not _holds_numbers(table, column) or (table.headings and not column)
        if (own := {place: row.line for row in table.rows for place in names.get(_plain(row.cells[column]), ())})
    }
    if not named:
        return None
    ranks = {column: (len(own), _naming_rank(table, column)) for column, own in named.items()}
    best = max(ranks, key=ranks.__getitem__)
    rivals = [each for each, own in named.items() if any(named[best].get(at, line) != line for at, line in own.items())]
    if ties := [table.heading(column) for column in rivals if ranks[column] == ranks[best]]:
        problem = f"{table.name}: the columns {table.heading(best)} and {ties[0]} name the volumes differently."
        raise DataError(problem, remedy="Remove one of them.")
    if rivals or not _naming_rank(table, best):
        assume("target", f"the column {table.heading(best)} names the volumes", "call it id", [table.name])
    return best


def _naming_rank(table: NumberTable, column: int) -> int:
    """Text may name a volume, and so may what is called an id. The numbers of the rows hardly do."""
    is_id = _is_counter(table, column) and not _ROW_NUMBERS.fullmatch(table.headings[column])
    return is_id + (not _holds_numbers(table, column))


def named_targets(
    table: NumberTable, path: AnyPath, column: int, names: Mapping[str, list[Place]], key: str | None
) -> dict[Place, TableTarget | Note]:
    rows: dict[Place, Row] = {}
    for row in table.rows:
        for place in names.get(_plain(row.cells[column]), ()):
            if (first := rows.setdefault(place, row)) is not row:
                problem = f"{table.name}: the lines {first.line:,} and {row.line:,} both name {place[1]}."
                raise DataError(problem, remedy="Keep one row for each volume.")
    used = {row.line for row in rows.values()}
    others = (f"{table.name}, line {row.line:,} ({row.cells[column]})" for row in table.rows if row.line not in used)
    leave(others, "They name no volume that is converted, or one in each of several splits.", "rows")
    columns = _columns(table, key, column)
    dtype = _type_of(table, columns)
    return {
        place: _target(table, path, [row], columns, dtype, {"name": row.cells[column]}) for place, row in rows.items()
    }


def ordered_targets(table: NumberTable, path: AnyPath, has_samples: bool, key: str | None) -> TableTarget | Note:
    """All rows. For one volume they may also be a vector, written downwards."""
    columns = _columns(table, key, None)
    for column in table.columns if key is None else sorted(set(table.columns).difference(columns)):
        numbers = _row_numbers(table, column, has_samples)
        if any(first >= second for first, second in itertools.pairwise(numbers)):
            problem = (
                f"row k of {table.name} is taken for sample k, but its column {table.heading(column)} does not rise"
            )
            remedy = "sort the rows, or remove that column, or name it in --target-key if it is a target"
            return Note("unclear-target", storable(f"{problem}; {remedy}"))
    return _target(table, path, table.rows, columns, _type_of(table, columns), {} if has_samples else {"whole": True})


def _row_numbers(table: NumberTable, column: int, has_samples: bool) -> list[float]:
    """Those of a column that is called an id, or that has each sample's number once, as `cubes/2` has."""
    cells = [row.cells[column] for row in table.rows]
    if _is_counter(table, column) and _holds_numbers(table, column):
        return [float(cell) for cell in cells if is_number(cell)]
    ends = [re.fullmatch(r"(?:.*[^\d.,-]|.+-)?(\d{1,18})(?:\.[a-z.]+)?", cell) for cell in cells]
    numbers = [float(end[1]) for end in ends if end]
    is_numbering = len({*numbers}) == len(cells) and min(numbers) <= 1 and max(numbers) - min(numbers) < len(cells)
    is_heeded = has_samples and len(table.columns) > 1 and (len(cells) > 2 or not _holds_numbers(table, column))
    return numbers if is_numbering and is_heeded else []


def _target(
    table: NumberTable, path: AnyPath, rows: Sequence[Row], columns: list[int], dtype: str, more: dict[str, object]
) -> TableTarget | Note:
    # pandas writes NaN as a blank. Among samples, that costs only its own.
    blank = "nan" if dtype == "float64" and not more else ""
    for row, column in itertools.product(rows, columns):
        if not is_number(cell := row.cells[column] or blank):
            problem = f"{table.name}, line {row.line:,} has {cell!r} in the column {table.heading(column)}"
            return Note("not-numbers", storable(f"{problem}; write a number, or choose columns with --target-key"))
    parse = int if dtype == "int64" else float
    values = np.array([[parse(row.cells[column] or blank) for column in columns] for row in rows], dtype)
    values = values.squeeze() if more else values[:, 0] if len(columns) == 1 else values
    place = {"separator": table.separator, "line": rows[0].line, "columns": columns} | more
    words = [table.heading(column) for column in columns if table.headings]
    if "whole" in more and len(rows) > 1 and not _holds_numbers(table, 0):
        words += [row.cells[0] for row in rows]
    return TableTarget(path, table.name, "", values.shape, values.dtype, values.shape, values, place, tuple(words))


def _columns(table: NumberTable, key: str | None, naming: int | None) -> list[int]:
    others = [column for column in table.columns if column != naming]
    if key is None:
        chosen = [column for column in others if _holds_numbers(table, column) and not _is_counter(table, column)]
        if not chosen:
            raise DataError(f"{table.name} has no column of numbers to be the target.", remedy="Number the classes.")
        if table.headings:
            statement = f"the target is {abridged(map(table.heading, chosen), 8)}"
            assume("target", statement, "--target-key", [table.name])
    else:
        known = {table.heading(column).casefold(): column for column in reversed(others)}
        exact = {table.heading(column): column for column in reversed(others)}
        if unknown := [name for name in key.split(",") if name.strip().casefold() not in known]:
            remedy = f"Its columns are {abridged(map(table.heading, others), 12)}."
            raise UsageError(
                f"--target-key names {abridged(unknown)}, which is no column of {table.name}.", remedy=remedy
            )
        chosen = [exact.get(name.strip(), known[name.strip().casefold()]) for name in key.split(",")]
    rest = [column for column in others if column not in chosen and not _is_counter(table, column)]
    titles = (f"{table.name} ({table.heading(column)})" for column in rest)
    leave(titles, "A target is numbers, and --target-key chooses its columns.", "columns", asked=key is not None)
    return chosen


def _type_of(table: NumberTable, columns: list[int]) -> str:
    cells = (row.cells[column] for row in table.rows for column in columns)
    return "int64" if all(WHOLE_NUMBER.fullmatch(cell) for cell in cells if is_number(cell)) else "float64"


def _holds_numbers(table: NumberTable, column: int) -> bool:
    return any(is_number(row.cells[column]) for row in table.rows)


def _is_counter(table: NumberTable, column: int) -> bool:
    """Whether its heading says that it only tells the rows apart. A spectral `index` has fractions."""
    if not (table.headings and _COUNTER.fullmatch(table.headings[column])):
        return False
    return all(float(cell).is_integer() for row in table.rows if is_number(cell := row.cells[column]))


def _plain(name: str) -> str:
    return bare(name.replace("\\", "/").removeprefix("./")).casefold()
