"""Each split's images: as the YAML says, or else by lists or folder names."""

import posixpath
from collections.abc import Collection

from dataprep.converters.pipeline.source import Request
from dataprep.converters.sources.sidecars.members import Members, members_by_folder, read_lines
from dataprep.converters.sources.sidecars.pairing import folder_of, stem_of
from dataprep.converters.sources.yolo.config import Config
from dataprep.converters.sources.yolo.paths import Paths
from dataprep.core.errors import DataError
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.splits import match_split, split_in_name
from dataprep.core.raw.accounting import warn
from dataprep.core.raw.tree import Tree

KNOWN_LAYOUTS = (
    "Give the dataset's top folder. Known layouts, in folders or zips: images/train/a.jpg with labels/train/a.txt; "
    "train/images/a.jpg with train/labels/a.txt; a.txt beside a.jpg."
)


def label_folder(folder: str) -> str:
    """Ultralytics' rule: the last folder named `images` becomes `labels`."""
    before, found, after = f"/{folder}/".rpartition("/images/")
    return f"{before}/labels/{after}".strip("/") if found else folder


class Layout:
    def __init__(self, tree: Tree, paths: Paths, images: Collection[str], encoding: str | None) -> None:
        self._tree, self._paths, self._images, self._encoding = tree, paths, images, encoding

    def members(self, config: Config, pairs: dict[str, str], request: Request) -> dict[str, Members]:
        if config.splits:
            return self._described(config, request)
        members: dict[str, Members] = {}
        for split, name in self._loose_lists(set(pairs.values())):
            self._add_list(members.setdefault(split, Members()), name, split, "")
        return members or members_by_folder(self._images, pairs)

    def _described(self, config: Config, request: Request) -> dict[str, Members]:
        members, problems = dict[str, Members](), []
        for split, entries in config.splits.items():
            found = {
                each: self._paths.find(each, folder_of(config.file), self._is_place, config.root) for each in entries
            }
            absent = [f"{split}: {each}" for each, name in found.items() if name is None]
            # Roboflow names a test set that it never wrote.
            if split in ("test", "minival") and len(absent) == len(found) and {"train", "val"} & config.splits.keys():
                if not request.splits:
                    warn(f"{config.file} has {absent[0]}, which is not in RAW. Add it, or remove that line.")
                continue
            if not request.splits or match_split(split, request.splits):
                problems += absent
            own = members[split] = Members()
            for name in (each for each in found.values() if each is not None):
                if name in self._tree:
                    self._add_list(own, name, split, config.root)
                else:
                    self._add_folder(own, name)
        if problems:
            raise DataError(
                f"{config.file} names folders or lists of images that are not in {request.raw}:",
                problems,
                "Add them, correct the paths, or choose the other splits with --split.",
            )
        return members

    def _is_place(self, name: str) -> bool:
        return not is_image_name(name) or name not in self._tree

    def _add_folder(self, members: Members, folder: str) -> None:
        prefix = f"{folder}/" if folder else ""
        inside = sorted(name for name in self._images if name.startswith(prefix))
        members.images += inside
        members.folders += dict.fromkeys(map(folder_of, inside))

    def _add_list(self, members: Members, file: str, split: str, root: str) -> None:
        lines = read_lines(self._tree[file], self._encoding)
        parts = [posixpath.split(line.replace("\\", "/")) for _, line in lines]
        by_folder: dict[str, list[str]] = {}
        for written, base in parts:
            by_folder.setdefault(written, []).append(base)
        folders = {
            written: self._paths.folder_with(written, folder_of(file), bases, split, root)
            for written, bases in by_folder.items()
        }
        members.lists.append(file)
        for (number, line), (written, base) in zip(lines, parts, strict=True):
            folder = folders[written]
            name = None if folder is None else self._paths.existing(posixpath.join(folder, base))
            if name and name in self._images:
                members.images.append(name)
            else:
                members.reject(line, file, number, "missing-image", "is listed, but RAW has no such image")

    def _loose_lists(self, labels: set[str]) -> list[tuple[str, str]]:
        """Such as `train.txt` or Ultralytics' `autosplit_val.txt`, with no YAML that names them."""
        texts = sorted(name for name in self._tree if name.lower().endswith(".txt") and name not in labels)
        named = [(split, name) for name in texts if (split := split_in_name(stem_of(name)))]
        return [
            (split, name)
            for split, name in named
            if any(is_image_name(line) for _, line in read_lines(self._tree[name], self._encoding))
        ]
