"""Which files are volumes, which are their labels, and which split they belong to."""

import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

from dataprep.converters.sources.volumes.containers import SUFFIX, is_zarr
from dataprep.core.errors import DataError
from dataprep.core.model.splits import refuse_unnamed_beside_train, split_in_name
from dataprep.core.storage.paths import AnyPath, is_clutter
from dataprep.core.text import abridged, storable

KNOWN_LAYOUTS = (
    "Known layouts: train/data.npy with train/label.npy; NAME_data.npy with NAME_label.npy; "
    "train/images/NAME with train/labels/NAME; files that each hold a volume; one file or store. "
    "Files may be npy, npz, zarr, HDF5 or NIfTI."
)
DATA_WORDS = ("data", "image", "images", "volume", "volumes", "imaging", "input", "inputs", "raw")
LABEL_WORDS = ("label", "labels", "mask", "masks", "target", "targets", "seg", "segmentation", "gt")

_log = logging.getLogger("dataprep")
_ROLES = dict.fromkeys(DATA_WORDS, "data") | dict.fromkeys(LABEL_WORDS, "label")
_DECATHLON = {
    kind + ending: f"{split}/{kind}"
    for kind in ("images", "labels")
    for ending, split in (("tr", "train"), ("va", "val"), ("ts", "test"))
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


def find_pairs(raw: AnyPath) -> dict[str, list[Pair]]:
    if not raw.exists():
        raise DataError(f"{raw} does not exist.", remedy="Give a volume's file, or a folder of them.")
    if raw.is_file() or is_zarr(raw):
        name = raw.resolve().name if raw.name in ("", "..") else raw.name
        if raw.is_file() and not SUFFIX.search(name):
            return {}
        return {"train": [Pair(storable(SUFFIX.sub("", name)), Entry(raw.absolute(), name), None)]}
    files: dict[str, dict[str, dict[str, Entry]]] = {}
    clashes, others, named = [], list[str](), dict[str, str | None]()
    for entry in _walk(raw.absolute(), "", frozenset(), others):
        named[entry.name], name, role = _place(entry.name)
        split = named[entry.name] or "train"
        if (known := files.setdefault(split, {}).setdefault(name, {}).setdefault(role, entry)) is not entry:
            clashes.append(f"{known.name} and {entry.name}")
    refuse_unnamed_beside_train(named)
    if clashes:
        raise DataError("These files would be the same volume:", clashes, "Rename or remove one of each.")
    if others and files:
        _log.warning("Not converted, as they are of no known kind: %s.", abridged(others))
    return {
        split: [Pair(name, by_role.get("data"), by_role.get("label")) for name, by_role in sorted(volumes.items())]
        for split, volumes in files.items()
    }


def _walk(folder: AnyPath, prefix: str, ancestors: frozenset[AnyPath], others: list[str]) -> Iterator[Entry]:
    """Not the common walk: a zarr store is one entry, and may hold millions of files."""
    try:
        children = [] if folder.resolve() in ancestors else list[AnyPath](folder.iterdir())
    except OSError as error:
        raise DataError(f"{folder} cannot be listed: {error.strerror}.", remedy="Fix its permissions.") from None
    for child in sorted(children, key=lambda child: child.name):
        if is_clutter(child.name):
            continue
        if SUFFIX.search(child.name) or is_zarr(child):
            yield Entry(child, prefix + child.name)
        elif child.is_dir():
            yield from _walk(child, f"{prefix}{child.name}/", ancestors | {folder.resolve()}, others)
        elif not child.name.lower().endswith((".txt", ".md", ".json", ".csv", ".tsv", ".yaml", ".yml")):
            others.append(prefix + child.name)


def _place(path: str) -> tuple[str | None, str, str]:
    """The split that the path names, the volume's name, and the file's role."""
    plain = "/".join(_DECATHLON.get(part.lower(), part) for part in SUFFIX.sub("", path).split("/"))
    *folders, stem = plain.split("/")
    if "imagestr/" in path.lower() or "imagests/" in path.lower():
        stem = stem.removesuffix("_0000")  # nnU-Net's number for the first modality.
    split = next(filter(None, map(split_in_name, [*reversed(folders), stem])), None)
    words = [word for word in re.findall("[A-Za-z]+", stem) if word.lower() in _ROLES]
    roles = {_ROLES[word.lower()] for word in (*words, *folders) if word.lower() in _ROLES}
    if letter := re.fullmatch(r"(?i)([xy])[-_]((?:train|val|test)[a-z]*)", stem):
        stem, roles = letter[2], {"label" if letter[1] in "yY" else "data"}
    for word in words:
        stem = re.sub(rf"[-_.]?(?<![A-Za-z]){word}(?![A-Za-z])", "", stem).strip("-_.")
    own = [folder for folder in folders if folder.lower() not in _ROLES and not split_in_name(folder)]
    own = own or [folder for folder in folders if not stem and folder.lower() not in _ROLES]
    name = "/".join(filter(None, [*own, stem])) or split or "train"
    return split, storable(name), "label" if "label" in roles else "data"
