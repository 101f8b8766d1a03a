"""A table's rows, by the standard library alone. The manifest says where its header is and what separates its cells."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import PADDING, read_utf8

Cells = dict[str, Any]  # Text, or for JSON lines any value.


def tidy(text: str) -> str:
    whole = re.sub("[\ud800-\udfff]", "\ufffd", text)
    return unicodedata.normalize("NFC", whole.strip(PADDING.replace('"', "\t\r\n")))


def column_key(heading: str) -> str:
    return tidy(heading).lower().replace("/", "_")


def read_rows(
    blob: Blob, form: Mapping[str, Any], encoding: str | None, quotes: bool
) -> Iterator[tuple[int, Cells | None]]:
    """Each row's line, and its cells by heading, or None if it is not a whole row."""
    lines = io.StringIO(read_utf8(blob, encoding).decode(), newline=None).readlines()
    if not form["separator"]:
        yield from ((number, _json_row(line)) for number, line in enumerate(lines, 1) if line.strip())
        return
    above = max(0, form["header"] - 1)
    reader = csv.reader(
        lines[above:], delimiter=form["separator"], quotechar='"' if quotes else None, skipinitialspace=True
    )
    headings, start = None, above
    for row in reader:
        cells, line, start = [tidy(cell) for cell in row], start + 1, above + reader.line_num
        if not any(cells):
            continue
        if headings is None and form["header"]:
            while not cells[-1]:
                cells.pop()
            headings = [cell or str(number) for number, cell in enumerate(cells, 1)]
            continue
        headings = headings or [str(number + 1) for number in range(len(cells))]
        is_whole = len(cells) >= len(headings) and not any(cells[len(headings) :])
        yield line, dict(zip(headings, cells, strict=False)) if is_whole else None


def _json_row(line: str) -> Cells | None:
    try:
        row = json.loads(line, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None
    if not isinstance(row, dict):
        return None
    return {
        tidy(key): "" if value is None else tidy(value) if isinstance(value, str) else value
        for key, value in row.items()
    }
