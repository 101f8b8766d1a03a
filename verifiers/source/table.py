"""Every row of the tables, with its image, classes and other columns.

The conversion's stated decisions, such as which column holds the classes, are taken from the manifest.
"""

import ast
import json
import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.schema import Record
from dataprep.core.model.splits import canonical_split
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import abridged, counted
from dataprep.formats.registry import get_format
from dataprep.formats.spelling import COLUMN_PREFIX
from dataprep.kinds.keys import UNLABELLED
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost
from dataprep.verifiers.source.pictures import picture_problems
from dataprep.verifiers.source.table_rows import Cells, column_key, read_rows, tidy

_YES = ("1", "1.0", "true", "yes")
_WHOLE = r"[-+]?[0-9]+"


class _Row(NamedTuple):
    """`classes` are the source's names. `columns` are the cells that a record should keep, by key."""

    place: str
    classes: frozenset[str]
    columns: Cells


class _Source(NamedTuple):
    """`classes` are the label and the name of each class that the record should have."""

    blob: Blob
    classes: list[tuple[int, str]]
    rows: list[_Row]


def check(audit: Audit) -> Iterator[Finding]:
    files = audit.files()
    decided = next(split.details for split in audit.manifest.splits.values() if "tables" in split.details)
    audit.use(decided["tables"])
    images, rows_of, every_row = _Images(audit.ledgers), dict[tuple[str, str], list[_Row]](), list[_Row]()
    # A row that is skipped by itself has its place as its id.
    skipped = {entry.id for ledger in audit.ledgers.values() for entry in ledger if entry.status == "skipped"}
    unclear = []
    for name, form in decided["tables"].items():
        if name not in files:
            yield lost(name, "this table is not in RAW")
            continue
        for line, cells in read_rows(
            files[name], form, audit.manifest.options.get("encoding"), audit.manifest.options["quotes"]
        ):
            place = f"{name}, line {line:,}"
            by_key = {column_key(heading): value for heading, value in (cells or {}).items()}
            image, split = str(by_key.get(form["image"], "")), _split_of(by_key, form, decided["split_column"])
            every_row.append(row := _row(place, cells or {}, form, decided))
            if place in skipped:
                continue
            found = images.named(image, split, posixpath.dirname(name))
            if len(found) == 1:
                rows_of.setdefault(found[0], []).append(row)
            elif found:
                unclear.append((place, found))
            elif split in audit.splits or (split is None and not any(each.asked for each in audit.manifest.unused)):
                yield lost(name, f"line {line:,} is neither in the shards nor in a ledger")

    stored = audit.chosen_sources() or {name: (label, name) for name, label in _labels(audit, every_row).items()}
    doubted = {each for _, found in unclear for each in found}
    compare = partial(_compare, audit.manifest.options.get("bits"), decided["decimal_commas"])
    for split in audit.ledgers:
        for entry in audit.left_by_choice(split):
            if _stored_classes(rows_of.get((split, entry.source), []), stored):
                yield lost(entry.source, "it was left out, though its class was chosen")
        sources: list[_Source | None] = []
        for entry in audit.written(split):
            blob, rows = files.get(entry.source), rows_of.get((split, entry.source), [])
            if blob is None:
                yield lost(entry.shard or split, f"{entry.source} is not in RAW", entry.record)
            elif len(rows) != entry.written["rows"] and (split, entry.source) not in doubted:
                problem = (
                    f"{counted(len(rows), 'rows')} name {entry.source}, and the ledger has {entry.written['rows']}"
                )
                yield lost(entry.shard or split, problem, entry.record)
            is_clear = rows and (split, entry.source) not in doubted
            sources.append(_Source(blob, _stored_classes(rows, stored), rows) if blob and is_clear else None)
        yield from audit.compare_records(split, compare, sources)
    if unclear:
        audit.leave_unchecked(f"Rows that could name several images: {abridged((each for each, _ in unclear), 3)}.")
    audit.claim("every row of the tables, with its image, classes and columns,")


def _stored_classes(rows: list[_Row], stored: Mapping[str, tuple[int, str]]) -> list[tuple[int, str]]:
    """The label and the name that each of these rows' classes has in the records, if it is kept."""
    names = {name if name in stored else re.sub(r"[.,]0*$", "", name) for row in rows for name in row.classes}
    return sorted({stored[name] for name in names if name in stored})


def _labels(audit: Audit, rows: list[_Row]) -> dict[str, int]:
    """Numbered anew. The manifest's classes count too, since a column of 0 and 1 need not have a 1."""
    names = {name for row in rows for name in row.classes} | {entry.source_id for entry in audit.manifest.classes}
    if audit.manifest.classes and all(re.fullmatch(_WHOLE, entry.source_id) for entry in audit.manifest.classes):
        numbers = {match[1] for name in names if (match := re.fullmatch(rf"({_WHOLE})([.,]0*)?", name))}
        ordered = sorted(numbers, key=lambda name: (int(name), name))
    else:
        ordered = sorted(names)
    first = 0 if audit.manifest.kind else get_format(audit.manifest.format).conventions.first_label
    return {name: label for label, name in enumerate(ordered, first)}


def _split_of(cells: Cells, form: Mapping[str, Any], column: str | None) -> str | None:
    if column is None or column not in form["columns"]:
        named: str | None = form["split"]
        return named
    value = str(cells.get(column, "")).lower()
    if switch := re.fullmatch(r"is[ _]?(val|valid|test|train)", column):
        return canonical_split(switch[1]) if value in _YES else "test" if switch[1] == "train" else "train"
    return canonical_split(value) or None


