"""Each split's images: by the lists in `ImageSets`, or else by folder names."""

import re
from collections.abc import Collection, Mapping

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.coco.locate import path_parts
from dataprep.converters.sources.sidecars.members import SPLIT_FOLDER, Members, members_by_folder, read_lines
from dataprep.converters.sources.sidecars.pairing import folder_of, stem_of
from dataprep.core.errors import DataError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.splits import RESERVED_NAMES, canonical_split
from dataprep.core.raw.accounting import assume, leave, use
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, folded

KNOWN_LAYOUTS = (
    "Give the dataset's top folder, and unpack any tar. Known layouts, in folders or zips: "
    "JPEGImages/a.jpg with Annotations/a.xml; images/a.jpg with annotations/a.xml; a.xml beside a.jpg."
)

_MASK = re.compile(r"(?i)(?P<root>(.*/)?)Segmentation(?P<kind>Object|Class)\w*/(?P<id>.*)\.\w+")
_IN_IMAGE_SETS = re.compile(r"(?i)(?P<root>(.*/)?)ImageSets/((?P<task>[^/]+)/)?[^/]+\.txt")
_WITH_FLAG = re.compile(r".+\s(-1|0|1)")
_UNDER_IMAGES = re.compile(r"(?i)(?P<root>(.*/)?)(jpeg)?images/(?P<id>.*)\.\w+")


def label_folder(folder: str) -> str:
    before, found, after = f"/{folder}/".rpartition("/JPEGImages/")
    return f"{before}/Annotations/{after}".strip("/") if found else folder


def photos_in(tree: Tree) -> list[str]:
    return [name for name in tree if is_image_name(name) and not ("egmentation" in name.lower() and _MASK.match(name))]


def instance_masks(tree: Tree, photos: Collection[str], wanted: bool) -> dict[str, Blob]:
    """Each photo's picture in `SegmentationObject`."""
    masks = [match for name in tree if "egmentation" in name.lower() and (match := _MASK.fullmatch(name))]
    objects = {
        (each["root"], each["id"]): each[0]
        for each in sorted(masks, key=lambda each: each[0])
        if each["kind"].lower() == "object"
    }
    leave(
        (each[0] for each in masks if each["kind"].lower() == "class"),
        "Masks of classes tell no objects apart; dataprep convert segmentation reads them.",
    )
    if not wanted:
        leave(objects.values(), "--no-masks leaves them out.", asked=True)
    if not wanted or not objects:
        return {}
    leave(objects.values(), "No image of a split has the name of such a mask.")
    places = {name: _UNDER_IMAGES.fullmatch(name) for name in photos}
    keys = {
        name: (at["root"], at["id"]) if at else (name[: name.rfind("/") + 1], stem_of(name))
        for name, at in places.items()
    }
    return {name: tree[objects[key]] for name, key in keys.items() if key in objects}


