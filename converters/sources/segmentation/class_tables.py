"""Lists of classes, each with a name, the value that masks have for it, and perhaps a colour."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from dataprep.converters.sources.sidecars.members import numbered_lines
from dataprep.core.errors import DataError, UsageError
from dataprep.core.limits import MAX_LABEL_FILE_BYTES
from dataprep.core.raw.accounting import use
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.jsonfiles import parse_json
from dataprep.core.raw.textfiles import PADDING, decode_text, read_whole, split_cells
from dataprep.core.raw.tree import Tree, file_blob
from dataprep.core.storage.paths import ONE_PATH, AnyPath, StrPath, as_path, is_within, normalised, relative_name
from dataprep.core.text import abridged, storable

ClassNames = StrPath | Iterable[str] | Mapping[int, str] | Mapping[str, str] | None

FLAG = "--class-names"

_FILE = re.compile(
    r"(?i)(^|/)((labelmap|label_colou?rs|class_names|classes|labels|codes|objectinfo150)\.txt"
    r"|(_?classes|(label_)?class_dict(_seg)?)\.csv|id2label\.json)$"
)
_COLUMNS = {
    "name": r"((class|label|category)[ _]?)?names?|class|category",
    "value": r"((class|label|pixel)[ _]?)?(id|idx|index|value)",
    "hex": r"colou?r|hex",
    "red": "r|red",
    "green": "g|green",
    "blue": "b|blue",
}
_NUMBER, _GAP = r"-?\d{1,10}", r"[\s,;:|=()\[\]\"]"
_COLOUR = rf"(?:#(?P<hex>[0-9a-fA-F]{{6}})|(?P<red>\d{{1,3}}){_GAP}+(?P<green>\d{{1,3}}){_GAP}+(?P<blue>\d{{1,3}}))"
_NAME = r"(?P<name>[^\s,;:|=\"](?:.*?[^\s,;:|=\"])??)"
_LINES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<name>[^:]+):(?:{_COLOUR})?:[^:]*:[^:]*",  # CVAT's and Datumaro's
        rf"(?:(?P<value>{_NUMBER}){_GAP}*?(?:(?=#)|{_GAP}))?{_COLOUR}{_GAP}+{_NAME}",
        rf"(?:(?P<value>{_NUMBER}){_GAP}+)?{_NAME}{_GAP}+{_COLOUR}{_GAP}*",
        rf"(?P<value>{_NUMBER}){_GAP}+{_NAME}",
        rf"{_NAME}\"?\s*[,;:|=\t]\s*(?P<value>{_NUMBER})",
        r"(?P<name>.+)",
    )
]
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6}\b)|sep=.$|__ignore__$|[,;\s]+$")
_NO_CLASS = re.compile(r"(?i)ignored?|void|unlabell?ed|no[ _]?data|unknown")
_LONGEST_LINE, _LATEST_HEADER = 500, 5


class Row(NamedTuple):
    """`colour` is `#rrggbb`."""

    value: int
    name: str
    colour: str | None = None

    def __str__(self) -> str:
        return f"{self.value}{self.colour or ''}={self.name}"


class Table(NamedTuple):
    """`origin` is for messages, and `files` are under RAW.

    The values that are `ignored` are no classes. Where the table `counts_up`, the others are numbered from 0.
    """

    rows: tuple[Row, ...]
    origin: str
    files: tuple[str, ...] = ()
    ignored: frozenset[int] = frozenset()
    counts_up: bool = False
    is_official: bool = False


def table_in(tree: Tree, encoding: str | None) -> Table | None:
    """The one that RAW brings along, perhaps once for each split."""
    tables = {name: _read(tree[name], encoding) for name in sorted(filter(_FILE.search, tree))}
    if not tables:
        return None
    best = max(tables, key=lambda name: sum(bool(row.colour) for row in tables[name]))
    for name, rows in tables.items():
        if {*rows} != {*tables[best]} and {*rows} != {row._replace(colour=None) for row in tables[best]}:
            raise DataError(f"{best} and {name} list different classes.", remedy=f"Choose one with {FLAG}.")
    use(tables)
    return _table(tables[best], storable(best), tuple(map(storable, tables)))


def given_table(given: ClassNames, raw: AnyPath, tree: Tree, encoding: str | None) -> Table:
    if isinstance(given, str) and given in tree and not os.path.isfile(given):
        use([given])
        return _table(_read(tree[given], encoding), storable(given), (storable(given),))
    is_text = isinstance(given, str) and not re.search(r"://|\.(txt|[ct]sv|json)$", given) and not os.path.isfile(given)
    if isinstance(given, ONE_PATH) and not is_text:
        if not (path := as_path(given)).is_file():
            raise DataError(f"There is no file {path}.", remedy=f"Check {FLAG}.")
        inside = (
            [relative_name(normalised(path), normalised(raw))] if is_within(normalised(path), normalised(raw)) else []
        )
        use(inside)
        return _table(_read(file_blob(path), encoding), storable(path.name), tuple(map(storable, inside)))
    if isinstance(given, Mapping):
        entries = [f"{key}={name}" for key, name in given.items()]
    elif isinstance(given, Iterable) and not isinstance(given, set | frozenset):
        entries = split_cells(given) if isinstance(given, str) else list(map(str, given))
    else:
        raise UsageError(f"class_names must be a list in the order of the values, a dict or a file, not {given!r}.")
    pattern = re.compile(rf"(?s)(?:(?P<value>{_NUMBER})?(?:#(?P<hex>[0-9a-fA-F]{{6}}))?\s*=)?\s*(?P<name>.*)")
    cells = [(number, match.groupdict()) for number, text in enumerate(entries, 1) if (match := pattern.match(text))]
    try:
        return _table(_rows(cells, FLAG, "entry"), FLAG)
    except DataError as error:
        raise UsageError(error.message, remedy="Give it as in sky,road or 0=sky,7=road or '#0000ff=sky'.") from None


def _table(rows: tuple[Row, ...], origin: str, files: tuple[str, ...] = ()) -> Table:
    """Trainers take a class called void for one like any other, unless it has the customary value or VOC's colour."""
    void = (row for row in rows if row.value in (255, 65_535) or row.value < 0 or row.colour == "#e0e0c0")
    return Table(rows, origin, files, frozenset(row.value for row in void if _NO_CLASS.fullmatch(row.name)))


