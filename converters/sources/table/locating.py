"""Each row's image. Where folders hold files of the same names, one is chosen for all rows of a table's split."""

import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from dataprep.converters.sources.table.cells import Table
from dataprep.converters.sources.table.images import Fit, ImageIndex, parts_of
from dataprep.converters.sources.table.splits import split_of_folder
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import Note
from dataprep.core.raw.accounting import assume
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import abridged, storable

_NO_PHOTOS = re.compile(r"(?i)(?<![a-z])(masks?|gt|labels?|annotations?|segmentations?|thumb(nail)?s?|depth)(?![a-z])")
_SAMPLED, _NEARLY_ALL = 1000, 0.9


def locate(table: Table, splits: Sequence[str | None], index: ImageIndex, is_confined: bool) -> list[Blob | Note]:
    """For each row its image, or why it has none. `is_confined` says that the user has named the folders."""
    droppable, home = _shared_folders(table), posixpath.dirname(table.name)
    held: dict[str | None, set[tuple[str, ...]]] = {split: set() for split in set(splits)}
    # Nearly all rows have one fit, and are kept as its blob and its base.
    found: list[Blob | list[Fit]] = []
    bases: list[str] = []
    dropped = 0
    for cell, split in zip(table.cells(table.image), splits, strict=True):
        beside = index.at(f"{home}/{cell}" if home else cell)
        fits = [Fit(beside, home, 0)] if beside else index.fits(cell, droppable)
        found.append(fits[0].blob if len(fits) == 1 else fits)
        bases.append(sys.intern(fits[0].base) if fits else "")
        held[split].add(tuple(sorted({fit.base for fit in fits})))
        dropped = max(dropped, fits[0].dropped if fits else 0)
    if dropped and not is_confined:
        about = [f"{'/'.join(droppable[:dropped])}/ in {table.name}"]
        assume("folders", "The start of the paths is not in RAW, and is passed over", "--image-folder", about)
    barred = {split: _barred(table, split, groups, is_confined) for split, groups in held.items()}

    def chosen() -> Iterator[Blob | Note]:
        for cell, split, fits, base in zip(table.cells(table.image), splits, found, bases, strict=True):
            pairs = [(fits, base)] if isinstance(fits, Blob) else [(fit.blob, fit.base) for fit in fits]
            blobs = [blob for blob, base in pairs if base not in barred[split]]
            yield blobs[0] if len(blobs) == 1 else _fault(cell, blobs, index)

    return list(chosen())


def _fault(cell: str, blobs: list[Blob], index: ImageIndex) -> Note:
    if not cell:
        return Note("missing-image", "names no image")
    if blobs:
        return Note("ambiguous-image", f"names {cell!r}, which could be {_listed(blobs)}")
    others = index.namesakes(cell)
    hint = f"; if {_listed(others)} is meant, correct the name or give --image-folder" if others else ""
    return Note("missing-image", f"names {cell[:200]!r}, and there is no such image{hint}")


def _listed(blobs: Iterable[Blob]) -> str:
    return abridged(sorted(storable(blob.name) for blob in blobs), 3)


def _shared_folders(table: Table) -> list[str]:
    """The folders that nearly all paths start with. Others tell images apart, so they must exist."""
    cells = islice(table.cells(table.image), 0, None, len(table) // _SAMPLED + 1)
    paths, shared = [folders for cell in cells if (folders := parts_of(cell)[:-1])], list[str]()
    least = _NEARLY_ALL * len(paths)
    while paths := [path for path in paths if len(path) > len(shared)]:
        [(folder, count)] = Counter(path[len(shared)] for path in paths).most_common(1)
        if count < least:
            break
        paths = [path for path in paths if path[len(shared)] == folder]
        shared.append(folder)
    return shared


def _barred(table: Table, split: str | None, groups: set[tuple[str, ...]], is_confined: bool) -> set[str]:
    """The folders whose files are mere namesakes. `groups` has the folders that hold the same row's name."""
    home, bases = posixpath.dirname(table.name), {base for group in groups for base in group}

    def rank(base: str) -> tuple[bool, ...]:
        owner = split_of_folder(base)
        is_near = f"{base}/".startswith(f"{home}/")
        return not _NO_PHOTOS.search(base), owner == (split or "train"), owner is None, owner == "train", is_near

    barred = set[str]()
    if not is_confined:
        if home in bases:
            return bases - {home}
        if split and split in map(split_of_folder, bases):
            barred |= {base for base in bases if split_of_folder(base) not in (None, split)}
    for group in sorted(each for each in groups if len(each) > 1):
        best, *others = sorted(group, key=rank, reverse=True)
        if rank(best) == rank(others[0]) and not barred.issuperset((best, others[0])):
            raise DataError(
                f"The images of {table.name} could be those in {best or '.'}/ or in {others[0] or '.'}/, "
                "which hold files of the same names.",
                remedy="Choose with --image-folder, or put each image's folder into the table.",
            )
        barred.update(others)
        if not is_confined and (rivals := [base for base in others if split_of_folder(base) in (None, split)]):
            about = f"{best or '.'}/, and not {abridged((f'{base}/' for base in rivals), 2)}"
            assume("folders", "Of the folders with such names, the images are in", "--image-folder", [about])
    return barred
