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
    rows = [_row(name, at, line, separator) for at, line in plain]
    start = next((at for at, row in enumerate(rows) if _holds_values(row, rows[-1])), None)
    if start is None:
        raise DataError(f"{name} has no row of numbers.", remedy="Narrow --target-files to the files of targets.")
    # Below a header, a row with gaps is still a row.
    full = (
        at + 1
        for at, row in enumerate(rows[:start])
        if len(row.cells) == len(rows[-1].cells) > 1 and all(row.cells[1:])
    )
    start = next(full, start)
    body, titles = rows[start:], rows[:start]
    width = len(body[0].cells)
    if odd := next((row for row in body if len(row.cells) != width), None):
        problem = f"{name}, line {odd.line:,}: it has {counted(len(odd.cells), 'cells')}"
        raise DataError(f"{problem}, and line {body[0].line:,} has {width:,}.", remedy="Give each row as many.")
    above = [_row(name, at, line.lstrip("# "), separator) for at, line in lines if at < body[0].line][-1:]
    header = above[0] if above and len(above[0].cells) == width else None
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
    cells = [cell.strip(PADDING) for cell in cells]
    if separator != "," and "," in text and any(map(_WITH_COMMA.fullmatch, cells)):
        assume("target", "a comma within a number is its decimal point", "a file with points", [name])
        cells = [cell.replace(",", ".") if _WITH_COMMA.fullmatch(cell) else cell for cell in cells]
    return Row(line, cells)
