"""Which files are volumes, which are their labels, and which split they belong to."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dataprep.converters.volumes.containers import SUFFIX, is_zarr
from dataprep.core.errors import DataError
from dataprep.core.splits import split_in_name
from dataprep.core.storage import is_clutter
from dataprep.core.text import abridged, storable

KNOWN_LAYOUTS = (
    "Known layouts: train/data.npy with train/label.npy; NAME_data.npy with NAME_label.npy; "
    "train/images/NAME with train/labels/NAME; files that each hold a volume; one file or store. "
    "Files may be npy, npz, zarr, HDF5 or NIfTI."
)
DATA_WORDS = ("data", "image", "images", "volume", "volumes", "input", "inputs", "raw")
LABEL_WORDS = ("label", "labels", "mask", "masks", "target", "targets", "seg", "segmentation", "gt")

_log = logging.getLogger("dataprep")
_ROLES = dict.fromkeys(DATA_WORDS, "data") | dict.fromkeys(LABEL_WORDS, "label")
_DECATHLON = {"imagestr": "train/images", "labelstr": "train/labels", "imagests": "test/images"}


class Entry(NamedTuple):
    """A file or a zarr store. `name` is relative to RAW."""

    path: str
    name: str


class Pair(NamedTuple):
    """`label` is None if the labels are in the data's own file, or nowhere."""

    name: str
    data: Entry | None
    label: Entry | None


def find_pairs(raw: Path) -> dict[str, list[Pair]]:
    if not raw.exists():
        raise DataError(f"{raw} does not exist.", remedy="Give a volume's file, or a folder of them.")
    if raw.is_file() or is_zarr(raw):
        name = raw.resolve().name if raw.name in ("", "..") else raw.name
        if raw.is_file() and not SUFFIX.search(name):
            return {}
        return {"train": [Pair(storable(SUFFIX.sub("", name)), Entry(str(raw.absolute()), name), None)]}
    files: dict[str, dict[str, dict[str, Entry]]] = {}
    clashes, others = [], list[str]()
    for entry in _walk(raw.absolute(), "", frozenset(), others):
        split, name, role = _place(entry.name)
        if (known := files.setdefault(split, {}).setdefault(name, {}).setdefault(role, entry)) is not entry:
            clashes.append(f"{known.name} and {entry.name}")
    if clashes:
        raise DataError("These files would be the same volume:", clashes, "Rename or remove one of each.")
    if others and files:
        _log.warning("Not converted, as they are of no known kind: %s.", abridged(others))
    return {
        split: [Pair(name, by_role.get("data"), by_role.get("label")) for name, by_role in sorted(volumes.items())]
        for split, volumes in files.items()
    }


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path], others: list[str]) -> Iterator[Entry]:
    """Not the common walk: a zarr store is one entry, and may hold millions of files."""
    try:
        children = [] if folder.resolve() in ancestors else sorted(folder.iterdir())
    except OSError as error:
        raise DataError(f"{folder} cannot be listed: {error.strerror}.", remedy="Fix its permissions.") from None
    for child in children:
        if is_clutter(child.name):
            continue
        if SUFFIX.search(child.name) or is_zarr(child):
            yield Entry(str(child), prefix + child.name)
        elif child.is_dir():
            yield from _walk(child, f"{prefix}{child.name}/", ancestors | {folder.resolve()}, others)
        elif not child.name.lower().endswith((".txt", ".md", ".json", ".csv", ".tsv", ".yaml", ".yml")):
            others.append(prefix + child.name)


def _place(path: str) -> tuple[str, str, str]:
    """Split, volume name and role."""
    *folders, stem = "/".join(_DECATHLON.get(part.lower(), part) for part in SUFFIX.sub("", path).split("/")).split("/")
    split = next(filter(None, map(split_in_name, [*reversed(folders), stem])), "train")
    # The role is the stem's last word, or else a folder's name.
    ending = re.fullmatch(r"(?:(.*)[-_.])?([A-Za-z]+)", stem)
    roles = [_ROLES[folder.lower()] for folder in folders if folder.lower() in _ROLES]
    if ending and ending[2].lower() in _ROLES and "label" not in roles[-1:]:
        stem, role = ending[1] or "", _ROLES[ending[2].lower()]
    else:
        role = roles[-1] if roles else "data"
        stem = ending[1] or "" if ending and ending[2].lower() in _ROLES else stem
    own = [folder for folder in folders if folder.lower() not in _ROLES and not split_in_name(folder)]
    own = own or [folder for folder in folders if not stem and folder.lower() not in _ROLES]
    return split, storable("/".join(filter(None, [*own, stem])) or split), role
