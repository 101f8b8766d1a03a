"""Which annotation files there are, what each holds and which split it belongs to."""

import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache

import msgspec

from dataprep.converters.sources.coco.document import NEEDS_PANOPTIC
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.splits import STANDARD_SPLITS, canonical_split
from dataprep.core.raw.accounting import assume, leave
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import read_whole
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged

KNOWN_LAYOUTS = (
    "Give the dataset's top folder. "
    "Known layouts: the official folders or zips (annotations/instances_train2017.json with train2017/); "
    "exports of Roboflow, CVAT, Datumaro, Label Studio and FiftyOne; LVIS; one JSON with a folder of images. "
    "For any other, give --annotations and --images."
)

PART = "part"
PANOPTIC = "panoptic"

# These are cut from another split, and share its images.
OVERLAPPING_SPLITS = ("minival", "valminusminival", "trainval", "test-dev")

_SPLIT_WORDS = (*STANDARD_SPLITS, "unlabeled", "minival", "valminusminival", "trainval")
_CONVENTIONAL = re.compile(r"(instances|captions|person_keypoints|image_info|lvis|panoptic)_(.*)|_annotations\.coco")
_NEVER_PANOPTIC = re.compile(r"(instances|captions|person_keypoints|image_info|lvis)_")
_UNSUPPORTED = re.compile(r"(panoptic|stuff|densepose)_")
_UNSUPPORTED_REASON = "Stuff and DensePose labels are not converted."
_IMAGES_KEY = re.compile(rb'"images"\s*:\s*\[')
_OTHER_KEY = re.compile(rb'"(annotations|categories)"\s*:')
# The first kind that a split has supplies its objects; the others add to them.
_KINDS = ("instances", "labels", PANOPTIC, "keypoints", "captions", "image_info")


@dataclass
class SplitFiles:
    """A split's annotation files: the first of each kind, and `every` one in the order given."""

    by_kind: dict[str, Blob] = field(default_factory=dict)
    every: list[Blob] = field(default_factory=list)

    @property
    def are_parts(self) -> bool:
        """Whether each file has ids of its own, as it does where a kind comes twice."""
        return len(self.every) > len(self.by_kind)

    @property
    def to_load(self) -> dict[str, Blob]:
        """By a name for the manifest, with the main one first."""
        if not self.are_parts:
            return {kind: self.by_kind[kind] for kind in (self.main_kind, *sorted(self.by_kind))}
        if PANOPTIC in self.by_kind:
            raise UsageError(
                f"{self.by_kind[PANOPTIC].name} is a panoptic file, and its split has several files of one kind.",
                remedy="Give each split one panoptic file, and at most one file of instances.",
            )
        if {"instances", "keypoints"} <= self.by_kind.keys():
            raise UsageError(
                f"{self.by_kind['keypoints'].name} would repeat objects of the other files that are to be joined.",
                remedy="Give only the files of instances, or only those of keypoints.",
            )
        return {f"{PART} {number}": blob for number, blob in enumerate(self.every, 1)}

    @property
    def main_kind(self) -> str:
        return next(kind for kind in _KINDS if kind in self.by_kind)


def split_named_by(text: str) -> str | None:
    """The split that a file or folder name speaks of: `instances_val2017` and `Valid` say `val`."""
    if re.search(r"test[-_]dev", text, re.IGNORECASE):
        return "test-dev"
    words = [canonical_split(word) for word in re.findall("[A-Za-z]+", text)]
    return next((word for word in reversed(words) if word in _SPLIT_WORDS), None)


@cache
def split_of_folder(folder: str) -> str | None:
    return next(filter(None, map(split_named_by, reversed(folder.split("/")))), None)


def owner_of_folder(folder: str, splits: Collection[str]) -> str | None:
    """The split that a folder is named for, which may be one of the dataset's own `splits`."""
    own = next((name for name in map(_subset_name, reversed(folder.split("/"))) if name in splits), None)
    return split_of_folder(folder) or own


def _subset_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def is_panoptic_file(blob: Blob) -> bool:
    """By its content, since only COCO's own have a customary name."""
    return not _NEVER_PANOPTIC.match(_stem(blob.name)) and b'"segments_info"' in read_whole(blob).replace(b"\0", b"")