def _read(blob: Blob, encoding: str | None) -> tuple[Row, ...]:
    if blob.size > MAX_LABEL_FILE_BYTES:
        raise DataError(f"{blob.name} is over the limit of {MAX_LABEL_FILE_BYTES >> 20} MiB for a list of classes.")
    text = decode_text(read_whole(blob), blob.name, encoding)
    if blob.name.lower().endswith(".json"):
        names = parse_json(text.encode(), blob.name, dict[str, str], 'the form {"0": "sky", "1": "road"}')
        return _rows([(at, {"value": key, "name": names[key]}) for at, key in enumerate(names, 1)], blob.name, "entry")
    every = list(numbered_lines(text))
    lines = [(number, line) for number, line in every if not _COMMENT.match(line)]
    if long := next((number for number, line in lines if len(line) > _LONGEST_LINE), None):
        raise DataError(f"{blob.name}, line {long:,} is too long for a class.", remedy=f"Name the list with {FLAG}.")
    for start, (_, line) in enumerate(lines[:_LATEST_HEADER], 1):
        if "name" in (columns := _columns(line)) and (len(columns) > 1 or start == 1) and len(split_cells(line)) > 1:
            return _rows([(number, _cells(row, line, columns)) for number, row in lines[start:]], blob.name, "line")
    if lines and "name" in _columns(lines[0][1]):
        lines = lines[1:]
    pattern = max(_LINES[:-1], key=lambda each: sum(bool(each.fullmatch(line)) for _, line in lines))
    if 2 * sum(bool(pattern.fullmatch(line)) for _, line in lines) < len(lines):
        pattern = _LINES[-1]
        if gap := next((a + 1 for (a, _), (b, _) in pairwise(every) if b > a + 1), None):
            raise DataError(
                f"{blob.name}, line {gap:,} is blank. Some tools count it as a class, and some do not.",
                remedy="Remove it, or write a name there.",
            )
    found = ((number, pattern.fullmatch(line)) for number, line in lines)
    return _rows([(number, match.groupdict() if match else {}) for number, match in found], blob.name, "line")


def _columns(header: str) -> dict[str, int]:
    cells = list(enumerate(_split(header, header)))[::-1]
    return {key: at for key, words in _COLUMNS.items() for at, cell in cells if re.fullmatch(words, cell.lower())}


def _cells(line: str, header: str, columns: dict[str, int]) -> dict[str, str | None]:
    cells = _split(line, header)
    return {key: cells[at].removeprefix("#") if at < len(cells) else "" for key, at in columns.items()}


def _split(line: str, header: str) -> list[str]:
    """By the header's separator alone, since ADE20K's names have commas."""
    separator = max("\t;|,", key=header.count)
    # A line has lost the quotes at its ends.
    quoted = f'"{line}' if re.match(rf'[^"]*"\s*{re.escape(separator)}', line) else line
    return [cell.strip(PADDING) for cell in next(csv.reader([quoted], delimiter=separator, skipinitialspace=True))]


def _rows(entries: list[tuple[int, dict[str, str | None]]], origin: str, unit: str) -> tuple[Row, ...]:
    """A class with no value has the one after the class before it."""
    rows = list[Row]()
    for number, cells in entries:
        try:
            levels = [int(level) for key in ("red", "green", "blue") if (level := cells.get(key)) is not None]
            colour = bytes(levels) or bytes.fromhex(cells.get("hex") or "")
            value = int(text) if (text := cells.get("value")) is not None else rows[-1].value + 1 if rows else 0
            if len(colour) not in (0, 3) or not (name := (cells.get("name") or "").strip()):
                raise ValueError
        except ValueError:
            problem = f"{origin}, {unit} {number:,} is not a class with its value or colour, as the others are."
            raise DataError(problem, remedy=f"Correct it, or name another list with {FLAG}.") from None
        rows.append(Row(value, storable(name), f"#{colour.hex()}" if colour else None))
    if not rows:
        raise DataError(f"{origin} lists no classes.", remedy="Fill it in, or move it away.")
    if twice := [value for value, count in Counter(row.value for row in rows).items() if count > 1]:
        raise DataError(f"{origin} has two classes for the value {abridged(twice)}.", remedy="Correct it.")
    return tuple(rows)
