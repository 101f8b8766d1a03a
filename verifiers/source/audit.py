"""What the layouts' audits share."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from dataprep.core.errors import BadItemError, UsageError
from dataprep.core.model.account import suffix_of
from dataprep.core.model.ledger import CLASS_NOT_CHOSEN, NO_CLASS, LedgerEntry
from dataprep.core.model.manifest import ClassEntry, Manifest
from dataprep.core.model.schema import Record
from dataprep.core.model.splits import canonical_split, split_in_name
from dataprep.core.raw.accounting import is_paperwork
from dataprep.core.raw.given import Paths
from dataprep.core.raw.tree import Tree, list_tree
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import abridged, counted, storable
from dataprep.formats.spelling import plain_record
from dataprep.indexers.scanning import Scanner
from dataprep.indexers.split import Split
from dataprep.kinds.registry import kind_of
from dataprep.verifiers.findings import Finding

REMEDY = "If RAW has changed, convert it again with --overwrite. If not, this is a bug in the layout; please report it."

Original = TypeVar("Original")


@dataclass
class Audit:
    """What an audit is given. An audit is a function that takes this, yields findings, and ends by calling `claim`.

    It must read `raw` with other code than its layout's Source, so that a bug cannot vouch for itself. `ledgers` is by
    split, and `paths` has the options `annotations` and `images`. `inventory` has the names of all files of RAW. It
    is what `files` gave, unless the audit sets it, as for the members of archives. `compared` counts records by
    split: `compare_records` adds to it, and so must any other way to compare. Unless it covers all, nothing is proved.

    An audit sees the splits as RAW has them: what `--val` held out is back among the records of train.
    """

    raw: AnyPath
    manifest: Manifest
    splits: dict[str, Split]
    ledgers: dict[str, list[LedgerEntry]]
    paths: Mapping[str, Paths]
    scanner: Scanner
    unchecked: list[str]
    held_out: Mapping[str, Split] = field(default_factory=dict)
    sentence: str | None = field(default=None, init=False)
    inventory: Collection[str] | None = field(default=None, init=False)
    compared: Counter[str] = field(default_factory=Counter, init=False)
    _gaps: bool = field(default=False, init=False)
    _reported: set[str] = field(default_factory=set, init=False)
    _used: set[str] = field(default_factory=set, init=False)

    def claim(self, subject: str) -> None:
        """Say what was compared, as in "every image in RAW". It is reported as proved if no finding is an error."""
        gaps = self._gaps or self.manifest.unused or self._never_read()
        start = f"Apart from what this report names, {subject}" if gaps else subject[0].upper() + subject[1:]
        self.sentence = f"{start} is in the shards, or in the ledger as skipped."

    def leave_unchecked(self, sentence: str) -> None:
        """Say what was not compared, and why. The claim then excepts it."""
        self.unchecked.append(sentence)
        self._gaps = True

    def files(self) -> Tree:
        """Every file of RAW, by the name that a ledger gives it."""
        files = {storable(name): blob for name, blob in list_tree(self.raw, self.scanner.progress).items()}
        self.inventory = files
        return files

    def use(self, names: Iterable[str]) -> None:
        """These files hold labels that were compared, or nothing of the dataset. An item's source needs no mention."""
        self._used.update(names)

    def stray_files(self) -> Iterator[Finding]:
        """A warning if RAW has more unread files of some suffix than the manifest admits to. `verify` calls this."""
        rest, listed = self._never_read(), [each for each in self.manifest.unused if each.unit == "files"]
        excess = Counter(map(suffix_of, rest)) - sum((Counter(each.suffixes) for each in listed), Counter[str]())
        rest -= {name for each in listed for name in each.names} | self._reported
        strays = sorted(name for name in rest if suffix_of(name) in excess)
        wanted = {None, *self._converted()}
        if others := [name for name in strays if _split_named(name) not in wanted]:
            self.leave_unchecked(f"{counted(len(others), 'files')} of other splits: {abridged(others, 3)}.")
        if names := abridged(name for name in strays if _split_named(name) in wanted):
            problem = f"neither a ledger nor the manifest accounts for all of these files of RAW: {names}"
            yield Finding("source", ".", problem, "See what convert --dry-run says of them.", severity="warning")

    def _converted(self) -> set[str]:
        """Of RAW's own splits."""
        return set(map(canonical_split, self.splits)) - ({"val"} if "held_out" in self.manifest.options else set())

    def _never_read(self) -> set[str]:
        rest = set(self.files() if self.inventory is None else self.inventory) - self._used
        rest.difference_update(entry.source for ledger in self.ledgers.values() for entry in ledger)
        return {name for name in rest if not is_paperwork(name)}

    def chosen_class(self, source_id: str, name: str, label: int | None) -> tuple[int | None, str] | None:
        """The label and the name that a class of RAW must have in the records, or None if `--classes` left it out.

        Without `--classes` they are the `label` and the `name` given.
        """
        if "chosen_classes" not in self.manifest.options:
            return label, name
        fitting = (self._chosen.get(key) for key in ((source_id, name), (name, name)))
        return next(((entry.label, entry.name) for entry in fitting if entry), None)

    @cached_property
    def _chosen(self) -> dict[object, ClassEntry]:
        pairs = zip(self.manifest.classes, self.manifest.options["chosen_classes"], strict=True)
        return {key: entry for entry, (_, members) in pairs for each in members for key in (tuple(each), each[0])}

    def chosen_sources(self) -> dict[str, tuple[int, str]] | None:
        """What `chosen_class` gives, by the source id of each chosen class of RAW. None without `--classes`."""
        if "chosen_classes" not in self.manifest.options:
            return None
        return {key: (entry.label, entry.name) for key, entry in self._chosen.items() if isinstance(key, str)}

    def left_by_choice(self, split: str) -> list[LedgerEntry]:
        """The entries of whole items that `--classes` or `--drop-empty` left out. None may have a chosen class."""
        reasons = CLASS_NOT_CHOSEN, NO_CLASS
        return [each for each in self.ledgers[split] if each.status == "skipped" and each.skips[0].reason in reasons]

    def written(self, split: str) -> list[LedgerEntry]:
        """The ledger entries that have a record, in the order of the records."""
        return [entry for entry in self.ledgers[split] if entry.status != "skipped"]

    def compare_records(
        self,
        split: str,
        compare: Callable[[Record, LedgerEntry, Original], Iterable[str]],
        sources: Sequence[Original | None],
    ) -> Iterator[Finding]:
        """Run `compare`, which must pickle and yields problems, on each record with its ledger entry and its source.

        `sources` has what it needs for each of `written(split)`, or None if that has been reported as absent.
        """
        entries, tasks, start = self.written(split), [], 0
        if len(sources) != len(entries):
            raise UsageError(
                f"compare_records got {len(sources):,} sources for the {len(entries):,} records of {split}."
            )
        held = self.held_out[split].parts() if split in self.held_out else ()
        for part in (*self.splits[split].parts(), *held):
            span = slice(start, start := start + len(part))
            tasks.append(
                _ShardComparison(
                    part, kind_of(self.manifest).follows_conventions, compare, entries[span], sources[span]
                )
            )
        for findings in self.scanner.run(tasks, [task.part.shards[0].size for task in tasks], "Comparing", True):
            yield from findings
        self.compared[split] += sum(source is not None for source in sources)

    def unaccounted(self, files: Iterable[str], unit: str) -> Iterator[Finding]:
        """Findings for files of RAW that no ledger names, unless they belong to a split that was left out."""
        sources = {entry.source for ledger in self.ledgers.values() for entry in ledger}
        folders = {source.rpartition("/")[0] for source in sources}
        converted = self._converted() | {_split_named(f"{name}/") for name in folders}
        held_out = {name for split in self.manifest.splits.values() for name in split.details.get("held_out", ())}
        left_out, aside, unnamed = list[str](), list[str](), sorted(set(files) - sources)
        self._reported.update(unnamed)
        for name in unnamed:
            split, (folder, _, base) = _split_named(name), name.rpartition("/")
            if held_out and split in (None, "train"):
                split = "val" if base.rpartition(".")[0] in held_out else "train"
                wanted = split in self.splits
            else:
                wanted = folder in folders if split is None else split in converted
            if wanted or split in converted & {None}:
                yield lost(name, f"this {unit[:-1]} is neither in the shards nor in a ledger")
            else:
                (aside if split is None else left_out).append(name)
        if left_out:
            self.leave_unchecked(f"{counted(len(left_out), unit)} of splits not converted: {abridged(left_out, 3)}.")
        if aside:
            self._gaps = True
            problem = f"{counted(len(aside), unit)} in no split's folder, and so not converted: {abridged(aside, 3)}"
            yield Finding("source", ".", problem, "Move them into one if they are data.", severity="warning")


