"""The cases of RAW, whatever its layout: each with its files, its split and the meaning of its labels."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from dataprep.converters.choices.options import ClassList
from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.volumes.bids import find_bids
from dataprep.converters.sources.volumes.case_files import CaseFiles, Globs, Legend
from dataprep.converters.sources.volumes.containers import SUFFIX, is_zarr
from dataprep.converters.sources.volumes.described_cases import DescribedCases, state_unlisted
from dataprep.converters.sources.volumes.descriptions import Description, read_descriptions
from dataprep.converters.sources.volumes.inventory import Inventory, take_inventory
from dataprep.converters.sources.volumes.legends import shared_legend, with_chosen_classes
from dataprep.converters.sources.volumes.named_cases import SPLIT_FOLDERS, NamedCases
from dataprep.converters.sources.volumes.names import bare
from dataprep.converters.sources.volumes.organ_files import organ_legend
from dataprep.converters.sources.volumes.slices import state_slices
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.ledger import Note
from dataprep.core.model.splits import split_in_name
from dataprep.core.raw.accounting import NOT_CHOSEN, Accountant, accounting, assume, leave, use
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import storable


class Entry(NamedTuple):
    """A file, a zarr store, or the folder of some `slices`. `name` is relative to RAW."""

    path: AnyPath
    name: str
    slices: tuple[str, ...] = ()


class Pair(NamedTuple):
    """`label` is None if the labels are in the data's own file, in `masks` each with its label, or nowhere.

    `more` has the files of the channels after the first. `channels` are their names, or those within the one file.
    """

    name: str
    data: Entry | None
    label: Entry | None
    more: tuple[Entry, ...] = ()
    masks: tuple[tuple[Entry, int], ...] = ()
    channels: tuple[str, ...] = ()
    legend: Legend = Legend()
    fault: Note | None = None

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in (self.data, *self.more, self.label, *(mask for mask, _ in self.masks)) if entry]


@dataclass(frozen=True)
class Layout:
    """What the user says of RAW."""

    globs: Globs
    channels: tuple[str, ...] = ()
    classes: ClassList = None
    encoding: str | None = None

    def find_pairs(self, request: Request, aside: str | None = None) -> dict[str, list[Pair]]:
        """Those of the splits that were asked for. The files that match the glob `aside` are the caller's."""
        raw = request.raw.absolute()
        if is_zarr(raw) or (raw.is_file() and SUFFIX.search(raw.name)):
            pair = _only_pair(raw, self.globs)._replace(legend=self._chosen(Legend(), raw))
            return {split: [pair] for split in request.choose(["train"])}
        inventory = take_inventory(request)
        files = [name for name in inventory.names if not (aside and fnmatchcase(name, aside))]
        _check_globs(self.globs, files)
        splits, cases, found = self._find_cases(request, inventory, files)
        maker = _PairMaker(raw, inventory, found, self._chosen(found, request.raw))
        pairs: dict[str, list[Pair]] = {split: [] for split in splits}
        for case in sorted(_with_own_names(cases), key=lambda case: case.name):
            pairs[case.split].append(maker.pair_of(case))
        _refuse_namesakes(pairs)
        if self.globs.data is None and inventory.slices:
            state_slices(file for case in cases for file in case.files if file in inventory.slices)
        if self.classes is None and any(case.masks for case in cases):
            order = "each mask is the class of its name, numbered by the alphabet, and a higher class covers a lower"
            assume("classes", order, "--classes")
        return pairs

    def _chosen(self, legend: Legend, raw: AnyPath) -> Legend:
        return legend if self.classes is None else with_chosen_classes(legend, self.classes, raw, self.encoding)

    def _find_cases(
        self, request: Request, inventory: Inventory, files: list[str]
    ) -> tuple[list[str], list[CaseFiles], Legend]:
        """The chosen splits and their cases, with the classes of the whole dataset."""
        descriptions = list(read_descriptions(inventory.tree, self.encoding))
        standard, rest = self._standard_cases(descriptions, inventory, files)
        named = NamedCases(rest, self.globs, self.channels)
        if not (standard or named.splits):
            raise UsageError("--label-files leaves no file.", remedy="Choose the scans with --data-files.")
        splits = request.choose({case.split for case in standard} | named.splits.keys())
        by_name = [case for split in splits for case in named.cases(split)]
        if standard:
            state_unlisted(descriptions, by_name)
        every = standard + [_described(case, descriptions) for case in by_name]
        others = [file for split in named.splits.keys() - splits for file in named.files_of(split)]
        others += [file for case in standard if case.split not in splits for file in case.files]
        leave((part for name in others for part in inventory.slices.get(name, [name])), NOT_CHOSEN, asked=True)
        cases = [case for case in every if case.split in splits]
        if any(case.masks for case in cases):
            _refuse_maps_among_masks(cases)
            return splits, cases, organ_legend([*every, *_quietly(named, splits)])
        return splits, cases, shared_legend(every)

    def _standard_cases(
        self, descriptions: list[Description], inventory: Inventory, files: list[str]
    ) -> tuple[list[CaseFiles], list[str]]:
        """Those that a description or BIDS defines, and the files that remain. The user's globs go first."""
        if self.globs.data is not None:
            return [], files
        cases, rest = [], dict.fromkeys(files)
        for description in reversed(descriptions) if self.globs.label in (None, "none") else ():
            finder = DescribedCases(description, rest, self.channels)
            cases += finder.find()
            rest = {name: None for name in rest if name not in finder.taken}
        if self.globs.label == "none":
            leave((case.label for case in cases if case.label), "--label-files leaves them out.", asked=True)
            cases = [case._replace(label=None) for case in cases if case.scans]
        own, taken = find_bids(rest, inventory.tree, self.globs.label, self.channels, self.encoding)
        return cases + own, [name for name in rest if name not in taken]