def _row(place: str, cells: Cells, form: Mapping[str, Any], decided: Mapping[str, Any]) -> _Row:
    read = {heading: value for heading, value in cells.items() if column_key(heading) in form["columns"]}
    labels = {heading: value for heading, value in read.items() if column_key(heading) in decided["label_columns"]}
    names: list[object] = []
    for heading, value in labels.items():
        if len(decided["label_columns"]) > 1:
            names += [heading] if str(value).lower() in _YES else []
        elif (listed := _as_list(value)) is not None:
            names += listed
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            names += text.split(decided["label_separator"]) if decided["label_separator"] else [text]
    used = {decided["split_column"], *decided["label_columns"], *(each["image"] for each in decided["tables"].values())}
    columns = dict.fromkeys(form["columns"], "") | {column_key(heading): value for heading, value in read.items()}
    classes = frozenset(str(name).strip() for name in names) - {""}
    return _Row(place, classes, {key: value for key, value in columns.items() if key not in used})


def _as_list(value: object) -> list[Any] | None:
    if isinstance(value, str) and value.startswith("["):
        for parse in (json.loads, ast.literal_eval):
            try:
                return _as_list(parse(value))
            except (ValueError, SyntaxError):
                continue
    return value if isinstance(value, list) else None


class _Images:
    """The images of the ledgers, each as its split and its source."""

    def __init__(self, ledgers: Mapping[str, list[LedgerEntry]]) -> None:
        self._by_stem: dict[str, set[tuple[str, str]]] = {}
        for split, ledger in ledgers.items():
            for entry in filter(lambda entry: is_image_name(entry.source), ledger):
                self._by_stem.setdefault(_loose(entry.source)[0], set()).add((split, entry.source))

    def named(self, cell: str, split: str | None, folder: str) -> list[tuple[str, str]]:
        """Those that a row could mean. A row of train may have been held out."""
        written = _loose(cell)

        def closeness(image: tuple[str, str]) -> tuple[int | bool, ...]:
            own, source = image
            shared = len(posixpath.commonprefix([written, _loose(source)]))
            is_exact = re.split(r"[/\\]", cell)[-1] in (base := posixpath.basename(source), base.rpartition(".")[0])
            return shared, own == split, source.startswith(f"{folder}/"), is_exact

        fitting = [
            (own, source)
            for own, source in sorted(self._by_stem.get(written[0], ()))
            if (split in (None, own) or (split, own) == ("train", "val"))
            and (not is_image_name(cell) or cell.lower().endswith(posixpath.splitext(source)[1].lower()))
        ]
        best = max(map(closeness, fitting), default=None)
        return [image for image in fitting if closeness(image) == best]


def _loose(path: str) -> list[str]:
    """Its parts from the last, in lower case, with no extension, and a number with no leading zeros."""
    *folders, name = re.split(r"[/\\]+", tidy(path).casefold())
    stem = posixpath.splitext(name)[0] if is_image_name(name) else name
    number = re.fullmatch(r"0*([0-9]+)(\.0)?", stem)
    return [number[1] if number else stem, *reversed(folders)]


def _compare(bits: int | None, commas: list[str], record: Record, entry: LedgerEntry, source: _Source) -> Iterator[str]:
    yield from picture_problems(record["encoded"], source.blob.read(), entry, bits)
    place, expected = source.rows[0].place, source.classes
    if "class/label" in record:
        stored = [] if record["class/label"] == UNLABELLED else [(record["class/label"], record["class/text"].decode())]
    else:
        pairs = zip(record.get("labels", ()), record.get("label_names", ()), strict=True)
        stored = [(int(label), name.decode()) for label, name in pairs]
    if stored != expected:
        yield f"its classes are {stored}, and {place} gives {expected}"
    columns = {key.removeprefix(COLUMN_PREFIX): value for key, value in record.items() if key.startswith(COLUMN_PREFIX)}
    if columns.keys() != source.rows[0].columns.keys():
        yield f"its columns are {sorted(columns)}, and {place} has {sorted(source.rows[0].columns)}"
        return
    for key, value in columns.items():
        if not _holds(value, [row.columns[key] for row in source.rows], key in commas):
            yield f"its {key} is {value!r}, and {place} has {source.rows[0].columns[key]!r}"


def _holds(stored: Any, cells: list[Any], has_comma: bool) -> bool:
    """Whether a value is that of each row, or the list of the rows' values in any order."""
    if not isinstance(stored, list | np.ndarray):
        return all(_read_like(stored, cell, has_comma) == _comparable(stored) for cell in cells)
    values = stored.tolist() if isinstance(stored, np.ndarray) else stored
    if all((_as_list(cell) if cell != "" else []) == values for cell in cells):
        return True
    read = Counter(_read_like(values[0], cell, has_comma) for cell in cells) if values else None
    return read == Counter(map(_comparable, values))


def _comparable(value: object) -> object:
    return None if isinstance(value, float) and math.isnan(value) else value


def _read_like(stored: object, cell: Any, has_comma: bool) -> object:
    """The cell as a value of the stored one's type. None is a number that is missing."""
    text = cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
    if isinstance(stored, str):
        return text
    if isinstance(stored, bool):
        return {"true": True, "false": False}.get(text.lower(), text)
    digits = re.sub(r"[\s'.]", "", text).replace(",", ".") if has_comma else re.sub(r"[\s',]", "", text)
    try:
        return _comparable(int(text) if isinstance(stored, int) else float(digits))
    except ValueError:
        return text if re.search("[1-9]", text) else None
