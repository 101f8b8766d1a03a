"""Cases by the names of files and folders alone: which are scans, which their labels, and of which split."""

import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from dataprep.converters.sources.volumes.case_files import CaseFiles, Globs, with_channels
from dataprep.converters.sources.volumes.modalities import (
    Channels,
    brats_legend,
    chosen_channels,
    named_channels,
    without_channel,
)
from dataprep.converters.sources.volumes.names import Place, bare, case_words, label_letters, other_labels, place_of
from dataprep.converters.sources.volumes.organ_files import in_mask_folders, organs_of
from dataprep.core.errors import DataError
from dataprep.core.model.splits import refuse_unnamed_beside_train
from dataprep.core.raw.accounting import assume, leave
from dataprep.core.text import abridged, storable

SPLIT_FOLDERS = "folders train/, val/ and test/"


class NamedCases:
    """While labels are paired, the files of a case's channels go by one name: the path that they share."""

    def __init__(self, files: Collection[str], globs: Globs, chosen: Sequence[str]) -> None:
        self._globs, self._places = globs, {name: place_of(name) for name in files}
        self._unusual, self._letters = _unusual_labels(self._places, globs)
        roles = _roles({name: place.is_label or name in self._unusual for name, place in self._places.items()}, globs)
        _check_splits({name: self._places[name].split for name in roles})
        self._set_roles(roles)
        scans = [name for name, role in roles.items() if role == "data"]
        self._channels, self._stacks = Channels(), dict[str, dict[str, str]]()
        if chosen:
            self._channels = chosen_channels(scans, chosen)
        elif globs.data is None:
            self._channels = named_channels(scans, self._labels_of_files)
        if self._channels.cases:
            self._stacks = {f"{case}.nii": own for case, own in self._channels.cases.items()}
            self._places |= {name: place_of(name)._replace(is_label=False) for name in self._stacks}
            gone = set(scans) if chosen else {file for own in self._stacks.values() for file in own.values()}
            if clashes := sorted(self._stacks.keys() & (roles.keys() - gone)):
                remedy = "Rename or remove them, or choose with --channels."
                raise DataError("These files have the name of a scan whose channels are beside them:", clashes, remedy)
            kept = {name: role for name, role in roles.items() if name not in gone}
            self._set_roles(kept | dict.fromkeys(self._stacks, "data"))

    def _set_roles(self, roles: dict[str, str]) -> None:
        self.splits: dict[str, dict[str, str]] = {}
        for name, role in roles.items():
            self.splits.setdefault(self._places[name].split or "train", {})[name] = role

    def files_of(self, split: str) -> Iterator[str]:
        for name in self.splits[split]:
            yield from self._stacks[name].values() if name in self._stacks else [name]

    def _labels_of_files(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for roles in self.splits.values():
            volumes = {self._places[name].volume: name for name, role in roles.items() if role == "data"}
            found |= {scan: label for label, scan in _partners(self._labels(roles), volumes, self._globs).items()}
        return found

    def _labels(self, roles: dict[str, str]) -> dict[str, str]:
        return {name: self._places[name].volume for name, role in roles.items() if role == "label"}

    def cases(self, split: str) -> list[CaseFiles]:
        roles = self.splits.get(split, {})
        labels = self._labels(roles)
        volumes = _name_volumes({name: self._places[name] for name, role in roles.items() if role == "data"})
        partners = _partners(labels, volumes, self._globs)
        masks = self._take_masks(labels, partners, volumes.values())
        label_of = _label_of(partners)
        if self._globs.label is None:
            _ask_about_labels(self._unusual.intersection(labels), partners)
            if guessed := sorted(self._letters & partners.keys()):
                assume("labels", "a name ending in y is the label of the one ending in x", "--label-files", guessed)
        cases = {}
        for name, file in volumes.items():
            organs = organs_of(file, masks[file]) if file in masks else ()
            cases[name] = CaseFiles(split, name, (file,), label_of.get(file), organs)
            if file in self._stacks:
                case = with_channels(cases[name], self._stacks[file], self._channels.names)
                cases[name] = case._replace(legend=brats_legend(bare(file)))
        for orphan in (name for name in labels if name not in partners):
            name = storable(orphan) if labels[orphan] in cases else labels[orphan]
            cases[name] = CaseFiles(split, name, (), orphan)
        return list(cases.values())

    def _take_masks(
        self, labels: dict[str, str], partners: dict[str, str], scans: Collection[str]
    ) -> dict[str, list[str]]:
        """Each scan's masks of organs, which leave `labels` and `partners`."""
        if self._globs.label is not None and len(set(partners.values())) < len(partners):
            scan_of = dict(partners)
        else:
            scan_of = in_mask_folders(labels.keys() - partners.keys(), scans) if len(labels) > len(partners) else {}
        masks: dict[str, list[str]] = {}
        for file, scan in sorted(scan_of.items()):
            masks.setdefault(scan, []).append(file)
        folders = {bare(scan).rpartition("/")[0] for scan in masks}
        others = [
            file
            for file in (labels if masks else ())
            if file not in scan_of
            and (partners[file] in masks if file in partners else file.rpartition("/")[0] in folders)
        ]
        leave(others, "The masks beside them are the labels. Choose these instead with --label-files.")
        for file in (*scan_of, *others):
            del labels[file]
            partners.pop(file, None)
        return masks


def _unusual_labels(places: dict[str, Place], globs: Globs) -> tuple[set[str], set[str]]:
    """The labels that `place_of` takes for data, and those of them that only their last letter calls so."""
    labelled = {(place.split, place.volume) for place in places.values() if place.is_label}
    data = [name for name, place in places.items() if not place.is_label]
    alone = [name for name in data if (places[name].split, places[name].volume) not in labelled]
    worded, letters = other_labels(data).intersection(alone), label_letters(alone)
    if worded and len(worded) == len(places):
        if globs.data is None:
            assume("data", "with no other files there, these are scans and not labels", "--data-files", data)
        worded = set()
    return worded | letters, letters


def _check_splits(named: dict[str, str | None]) -> None:
    refuse_unnamed_beside_train(named)
    if any(named.values()) and (unnamed := [name for name, split in named.items() if split is None]):
        assume("split", "beside files that name a split, those that name none are train", SPLIT_FOLDERS, unnamed)


def _roles(named_as_label: dict[str, bool], globs: Globs) -> dict[str, str]:
    """Each file that is wanted, as `data` or `label`. A glob chooses all the files of its role."""
    roles, given = {}, {"label": globs.label, "data": globs.data}
    for name, is_label in named_as_label.items():
        usual = "label" if is_label else "data"
        chosen = next((role for role, glob in given.items() if glob is not None and fnmatchcase(name, glob)), None)
        if chosen or given[usual] is None:
            roles[name] = chosen or usual
        else:
            leave([name], f"--{usual}-files leaves them out.", asked=True)
    return roles


def _name_volumes(data: dict[str, Place]) -> dict[str, str]:
    """Each volume's file."""
    volumes, clashes = dict[str, str](), []
    for file, place in data.items():
        if (known := volumes.setdefault(storable(bare(file)) if place.is_label else place.volume, file)) != file:
            clashes.append(f"{known} and {file}")
    if clashes:
        remedy = "Rename or remove one of each, or choose with --data-files."
        raise DataError("These files would be the same volume:", clashes, remedy)
    return volumes


def _partners(labels: dict[str, str], volumes: dict[str, str], globs: Globs) -> dict[str, str]:
    """Each label's data file, where just one fits. `labels` has the volume that each one's path names."""
    partners = {label: volumes[name] for label, name in labels.items() if name in volumes}
    if len(partners) == len(labels):
        return partners
    by_key: dict[object, list[str]] = {}
    for file in volumes.values():
        stem = bare(file)
        case = without_channel(stem) if globs.data else stem.removesuffix("_0000")
        folder = ("folder", _folder_words(stem) or stem.rpartition("/")[0])
        whole = ("case", stem.rpartition("/")[0], tuple(re.findall("[^-_.]+", stem.rpartition("/")[2])))
        for key in {*_name_keys(stem), *_name_keys(case), folder, whole, *_case_keys(stem), *_case_keys(case)}:
            by_key.setdefault(key, []).append(file)
    for label in labels.keys() - partners.keys():
        keys = [*_name_keys(bare(label)), *_case_keys(bare(label)), *_folder_keys(label)]
        # Only a user's word makes partners of files whose names differ.
        fitting = next(filter(None, map(by_key.get, keys if any(globs) else keys[:1])), [])
        if len(fitting) == 1:
            partners[label] = fitting[0]
    return partners


def _name_keys(stem: str) -> Iterator[object]:
    yield "path", case_words(stem)
    if own := case_words(stem.rpartition("/")[2]):
        yield "name", own, tuple(filter(str.isdigit, _folder_words(stem)))


def _case_keys(stem: str) -> Iterator[object]:
    """`p1_ct` and `p1_tumor` differ in their last word alone, and `ct_1` and `tumor_1` in their first."""
    folder, _, name = stem.rpartition("/")
    parts = re.split("[-_.]", name)
    if len(parts) > 1:
        for case, role in ((parts[:-1], parts[-1]), (parts[1:], parts[0])):
            if not role.isdigit() and any(map(str.isdigit, "".join(case))):
                yield "case", folder, tuple(case)


def _folder_keys(label: str) -> Iterator[object]:
    """A label may lie beside the one scan of a case's folder, or further down."""
    folder = label.rpartition("/")[0]
    if not _folder_words(label):
        yield "folder", folder
    while words := case_words(folder):
        yield "folder", words
        folder = folder.rpartition("/")[0]


def _folder_words(path: str) -> tuple[str, ...]:
    return case_words(path.rpartition("/")[0])


def _label_of(partners: dict[str, str]) -> dict[str, str]:
    labels: dict[str, list[str]] = {}
    for label, data in sorted(partners.items()):
        labels.setdefault(data, []).append(label)
    if clashes := [f"{data} has {abridged(own)}" for data, own in labels.items() if len(own) > 1]:
        remedy = "Merge each one's labels into one file, or choose with --label-files, which may be none."
        raise DataError("A volume can have only one label:", clashes, remedy)
    return {data: own[0] for data, own in labels.items()}


def _ask_about_labels(unusual: Collection[str], partners: dict[str, str]) -> None:
    """Where some have a partner, the layout is clear, and the others are bad items."""
    if unusual and partners.keys().isdisjoint(unusual):
        raise DataError(
            "These files are named as labels, but their names match no scan:",
            sorted(unusual),
            "Choose one label for each scan with --label-files, as in '*/liver.nii.gz', or give --label-files none. "
            "If they are scans, give --data-files '*'.",
        )
