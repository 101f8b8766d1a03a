"""The files that a cell could mean. Only files of the listing can be found, so none outside RAW."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree
from dataprep.core.text import folded

_NUMBER = re.compile(r"0*([0-9]+?)(?:\.0)?")
_FEW = 8


class Fit(NamedTuple):
    """A file whose path ends as a cell does. `base` is the rest of the path, and `dropped` counts the cell's rest."""

    blob: Blob
    base: str
    dropped: int


def parts_of(cell: str) -> list[str]:
    return [part for part in cell.replace("\\", "/").split("/") if part not in ("", ".")] or [""]


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_image_name(name) else name


def _key(name: str) -> str:
    """Spreadsheets drop an id's leading zeros, and pandas writes 7 as 7.0."""
    stem = folded(_stem(name))
    return number[1] if stem[:1].isdigit() and (number := _NUMBER.fullmatch(stem)) else stem


class ImageIndex:
    """`folders` are the only ones to look in, if any are given."""

    def __init__(self, tree: Tree, folders: Sequence[str]) -> None:
        self._tree, self._starts = tree, tuple(f"{folder}/" if folder else "" for folder in folders) or ("",)

    def blobs(self) -> Iterator[Blob]:
        return (blob for name, blob in self._tree.items() if is_image_name(name) and name.startswith(self._starts))

    def at(self, path: str) -> Blob | None:
        return self._tree.get(path) if is_image_name(path) and path.startswith(self._starts) else None

    def knows(self, cell: str) -> bool:
        return _key(parts_of(cell)[-1]) in self._by_key

    def namesakes(self, cell: str) -> list[Blob]:
        """In any folder and with any extension."""
        found = self._by_key.get(_key(parts_of(cell)[-1]), [])
        return found if isinstance(found, list) else [found]

    def fits(self, cell: str, droppable: Sequence[str]) -> list[Fit]:
        """The closest ones. The cell's first folders need not exist, as far as they are those of `droppable`."""
        *folders, name = parts_of(cell)
        blobs = self.namesakes(cell)
        if len(blobs) > _FEW and len(folders) > len(droppable):  # Each of 1,000 class folders may have a 1.jpg.
            blobs = self._by_folder.get((folded(folders[-1]), _key(name)), [])
        fits = []
        for blob in blobs:
            own = blob.name.split("/")
            if (distance := _distance(name, own.pop())) is None:
                continue
            rest = len(folders)
            while rest and own and folded(own[-1]) == folded(folders[rest - 1]):
                own.pop()
                rest -= 1
            if not rest or folders[:rest] == droppable[:rest]:
                fits.append((distance, Fit(blob, "/".join(own), rest)))
        if len(fits) < 2:
            return [fit for _, fit in fits]
        least, closest = min(fit.dropped for _, fit in fits), dict[str, int]()
        for distance, fit in fits:
            closest[fit.base] = min(distance, closest.get(fit.base, distance))
        return [fit for distance, fit in fits if fit.dropped == least and distance == closest[fit.base]]

    @cached_property
    def _by_key(self) -> dict[str, Blob | list[Blob]]:
        found: dict[str, Blob | list[Blob]] = {}  # A list for each of a million names would take 90 MB.
        for blob in self.blobs():
            known = found.setdefault(key := _key(blob.name.rpartition("/")[2]), blob)
            if isinstance(known, list):
                known.append(blob)
            elif known is not blob:
                found[key] = [known, blob]
        return found

    @cached_property
    def _by_folder(self) -> dict[tuple[str, str], list[Blob]]:
        found: dict[tuple[str, str], list[Blob]] = {}
        for key, blobs in self._by_key.items():
            for blob in blobs if isinstance(blobs, list) and len(blobs) > _FEW else ():
                found.setdefault((folded(["", *blob.name.split("/")][-2]), key), []).append(blob)
        return found


def _distance(written: str, name: str) -> int | None:
    """For names of one key: 0 as written, 1 in another case, 2 as the same number. None if it cannot be meant."""
    if not is_image_name(written):
        name = _stem(name)
    elif written.rpartition(".")[2].lower() != name.rpartition(".")[2].lower():
        return None
    if written == name:
        return 0
    if folded(written) == folded(name):
        return 1
    return None if re.match("0[0-9]", written) else 2  # Zeros get lost, but nobody adds them.