class _PairMaker:
    """`found` has the dataset's classes, and `legend` those to store."""

    def __init__(self, raw: AnyPath, inventory: Inventory, found: Legend, legend: Legend) -> None:
        self._raw, self._slices, self._legend = raw, inventory.slices, legend
        new = dict(legend.new_labels)
        self._labels = {entry.name.casefold(): new.get(entry.label, entry.label) for entry in found.classes}
        self._wanted = {name for name, label in self._labels.items() if label}

    def pair_of(self, case: CaseFiles) -> Pair:
        data, *more = [self._entry(file) for file in case.scans] or [None]  # type: ignore[list-item]
        label = self._entry(case.label) if case.label else None
        masks = self._masks(case) if case.masks else ()
        return Pair(case.name, data, label, tuple(more), masks, case.channels, self._legend, case.fault)

    def _masks(self, case: CaseFiles) -> tuple[tuple[Entry, int], ...]:
        organs = {organ.casefold(): file for organ, file in case.masks}
        # With none of the chosen masks, one of the others gives the empty label its grid.
        kept = {organ: file for organ, file in organs.items() if organ in self._wanted} or dict([min(organs.items())])
        others = (
            part for organ, file in organs.items() if organ not in kept for part in self._slices.get(file, [file])
        )
        leave(others, "They are no chosen class.", asked=True)
        if not self._wanted <= organs.keys():
            assume("masks", "an organ with no mask is absent from its scan", "--classes", case.scans[:1])
        return tuple((self._entry(file), self._labels[organ]) for organ, file in kept.items())

    def _entry(self, name: str) -> Entry:
        slices = self._slices.get(name, ())
        use(slices or [name])
        return Entry(self._raw / (name.rpartition("/")[0] if slices else name), name, slices)


def _only_pair(raw: AnyPath, globs: Globs) -> Pair:
    if any(globs):
        raise UsageError(
            f"--data-files and --label-files choose among a folder's files, and {raw} is one file or store.",
            remedy="Choose its arrays with --data-key and --label-key.",
        )
    name = raw.resolve().name if raw.name in ("", "..") else raw.name
    if split_in_name(bare(name)) not in (None, "train"):
        assume("split", "a file that is given by itself is train, whatever its name", SPLIT_FOLDERS, [name])
    return Pair(storable(bare(name)), Entry(raw, name), None)


def _check_globs(globs: Globs, files: list[str]) -> None:
    """A file that both choose is a label."""
    scans = [name for name in files if not fnmatchcase(name, globs.label)] if globs.label else files
    for role, glob, names in (("label", globs.label, files), ("data", globs.data, scans)):
        if glob is not None and (role, glob) != ("label", "none") and not any(fnmatchcase(n, glob) for n in names):
            example = f", such as {storable(files[0])}" if files else ""
            raise UsageError(
                f"--{role}-files {glob!r} chooses no file.", remedy=f"It must match a whole path under RAW{example}."
            )


def _described(case: CaseFiles, descriptions: list[Description]) -> CaseFiles:
    """A label in a description's own folders has its classes, however it was paired."""
    for each in descriptions:
        if case.label and case.label.lower().startswith(f"{each.folder}labels".lower()):
            return case._replace(legend=each.legend)
    return case


def _quietly(named: NamedCases, chosen: list[str]) -> Iterator[CaseFiles]:
    """The cases of the other splits, so that each split numbers its organs as the whole dataset does."""
    for split in named.splits.keys() - chosen:
        cases = []
        with accounting(Accountant()), suppress(DataError):
            cases = named.cases(split)
        yield from cases


def _refuse_maps_among_masks(cases: list[CaseFiles]) -> None:
    if maps := [case.label for case in cases if case.label and case.scans]:
        mask = next(case.masks[0][1] for case in cases if case.masks)
        problem = (
            f"Some scans have a mask for each organ, such as {mask}, and others one label, whose classes may differ:"
        )
        raise DataError(problem, maps, "Choose one kind with --label-files.")


def _with_own_names(cases: list[CaseFiles]) -> Iterator[CaseFiles]:
    """A label with no scan is a bad item, which must not take the name of a case that has another label."""
    taken = {(case.split, case.name) for case in cases if case.scans}
    for case in cases:
        is_namesake = not case.scans and (case.split, case.name) in taken
        yield case._replace(name=storable(case.label)) if is_namesake and case.label else case


def _refuse_namesakes(pairs: dict[str, list[Pair]]) -> None:
    """Each split is sorted by name."""
    neighbours = (pair for own in pairs.values() for pair in itertools.pairwise(own))
    if clashes := [f"{a.entries[0].name} and {b.entries[0].name}" for a, b in neighbours if a.name == b.name]:
        remedy = "Rename or remove one of each, or choose with --data-files."
        raise DataError("These files would be the same volume:", clashes, remedy)
