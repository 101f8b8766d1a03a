"""Finding the file that a JSON means. Only files in the listing can be found, so none outside RAW."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from dataprep.converters.sources.coco.layout import owner_of_folder
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.raw.accounting import assume
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import abridged, folded

_NOT_RELATIVE = re.compile(r"^([A-Za-z]+://[^/]*|[A-Za-z]:)")
_IMAGE_FOLDER = re.compile(r"(?i)images?\b|\bimgs?\b")


class Fit(NamedTuple):
    """A file whose path ends as a name does, for `shared` parts. `base` is the rest of its path."""

    blob: Blob
    shared: int
    base: str


def path_parts(file_name: str) -> list[str]:
    path = _NOT_RELATIVE.sub("", file_name.replace("\\", "/"))
    return [part for part in path.split("/") if part not in ("", ".", "..")]


class FileIndex:
    def __init__(self, files: Iterable[Blob]) -> None:
        self._by_base_name: dict[str, list[Blob]] = {}
        self.folders: set[str] = set()
        for blob in files:
            folder, _, base_name = blob.name.rpartition("/")
            self._by_base_name.setdefault(folded(base_name), []).append(blob)
            self.folders.add(folder)

    def fits(self, file_name: str) -> list[Fit]:
        """The files that share the most of the name's end. A web address is tried decoded too."""
        as_address = unquote(file_name.partition("?d=")[2] or file_name.partition("?")[0])
        return self._fits(path_parts(file_name)) or self._fits(path_parts(as_address))

    def _fits(self, parts: list[str]) -> list[Fit]:
        fits = []
        for blob in self._by_base_name.get(folded(parts[-1]), ()) if parts else ():
            own, shared = blob.name.split("/"), 1
            while shared < min(len(own), len(parts)) and folded(own[-shared - 1]) == folded(parts[-shared - 1]):
                shared += 1
            fits.append(Fit(blob, shared, "/".join(own[:-shared])))
        if len(fits) < 2:
            return fits
        most = max(fit.shared for fit in fits)
        same_case = {fit.base for fit in fits if fit.blob.name.endswith(parts[-1])}
        return [
            fit
            for fit in fits
            if fit.shared == most and (fit.base not in same_case or fit.blob.name.endswith(parts[-1]))
        ]


class Locator:
    """One split's images.

    Its `home` is the folder that its names are relative to. A file elsewhere is taken only if nothing
    suggests that it is a namesake: a mask, a thumbnail, another camera's or another split's.
    """

    def __init__(self, index: FileIndex, names: Sequence[str], split: str, splits: Collection[str], json: str) -> None:
        self._index, self._split, self._splits = index, split, splits
        self._fits = {name: index.fits(name) for name in names}
        self._names_in: dict[str, set[str]] = {}
        for name, fits in self._fits.items():
            for fit in fits:
                self._names_in.setdefault(fit.base, set()).add(name)
        self._home = self._choose_home(json)
        at_home = self._names_in.get(self._home, set())
        self._rivals = {base for base, held in self._names_in.items() if base != self._home and held & at_home}
        if others := sorted(f"{base or '.'}/" for base in self._rivals if self._owner(base) in (None, split)):
            about = f"{self._home or '.'}/ for {split}, and not {abridged(others, 2)}"
            assume(
                "images", "Of the folders that hold files of the listed names, the images are in", "--images", [about]
            )

    def locate(self, file_name: str) -> tuple[Blob, bool]:
        """The file, and whether the name fitted it as written."""
        fits = self._fits[file_name]
        chosen = [fit for fit in fits if fit.base == self._home] or [
            fit for fit in fits if self._may_stand_in(fit, path_parts(file_name))
        ]
        if not chosen:
            where = f" in {self._home}/" if self._home else ""
            raise BadItemError("missing-image", f"the image is listed, but there is no such file{where}")
        if len(chosen) > 1:
            names = sorted(fit.blob.name for fit in chosen)
            raise BadItemError("ambiguous-image", f"it could be {abridged(names)}; choose with --images")
        blob = chosen[0].blob
        return blob, blob.name == posixpath.join(self._home, file_name.removeprefix("./"))

    def _may_stand_in(self, fit: Fit, parts: list[str]) -> bool:
        named_folder = "/".join(parts[:-1])
        if fit.base in self._rivals or (
            named_folder and posixpath.join(self._home, named_folder) in self._index.folders
        ):
            return False
        owners = (None, self._split, self._owner(named_folder), self._owner(self._home))
        return self._owner(posixpath.dirname(fit.blob.name)) in owners

    def _owner(self, folder: str) -> str | None:
        return owner_of_folder(folder, self._splits)

    def _choose_home(self, json: str) -> str:
        """By what folders are called. The number of files decides only between folders that share none."""

        def rank(base: str) -> tuple[bool, bool, bool, int]:
            owner = self._owner(base)
            nearness = len(posixpath.commonpath([base, json]))
            return owner == self._split, owner is None, bool(_IMAGE_FOLDER.search(base.replace("_", " "))), nearness

        best = max(map(rank, self._names_in), default=None)
        tied = sorted(
            (base for base in self._names_in if rank(base) == best), key=lambda b: (-len(self._names_in[b]), b)
        )
        for other in tied[1:]:
            if shared := self._names_in[tied[0]] & self._names_in[other]:
                raise DataError(
                    f"The images of {json} could be those in {tied[0] or '.'}/ or in {other or '.'}/: "
                    f"both hold {abridged(sorted(shared), 3)}.",
                    remedy="Choose with --images.",
                )
        return tied[0] if tied else ""
