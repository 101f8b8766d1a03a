"""Which columns hold classes, and how a row's classes are read from them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dataprep.converters.sources.table.cells import Table, all_cells, place_of, require_column
from dataprep.converters.sources.table.values import MISSING, NOTATIONS, as_list
from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import assume, warn
from dataprep.core.text import abridged, counted

Names = tuple[str, ...]

_HEADING = re.compile(
    r"(labels?|class(es)?|categor(y|ies)|targets?|tags|genres|attribute)([ _-]?(id|name|idx|index)s?)?"
)
_PLURAL = re.compile(r".*(labels|classes|categories|targets|tags|genres|attributes|ids)")
_PROSE = re.compile(r".*(caption|text|description|prompt|comment|sentence|title|note|url|path|file|name|id)s?")
_FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_WHOLE = re.compile(r"([-+]?[0-9]{1,18})(?:\.0*|,0)?")
_TUPLE = re.compile(r"""\((['"].*|[-\d, ]*,[-\d, ]*)\)|\{(['"].*|[-\d, ]+)\}""")
_SEPARATORS = "|;, "
_MOSTLY, _MANY = 0.8, 20
_NO_CLASSES = "--label none keeps it as a plain column"


@dataclass(frozen=True)
class Labels:
    """With `flags`, each of the `keys` is a class's column of 0 and 1. Otherwise there is one key, or none.

    `names` then has the classes that each of its values stands for, and a value that it lacks is a missing label.
    """

    keys: tuple[str, ...] = ()
    flags: bool = False
    separator: str = ""
    several: bool = False
    names: dict[str, Names] = field(default_factory=dict)

    def of_rows(self, table: Table) -> Iterator[Names | None]:
        """None for a row that says nothing of its classes."""
        if not (keys := [key for key in self.keys if key in table.columns]):
            return (None for _ in table.lines)
        if not self.flags:
            return map(self.names.get, table.cells(keys[0]))
        known: dict[Names, Names] = {}  # So that rows share their tuples.

        def marked(*cells: str) -> Names | None:
            if not all(cells):
                return None
            names = tuple(self.names[key][0] for key, cell in zip(keys, cells, strict=True) if _FLAGS[cell.lower()])
            return known.setdefault(names, names)

        return map(marked, *map(table.cells, keys))


def choose_labels(tables: list[Table], taken: set[str | None], given: Sequence[str], separator: str | None) -> Labels:
    """`taken` are the columns that have another use."""
    if list(given) == ["none"]:
        return Labels()
    keys = sorted({require_column(tables, each, "--label") for each in given}) or _guess_keys(tables, taken)
    if len(keys) > 1:
        labels = _flag_columns(tables, keys)
        each = "any number" if labels.several else "one"
        statement = f"{counted(len(keys), 'columns')} of 0 and 1 are the classes, {each} to an image: {abridged(keys)}"
    elif keys:
        labels = _one_column(tables, keys[0], separator, bool(given))
        statement = f"The classes are in the column {keys[0]}"
    else:
        labels, statement = Labels(), "No column holds classes, so the records are for RecordReader"
    if keys and not labels.keys:
        assume(
            "label",
            f"The column {keys[0]} has fractions, so it is kept as numbers, with no classes",
            "--label none, or for codes --label-separator none",
        )
    elif not given:
        assume("label", statement, "--label")
    return labels


def _guess_keys(tables: list[Table], taken: set[str | None]) -> list[str]:
    keys = sorted({key for table in tables for key in table.columns if any(all_cells([table], key))} - taken)
    if len(named := list(filter(_HEADING.fullmatch, keys))) > 1:
        raise DataError(
            f"The classes could be in {' or '.join(named)}.", remedy="Choose with --label, or give --label none."
        )
    if len(keys) > 1 and all(cell.lower() in _FLAGS for key in keys for cell in all_cells(tables, key)):
        if named:
            raise DataError(
                f"The classes could be the values of {named[0]}, or the columns of 0 and 1: {abridged(keys)}.",
                remedy="Give --label once for the first, or once for each of the columns.",
            )
        return keys
    if named:
        return named
    if len(keys) != 1 or _PROSE.fullmatch(keys[0]):
        return []
    counts = Counter(all_cells(tables, keys[0]))  # The only other column, if its values repeat as classes do.
    is_quantity = len(counts) > _MANY and all(map(_WHOLE.fullmatch, counts)) and not keys[0].isdigit()
    return keys if 2 * len(counts) <= counts.total() and not is_quantity else []


def _flag_columns(tables: list[Table], keys: list[str]) -> Labels:
    for key in keys:
        if odd := next((cell for cell in all_cells(tables, key) if cell.lower() not in _FLAGS), None):
            raise DataError(
                f"{place_of(tables, key, odd)}: the column {key} has {odd[:60]!r}, and one of several label columns "
                "must have 0 or 1.",
                remedy="Give one --label, or --label none. The other columns are kept either way.",
            )
    names: dict[str, Names] = {
        key: (min(table.columns[key].heading for table in tables if key in table.columns),) for key in keys
    }
    labels = Labels(tuple(keys), True, names=names)
    counts = Counter(len(row) for table in tables for row in labels.of_rows(table) if row is not None)
    if (several := set(counts) != {1}) and (others := counts.total() - counts[1]) <= 0.01 * counts.total():
        table, row = next(
            (table, row)
            for table in tables
            for row, own in enumerate(labels.of_rows(table))
            if own is not None and len(own) != 1
        )
        warn(
            f"Every row has one class but for {others:,}, as in {table.place(row)}, so all are stored with a list "
            "of labels. Correct those for records that ImageNetReader reads."
        )
    return Labels(tuple(keys), True, several=several, names=names)


def _one_column(tables: list[Table], key: str, separator: str | None, is_given: bool) -> Labels:
    counts = Counter(all_cells(tables, key))
    if not counts:
        raise DataError(f"The column {key} is empty.", remedy="Choose another with --label, or give --label none.")
    if any(as_list(cell) is not None for cell in counts):
        return _list_column(tables, key, list(counts))
    if separator != "none" and (odd := next(filter(_TUPLE.fullmatch, counts), None)):
        raise DataError(
            f"{place_of(tables, key, odd)}: the column {key} has {odd[:60]!r}, which is Python's tuple or set.",
            remedy="Save each as a list, as in ['cat', 'dog']. If it names one class, give --label-separator none.",
        )
    stated = [cell for cell in counts if cell.lower() not in MISSING]
    if separator is None and _has_fractions(key, stated):
        return Labels()
    mark = _guess_separator(tables, key, stated) if separator is None else "" if separator == "none" else separator
    if mark:
        _refuse_vectors(key, stated, [[part.strip() for part in cell.split(mark)] for cell in stated])
    parts = {cell: _split(cell, mark) for cell in counts}
    if stated and all(_WHOLE.fullmatch(part) for cell in stated for part in parts[cell]):  # Among words, None is one.
        parts = {cell: tuple(map(_without_fraction, parts[cell])) for cell in stated}
    if not mark and len(parts) > _MANY and 2 * len(parts) > counts.total():
        problem = f"The column {key} has {len(parts):,} different values in {counts.total():,} rows, as no classes do."
        if not is_given:
            raise DataError(problem, remedy=f"--label {key} takes them as classes, and {_NO_CLASSES}.")
        warn(f"{problem} For captions or numbers to predict, {_NO_CLASSES}.")
    return Labels((key,), separator=mark, several=bool(mark), names=parts | ({"": ()} if mark else {}))


def _list_column(tables: list[Table], key: str, cells: list[str]) -> Labels:
    names = {}
    for cell in cells:
        if (values := as_list(cell)) is None or any(type(value) not in (str, int) for value in values):
            raise DataError(
                f"{place_of(tables, key, cell)}: the column {key} has lists, and {cell[:60]!r} is no list of names "
                "or whole numbers.",
                remedy=f"Correct it. Otherwise, {_NO_CLASSES}.",
            )
        names[cell] = tuple(dict.fromkeys(filter(None, (str(value).strip() for value in values))))
    _refuse_vectors(key, cells, [list(map(str, as_list(cell) or ())) for cell in cells])
    return Labels((key,), several=True, names=names)


def _refuse_vectors(key: str, cells: list[str], lists: list[list[str]]) -> None:
    are_flags = all(value in _FLAGS for values in lists for value in values)
    if are_flags and len(set(map(len, lists))) == 1 and len(lists[0]) > 1:
        raise DataError(
            f"The column {key} has lists of 0 and 1, as in {cells[0][:60]}, which mark classes without naming them.",
            remedy=f"List each row's classes by name or number. Otherwise, {_NO_CLASSES}.",
        )


def _without_fraction(name: str) -> str:
    """pandas writes 3.0 in a column that has a gap."""
    return re.split("[.,]", name)[0]


def _split(cell: str, mark: str) -> Names:
    return tuple(dict.fromkeys(filter(None, map(str.strip, cell.split(mark))))) if mark else (cell,)


def _has_fractions(key: str, cells: list[str]) -> bool:
    """Under a heading such as `labels`, 1,2 is two classes."""
    notations = [NOTATIONS["."]] if _PLURAL.fullmatch(key) else NOTATIONS.values()
    if any(cell.count(",") > 1 for cell in cells) or (_PLURAL.fullmatch(key) and any("," in cell for cell in cells)):
        return False
    numbers = [cell for cell in cells if any(notation.fullmatch(cell) for notation in notations)]
    has_fraction = any(not _WHOLE.fullmatch(cell) and re.search("[.,eE]", cell) for cell in numbers)
    return has_fraction and 2 * len(numbers) > len(cells)


def _guess_separator(tables: list[Table], key: str, cells: list[str]) -> str:
    """Several labels show in parts that recur in other company. Most of `golden retriever` and its like do not."""
    for mark in _SEPARATORS:
        if not (joined := [cell for cell in cells if len(_split(cell, mark)) > 1]):
            continue
        uses = Counter(part for cell in cells for part in _split(cell, mark))
        recur = sum(all(uses[part] > 1 for part in _split(cell, mark)) for cell in joined) >= _MOSTLY * len(joined)
        is_plural, example = bool(_PLURAL.fullmatch(key)), min(joined)
        if mark in "|;" or all(map(_WHOLE.fullmatch, uses)) or (is_plural and (recur or mark == ",")):
            assume("label", f"{mark!r} separates several labels, as in {example[:60]!r}", "--label-separator")
            return mark
        if recur:
            raise DataError(
                f"{place_of(tables, key, example)}: {example[:60]!r} could be one class or several.",
                remedy=f"Give --label-separator {mark!r} for several, or --label-separator none for one.",
            )
        if is_plural or mark == ",":
            assume("label", f"A value such as {example[:60]!r} is one class", "--label-separator")
            break
    return ""
