"""`--target-files`: which file, or row of a table, holds the target of which volume."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.volumes import number_tables
from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.cases import read_headers
from dataprep.converters.sources.volumes.containers import SUFFIX
from dataprep.converters.sources.volumes.layout import Entry
from dataprep.converters.sources.volumes.names import bare, case_words, place_of
from dataprep.converters.sources.volumes.number_tables import NumberTable, read_number_table
from dataprep.converters.sources.volumes.target_tables import (
    Place,
    name_column,
    named_targets,
    names_of,
    ordered_targets,
)
from dataprep.core import limits
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.ledger import Note
from dataprep.core.raw.accounting import NOT_CHOSEN, accountant, leave, use
from dataprep.core.raw.textfiles import decode_text, read_whole
from dataprep.core.raw.tree import file_blob
from dataprep.core.text import abridged, format_size, storable

TargetFile = tuple[str, list[StoredArray] | Note]


@dataclass
class TargetFiles:
    """`key` chooses a table's columns. `find` fills `orphans` with the files that have no volume, by split."""

    request: Request
    glob: str
    key: str | None
    has_samples: bool
    encoding: str | None
    orphans: dict[str, list[str]] = field(default_factory=dict)

    def find(self, volumes: Mapping[Place, str], splits: Collection[str]) -> dict[Place, TargetFile]:
        """`volumes` has each one's data file, and `splits` are those that are converted."""
        by_split: dict[str | None, dict[Place, str]] = {None: dict(volumes)}
        for place, file in volumes.items():  # By the split that a path names, before any hold-out.
            by_split.setdefault(_split_of(file) or "train", {})[place] = file
        names = {split: names_of(own) for split, own in by_split.items()} if not self.has_samples else {}
        found: dict[Place, TargetFile] = {}
        tables, named = dict[str, NumberTable](), dict[str, list[str]]()
        for file in self._matching():
            split = _split_of(file)
            if number_tables.SUFFIX.search(file) and split in by_split:
                table = tables[file] = self._read(file)
                if names and (column := name_column(table, names[split])) is not None:
                    self._add_rows(found, table, column, names[split])
                    continue
            named.setdefault(split or "train", []).append(file)
        paired = {
            place: file
            for split, files in named.items()
            for place, file in self._paired(by_split.get(split) if split in splits else None, split, files).items()
        }
        _refuse_second_targets(found, paired)
        entries = [Entry(self.request.raw.absolute() / file, file) for file in paired.values() if file not in tables]
        arrays = {entry.name: held for entry, held in read_headers(self.request, entries).items()}
        for file in filter(tables.__contains__, paired.values()):
            target = ordered_targets(tables[file], self.request.raw / file, self.has_samples, self.key)
            arrays[file] = target if isinstance(target, Note) else [target]
        return found | {place: (file, arrays[file]) for place, file in paired.items()}

    def _matching(self) -> list[str]:
        names = sorted(name for name in accountant().files if fnmatchcase(name, self.glob))
        if not (usable := [name for name in names if SUFFIX.search(name) or number_tables.SUFFIX.search(name)]):
            found = f", only {abridged(map(storable, names), 3)}" if names else ""
            raise UsageError(
                f"--target-files {self.glob!r} chooses no file of numbers in the folder {self.request.raw}{found}.",
                remedy="It must match whole paths of npy, npz, HDF5, zarr, csv, tsv or txt files. "
                "For a key, give --target-key.",
            )
        return usable

    def _read(self, file: str) -> NumberTable:
        blob = file_blob(self.request.raw / file)
        if blob.size > limits.MAX_TARGET_TABLE_BYTES:
            problem = f"{storable(file)} is over the limit of {format_size(limits.MAX_TARGET_TABLE_BYTES)} for a table."
            raise DataError(problem, remedy="Save the targets as npy.")
        return read_number_table(file, decode_text(read_whole(blob), file, self.encoding))

    def _add_rows(
        self, found: dict[Place, TargetFile], table: NumberTable, column: int, names: Mapping[str, list[Place]]
    ) -> None:
        rows = named_targets(table, self.request.raw / table.name, column, names, self.key)
        _refuse_second_targets(found, dict.fromkeys(rows, table.name))
        found |= {place: (table.name, each if isinstance(each, Note) else [each]) for place, each in rows.items()}
        use([table.name])

    def _paired(self, volumes: Mapping[Place, str] | None, split: str, files: list[str]) -> dict[Place, str]:
        if not volumes:
            is_asked = bool(self.request.splits)
            leave(files, NOT_CHOSEN if is_asked else "Their split has no volumes.", asked=is_asked)
            return {}
        places = {place[1]: place for place in volumes}
        is_only_pair = self.has_samples and len(places) == len(files) == 1  # Their counts must still agree.
        paired = {min(places): files[0]} if is_only_pair else partners(places, files)
        self.orphans[split] = sorted(set(files).difference(paired.values()))
        use(files)
        return {places[name]: file for name, file in paired.items()}


def _split_of(file: str) -> str | None:
    return place_of(number_tables.SUFFIX.sub("", file)).split


def _refuse_second_targets(found: Mapping[Place, TargetFile], more: Mapping[Place, str]) -> None:
    if both := [f"{place[1]} in {found[place][0]} and {file}" for place, file in more.items() if place in found]:
        raise DataError("These volumes have two targets:", map(storable, both), "Narrow --target-files.")


def partners(volumes: Collection[str], files: Collection[str]) -> dict[str, str]:
    """Each volume's file: the one with the same words and numbers, apart from those that only say what it is."""
    by_volume = {name: case_words(name) for name in volumes}
    by_file = {name: case_words(bare(number_tables.SUFFIX.sub("", name))) for name in files}
    own, theirs = _grouped(by_volume, by_file), _grouped(by_file, by_volume)
    shared = [(own[words], theirs[words]) for words in own if words in theirs]
    if clashes := [
        f"{abridged(names, 3)} with {abridged(found, 3)}" for names, found in shared if names[1:] or found[1:]
    ]:
        remedy = "Give each target the name of its volume, or narrow --target-files."
        raise DataError("It is unclear which target belongs to which volume:", map(storable, clashes), remedy)
    return {names[0]: found[0] for names, found in shared}


def _grouped(
    own: Mapping[str, tuple[str, ...]], others: Mapping[str, tuple[str, ...]]
) -> dict[tuple[str, ...], list[str]]:
    """A word such as `params`, which all of one side have and none of the other, tells nothing apart."""
    everywhere = set.intersection(*map(set, own.values())) if own else set[str]()
    idle = {word for word in everywhere if not word.isdigit()}.difference(*others.values())
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, words in own.items():
        groups.setdefault(tuple(word for word in words if word not in idle), []).append(name)
    return groups
