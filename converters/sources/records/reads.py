"""Noting which files `build` reads, so that a resume can tell whether they have changed."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

Stamp = tuple[int, int, int] | None
Stamps = dict[bytes, Stamp]  # By absolute path.

_NOT_DATA = (b"/proc/", b"/sys/", b"/dev/")

_watching: list[Stamps] = []
_written: set[bytes] = set()


def stamp_of(path: str | bytes) -> Stamp:
    """None for what is no file. Hashing could take hours for a file of which each item reads a little.

    The time of the last change cannot be set back, as that of the last modification can.
    """
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if stat.S_ISREG(status.st_mode) else None


def absolute(path: str | bytes) -> bytes:
    return os.path.abspath(os.fsencode(path))


def forget_writes() -> None:
    _written.clear()


@contextmanager
def watching(stamps: Stamps) -> Iterator[None]:
    """Note in `stamps` each file that Python opens for reading meanwhile, unless it was written here before."""
    _install_hook()
    _watching.append(stamps)
    try:
        yield
    finally:
        _watching.pop()
        for path in stamps.keys() & _written:
            del stamps[path]


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[object, ...]) -> None:
    if event != "open" or not _watching:
        return
    name, _, flags = arguments
    if not isinstance(name, str | bytes | os.PathLike) or not isinstance(flags, int):
        return
    path = absolute(os.fspath(name))
    if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
        _written.add(path)
    elif not path.startswith(_NOT_DATA) and not path.endswith(b".pyc"):
        _watching[-1].setdefault(path, stamp_of(path))