def find_annotation_files(tree: Tree, panoptic: bool) -> list[Blob]:
    names = sorted(name for name in tree if name.lower().endswith(".json"))
    wanted = [name for name in names if panoptic and is_panoptic_file(tree[name])]
    unsupported = [name for name in names if _UNSUPPORTED.match(_stem(name)) and name not in wanted]
    reasons = {name: _why_unsupported(name, panoptic) for name in unsupported}
    for name, reason in reasons.items():
        leave([name], reason)
    files = [
        tree[name] for name in names if name in wanted or (name not in reasons and _is_annotation_file(tree[name]))
    ]
    if unsupported and not files:
        raise DataError(
            f"{reasons[unsupported[0]]} RAW has no other annotation file than {abridged(unsupported, 3)}.",
            remedy="Add the instances file. If one of these does list objects, name it with --annotations.",
        )
    if any(_stem(blob.name) == "labels" for blob in files):
        # FiftyOne's zoo keeps the official files, which its own export was cut from, in raw/.
        leave((blob.name for blob in files if blob.name.startswith("raw/")), "FiftyOne's export stands for them.")
        files = [blob for blob in files if not blob.name.startswith("raw/")]
    return files


def _why_unsupported(name: str, panoptic: bool) -> str:
    if not _stem(name).startswith(PANOPTIC):
        return _UNSUPPORTED_REASON
    return "A panoptic file must have segments_info." if panoptic else NEEDS_PANOPTIC


def group_by_split(
    files: Iterable[tuple[str | None, Blob]], panoptic: bool
) -> tuple[dict[str, SplitFiles], dict[str, list[str]]]:
    """The splits, and for each the clashes between its files. A file may come with its split."""
    named = [(given, given or _split_of_file(blob.name), blob) for given, blob in files]
    only_one = len({split for _, split, _ in named}) == 1
    splits: dict[str, SplitFiles] = {}
    clashes: dict[str, list[str]] = {}
    for given, split, blob in named:
        if only_one and not given and not split_named_by(split):
            split = "train"
        elif not (given or only_one) and split == "train" and not any(map(split_named_by, blob.name.split("/"))):
            assume("split", "A file that names no split is train", "--annotations SPLIT=FILE", [blob.name])
        kind = PANOPTIC if panoptic and is_panoptic_file(blob) else _kind(blob.name)
        known = splits.setdefault(split, SplitFiles()).by_kind.setdefault(kind, blob)
        if blob not in splits[split].every:
            splits[split].every.append(blob)
        if known != blob:
            clashes.setdefault(split, []).append(f"{known.name} and {blob.name} both describe {split}")
    return splits, clashes


def refuse_clashes(clashes: dict[str, list[str]], chosen: Iterable[str]) -> None:
    if problems := [problem for split in chosen for problem in clashes.get(split, [])]:
        raise DataError(
            "It is unclear which annotation files to use:",
            problems,
            "Name each one with --annotations [SPLIT=]FILE. Several that you name for one split are joined.",
        )


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0].lower()


def _kind(name: str) -> str:
    stem = _stem(name)
    if stem.startswith("instances"):
        return "instances"
    kind = next((kind for kind in _KINDS[3:] if kind in stem), None)
    return kind or ("labels" if stem.startswith("labels_") else "instances")


def _split_of_file(name: str) -> str:
    stem = _stem(name)
    conventional = _CONVENTIONAL.fullmatch(stem)
    subset = _subset_name(conventional[2] or "") if conventional else ""
    fallback = "train" if subset in ("", "default") else subset
    return split_named_by(stem) or split_of_folder(posixpath.dirname(name)) or fallback


def _is_annotation_file(blob: Blob) -> bool:
    if _CONVENTIONAL.fullmatch(_stem(blob.name)):
        return True
    data = read_whole(blob)
    ascii_part = data.replace(b"\0", b"")  # Enough to see keys in UTF-16 and UTF-32.
    if _IMAGES_KEY.search(ascii_part):
        return True
    if not (_OTHER_KEY.search(ascii_part) or split_named_by(_stem(blob.name))):
        return False
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return True  # Perhaps cut short before its images. Loading it reports that.
    leave([blob.name], "It lists no images.")
    return False
