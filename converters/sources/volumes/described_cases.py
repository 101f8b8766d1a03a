"""The cases that a `dataset.json` lists, or that lie in nnU-Net's folders beside it."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence

from dataprep.converters.sources.volumes.case_files import (
    NOT_A_CHANNEL,
    CaseFiles,
    refuse_unknown_channels,
    with_channels,
)
from dataprep.converters.sources.volumes.descriptions import Description, Listed
from dataprep.converters.sources.volumes.names import bare, place_of
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.ledger import Note
from dataprep.core.raw.accounting import assume, leave, warn
from dataprep.core.text import abridged, counted, storable

_IN_FOLDER = re.compile(r"(?i)(images|labels)(tr|va|ts)/(.+)")
_NUMBERED = re.compile(r"(.+)_(\d{4})")
_SPLITS = {"tr": "train", "va": "val", "ts": "test"}


class DescribedCases:
    """`files` are RAW's volumes that no other description has taken. `taken` ends up with those that this one has."""

    def __init__(self, description: Description, files: Collection[str], chosen: Sequence[str]) -> None:
        self._description, self._files = description, files
        self._own = [name for name in files if name.startswith(description.folder)]
        self._numbered: dict[str, dict[str, str]] = {}
        self._by_ending: dict[str, list[str]] = {}
        for name in self._own:
            if match := _NUMBERED.fullmatch(bare(name)):
                self._numbered.setdefault(match[1], {})[match[2]] = name
            self._by_ending.setdefault("/".join(name.lower().split("/")[-2:]), []).append(name)
        self._wanted = _wanted(description.channels, chosen)
        self._is_chosen = bool(chosen)
        self.taken = set[str]()

    def find(self) -> list[CaseFiles]:
        description = self._description
        cases = list(self._listed() if description.listed else self._in_folders())
        _refuse_repeats(description.name, cases)
        self.taken.update(file for case in cases for file in case.files)
        trained = sum(case.split == "train" for case in cases)
        if cases and not description.listed and description.promised not in (None, trained):
            promise = f"{description.name} promises {counted(description.promised or 0, 'training cases')}"
            warn(f"{promise}, and there are {trained:,}. Restore those that are missing, or correct numTraining.")
        return cases

    def _listed(self) -> Iterator[CaseFiles]:
        absent = []
        for listed in self._description.listed:
            label = listed.label and self._resolved(listed.label)
            case, lost = self._listed_case(listed, label)
            lost += [listed.label] if listed.label and not label else []
            if not case.files:  # As in a download of some of the cases.
                absent += [posixpath.normpath(self._description.folder + path) for path in lost]
                continue
            problem = f"{self._description.name} lists {abridged(lost)} for it, which RAW lacks; restore that"
            yield case._replace(fault=Note("missing-file", storable(problem))) if lost and not case.fault else case
        if absent:
            files = f"{counted(len(absent), 'files')} that RAW lacks: {abridged(absent, 3)}"
            warn(f"{self._description.name} lists {files}. Restore them.")

    def _listed_case(self, listed: Listed, label: str | None) -> tuple[CaseFiles, list[str]]:
        """Also the scans that are absent."""
        scans = list(map(self._resolved, listed.scans))
        named = next(filter(None, [*scans, label]), listed.scans[0])
        case = CaseFiles(listed.split, place_of(named).volume, (), label, legend=self._description.legend)
        lost = [path for path, file in zip(listed.scans, scans, strict=True) if not file]
        # nnU-Net's first version lists each scan without its channel's number.
        if lost == listed.scans[:1] == listed.scans and (files := self._numbered.get(bare(self._joined(lost[0])))):
            return self._of_channels(case._replace(name=place_of(min(files.values())).volume), files), []
        if len(scans) == 1:
            return (self._of_channels(case, {"0000": scans[0]}, True) if scans[0] else case), lost
        if len(self._description.channels) == len(scans):
            files = {tag: file for tag, file in zip(self._description.channels, scans, strict=True) if file}
            return self._of_channels(case, files), lost
        if self._is_chosen:
            raise UsageError(f"--channels cannot choose, since {self._description.name} does not name each channel.")
        return case._replace(scans=tuple(filter(None, scans)), channels=tuple(map(str, range(len(scans))))), lost

    def _in_folders(self) -> Iterator[CaseFiles]:
        folder, labels = self._description.folder, {}
        for name in self._own:
            if (match := _IN_FOLDER.fullmatch(bare(name), len(folder))) and match[1].lower() == "labels":
                labels[match[2].lower(), match[3]] = name
        for stem, files in self._numbered.items():
            if (match := _IN_FOLDER.fullmatch(stem, len(folder))) and match[1].lower() == "images":
                ending = match[2].lower()
                # With a label for each file, the digits number cases and not channels.
                if self._description.channels and not any((ending, f"{match[3]}_{tag}") in labels for tag in files):
                    name, label = place_of(f"{stem}_0000.nii").volume, labels.get((ending, match[3]))
                    case = CaseFiles(_SPLITS[ending], name, (), label, legend=self._description.legend)
                    yield self._of_channels(case, files, self._has_one_file_each)

    @property
    def _has_one_file_each(self) -> bool:
        """nnU-Net keeps a picture's colours in the file of the first."""
        return [name.lower()[:1] for name in self._description.channels.values()] == ["r", "g", "b"]

    def _of_channels(self, case: CaseFiles, files: dict[str, str], may_share: bool = False) -> CaseFiles:
        """`files` is by the channels' numbers. If they `may_share` a file, its header will show whether it has all."""
        description = self._description
        self.taken.update(files.values())
        if may_share and list(files) == ["0000"]:
            if list(self._wanted) != list(description.channels):
                raise UsageError(
                    f"--channels chooses among files or keys, and {files['0000']} holds all its channels in one array.",
                    remedy="Convert them all, and index the batch's channel axis.",
                )
            return case._replace(scans=(files["0000"],), channels=tuple(description.channels.values()))
        wanted = self._wanted or {tag: tag for tag in sorted(files)}
        leave(
            (files[tag] for tag in description.channels if tag in files and tag not in wanted),
            NOT_A_CHANNEL,
            asked=True,
        )
        unnamed = (file for tag, file in files.items() if tag not in wanted and tag not in description.channels)
        leave(unnamed, f"{description.name} names no channel with their number.")
        case = with_channels(case, files, wanted)
        return case if case.scans else case._replace(scans=(min(files.values()),))

    def _joined(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._description.folder, path.replace("\\", "/")))

    def _resolved(self, path: str) -> str | None:
        """Another machine's path, or one in another letter case, finds the one file of that folder and name."""
        if (name := self._joined(path)) in self._files:
            return name
        fitting = self._by_ending.get("/".join(name.lower().split("/")[-2:]), [])
        return fitting[0] if len(fitting) == 1 else None


