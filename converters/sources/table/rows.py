"""The rows of all tables, gathered by split and by image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import msgspec

from dataprep.converters.sources.table.cells import Table
from dataprep.converters.sources.table.columns import ColumnType
from dataprep.converters.sources.table.labels import Labels, Names
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import LedgerEntry, Note, skipped_entry
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import abridged, storable

_TABLE_BITS = 32


class Row(msgspec.Struct, gc=False):
    """`cells` are the values of its split's columns, packed. `place` is its table's number, above its own."""

    blob: Blob
    names: Names | None
    cells: bytes
    place: int
    count: int = 1


@dataclass
class Rows:
    """One split. `first` has each image's first row by the image's name, and `later` any others."""

    keys: list[str]
    labelled: bool
    found: int = 0
    first: dict[str, Row] = field(default_factory=dict)
    later: dict[str, list[Row]] = field(default_factory=dict)
    rejected: list[LedgerEntry] = field(default_factory=list)

    def repeats(self) -> Iterator[list[Row]]:
        return ([self.first[name], *rows] for name, rows in self.later.items())

    def differing(self, rows: list[Row]) -> list[str]:
        """The columns in which one image's rows differ."""
        columns = zip(*(msgspec.msgpack.decode(row.cells) for row in rows), strict=True)
        return [key for key, cells in zip(self.keys, columns, strict=True) if cells.count(cells[0]) < len(cells)]


@dataclass(frozen=True)
class Placed:
    """A table, with each row's split and its image, or why it has none."""

    table: Table
    splits: Sequence[str]
    images: Sequence[Blob | Note]


def gather(placed: list[Placed], labels: Labels, types: dict[str, ColumnType]) -> dict[str, Rows]:
    splits = _empty_splits(placed, labels, types)
    for number, each in enumerate(placed):
        table = each.table
        columns = (kind.values(table.cells(key)) for key, kind in types.items())
        values = zip(*columns, strict=True) if types else repeat(())
        wanted = {name: [at for at, key in enumerate(types) if key in rows.keys] for name, rows in splits.items()}
        parts = zip(each.splits, each.images, labels.of_rows(table), values, strict=False)
        for row, (split, image, names, cells) in enumerate(parts):
            rows = splits[split]
            rows.found += 1
            if isinstance(image, Note):
                fault = Note("damaged-row", table.faults[row]) if row in table.faults else image
                note = Note(fault.reason, f"line {table.lines[row]:,} {fault.detail}")
                rows.rejected.append(skipped_entry(table.place(row), table.name, {"rows": 1}, note))
            elif names is None and rows.labelled:
                note = Note("missing-label", f"its label in {table.place(row)} is missing")
                rows.rejected.append(skipped_entry(table.place(row), storable(image.name), {"rows": 1}, note))
            else:
                packed = msgspec.msgpack.encode([cells[at] for at in wanted[split]])
                new = Row(image, names if rows.labelled else None, packed, number << _TABLE_BITS | row)
                if rows.first.setdefault(image.name, new) is not new:
                    rows.later.setdefault(image.name, []).append(new)
    return splits


def place_of_row(tables: list[Table], row: Row) -> str:
    number, own = divmod(row.place, 1 << _TABLE_BITS)
    return tables[number].place(own)


def _empty_splits(placed: list[Placed], labels: Labels, types: dict[str, ColumnType]) -> dict[str, Rows]:
    """A split has labels if any of its rows does."""
    tables: dict[str, list[Table]] = {}
    labelled = set[str]()
    for each in placed:
        for split in sorted(set(each.splits)):
            tables.setdefault(split, []).append(each.table)
        labelled.update(split for split, names in zip(each.splits, labels.of_rows(each.table), strict=True) if names)
    if labels.keys and "train" in tables.keys() - labelled:
        raise DataError(
            f"No row of train has a label in {abridged(labels.keys)}:",
            (table.name for table in tables["train"]),
            remedy="Give that column one heading in all tables, or choose with --table and --label.",
        )
    splits = {}
    for split, own in tables.items():
        keys = [key for key in types if any(key in table.columns for table in own)]
        if lacking := [
            f"{table.name} has no column {key}" for key in keys for table in own if key not in table.columns
        ]:
            raise DataError(f"The tables of {split} differ:", lacking, "Give them the same columns.")
        splits[split] = Rows(keys, split in labelled)
    return splits


def merge_repeats(splits: dict[str, Rows], types: dict[str, ColumnType]) -> set[str]:
    """An image gets all classes of its rows. Returns the columns in which such rows differ, which become lists."""
    listed = {key for rows in splits.values() for group in rows.repeats() for key in rows.differing(group)}
    if nested := sorted(key for key in listed if types[key].is_list):
        raise DataError(
            f"Rows of one image have different lists in {abridged(nested)}.", remedy="Give each image one row."
        )
    for rows in splits.values():
        for name, first in rows.first.items() if listed or rows.later else ():
            # In an order that does not depend on that of the rows.
            group = sorted([first, *rows.later.get(name, ())], key=lambda row: row.cells)
            columns = zip(rows.keys, *(msgspec.msgpack.decode(row.cells) for row in group), strict=True)
            first.cells = msgspec.msgpack.encode([cells if key in listed else cells[0] for key, *cells in columns])
            if first.names is not None:
                first.names = tuple(sorted({each for row in group for each in row.names or ()}))
            first.count = len(group)
    return listed


def reject_conflicts(splits: dict[str, Rows], tables: list[Table]) -> None:
    """Rows that say the same of one image make one record. Of rows that differ, none is taken."""
    for rows in splits.values():
        for group in rows.repeats():
            first, differing = group[0], rows.differing(group)
            if len({frozenset(row.names or ()) for row in group}) > 1:
                differing.insert(0, "their class")
            first.count = len(group)
            if differing:
                places = abridged(place_of_row(tables, row) for row in group)
                detail = f"its rows differ in {abridged(differing)} ({places}); --merge-rows keeps all as lists"
                name = storable(rows.first.pop(first.blob.name).blob.name)
                rows.rejected.append(skipped_entry(name, name, {"rows": len(group)}, Note("rows-differ", detail)))
