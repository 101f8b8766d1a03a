"""Copies of shards on a node's own disk, shared by its ranks."""

import logging
from contextlib import suppress
from pathlib import Path

from dataprep.core.errors import DataError
from dataprep.core.storage.files import SyncedFile, writing_to
from dataprep.core.storage.pinned import PinnedFile
from dataprep.core.text import format_size
from dataprep.indexers.cache_room import Claim, beside, file_lock
from dataprep.indexers.scanning import REBUILD


class Cache:
    """One split's copies, in `folder`. `limit` is in bytes, and covers the copies of all splits beside it too."""

    def __init__(self, folder: Path, limit: int | None) -> None:
        self.folder, self.limit = folder, limit
        self._claim: Claim | None = None
        self._is_full = False

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_claim": None}

    def copy_of(self, source: PinnedFile, name: str) -> PinnedFile:
        """Or the source itself, if there is no room.

        One process copies while the others wait. A copy gets its name only when it is known to be right.
        """
        with suppress(OSError):  # A cache may be read-only, and nothing is evicted from it then.
            self._claim = self._claim or Claim(self.folder, self.limit)
        if found := _checked(source, copy := self.folder / name):
            return found
        source.read_range(
            0, 1
        )  # So that a source that cannot be read does not pass for a cache that cannot be written.
        with writing_to(self.folder):
            self._claim = claim = self._claim or Claim(self.folder, self.limit)
            with file_lock(beside(copy, "lock")):
                if found := _checked(source, copy):
                    return found
                try:
                    return _copy(source, copy) if claim.reserve(copy, source.size) else self._without_copy(source)
                finally:
                    beside(copy, "reserved").unlink(missing_ok=True)

    def _without_copy(self, source: PinnedFile) -> PinnedFile:
        if not self._is_full:
            self._is_full = True
            logging.getLogger("dataprep").warning(
                "The cache %s has reached its limit of %s, so the other shards are read from where they are.",
                self.folder.parent,
                format_size(self.limit or 0),
            )
        return source


def _checked(source: PinnedFile, copy: Path) -> PinnedFile | None:
    """A copy's name proves nothing. It is hashed, unless a note says that this very version of it has been."""
    try:
        found = PinnedFile(copy, source.expected)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if found.size != source.size:
        return None
    with suppress(FileNotFoundError, PermissionError):
        if beside(copy, "checked").read_bytes() == _note(found):
            return found
    return _noted(found, copy) if source.expected is None or source.expected.matches(copy) else None


def _copy(source: PinnedFile, copy: Path) -> PinnedFile:
    partial, expected = beside(copy, "partial"), source.expected
    try:
        with SyncedFile(partial) as file:
            for block in source.blocks():
                file.write(block)
            written = file.finish()
        if expected and not (expected.matches(partial) if expected.pieces else expected == written):
            raise DataError(f"{source.path} differs from its hash in the manifest, so it is not cached.", (), REBUILD)
        partial.replace(copy)
    finally:
        partial.unlink(missing_ok=True)
    return _noted(PinnedFile(copy, expected), copy)


def _noted(found: PinnedFile, copy: Path) -> PinnedFile:
    with suppress(OSError):  # A cache may be read-only. Its copies are then hashed by each reader.
        beside(copy, "checked").write_bytes(_note(found))
    return found


def _note(file: PinnedFile) -> bytes:
    return f"{file.expected and file.expected.hash} {file.version}\n".encode()
