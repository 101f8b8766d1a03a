"""Which files of RAW are the dataset's tables, and which of their columns names the images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from dataprep.converters.sources.table.cells import Table, key_of, require_column
from dataprep.converters.sources.table.images import ImageIndex, parts_of
from dataprep.converters.sources.table.reading import JSON_LINES, read_delimited, read_json_lines
from dataprep.converters.sources.table.splits import split_name, split_of_folder
from dataprep.core.errors import DataError, UnknownLayoutError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.raw.accounting import accountant, assume, is_paperwork, leave
from dataprep.core.raw.textfiles import read_utf8
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, storable

_SUFFIXES = (".csv", ".tsv", *JSON_LINES)
_UNREAD_SUFFIXES = (".xls", ".xlsx", ".ods", ".parquet")
_SAVE_AS = "Save a spreadsheet or a Parquet file as CSV."
_IMAGE_HEADING = re.compile(r"((image|img|file|photo|picture)s?[ _-]?)+(name|path|id)?s?|paths?|fname")
_ID_HEADING = re.compile(r"(.*[ _-])?(id|name|uid|code)|id[ _-].*")
_SUBMISSION = re.compile(r"(?i)submission[^/]*$")
_SAMPLED = 2000


@dataclass(frozen=True)
class TableFinder:
    """The last four are the options."""

    tree: Tree
    index: ImageIndex
    image: str | None
    separator: str | None
    quotes: bool
    encoding: str | None

    def find(self, given: Sequence[str]) -> list[Table]:
        workbooks = sorted(name for name in self.tree if name.lower().endswith(_UNREAD_SUFFIXES))
        leave(workbooks, _SAVE_AS)
        names = sorted(name for name in self.tree if name.lower().endswith(_SUFFIXES) and not is_paperwork(name))
        tables = self._read_all(dict(map(self._given, given)) or dict.fromkeys(names))
        if not tables:
            remedy = f"{_SAVE_AS} RAW has {abridged(workbooks, 3)}." if workbooks else "Name any other with --table."
            raise UnknownLayoutError("Found no .csv, .tsv or .jsonl file in RAW.", remedy=remedy)
        if self.image:
            require_column(tables, self.image, "--image")
        for table in tables:
            table.image = self._image_column(table)
        headings = {table.image for table in tables} - {""}
        for table in tables:  # A split whose images are all missing must not pass for a table of something else.
            if not table.image and table.split:
                table.image = min(headings.intersection(table.columns), default="")
        if empty := [table for table in tables if not table.image and (given or not headings or _is_damaged(table))]:
            raise DataError(
                "No column names an image in RAW:",
                map(_described, empty),
                "Give the folder that holds the tables and the images. Name the tables with --table, the column "
                "with --image, or what separates the cells with --separator.",
            )
        if given:
            leave(names, "--table names others.", asked=True)
        else:
            tables = _without_side_tables(tables)
            _refuse_rivals(tables)
        for table in tables:
            if _SUBMISSION.search(table.name) and len(table.columns) > 1:
                made_up = (f"{table.name}: {key}" for key in table.columns if key != table.image)
                leave(made_up, "A submission only lists the test images.", "columns", asked=bool(given))
                table.columns = {table.image: table.columns[table.image]}
        if guessed := [table.image for table in tables if table.image != key_of(self.image or "")]:
            assume("image", "The images are named by the column", "--image", guessed)
        return tables

    def _given(self, option: str) -> tuple[str, str | None]:
        prefix, _, rest = option.partition("=")
        split, path = (split_name(prefix), rest) if rest and option not in self.tree else (None, option)
        if (name := "/".join(parts_of(path))) not in self.tree or (path != option and not split):
            raise DataError(f"RAW has no file {option}.", remedy="Give --table [SPLIT=]PATH, with the path from RAW.")
        return name, split

    def _read_all(self, splits: dict[str, str | None]) -> list[Table]:
        # Telling the encoding takes several times a file's size, so it comes before the index is built.
        texts = {name: read_utf8(self.tree[name], self.encoding) for name in splits}
        return [self._parsed(name, texts.pop(name), split) for name, split in splits.items()]

    def _parsed(self, name: str, data: bytes, split: str | None) -> Table:
        shown = storable(name)
        if name.lower().endswith(JSON_LINES):
            table = read_json_lines(shown, data)
        else:
            table = read_delimited(shown, data, self.separator, self.quotes, self._is_heading, self.index.knows)
        table.split = split or ("test" if _SUBMISSION.search(name) else split_of_folder(name))
        return table

    def _is_heading(self, cell: str) -> bool:
        return key_of(cell) == key_of(self.image) if self.image else _rank(key_of(cell)) > 0

    def _image_column(self, table: Table) -> str:
        """By the different images that each names, since the classes 0 and 1 name 0.jpg and 1.jpg too."""
        if self.image and key_of(self.image) in table.columns:
            return key_of(self.image) if len(table) else ""
        step = len(table) // _SAMPLED + 1
        samples = {key: list(islice(column, 0, None, step)) for key, column in table.columns.items()}
        counts = {key: sum(map(self.index.knows, set(cells) - {""})) for key, cells in samples.items()}
        if not (most := max(counts.values(), default=0)):
            return ""
        ranks = {
            key: (any(map(is_image_name, samples[key])), _rank(key))
            for key, count in counts.items()
            if 2 * count > most or (count and _rank(key) == 2)
        }
        best = sorted(key for key in ranks if ranks[key] == max(ranks.values()))
        if len({tuple(parts_of(cell)[-1] for cell in samples[key]) for key in best}) > 1 or (
            len({tuple(samples[key]) for key in best if any("/" in cell for cell in samples[key])}) > 1
        ):
            raise DataError(f"In {table.name}, the images could be {' or '.join(best)}.", remedy="Choose with --image.")
        return max(best, key=lambda key: sum(map(len, samples[key])))  # A path says more than its last part.


def _rank(key: str) -> int:
    return 2 if _IMAGE_HEADING.fullmatch(key) else 1 if _ID_HEADING.fullmatch(key) else 0


def _is_damaged(table: Table) -> bool:
    """A split's table that is empty or unreadable, as a failed export leaves it."""
    return table.split is not None and len(table.faults) == len(table)