def is_of_parts(entry: LedgerEntry) -> bool:
    """Whether it only counts the objects or labels that `--classes` took from an item."""
    return entry.id.startswith(("objects of ", "labels of ")) and [each.reason for each in entry.skips] == [
        CLASS_NOT_CHOSEN
    ]


def lost(file: str, problem: str, record: int | None = None) -> Finding:
    return Finding("source", file, problem, REMEDY, record)


def reasons(entry: LedgerEntry) -> dict[str, int]:
    """The repairs and skips that the ledger admits to, counted."""
    counts: dict[str, int] = {}
    for note in (*entry.repairs, *entry.skips):
        counts[note.reason] = counts.get(note.reason, 0) + note.count
    return counts


def _split_named(path: str) -> str | None:
    plain = path.lower()
    for ending, split in (("tr", "train"), ("ts", "test"), ("va", "val")):
        plain = re.sub(f"(images|labels|masks){ending}/", f"{split}/", plain)
    return next(filter(None, map(split_in_name, plain.split("/"))), None)


@dataclass(frozen=True)
class _ShardComparison(Generic[Original]):
    part: Split
    plain_keys: bool
    compare: Callable[[Record, LedgerEntry, Original], Iterable[str]]
    entries: Sequence[LedgerEntry]
    sources: Sequence[Original | None]

    def __str__(self) -> str:
        return self.part.shards[0].name

    def __call__(self) -> list[Finding]:
        findings = []
        for number, (entry, source) in enumerate(zip(self.entries, self.sources, strict=True)):
            problems: list[str] = []
            try:
                record = plain_record(self.part[number]) if self.plain_keys else self.part[number]
                problems += self.compare(record, entry, source) if source is not None else ()
            except BadItemError as error:
                problems.append(f"its source cannot be compared: {error}")
            findings += [lost(str(self), f"{entry.source}: {problem}", number) for problem in problems]
        return findings
