"""Which split and class each image belongs to, judged by the folders and archives around it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dataprep.core.errors import DataError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.splits import STANDARD_SPLITS, canonical_split, split_in_name
from dataprep.core.raw.accounting import accountant, assume, leave
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged

KNOWN_LAYOUTS = (
    "Give the dataset's top folder. "
    "Known layouts: the official tars with the devkit; Kaggle's ILSVRC/Data/CLS-LOC with its CSVs; "
    "train/CLASS/ and val/CLASS/, or class folders alone; a flat validation/ with synset_labels.txt. "
    "Compressed tars of images must be unpacked first."
)

_SPLIT_FOLDER = re.compile(r"(?:ilsvrc\d+_img_)?([a-z]+)(?:_v\d+|_t3|[-_ ]?(?:images|set|data|blurred)|\d+)?")
_NOT_A_CLASS = ("images", "data", "all", "unknown", "unlabeled")
_NOT_DATA = (".xml", ".txt", ".csv", ".json", ".md", ".tar", ".mat")


class Folder(NamedTuple):
    """Images of one folder. `group` is its class, if it names one; `inside` is the path below that."""

    group: str | None
    inside: str
    blobs: list[Blob]


def split_of_path(folders: Sequence[str]) -> tuple[str, int] | None:
    """The split that a folder on the path names, and that folder's depth.

    A plain name such as `val` outranks a loose one such as `seg_train`. And a loose one counts only for
    an archive or a folder of folders, since `bullet_train` is a class.
    """
    candidates = []
    for depth, folder in enumerate(folders):
        plain = folder.lower().removesuffix(".gz").removesuffix(".tar")
        has_more = plain != folder.lower() or depth + 1 < len(folders)
        exact = canonical_split(match[1]) if (match := _SPLIT_FOLDER.fullmatch(plain)) else ""
        if exact in STANDARD_SPLITS:
            candidates.append((0 if has_more or exact == "val" else 1, depth, exact))
        elif has_more and (loose := split_in_name(plain)):
            candidates.append((1, depth, loose))
    if not candidates:
        return None
    _, depth, split = min(candidates)
    return split.replace("val", "validation"), depth


def find_folders(tree: Tree) -> dict[str, list[Folder]]:
    """Each split's image folders. An inner tar that was not opened counts as an empty class folder."""
    by_path: dict[str, list[Blob]] = {}
    others = []
    for name, blob in tree.items():
        if is_image_name(name):
            by_path.setdefault(name.rpartition("/")[0], []).append(blob)
        elif name.lower().endswith(".tar"):
            by_path[name] = []
        elif not name.lower().endswith(_NOT_DATA):
            others.append(name)
    beside_images = (name for name in others if "/" in name and name.rpartition("/")[0] in by_path)
    leave(beside_images, "Images are found by their extension. If these are images, add one such as .jpg.")
    paths = {path: path.split("/") if path else [] for path in sorted(by_path)}
    placed = {path: place for path, folders in paths.items() if (place := split_of_path(folders))}
    if _are_class_folders_only(paths, placed):
        if placed:
            assume(
                "classes", "Beside other class folders, these are classes and no splits", "folders SPLIT/CLASS", placed
            )
        depth = _shared_depth(paths.values())
        return {"train": [_folder(paths[path][depth:], by_path[path]) for path in paths]} if paths else {}

    leave((blob.name for path in paths if path not in placed for blob in by_path[path]), "In no split's folder.")
    splits = {}
    for split in {split for split, _ in placed.values()}:
        roots: dict[str, dict[str, list[str]]] = {}
        for path, (name, depth) in placed.items():
            if name == split:
                roots.setdefault("/".join(paths[path][: depth + 1]), {})[path] = paths[path][depth + 1 :]
        _refuse_rival_folders(split, set(roots))
        splits[split] = [
            _folder(folders[wrapped:], by_path[path])
            for below in roots.values()
            for wrapped in [_has_wrapper(list(below.values()), split)]
            for path, folders in below.items()
        ]
    return splits


def folders_without_images(folders: Iterable[Folder]) -> list[str]:
    """Those that lie beside class folders."""
    homes = {
        folder.blobs[0].name.rpartition("/")[0].removesuffix(f"/{folder.inside[:-1]}" if folder.inside else "")
        for folder in folders
        if folder.group and folder.blobs
    }
    parents = {home.rpartition("/")[0] for home in homes}
    taken = {
        "/".join(parts[:depth]) for parts in (home.split("/") for home in homes) for depth in range(len(parts) + 1)
    }
    beside = {name for name in accountant().folders - taken if name.rpartition("/")[0] in parents}
    return sorted(
        beside - {name.rpartition("/")[0] for name in accountant().files if beside and name.endswith(_NOT_DATA)}
    )


def _are_class_folders_only(paths: dict[str, list[str]], placed: dict[str, tuple[str, int]]) -> bool:
    """`train/` beside `car/` and `plane/`, all holding images directly, is a class."""
    if any(depth + 1 < len(paths[path]) or split == "validation" for path, (split, depth) in placed.items()):
        return False
    parents = {path.rpartition("/")[0] for path in placed}
    return not placed or any(path and path not in placed and path.rpartition("/")[0] in parents for path in paths)


def _shared_depth(paths: Iterable[list[str]]) -> int:
    """How many outer folders wrap the class folders."""
    nested = [folders for folders in paths if folders]
    depth = 0
    while nested and all(len(folders) > depth + 1 and folders[depth] == nested[0][depth] for folders in nested):
        depth += 1
    return depth


def _has_wrapper(paths: list[list[str]], split: str) -> bool:
    """Whether a split's only subfolder is no class, as in `val/images/` and `test.tar/test/`."""
    tops = {folders[0] for folders in paths if folders}
    if len(tops) != 1:
        return False
    holds_classes = len({folders[1] for folders in paths if len(folders) > 1}) > 1
    return holds_classes or (top := tops.pop()).lower() in _NOT_A_CLASS or split_of_path([top, ""]) == (split, 0)


def _folder(folders: list[str], blobs: list[Blob]) -> Folder:
    if not folders:
        return Folder(None, "", blobs)
    group = re.sub(r"(?i)\.tar$", "", folders[0])
    inside = folders[2:] if folders[1:2] == [group] and group != folders[0] else folders[1:]
    return Folder(group, "".join(f"{folder}/" for folder in inside), blobs)


def _refuse_rival_folders(split: str, roots: set[str]) -> None:
    """Archives may stand beside their unpacked files, and are merged with them. Two folders may not."""
    folders = sorted(root for root in roots if ".tar" not in root.lower())
    if len(folders) > 1:
        raise DataError(
            f"More than one folder could be {split}: {abridged(folders)}.", remedy="Give a RAW that holds only one."
        )
