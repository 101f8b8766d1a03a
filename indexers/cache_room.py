"""Keeping a cache folder within a limit, among all processes that share it.

The folder has a subfolder for each split. A process claims the one that it reads by holding a file lock in it, which
the system drops when the process ends. Only copies in subfolders that nobody claims are evicted: an epoch touches
every shard, so evicting from a split that is being read would only copy the same shards again and again.
"""

import os
import re
import secrets
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from filelock import BaseFileLock

_OURS = re.compile("[0-9a-f]{32}")
_NOTE = re.compile(r"\.(.+)\.(checked|reserved)")
_LAST_USE, _CLAIM = ".used", ".reader-"


class _Copy(NamedTuple):
    path: Path
    size: int


def beside(copy: Path, ending: str) -> Path:
    return copy.with_name(f".{copy.name}.{ending}")


def file_lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # It would add a fifth to the time that verify takes to start.

    return FileLock(path, thread_local=False)


class Claim:
    """While this lives, no copy in `folder` is evicted. First the cache is brought within `limit`, if it can be."""

    def __init__(self, folder: Path, limit: int | None) -> None:
        self._folder, self._limit = folder, limit
        folder.mkdir(parents=True, exist_ok=True)
        with self._accounts():
            (folder / _LAST_USE).touch()
            self._make_room(0, in_part=True)
            _is_claimed(folder)  # It clears away the claims of dead processes.
            lock = file_lock(folder / f"{_CLAIM}{secrets.token_hex(8)}")
            lock.acquire()
        weakref.finalize(self, _release, lock, os.getpid())

    def reserve(self, copy: Path, size: int) -> bool:
        """Whether there is room for a copy. Its size then counts from now on."""
        if self._limit is None:
            return True
        with self._accounts():
            _evict(copy)  # What a killed process left, or a stale copy.
            if has_room := self._make_room(size, in_part=False):
                beside(copy, "reserved").write_text(str(size))
        return has_room

    def _accounts(self) -> "BaseFileLock":
        return file_lock(self._folder.parent / ".dataprep-cache.lock")

    def _make_room(self, size: int, in_part: bool) -> bool:
        if self._limit is None:
            return True
        folders = [each for each in self._folder.parent.iterdir() if _OURS.fullmatch(each.name) and each.is_dir()]
        copies = {folder: list(_copies(folder)) for folder in sorted(folders, key=_last_use)}
        if (excess := size + sum(copy.size for own in copies.values() for copy in own) - self._limit) <= 0:
            return True
        spare = [copy for folder, own in copies.items() if not _is_claimed(folder) for copy in own]
        if sum(copy.size for copy in spare) < excess and not in_part:
            return False
        for copy in spare:
            if excess > 0:
                _evict(copy.path)
                excess -= copy.size
        return excess <= 0


def _copies(folder: Path) -> Iterator[_Copy]:
    """Only a file with one of our notes beside it is ours."""
    for name in sorted({match[1] for match in map(_NOTE.fullmatch, os.listdir(folder)) if match}):
        copy = folder / name
        with suppress(FileNotFoundError, ValueError):
            try:
                size = int(beside(copy, "reserved").read_text())
            except FileNotFoundError:  # It is removed only once the copy is in place.
                size = copy.stat().st_size
            yield _Copy(copy, size)


def _evict(copy: Path) -> None:
    for path in (copy, Path(f"{copy}.idx"), *(beside(copy, ending) for ending in ("partial", "checked", "reserved"))):
        path.unlink(missing_ok=True)


def _last_use(folder: Path) -> tuple[int, str]:
    with suppress(FileNotFoundError):
        return (folder / _LAST_USE).stat().st_mtime_ns, folder.name
    return 0, folder.name


def _is_claimed(folder: Path) -> bool:
    is_claimed = False
    for path in folder.glob(f"{_CLAIM}*"):
        try:
            file_lock(path).acquire(timeout=0).lock.release()
            path.unlink(missing_ok=True)
        except (TimeoutError, PermissionError):
            is_claimed = True
    return is_claimed


def _release(lock: "BaseFileLock", holder: int) -> None:
    if os.getpid() == holder:
        lock.release()
        with suppress(OSError):
            os.unlink(lock.lock_file)
