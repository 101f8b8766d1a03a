"""The files of RAW that hold volumes."""

import re
from functools import partial
from typing import NamedTuple

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.volumes.containers import SUFFIX, is_zarr
from dataprep.converters.sources.volumes.names import bare
from dataprep.converters.sources.volumes.slices import TIFF, are_pictures, find_slices
from dataprep.core.errors import UnknownLayoutError
from dataprep.core.raw.accounting import accountant, leave
from dataprep.core.raw.tree import Tree, list_files
from dataprep.core.text import abridged, storable

KNOWN_LAYOUTS = (
    "Known layouts: the Decathlon, nnU-Net, BraTS, BTCV and BIDS; a scan beside a folder of masks; "
    "train/data.npy with train/label.npy; NAME_data.npy with NAME_label.npy; "
    "train/images/NAME with train/labels/NAME; files that each hold a volume; one file or store. "
    "Files may be npy, npz, zarr, HDF5, NIfTI, NRRD, MetaImage or TIFF. "
    "For other names, give --data-files and --label-files."
)
_UNREAD = {
    r"\.(zip|tar|tgz|tar\.gz)": "Archives of volumes are not opened. Unpack them.",
    r"\.(dcm|mg[hz]|mrc|hdr|img|mat)": "Save these as NIfTI, NRRD, MetaImage, TIFF, npy, npz, zarr or HDF5.",
}
_SECOND_CHOICE = re.compile(r"(?i)\.(nrrd|nhdr|mh[ad]|tiff?)$")


class Inventory(NamedTuple):
    """`names` has a name for each file, store or series of slices, and `slices` the files of each series."""

    names: list[str]
    slices: dict[str, tuple[str, ...]]
    tree: Tree


def take_inventory(request: Request) -> Inventory:
    stores = set[str]()

    def is_one_file(folder: str) -> bool:
        if folder.lower().endswith(".zarr") or is_zarr(request.raw / folder):
            stores.add(folder)
        return folder in stores

    tree = list_files(request.raw, request.progress, accountant(), is_one_file)
    names = {name for name in tree if name in stores or SUFFIX.search(name)}
    if not names:
        others = f" It has {abridged(sorted(map(storable, tree)), 3)}." if tree and request.raw.is_dir() else ""
        raise UnknownLayoutError(f"Found no volumes in {request.raw}.{others}", remedy=KNOWN_LAYOUTS)
    for ending, reason in _UNREAD.items():
        leave(filter(re.compile(f"(?i){ending}$").search, tree), reason)
    slices: dict[str, tuple[str, ...]] = {}
    if later := sorted(filter(_SECOND_CHOICE.search, names)):
        slices = find_slices(request, later)
        names = names.difference(*slices.values()) | slices.keys()
        names -= _copies(names) | _pictures(request, names, slices)
    return Inventory(sorted(names, key=lambda name: name.split("/")), slices, tree)


def _copies(names: set[str]) -> set[str]:
    stems = {bare(name) for name in names if not _SECOND_CHOICE.search(name)}
    copies = {name for name in names if _SECOND_CHOICE.search(name) and bare(name) in stems}
    leave(copies, "Each has the name of another volume beside it, which is read in its place.")
    return copies


def _pictures(request: Request, names: set[str], slices: dict[str, tuple[str, ...]]) -> set[str]:
    """Such as a screenshot beside the volumes. With nothing else there, each is reported as a bad item."""
    lone = sorted(name for name in names - slices.keys() if TIFF.search(name))
    answers = request.in_parallel([partial(are_pictures, [request.raw / name]) for name in lone], "Reading headers")
    pictures = {name for name, is_picture in zip(lone, answers, strict=True) if is_picture}
    if pictures == names:
        return set()
    leave(pictures, "Each is a single picture, and no slice of a numbered series.")
    return pictures