def _described(table: Table) -> str:
    if not len(table):
        return f"{table.name} has no rows"
    if 0 in table.faults:
        return f"{table.place(0)} {table.faults[0]}"
    cells = (f"{key} is {next(iter(column))[:60]!r}" for key, column in table.columns.items())
    return f"{table.place(0)}: {abridged(cells, 8)}"


def _without_side_tables(tables: list[Table]) -> list[Table]:
    """Kaggle's sample submission has made-up labels. It serves as the list of test images if there is no other."""
    has_test = any(table.image and table.split == "test" and not _SUBMISSION.search(table.name) for table in tables)
    kept = []
    for table in tables:
        if table.image and not _SUBMISSION.search(table.name):
            kept.append(table)
        elif table.image and not has_test:
            has_test = True
            kept.append(table)
        else:
            accountant().used.discard(table.name)
            reason = "This may be a table of labels, but no column of it names an image in RAW."
            leave([table.name], "A submission has no real labels." if table.image else reason)
    return kept


def _refuse_rivals(tables: list[Table]) -> None:
    """Tables of one split are joined only if they have the same columns, as parts of one would."""
    by_split: dict[str, list[Table]] = {}
    for table in tables:
        by_split.setdefault(table.split or "train", []).append(table)
    for split, own in by_split.items():
        if len({(table.split, frozenset(table.columns)) for table in own}) > 1:
            raise DataError(
                f"Several tables name images, and it is unclear which are those of {split}:",
                (f"{table.name} has {abridged(table.columns, 8)}" for table in own),
                "Name each one to use with --table [SPLIT=]PATH.",
            )
