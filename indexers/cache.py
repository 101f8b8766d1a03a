"""Copies of shards on a node's own disk, shared by its ranks."""

from contextlib import suppress
from pathlib import Path

from dataprep.core.errors import DataError
from dataprep.core.storage.files import SyncedFile, writing_to
from dataprep.core.storage.pinned import PinnedFile
from dataprep.indexers.scanning import REBUILD


def cached_copy(source: PinnedFile, copy: Path) -> PinnedFile:
    """One process copies while the others wait. A copy gets its name only when it is known to be right."""
    from filelock import FileLock  # It would add a fifth to the time that verify takes to start.

    if found := _checked(source, copy):
        return found
    source.read_range(0, 1)  # So that a source that cannot be read does not pass for a cache that cannot be written.
    with writing_to(copy.parent):
        copy.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(_beside(copy, "lock")):
            return _checked(source, copy) or _copy(source, copy)


def _checked(source: PinnedFile, copy: Path) -> PinnedFile | None:
    """A copy's name proves nothing. It is hashed, unless a note says that this very version of it has been."""
    try:
        found = PinnedFile(copy, source.expected)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if found.size != source.size:
        return None
    with suppress(FileNotFoundError, PermissionError):
        if _beside(copy, "checked").read_bytes() == _note(found):
            return found
    return _noted(found, copy) if source.expected is None or source.expected.matches(copy) else None


def _copy(source: PinnedFile, copy: Path) -> PinnedFile:
    partial, expected = _beside(copy, "partial"), source.expected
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
        _beside(copy, "checked").write_bytes(_note(found))
    return found


def _note(file: PinnedFile) -> bytes:
    return f"{file.expected and file.expected.hash} {file.version}\n".encode()


def _beside(copy: Path, ending: str) -> Path:
    return copy.with_name(f".{copy.name}.{ending}")
