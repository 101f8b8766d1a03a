"""The type of each column that is kept, decided once from all of its cells in all tables."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from dataprep.converters.sources.table.cells import Table, all_cells, place_of
from dataprep.converters.sources.table.values import MISSING, NOTATIONS, TRUTHS, WHOLE, Scalar, as_list, number
from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import assume, warn

Cell = Scalar | list[Scalar] | None  # None is a number that is missing.

# A zip code loses its zeros as a number, and a long id its last digits.
_CODE = re.compile(r"0[0-9]+|[-+]?[0-9]{19,}")
_EXACT_IN_FLOAT = 2**53
_CELLS_AT_ONCE = 1 << 14


class ColumnType(NamedTuple):
    """`decimal` is the mark that its numbers are written with."""

    dtype: str
    is_list: bool = False
    decimal: str = "."

    def values(self, cells: Iterator[str]) -> Iterator[Cell]:
        if self.is_list:
            return (as_list(cell) or [] for cell in cells)
        if self.dtype == "float64":
            return (None if cell.lower() in MISSING else number(cell, self.decimal) for cell in cells)
        if self.dtype == "int64":  # Only rows that cannot be used have empty cells.
            return (int(cell or 0) for cell in cells)
        return (TRUTHS.get(cell.lower()) for cell in cells) if self.dtype == "bool" else cells


def column_types(
    tables: list[Table], keys: Sequence[str], decimal: str | None, earlier: Mapping[str, str]
) -> dict[str, ColumnType]:
    """`earlier` has the decimal mark of each column of numbers in the output that these tables are added to."""
    types = {key: _plain_type(tables, key) for key in keys}
    marks = {key: _fitting_marks(tables, key, decimal) for key in keys if types[key] is None}
    proven = {each[0] for each in marks.values() if len(each) == 1}
    for key, fitting in marks.items():
        if key in earlier and fitting:
            if earlier[key] not in fitting:
                raise DataError(
                    f"The column {key} has the decimal mark {fitting[0]!r}, and had {earlier[key]!r} in the output.",
                    remedy="Write its numbers as the old tables did.",
                )
            fitting = [earlier[key]]
        elif len(fitting) > 1:
            fitting = [_choose_mark(tables, key, proven)]
        if fitting == [","] and not decimal:
            assume("numbers", "The comma is the decimal mark in", "--decimal", [key])
        types[key] = ColumnType("float64", decimal=fitting[0]) if fitting else None
    return {key: each or ColumnType("str") for key, each in types.items()}


def _distinct(tables: list[Table], key: str) -> Iterator[str]:
    """Each value at least once, in the order of the rows, and with no set of a million."""
    cells = all_cells(tables, key)
    while chunk := dict.fromkeys(islice(cells, _CELLS_AT_ONCE)):
        yield from chunk


def _has_gaps(tables: list[Table], key: str) -> bool:
    return any(
        not cell and image
        for table in tables
        if key in table.columns
        for cell, image in zip(table.cells(key), table.cells(table.image), strict=True)
    )


def _plain_type(tables: list[Table], key: str) -> ColumnType | None:
    """None for what may be numbers with fractions or gaps."""
    if all(cell.lower() in MISSING for cell in _distinct(tables, key)) or any(
        map(_CODE.fullmatch, _distinct(tables, key))
    ):
        return ColumnType("str")
    if all(cell.lower() in TRUTHS for cell in _distinct(tables, key)):
        return ColumnType("str" if _has_gaps(tables, key) else "bool")
    if all(map(WHOLE.fullmatch, _distinct(tables, key))) and not _has_gaps(tables, key):
        return ColumnType("int64")
    if any(
        len(cell) > 15 and WHOLE.fullmatch(cell) and abs(int(cell)) > _EXACT_IN_FLOAT for cell in _distinct(tables, key)
    ):
        return ColumnType("str")
    return _list_type(tables, key)


def _list_type(tables: list[Table], key: str) -> ColumnType | None:
    kinds = set[type]()
    for cell in _distinct(tables, key):
        if (values := as_list(cell)) is None:
            return None
        kinds.update(map(type, values))
        if any(type(each) is int and abs(each) > _EXACT_IN_FLOAT for each in values):
            return ColumnType("str")
    for allowed, dtype in (({str}, "str"), ({int}, "int64"), ({bool}, "bool"), ({int, float}, "float64")):
        if kinds <= allowed:
            return ColumnType(dtype, is_list=True)
    return ColumnType("str")


def _fitting_marks(tables: list[Table], key: str, decimal: str | None) -> list[str]:
    """The decimal marks with which every cell is a number or missing."""
    marks = [decimal] if decimal else list(NOTATIONS)
    fitting, counts, odd = marks, Counter[bool](), ""
    for cell in _distinct(tables, key):
        if cell.lower() not in MISSING:
            own = [mark for mark in NOTATIONS if NOTATIONS[mark].fullmatch(cell)]
            counts[bool(own)] += 1
            if fitting and not (fitting := [mark for mark in fitting if mark in own]):
                odd = cell
            if counts[False] > counts[True] + _CELLS_AT_ONCE:
                break
    if odd and counts[True] >= counts[False]:
        warn(
            f"The column {key} is stored as text, since {odd[:60]!r} ({place_of(tables, key, odd)}) is not a number "
            "written as the others are. Correct it, or empty the cell."
        )
    return fitting


def _choose_mark(tables: list[Table], key: str, proven: set[str]) -> str:
    """For a column in which 1,234 and 1.234 read both ways, the other columns decide."""
    unclear = (cell for cell in _distinct(tables, key) if cell.lower() not in MISSING and re.search("[.,]", cell))
    if (cell := next(unclear, None)) is None:
        return "."
    if "," not in proven and not any("," in cell for cell in _distinct(tables, key)):
        if "." not in proven and any(table.separator == ";" for table in tables):
            assume("numbers", "The point is the decimal mark in", "--decimal", [key])
        return "."
    if len(proven) == 1:
        return min(proven)
    readings = " or ".join(f"{number(cell, mark):g}" for mark in NOTATIONS)
    raise DataError(
        f"{place_of(tables, key, cell)}: in the column {key}, {cell} could be {readings}.",
        remedy="Say which mark starts the decimals, with --decimal point or --decimal comma.",
    )
