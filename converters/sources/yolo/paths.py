"""What a path in a YAML or a list means under RAW. Only listed files can be found, so none outside it."""

import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence

from dataprep.converters.sources.coco.layout import split_of_folder
from dataprep.converters.sources.coco.locate import path_parts
from dataprep.converters.sources.sidecars.members import SPLIT_FOLDER
from dataprep.converters.sources.sidecars.pairing import folder_of
from dataprep.core.errors import DataError
from dataprep.core.text import abridged, folded


class Paths:
    """The files and folders of RAW. Its top folder is the empty name."""

    def __init__(self, files: Collection[str]) -> None:
        self._files = files
        self.folders = {parent for folder in set(map(folder_of, files)) for parent in _upwards(folder)}
        self._other_case: dict[str, str] | None = None

    def existing(self, name: str) -> str | None:
        if name in self._files or name in self.folders:
            return name
        if self._other_case is None:
            self._other_case = {folded(each): each for each in sorted([*self._files, *self.folders])}
        return self._other_case.get(folded(name))

    def find(self, written: str, base: str, fits: Callable[[str], bool], root: str = "") -> str | None:
        """The file or folder that `fits`, as `written` in a file in the folder `base` and perhaps relative to `root`.

        Shared datasets have their author's paths, so leading folders may be dropped, but never the split's own.
        """
        full = posixpath.join(root.replace("\\", "/"), written := written.replace("\\", "/"))
        parts = path_parts(full)
        named = [depth for depth, part in enumerate(parts) if SPLIT_FOLDER.fullmatch(part)]
        own = path_parts(written)
        last = named[-1] if named and named[-1] >= len(parts) - len(own) else len(parts) - bool(own)
        ends = ["/".join(parts[start:]) for start in range(last + 1)]
        # Roboflow's `../train/images` lies beside its YAML, so that comes before the folder above.
        tried = [posixpath.join(base, ends[0]), posixpath.join(base, full)]
        tried += (posixpath.join(folder, end) for end in ends for folder in _upwards(base))
        for name in map(posixpath.normpath, tried):
            if (found := self.existing("" if name == "." else name)) is not None and fits(found):
                return found
        for end in filter(None, ends[: len(parts) - len(own) + 1]):
            deeper = [each for each in (*self.folders, *self._files) if each.endswith(f"/{end}") and fits(each)]
            if deeper:
                return _only(written, deeper)
        return None

    def folder_with(self, written: str, base: str, files: Sequence[str], split: str, root: str) -> str | None:
        """The folder that a list means by `written`, which holds some of the `files` that it names there."""

        def holds_some(folder: str) -> bool:
            return folder in self.folders and any(self.existing(posixpath.join(folder, file)) for file in files)

        for relative_to in dict.fromkeys(["", root]):
            if (found := self.find(written, base, holds_some, relative_to)) is not None:
                return found
        allowed = (None, split, split_of_folder(written))
        others = [each for each in self.folders if split_of_folder(each) in allowed and holds_some(each)]
        return _only(posixpath.join(written, files[0]), others) if others else None


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while folder:
        yield (folder := folder_of(folder))


def _only(written: str, found: list[str]) -> str:
    if len(found) > 1:
        raise DataError(
            f"The path {written} could lead to {abridged(sorted(each or '.' for each in found), 3)}.",
            remedy="Write it in full, starting from the folder of the file that names it.",
        )
    return found[0]