def state_unlisted(descriptions: Sequence[Description], cases: Sequence[CaseFiles]) -> None:
    """`cases` are those that were found by their names."""
    for description in descriptions:
        splits = {listed.split for listed in description.listed}
        own = [case for case in cases if case.split in splits and case.scans]
        if unlisted := [case.scans[0] for case in own if case.scans[0].startswith(description.folder)]:
            assume(
                "data", f"these are cases too, though {description.name} does not list them", "--data-files", unlisted
            )


def _wanted(channels: dict[str, str], chosen: Sequence[str]) -> dict[str, str]:
    """The user may name a channel as the description does, or by its number."""
    if not chosen or not channels:
        return channels
    tags = {key: tag for tag, name in channels.items() for key in (tag, str(int(tag)), name.lower())}
    refuse_unknown_channels([word for word in chosen if word.lower() not in tags], channels.values())
    return {tags[word.lower()]: channels[tags[word.lower()]] for word in chosen}


def _refuse_repeats(name: str, cases: Sequence[CaseFiles]) -> None:
    splits: dict[str, list[str]] = {}
    for case in cases:
        splits.setdefault(case.files[0], []).append(case.split)
    if repeated := [f"{file} is in {' and '.join(own)}" for file, own in splits.items() if len(own) > 1]:
        raise DataError(
            f"{name} lists these scans more than once:", repeated, "List each once, or move that file away."
        )
