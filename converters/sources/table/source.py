"""A table of images as a Source."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

from dataprep.converters.pipeline.source import (
    Bits,
    Encoding,
    Exif,
    Flag,
    Listing,
    Request,
    Source,
    SplitListing,
    bits_option,
    encoding_option,
)
from dataprep.converters.sources.table.builder import TableBuilder, TableItem
from dataprep.converters.sources.table.cells import Table
from dataprep.converters.sources.table.classes import judge_names, number_classes
from dataprep.converters.sources.table.columns import ColumnType, column_types
from dataprep.converters.sources.table.finding import TableFinder
from dataprep.converters.sources.table.images import ImageIndex, parts_of
from dataprep.converters.sources.table.labels import Labels, Names, choose_labels
from dataprep.converters.sources.table.locating import locate
from dataprep.converters.sources.table.rows import Placed, Rows, gather, merge_repeats, reject_conflicts
from dataprep.converters.sources.table.splits import choose_split_column, splits_by_folder, stated_splits
from dataprep.core.errors import UnknownLayoutError, UsageError
from dataprep.core.imaging.images import ImagePolicy
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Field
from dataprep.core.raw.accounting import NOT_CHOSEN, assume, leave, warn
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, counted
from dataprep.formats.spelling import COLUMN_PREFIX, any_spelling

_MARKS = {"auto": None, "point": ".", "comma": ","}


@dataclass(frozen=True)
class TableSource(Source):
    """Images that a CSV, TSV or JSON-lines file names, with a class, several, or any other columns.

    Reads Kaggle's train.csv and test.csv, Hugging Face's metadata files, Roboflow's _classes.csv and what spreadsheets
    save. The images may be in folders or zips.
    """

    image: Annotated[str | None, Flag("The column that names the images.", "COLUMN")] = None
    label: Annotated[
        str | Sequence[str] | None,
        Flag(
            "The column of classes, or 'none'. Name each column if there is one of 0 and 1 per class.",
            "COLUMN",
            repeats=True,
        ),
    ] = None
    label_separator: Annotated[str | None, Flag("What separates several labels in a cell, or 'none'.", "TEXT")] = None
    split_column: Annotated[str | None, Flag("The column that names each row's split, or 'none'.", "COLUMN")] = None
    merge_rows: Annotated[bool, Flag("Merge the rows of one image, and store differing values as lists.")] = False
    table: Annotated[
        str | Sequence[str] | None, Flag("A table to read, as a path within RAW.", "[SPLIT=]PATH", repeats=True)
    ] = None
    image_folder: Annotated[
        str | Sequence[str] | None, Flag("A folder to look for images in, as a path within RAW.", "PATH", repeats=True)
    ] = None
    separator: Annotated[str | None, Flag("What separates the cells: one character, or 'tab'.", "CHARACTER")] = None
    quotes: Annotated[bool, Flag("Whether quotation marks enclose cells. In a plain TSV file they do not.")] = True
    decimal: Annotated[Literal["auto", "point", "comma"], Flag("The decimal mark of numbers.")] = "auto"
    exif: Exif = "auto"
    encoding: Encoding = None
    bits: Bits = None

    def __post_init__(self) -> None:
        if self.separator not in (None, "tab") and (
            len(self.separator or "") != 1 or self.separator in tuple('"\r\n ')
        ):
            raise UsageError(f"separator must be one character, such as ';', or tab, not {self.separator!r}.")
        if self.label_separator == "":
            raise UsageError("label_separator must be some text, such as '|', or none.")

    def stored_options(self) -> dict[str, object]:
        lists = {name: _listed(getattr(self, name)) or None for name in ("label", "table", "image_folder")}
        options = {**super().stored_options(), **lists, **encoding_option(self.encoding), **bits_option(self.bits)}
        return {name: value for name, value in options.items() if value is not None or name == "label"}

    def kind_for(self, listing: Listing) -> str | None:
        has_one_class = any(key in listing.splits[0].schema.names for key in any_spelling("class/label"))
        return None if has_one_class else "annotated"

    def order_key(self) -> Callable[[LedgerEntry], object]:
        return lambda entry: _in_order(entry.id)

    def list_items(self, request: Request) -> Listing:
        if request.conventions.arrays:
            raise UsageError("A table's records hold JPEG files and text.", remedy="Choose tfrecord or ofrecord.")
        tree = request.files()
        request.progress.start("Reading the tables", None, "rows")
        placed, split_key = self._place_rows(tree)
        tables = [each.table for each in placed]
        taken = {split_key, *(table.image for table in tables)}
        separator = self.label_separator or (request.earlier and request.earlier.decided("label_separator")) or None
        labels = choose_labels(tables, taken, _listed(self.label), separator)
        kept = sorted({key for table in tables for key in table.columns} - taken - set(labels.keys))
        types = column_types(tables, kept, _MARKS[self.decimal], _earlier_marks(request, kept))
        splits = gather(placed, labels, types)
        del placed
        types |= {key: types[key]._replace(is_list=True) for key in self._settle_repeats(splits, tables, labels, types)}
        details = _decisions(tables, split_key, labels, types)
        chosen = request.choose(splits)
        several = labels.several or any(
            len(row.names or ()) > 1 for each in splits.values() for row in each.first.values()
        )
        one_class = bool(labels.keys) and not several
        classes = number_classes(
            _class_names(tables, labels, splits), request.conventions.first_label if one_class else 0
        )
        _account_for_images(tree, splits, chosen)
        policy = ImagePolicy(request.decode, self.exif == "apply", request.conventions.rgb_only, bits=self.bits)
        listings = []
        for name in chosen:
            rows = splits.pop(name)
            if labels.keys and not rows.labelled:
                stored = "each has the label -1" if one_class else "they lack that key"
                assume("unlabelled", f"The rows of {name} have no labels, so {stored}", "--split")
            fields = tuple(_field(key, types[key]) for key in rows.keys)
            builder = TableBuilder(request.conventions, policy, one_class, rows.labelled, fields)
            items = _items(rows, classes, one_class)
            listings.append(
                SplitListing(name, builder.schema(), builder, items, {"rows": rows.found}, rows.rejected, details)
            )
        return Listing(tuple(classes.values()), listings)

    def _place_rows(self, tree: Tree) -> tuple[list[Placed], str | None]:
        """The tables, and their split column."""
        folders = ["/".join(parts_of(folder)) for folder in _listed(self.image_folder)]
        index = ImageIndex(tree, folders)
        if not any(True for _ in index.blobs()):
            raise UnknownLayoutError(
                f"Found no images in {abridged(folders) or 'RAW'}.",
                remedy="Give the folder that holds both the table and the images, and --image-folder as a path from "
                "there. Zips are read in place, and tars must be unpacked.",
            )
        separator = "\t" if self.separator == "tab" else self.separator
        tables = TableFinder(tree, index, self.image, separator, self.quotes, self.encoding).find(_listed(self.table))
        split_key, placed = choose_split_column(tables, self.split_column), []
        for table in tables:
            stated = stated_splits(table, split_key)
            images = locate(table, stated, index, bool(folders))
            by_folder = None if any(stated) or self.split_column else splits_by_folder(table, images)
            table.split = table.split or (None if by_folder else "train")
            placed.append(Placed(table, by_folder or [split or "train" for split in stated], images))
        return placed, split_key

    def _settle_repeats(
        self, splits: dict[str, Rows], tables: list[Table], labels: Labels, types: dict[str, ColumnType]
    ) -> set[str]:
        """Returns the columns that have become lists."""
        repeated, images = (sum(len(getattr(rows, part)) for rows in splits.values()) for part in ("later", "first"))
        if not self.merge_rows and (labels.keys or 2 * repeated <= images):
            reject_conflicts(splits, tables)
            return set()
        if (listed := merge_repeats(splits, types)) and not self.merge_rows:
            assume("rows", "Most images have several rows, so these are lists", "--merge-rows", sorted(listed))
        return listed


def _listed(option: str | Iterable[str] | None) -> list[str]:
    return [os.fspath(each) for each in ([option] if isinstance(option, str | os.PathLike) else option or ())]


def _field(key: str, kind: ColumnType) -> Field:
    return Field(COLUMN_PREFIX + key, kind.dtype, (None,) if kind.is_list else ())


def _decisions(
    tables: list[Table], split_key: str | None, labels: Labels, types: dict[str, ColumnType]
) -> dict[str, object]:
    """How the tables were read, for people and for the audit."""
    return {
        "tables": {
            table.name: {
                "separator": table.separator,
                "header": table.header,
                "image": table.image,
                "split": table.split,
            }
            | {"columns": sorted(table.columns)}
            for table in tables
        },
        "split_column": split_key,
        "label_columns": list(labels.keys),
        "label_separator": labels.separator,
        "decimal_commas": [key for key, kind in types.items() if kind.decimal == ","],
    }


def _earlier_marks(request: Request, keys: list[str]) -> dict[str, str]:
    if not request.earlier:
        return {}
    splits, commas = request.earlier.manifest.splits.values(), request.earlier.decided("decimal_commas") or ()
    floats = {field.name for split in splits for field in split.schema.fields if field.dtype == "float64"}
    return {key: "," if key in commas else "." for key in keys if _field(key, ColumnType("float64")).name in floats}


def _class_names(tables: list[Table], labels: Labels, splits: dict[str, Rows]) -> set[str]:
    """Those of every split, chosen or not, and of rows that are skipped, so that no label depends on either."""
    names = {name for own in labels.names.values() for name in own}
    if labels.keys and not labels.flags:

        def place(name: str) -> str:
            rows = ((table, row, own) for table in tables for row, own in enumerate(labels.of_rows(table)))
            return next(table.place(row) for table, row, own in rows if own and name in own)

        trained = (
            {name for row in splits["train"].first.values() for name in row.names or ()} if "train" in splits else set()
        )
        judge_names(names, trained if len(splits) > 1 else (), place)
    for split, rows in splits.items():
        own = {row.names for row in rows.first.values()}
        if split != "train" and rows.labelled and len(own) == 1 < len(names) and len(rows.first) > 2 * len(names):
            warn(f"Every row of {split} has the same label. If that stands for no label, empty those cells.")
    return names


def _account_for_images(tree: Tree, splits: dict[str, Rows], chosen: list[str]) -> None:
    for name in splits.keys() - set(chosen):
        leave(splits[name].first, NOT_CHOSEN, asked=True)
    unnamed = (name for name in tree if not any(name in rows.first for rows in splits.values()))
    leave(filter(is_image_name, unnamed), "No row of a table names these images.")
    trained = splits["train"].first if "train" in splits else {}
    for split in sorted(splits.keys() - {"train"}):
        if shared := sorted(name for name in splits[split].first if name in trained):
            warn(
                f"Both train and {split} have {counted(len(shared), 'images')}: {abridged(shared, 3)}. "
                "Scores on them flatter the model. Remove them from one, or check --image-folder."
            )


def _items(rows: Rows, classes: dict[str, ClassEntry], one_class: bool) -> list[TableItem]:
    """By name, the top folder first, which is how resharding numbers them. The rows are used up, to save memory."""

    @cache
    def entries_of(names: Names) -> tuple[ClassEntry, ...]:
        return tuple(sorted((classes[name] for name in names), key=lambda entry: entry.label))

    items = []
    for position, name in enumerate(sorted(rows.first, key=_in_order)):
        row = rows.first.pop(name)
        entries = entries_of(row.names or ())
        entry = entries[0] if one_class and entries else None
        items.append(TableItem(row.blob, entry, () if one_class else entries, row.cells, row.count, position))
    return items


def _in_order(name: str) -> str:
    return name.replace("/", "\0", 1)


SOURCE = TableSource
