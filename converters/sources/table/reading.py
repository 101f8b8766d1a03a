"""From the bytes of a CSV, TSV or JSON-lines file to its rows."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Literal

import msgspec

from dataprep.converters.sources.table.cells import Table, cleaned, key_of
from dataprep.core.errors import DataError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.limits import MAX_JSON_DEPTH
from dataprep.core.raw.accounting import assume, leave, warn
from dataprep.core.raw.jsonfiles import parse_json
from dataprep.core.raw.textfiles import split_cells
from dataprep.core.text import counted

JSON_LINES = (".jsonl", ".ndjson")
_MOST_LINES_ABOVE = 20
_NO_QUOTES = "If quotation marks are plain text in this file, add --no-quotes."

_Rows = Iterator[tuple[int, dict[str, str], str | None]]
_Test = Callable[[str], bool]


def read_json_lines(name: str, data: bytes) -> Table:
    table = Table(name)
    table.fill(_json_rows(table, data))
    return table


def read_delimited(
    name: str, data: bytes, separator: str | None, quotes: bool, is_heading: _Test, is_image: _Test
) -> Table:
    """The tests say whether a cell could head the images' column, and whether it names an image."""
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8")
    top = list(islice(lines, _MOST_LINES_ABOVE + 1))
    if not top:
        return Table(name)
    start, has_header = _find_start(top, is_heading, is_image)
    if titles := [f"{name}: {line.strip()[:60]!r}" for line in top[:start] if _loose_cells(line)]:
        leave(titles, "Taken for a title above the header.", "lines")
    table = Table(name, separator or _sniffed(top[start]), start + 1 if has_header else 0)
    lines.seek(0)
    table.fill(_delimited_rows(table, islice(lines, start, None), start, quotes, is_image))
    return table


def _loose_cells(line: str) -> list[str]:
    try:
        return split_cells(line.strip())
    except csv.Error:
        return []  # The real reading reports it.


def _find_start(top: list[str], is_heading: _Test, is_image: _Test) -> tuple[int, bool]:
    """The header's place or, with none, the first row's. It lies above the first line that names an image."""
    rows = list(map(_loose_cells, top))
    named = (at for at, cells in enumerate(rows) if any(map(is_image_name, cells)))
    first = next(named, None)
    if first is None:  # A title's number may happen to be an id, so a known heading outranks ids.
        headed = next((at + 1 for at, cells in enumerate(rows) if len(cells) > 1 and any(map(is_heading, cells))), 0)
        first = next((at for at in range(headed, len(rows)) if any(map(is_image, rows[at]))), len(rows))
    if not (above := [at for at in range(first) if rows[at]]):
        return min(first, len(top) - 1), False

    def likeness(at: int) -> tuple[bool, bool, int]:
        """A row whose image is missing may lie above too."""
        cells = rows[at]
        return any(map(is_heading, cells)), len(cells) > 1 and not any(cell[0].isdigit() for cell in cells), len(cells)

    return max(above, key=likeness), True


def _sniffed(header: str) -> str:
    """The rows are no help, since they hold prose and decimal commas."""
    try:
        return csv.Sniffer().sniff(header.strip("\n")[:4096], ",;\t|").delimiter
    except csv.Error:  # One column.
        return ","


def _delimited_rows(table: Table, lines: Iterator[str], skipped: int, quotes: bool, is_image: _Test) -> _Rows:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=table.separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            cells = list(map(cleaned, row))
            if skipped + reader.line_num > line and _swallows_a_row(row, table.separator, is_image):
                warn(f"{table.name}, line {line:,}: a quoted cell holds what looks like further rows. {_NO_QUOTES}")
            if any(cells) and not table.columns:
                _add_headings(table, cells)
            if any(cells) and line != table.header:
                fits = len(cells) >= (width := len(table.columns)) and not any(cells[width:])
                fault = None if fits else f"has {counted(len(cells), 'cells')} for {counted(width, 'columns')}"
                yield line, dict(zip(table.columns, cells if fits else (), strict=False)), fault
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{table.name}, line {line:,}: {error}.",
            remedy="Look for a quotation mark that is not closed. Within a cell, each must be doubled, and the cell "
            f"quoted. A cell holds up to {csv.field_size_limit():,} characters. {_NO_QUOTES}",
        ) from None


def _swallows_a_row(row: list[str], separator: str, is_image: _Test) -> bool:
    lines = (line for cell in row if separator in cell for line in cell.split("\n")[1:])
    return any(is_image(part.strip()) for line in lines for part in line.split(separator))


def _add_headings(table: Table, cells: list[str]) -> None:
    """A column with no heading goes by its number."""
    if table.header:
        cells = cells[: max(at for at, cell in enumerate(cells) if cell) + 1]
    else:
        assume("header", "With no header, the columns are named 1, 2 and so on", "a header", [table.name])
    for number, cell in enumerate(cells, 1):
        table.add_column(cell if cell and table.header else str(number))


def _json_rows(table: Table, data: bytes) -> _Rows:
    keys: dict[str, str] = {}
    for line, text in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8"), 1):
        if not (text := text.strip()):
            continue
        try:
            row = _json_object(text, table.name)
        except DataError as error:
            reason = re.sub(r"^.* is (not valid JSON), at line 1|^.*? is (?=n)", r"\1", error.message, count=1)
            yield line, {}, f"is {reason.rstrip('.')}; each line must be one JSON object"
            continue
        for heading in row:
            if heading not in keys:
                keys[heading] = key_of(heading)
                table.add_column(heading)
        yield line, {keys[heading]: _as_cell(value) for heading, value in row.items()}, None


def _json_object(text: str, name: str) -> dict[str, object]:
    if text.count("[") + text.count("{") <= MAX_JSON_DEPTH:  # The full check would take most of the time.
        try:
            return msgspec.json.decode(text, type=dict[str, object])
        except msgspec.DecodeError:
            pass
    return parse_json(text.encode(), name, dict[str, object], "the form of a row")


def _as_cell(value: object) -> str:
    """As it would stand in a CSV file, so that both give the same records."""
    if isinstance(value, str):
        return cleaned(value)
    return (
        "" if value is None else repr(value) if type(value) in (int, float) else json.dumps(value, ensure_ascii=False)
    )
