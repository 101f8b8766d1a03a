"""Text that holds rows of numbers, as NumPy's `savetxt`, pandas and spreadsheets write it."""

import csv
import re
from dataclasses import dataclass
from typing import NamedTuple

from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import assume, leave
from dataprep.core.raw.textfiles import PADDING
from dataprep.core.text import counted

SUFFIX = re.compile(r"(?i)\.(csv|tsv|txt)$")
WHOLE_NUMBER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.ASCII | re.IGNORECASE)
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?", re.ASCII)
_NO_HEADING = re.compile(r"(?i)#?n/?a|none|null|missing|unknown|\?|[-+.\d][-+.,\de ]*")
_SEPARATORS = "\t;|,"  # A comma may also be a decimal one, so it comes last.


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class NumberTable:
    """With no header, `headings` is empty. A `separator` of one space stands for any run of white space."""

    name: str
    separator: str
    headings: list[str]
    rows: list[Row]

    @property
    def columns(self) -> range:
        return range(len(self.rows[0].cells))

    def heading(self, column: int) -> str:
        return (self.headings[column] if self.headings else "") or str(column + 1)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def read_number_table(name: str, text: str) -> NumberTable:
    """The header is the last line above the numbers. It may start with #, as any comment does."""
    lines = [(at, line) for at, line in enumerate(text.splitlines(), 1) if line.strip(PADDING + _SEPARATORS)]
    plain = [(at, line) for at, line in lines if not line.lstrip().startswith("#")]
    separator = next((each for each in _SEPARATORS if plain and each in plain[-1][1].strip()), " ")
    rows = _with_points([_row(name, at, line, separator) for at, line in plain], name, separator)
    start = next((at for at, row in enumerate(rows) if _holds_values(row, rows[-1])), None)
    if start is None:
        raise DataError(f"{name} has no row of numbers.", remedy="Narrow --target-files to the files of targets.")
    # Below a header, a row with gaps is still a row.
    start = max((at + 1 for at, row in enumerate(rows[:start]) if _is_header(row, rows[-1])), default=start)
    body, titles = rows[start:], rows[:start]
    width = len(body[0].cells)
    if odd := next((row for row in body if len(row.cells) != width), None):
        problem = f"{name}, line {odd.line:,}: it has {counted(len(odd.cells), 'cells')}"
        raise DataError(f"{problem}, and line {body[0].line:,} has {width:,}.", remedy="Give each row as many.")
    above = [_row(name, at, line.lstrip("# "), separator) for at, line in lines if at < body[0].line][-1:]
    header = above[0] if above and len(above[0].cells) == width else None
    if above and separator == "," and (len(above[0].cells), width) == (1, 2) and _may_be_fractions(above[0], body):
        problem = f"{name} has one heading, and rows such as {','.join(body[0].cells)} may be one number or two."
        raise DataError(problem, remedy="Write decimal points, or give each of the two columns a heading.")
    unread = (f"{name}, line {row.line:,}" for row in titles if not header or row.line != header.line)
    leave(unread, "Taken for a title above the numbers.", "lines")
    return NumberTable(name, separator, header.cells if header else [], body)


def _holds_values(row: Row, last: Row) -> bool:
    """A header may have numbers too, but then a word or a gap where the rows below have none."""
    pairs = list(zip(row.cells, last.cells, strict=False))
    if any(is_number(below) and not is_number(cell) and (cell or not at) for at, (cell, below) in enumerate(pairs)):
        return False
    return any(map(is_number, row.cells))


def _row(name: str, line: int, text: str, separator: str) -> Row:
    try:
        cells = text.split() if separator == " " else next(csv.reader([text], delimiter=separator, strict=True))
    except csv.Error as error:
        raise DataError(f"{name}, line {line:,}: {error}.", remedy="Close each quotation mark on its line.") from None
    return Row(line, [cell.strip(PADDING) for cell in cells])


def _with_points(rows: list[Row], name: str, separator: str) -> list[Row]:
    """In a file that has decimal points, a comma sets off thousands or is a slip, and such a cell is no number."""
    if separator == "," or not any(_WITH_COMMA.fullmatch(cell) for row in rows for cell in row.cells if "," in cell):
        return rows
    if any("." in cell and is_number(cell) for row in rows for cell in row.cells):
        return rows
    assume("target", "a comma within a number is its decimal point", "a file with points", [name])
    return [
        Row(line, [cell.replace(",", ".") if _WITH_COMMA.fullmatch(cell) else cell for cell in cells])
        for line, cells in rows
    ]


def _is_header(row: Row, last: Row) -> bool:
    if not len(row.cells) == len(last.cells) > 1:
        return False
    above_numbers = [cell for cell, below in zip(row.cells[1:], last.cells[1:], strict=True) if is_number(below)]
    return all(row.cells[1:]) and not any(map(_NO_HEADING.fullmatch, above_numbers))


def _may_be_fractions(heading: Row, body: list[Row]) -> bool:
    return " " not in heading.cells[0] and all(WHOLE_NUMBER.fullmatch(a) and b.isdigit() for _, (a, b) in body)
