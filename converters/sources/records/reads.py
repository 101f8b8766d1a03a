"""Noting which files `build` reads, so that a resume can tell whether they have changed."""

import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

Stamp = tuple[int, int, int] | None
Stamps = dict[bytes, Stamp]  # By absolute path.

_NOT_DATA = (b"/proc/", b"/sys/", b"/dev/")

_FOLDER = (0, 0, 0)
_stat = os.stat
_watching: list[Stamps] = []
_written: set[bytes] = set()


def stamp_of(path: str | bytes) -> Stamp:
    """None for what is not there. Hashing could take hours for a file of which each item reads a little.

    The time of the last change cannot be set back, as that of the last modification can.
    A folder's path that ends in a slash stands for the names in it.
    """
    try:
        if os.fsencode(path).endswith(b"/"):
            return 0, 0, zlib.crc32(b"/".join(sorted(os.listdir(os.fsencode(path)))))
        status = _stat(path)
    except (OSError, ValueError):
        return None
    return (
        (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if stat.S_ISREG(status.st_mode)
        else _FOLDER
        if stat.S_ISDIR(status.st_mode)
        else None
    )


def absolute(path: str | bytes) -> bytes:
    return os.path.abspath(os.fsencode(path))


def forget_writes() -> None:
    _written.clear()


@contextmanager
def watching(stamps: Stamps) -> Iterator[None]:
    """Note in `stamps` each file that Python looks for or reads meanwhile, and each folder that it lists.

    What was written here before does not count. Python has no audit event for `os.stat`, so that is wrapped meanwhile.
    """
    _install_hook()
    _watching.append(stamps)
    before, os.stat = os.stat, _noting(os.stat)
    try:
        yield
    finally:
        os.stat = before
        _watching.pop()
        for path in stamps.keys() & _written:
            del stamps[path]


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[object, ...]) -> None:
    if event in ("os.listdir", "os.scandir") and _watching and "importlib" not in sys._getframe(1).f_code.co_filename:
        _note(arguments[0] or ".", b"/")
    if event != "open" or not _watching:
        return
    name, _, flags = arguments
    if not isinstance(name, str | bytes | os.PathLike) or not isinstance(flags, int):
        return
    if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
        _written.add(absolute(os.fspath(name)))
    else:
        _note(name)


def _noting(look: Callable[..., os.stat_result]) -> Callable[..., os.stat_result]:
    def noting(path: object, **options: object) -> os.stat_result:
        _note(path)
        return look(path, **options)

    return noting


def _note(name: object, ending: bytes = b"") -> None:
    if _watching and isinstance(name, str | bytes | os.PathLike):
        path, stamps = absolute(os.fspath(name)) + ending, _watching[-1]
        if path not in stamps and not path.startswith(_NOT_DATA) and not path.endswith(b".pyc"):
            stamps[path] = None  # First, since stamping a folder lists it.
            stamps[path] = stamp_of(path)
