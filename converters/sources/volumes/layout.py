"""Which files are volumes, which are their labels, and which split they belong to."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.volumes.containers import SUFFIX, is_zarr
from dataprep.converters.sources.volumes.descriptions import check_descriptions
from dataprep.converters.sources.volumes.modalities import ask_about_channels, without_channel
from dataprep.converters.sources.volumes.names import Place, bare, case_words, label_letters, other_labels, place_of
from dataprep.core.errors import DataError, UnknownLayoutError, UsageError
from dataprep.core.model.splits import refuse_unnamed_beside_train, split_in_name
from dataprep.core.raw.accounting import NOT_CHOSEN, accountant, assume, leave, use
from dataprep.core.raw.tree import list_files
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import abridged, storable

KNOWN_LAYOUTS = (
    "Known layouts: train/data.npy with train/label.npy; NAME_data.npy with NAME_label.npy; "
    "train/images/NAME with train/labels/NAME; files that each hold a volume; one file or store. "
    "Files may be npy, npz, zarr, HDF5 or NIfTI. For other names, give --data-files and --label-files."
)
_SPLIT_FOLDERS = "folders train/, val/ and test/"
_UNREAD = {
    r"\.(zip|tar|tgz|tar\.gz)": "Archives of volumes are not opened. Unpack them.",
    r"\.(nrrd|nhdr|mh[ad]|dcm|mg[hz]|mrc|hdr|img|mat|tiff?)": "Volumes must be npy, npz, zarr, HDF5 or NIfTI.",
}


class Entry(NamedTuple):
    """A file or a zarr store. `name` is relative to RAW."""

    path: AnyPath
    name: str


class Pair(NamedTuple):
    """`label` is None if the labels are in the data's own file, or nowhere."""

    name: str
    data: Entry | None
    label: Entry | None


class Globs(NamedTuple):
    """The files that the user calls data, and labels."""

    data: str | None
    label: str | None


def find_pairs(request: Request, globs: Globs, aside: str | None = None) -> dict[str, list[Pair]]:
    """Those of the splits that were asked for. The files that match the glob `aside` are the caller's."""
    raw = request.raw.absolute()
    if is_zarr(raw) or (raw.is_file() and SUFFIX.search(raw.name)):
        return {split: [_only_pair(raw, globs)] for split in request.choose(["train"])}
    places = {name: place_of(name) for name in _volume_files(request) if not (aside and fnmatchcase(name, aside))}
    unusual, letters = _unusual_labels(places, globs)
    roles = _roles({name: place.is_label or name in unusual for name, place in places.items()}, globs)
    _check_splits({name: places[name].split for name in roles})

    pairs: dict[str, list[Pair]] = {}
    for split in request.choose({places[name].split or "train" for name in roles}):
        own = {name: places[name] for name in roles if (places[name].split or "train") == split}
        labels = [name for name in own if roles[name] == "label"]
        volumes = _name_volumes({name: place for name, place in own.items() if roles[name] == "data"})
        partners = _partners({name: own[name].volume for name in labels}, volumes, globs)
        label_of = _label_of(partners)
        if globs.data is None:
            ask_about_channels({file: label_of.get(file) for file in volumes.values()})
        if globs.label is None:
            _ask_about_labels(unusual.intersection(labels), partners)
            if guessed := sorted(letters & partners.keys()):
                assume("labels", "a name ending in y is the label of the one ending in x", "--label-files", guessed)
        files: dict[str, tuple[str | None, str | None]] = {
            name: (file, label_of.get(file)) for name, file in volumes.items()
        }
        for orphan in (name for name in labels if name not in partners):
            files[storable(orphan) if own[orphan].volume in files else own[orphan].volume] = (None, orphan)
        pairs[split] = [
            Pair(name, *(Entry(raw / file, file) if file else None for file in files[name])) for name in sorted(files)
        ]
        use(own)
    leave((name for name in roles if (places[name].split or "train") not in pairs), NOT_CHOSEN, asked=True)
    return pairs


def _only_pair(raw: AnyPath, globs: Globs) -> Pair:
    if any(globs):
        raise UsageError(
            f"--data-files and --label-files choose among a folder's files, and {raw} is one file or store.",
            remedy="Choose its arrays with --data-key and --label-key.",
        )
    name = raw.resolve().name if raw.name in ("", "..") else raw.name
    if split_in_name(bare(name)) not in (None, "train"):
        assume("split", "a file that is given by itself is train, whatever its name", _SPLIT_FOLDERS, [name])
    return Pair(storable(bare(name)), Entry(raw, name), None)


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
        assume("split", "beside files that name a split, those that name none are train", _SPLIT_FOLDERS, unnamed)


def _volume_files(request: Request) -> list[str]:
    stores = set[str]()

    def is_one_file(folder: str) -> bool:
        if folder.lower().endswith(".zarr") or is_zarr(request.raw / folder):
            stores.add(folder)
        return folder in stores

    tree = list_files(request.raw, request.progress, accountant(), is_one_file)
    names = sorted((name for name in tree if name in stores or SUFFIX.search(name)), key=lambda name: name.split("/"))
    if not names:
        others = f" It has {abridged(sorted(map(storable, tree)), 3)}." if tree and request.raw.is_dir() else ""
        raise UnknownLayoutError(f"Found no volumes in {request.raw}.{others}", remedy=KNOWN_LAYOUTS)
    for ending, reason in _UNREAD.items():
        leave(filter(re.compile(f"(?i){ending}$").search, tree), reason)
    check_descriptions(tree)
    return names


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
    for role, glob in given.items():
        if glob is not None and role not in roles.values() and (role, glob) != ("label", "none"):
            raise UsageError(
                f"--{role}-files {glob!r} chooses no file.",
                remedy=f"It must match a whole path under RAW, such as {storable(next(iter(named_as_label)))}.",
            )
    if not roles:
        raise UsageError("--label-files leaves no file.", remedy="Choose the scans with --data-files.")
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
        for key in {*_name_keys(stem), *_name_keys(case), folder, *_case_keys(case)}:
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
            "The names of these files call them labels, but not of which scan:",
            sorted(unusual),
            "Choose one label for each scan with --label-files, as in '*/liver.nii.gz', or give --label-files none. "
            "If they are scans, give --data-files '*'.",
        )
