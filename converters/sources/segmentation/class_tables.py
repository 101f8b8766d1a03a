"""Lists of classes, each with a name, the value that masks have for it, and perhaps a colour."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise, takewhile
from typing import NamedTuple

from dataprep.converters.sources.sidecars.members import numbered_lines
from dataprep.core.errors import DataError, UsageError
from dataprep.core.limits import MAX_LABEL_FILE_BYTES
from dataprep.core.raw.accounting import assume, use
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.jsonfiles import parse_json
from dataprep.core.raw.textfiles import PADDING, decode_text, read_whole, split_cells
from dataprep.core.raw.tree import Tree, file_blob
from dataprep.core.storage.paths import ONE_PATH, AnyPath, StrPath, as_path, is_within, normalised, relative_name
from dataprep.core.text import abridged, storable

ClassNames = StrPath | Iterable[str] | Mapping[int, str] | Mapping[str, str] | None

Lines = list[tuple[int, str]]

FLAG = "--class-names"

_FILE = re.compile(
    r"(?i)(^|/)((labelmap|label_colou?rs|class_names|classes|labels|codes|objectinfo150)\.txt"
    r"|(_?classes|(label_)?class_dict(_seg)?)\.csv|id2label\.json)$"
)
_COLUMNS = {
    "name": r"((class|label|category)[ _]?)?names?|class(es)?|categor(y|ies)|labels",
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
        rf"(?P<value>{_NUMBER}){_GAP}+{_COLOUR}(?:{_GAP}+[\d.]+){{1,3}}{_GAP}+{_NAME}",  # QGIS's and ITK-SNAP's
        rf"(?:(?P<value>{_NUMBER}){_GAP}*?(?:(?=#)|{_GAP}))?{_COLOUR}{_GAP}+{_NAME}",
        rf"(?:(?P<value>{_NUMBER}){_GAP}+)?{_NAME}{_GAP}+{_COLOUR}{_GAP}*",
        rf"(?P<value>{_NUMBER}){_GAP}+(?:- +)?{_NAME}",
        rf"{_NAME}\"?\s*[,;:|=\t]\s*(?P<value>{_NUMBER})",
    )
]
_NAME_AND_NUMBER, _NAME_ALONE = re.compile(rf"{_NAME} +(?:- +)?(?P<value>{_NUMBER})"), re.compile(r"(?P<name>.+)")
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6}\b)|sep=.$|__ignore__$|[-,;:|\s]+$")
_NO_CLASS = re.compile(r"(?i)ignored?|void|unlabell?ed|no[ _]?data|unknown")
_FORMS = "road; 7 road; road,128,64,128; and a table with a header such as id,name,r,g,b"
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
        form = 'the form {"1": "road"}, {"road": 1} or {"road": [128, 64, 128]}'
        names = parse_json(text.encode(), blob.name, dict[str, str | int | tuple[int, int, int]], form)
        return _rows([(at, _json_cells(*entry)) for at, entry in enumerate(names.items(), 1)], blob.name, "entry")
    every = list(numbered_lines(text))
    lines = [(number, line) for number, line in every if not _COMMENT.match(line)]
    if long := next((number for number, line in lines if len(line) > _LONGEST_LINE), None):
        raise DataError(f"{blob.name}, line {long:,} is too long for a class.", remedy=f"Name the list with {FLAG}.")
    for start, (_, line) in enumerate(lines[:_LATEST_HEADER], 1):
        if "name" in (columns := _columns(line)) and (len(columns) > 1 or start == 1) and len(split_cells(line)) > 1:
            return _rows([(number, _cells(row, line, columns)) for number, row in lines[start:]], blob.name, "line")
    lines = _below_header(lines, blob.name)
    pattern = max(_LINES, key=lambda each: sum(bool(each.fullmatch(line)) for _, line in lines))
    if 2 * sum(bool(pattern.fullmatch(line)) for _, line in lines) < len(lines):
        pattern = _NAME_AND_NUMBER if _end_in_values(lines, blob.name) else _NAME_ALONE
    if pattern is not _NAME_ALONE:
        lines = _below_titles(lines, pattern, blob.name)
    elif gap := next((a + 1 for (a, _), (b, _) in pairwise(every) if b > a + 1 and a >= lines[0][0]), None):
        raise DataError(
            f"{blob.name}, line {gap:,} is blank. Some tools count it as a class, and some do not.",
            remedy="Remove it, or write a name there.",
        )
    found = ((number, pattern.fullmatch(line)) for number, line in lines)
    return _rows([(number, match.groupdict() if match else {}) for number, match in found], blob.name, "line")


def _json_cells(key: str, entry: str | int | tuple[int, int, int]) -> dict[str, str | None]:
    if isinstance(entry, str) and not entry.startswith("#"):
        return {"value": key, "name": entry}
    return {"name": key, "value" if isinstance(entry, int) else "hex": str(entry).removeprefix("#")}


def _below_header(lines: Lines, origin: str) -> Lines:
    """A header is made of the words for columns, or ends in a colon. What stands above it is a title."""
    for start, (_, line) in reversed(list(enumerate(lines[:_LATEST_HEADER], 1))):
        words = [word for word in re.split(r"[\s:]+", line.lower()) if word]
        is_header = "name" in _columns(line) or (len(words) > 1 and len(_columns(",".join(words))) == len(words))
        if is_header or (start == 1 and line.endswith(":") and line.count(":") == 1):
            return _without_titles(lines, start - 1, origin)[1:]
    return lines


def _below_titles(lines: Lines, pattern: re.Pattern[str], origin: str) -> Lines:
    """Where the classes have numbers, the first lines that are only words are none."""
    titles = takewhile(lambda each: not (pattern.fullmatch(each[1]) or re.search(r"\b\d", each[1])), lines)
    return _without_titles(lines, min(len(list(titles)), _LATEST_HEADER), origin)


def _without_titles(lines: Lines, count: int, origin: str) -> Lines:
    if count:
        titles = abridged(repr(line) for _, line in lines[:count])
        assume("classes", storable(f"In {origin}, {titles} is a title and no class"), FLAG)
    return lines[count:]


def _end_in_values(lines: Lines, origin: str) -> bool:
    """`road 7` has a value, whereas `type 1` and `type 2` are names."""
    matches = [match for _, line in lines if (match := _NAME_AND_NUMBER.fullmatch(line))]
    if len(matches) < max(2, len(lines) - 1) or len({match["name"] for match in matches}) < len(matches):
        return False
    assume("classes", storable(f"In {origin}, the number after a name is its value in the masks"), FLAG)
    return True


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
            levels = [level for key in ("red", "green", "blue") if (level := cells.get(key)) is not None]
            if re.fullmatch(rf"{_GAP}*\d+({_GAP}+\d+){{2}}{_GAP}*", code := cells.get("hex") or ""):
                levels = re.findall(r"\d+", code)
            colour = bytes(map(_whole, levels)) or bytes.fromhex(code)
            value = _whole(text) if (text := cells.get("value")) is not None else rows[-1].value + 1 if rows else 0
            if len(colour) not in (0, 3) or not (name := (cells.get("name") or "").strip()):
                raise ValueError
        except ValueError:
            problem = f"{origin}, {unit} {number:,} is not a class with its value or colour."
            remedy = f"Correct it, or name another list with {FLAG}. The forms include {_FORMS}."
            raise DataError(problem, remedy=remedy) from None
        rows.append(Row(value, storable(name), f"#{colour.hex()}" if colour else None))
    if not rows:
        raise DataError(f"{origin} lists no classes.", remedy="Fill it in, or move it away.")
    if twice := [value for value, count in Counter(row.value for row in rows).items() if count > 1]:
        raise DataError(f"{origin} has two classes for the value {abridged(twice)}.", remedy="Correct it.")
    return tuple(rows)


def _whole(text: str) -> int:
    """A spreadsheet may write 128.0."""
    return int(re.sub(r"\.0*$", "", text))