class Layout:
    def __init__(self, tree: Tree, photos: Collection[str], pairs: Mapping[str, str], encoding: str | None) -> None:
        self._tree, self._photos, self._pairs, self._encoding = tree, photos, pairs, encoding
        self._by_stem: dict[str, list[str]] = {}

    def members(self, task: str | None, request: Request) -> dict[str, Members]:
        """`task` is the folder of `ImageSets` to go by."""
        if not (lists := self._lists(task)):
            return members_by_folder(self._photos, self._pairs)
        for name in sorted(self._photos):
            self._by_stem.setdefault(folded(stem_of(name)), []).append(name)
        members: dict[str, Members] = {}
        for root, files in lists.items():
            own = {split: listed for split, file in files.items() if (listed := self._read(file, root))}
            if "trainval" in own and "trainval" not in map(canonical_split, request.splits):
                _dissolve_trainval(own)
            for split, listed in own.items():
                joined = members.setdefault(split, Members())
                joined.images += listed.images
                joined.rejected += listed.rejected
                joined.lists += listed.lists
        return members or members_by_folder(self._photos, self._pairs)

    def _lists(self, task: str | None) -> dict[str, dict[str, str]]:
        """For each dataset, such as VOC2007 and VOC2012, each split's list."""
        texts = sorted(name for name in self._tree if name.lower().endswith(".txt"))
        matches = [match for name in texts if (match := _IN_IMAGE_SETS.fullmatch(name))]
        tasks = {(each["task"] or "Main").lower() for each in matches}
        chosen = task.lower() if task else "main" if "main" in tasks else min(tasks) if len(tasks) == 1 else None
        if chosen not in tasks and (task or tasks):
            raise DataError(
                f"RAW has no lists in ImageSets/{task or 'Main'}.",
                remedy=f"Choose among {', '.join(sorted(tasks))} with --image-sets."
                if tasks
                else "Leave out --image-sets.",
            )
        leave((each[0] for each in matches), "They are the lists of another task; --image-sets chooses it.", asked=True)
        found = [(each["root"], each[0]) for each in matches if (each["task"] or "Main").lower() == chosen]
        loose = (name for name in texts if SPLIT_FOLDER.fullmatch(stem_of(name)) or stem_of(name) == "trainval")
        lists: dict[str, dict[str, str]] = {}
        for root, name in found or [(name[: name.rfind("/") + 1], name) for name in loose]:
            if self._is_of_one_class(name):
                use([name])  # The XML files say the same.
            elif (known := lists.setdefault(root, {}).setdefault(split := _split_of(name), name)) != name:
                raise DataError(f"{known} and {name} both list {split}.", remedy="Join them, or move one away.")
        return lists

    def _is_of_one_class(self, name: str) -> bool:
        """As `cat_train.txt`, which says of every image of train whether it shows a cat."""
        lines = read_lines(self._tree[name], self._encoding) if "_" in stem_of(name) else []
        return bool(lines) and all(_WITH_FLAG.fullmatch(line) for _, line in lines)

    def _read(self, file: str, root: str) -> Members | None:
        members = Members(lists=[file])
        for number, line in (lines := read_lines(self._tree[file], self._encoding)):
            found = self._photos_named(line, root) or self._photos_named(line.split()[0], root)
            if len(found) == 1:
                members.images += found
            elif found:
                members.reject(line, file, number, "ambiguous-image", f"could be {abridged(found)}; keep one")
            else:
                members.reject(line, file, number, "missing-image", "is listed, but RAW has no such image")
        if not lines:
            leave([file], "Such a list names no image, so its split is not written.")
        return members if lines else None

    def _photos_named(self, written: str, root: str) -> list[str]:
        """An id may come with folders, and with the extension of its image or its XML."""
        *folders, base = path_parts(written) or [""]
        stem = (
            base
            if folded(base) in self._by_stem
            else stem_of(base)
            if is_image_name(base) or base.endswith(".xml")
            else base
        )
        found = [name for name in self._by_stem.get(folded(stem), ()) if name.startswith(root)]
        if len(found) > 1:
            ending = "/".join(["", *folders[-1:]]) if folders else ""
            found = [name for name in found if f"/{folder_of(name)}".endswith(ending)] or found
            found = [name for name in found if stem_of(name) == stem] or found
            found = [name for name in found if name in self._pairs] or found
        return found


def _split_of(file: str) -> str:
    name = canonical_split(re.sub(r"[^a-z0-9]+", "_", stem_of(file).lower()).strip("_"))
    if not name or name in RESERVED_NAMES:
        raise DataError(f"The name of {file} cannot be that of a split.", remedy="Rename it, as to train.txt.")
    return "train" if name == "default" else name


def _dissolve_trainval(splits: dict[str, Members]) -> None:
    """It repeats train and val. With no list of train, it stands for that, less val."""
    both = splits.pop("trainval")
    use(both.lists)
    if "train" not in splits:
        held_out = set(splits["val"].images if "val" in splits else ())
        splits["train"] = Members([name for name in both.images if name not in held_out], both.rejected, both.lists)
        assume("split", "With no train.txt, train is what val does not take of", "--split trainval", both.lists)
