"""Files on disk: writes that survive a crash, and walks that ignore clutter."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from dataprep.core.errors import OutputError, UsageError
from dataprep.core.hashing import Buffer, Hasher, digest, hexdigest

StrPath = str | os.PathLike[str]

_BLOCK = 1 << 20
_WRITEBACK_BYTES = 8 << 20
_CLUTTER_NAMES = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found", "icon\r"}
    | {"system volume information", "__pycache__"}
)
_CLUTTER_ENDINGS = ("~", ".bak", ".swp", ".aux.xml", ".ovr", ".tfw", "zone.identifier")


class FileSum(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file's size in bytes and its XXH3-128 hash.

    A file that many workers wrote has `pieces`: the sizes of its header and of each plane. Its hash is
    then that of the pieces' digests, one after another.
    """

    size: int
    hash: str
    pieces: tuple[int, int] | None = None

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(len(data), hexdigest(data))

    @classmethod
    def of_pieces(cls, header: bytes, plane_bytes: int, digests: list[bytes]) -> Self:
        combined = hexdigest(b"".join([digest(header), *digests]))
        return cls(len(header) + plane_bytes * len(digests), combined, (len(header), plane_bytes))

    def matches(self, path: Path) -> bool:
        """Whether the file is there, readable and unchanged."""
        try:
            if path.stat().st_size != self.size:
                return False
            if self.pieces is None:
                return hash_file(path) == self.hash
            with path.open("rb") as file:
                header, planes = file.read(self.pieces[0]), iter(partial(file.read, self.pieces[1]), b"")
                return self == self.of_pieces(header, self.pieces[1], list(map(digest, planes)))
        except OSError:
            return False


def hash_file(path: Path) -> str:
    hasher = Hasher()
    with path.open("rb", buffering=0) as file:
        while block := file.read(_BLOCK):
            hasher.update(block)
    return hasher.hexdigest()


def size_or_zero(path: Path) -> int:
    """For progress bars, where a missing file is reported by other code."""
    try:
        return path.stat().st_size
    except OSError:
        return 0


def local_path(path: StrPath) -> Path:
    if "://" in os.fspath(path):
        raise UsageError("URLs are not supported. Mount or download the data, and give a local path.")
    return Path(path)


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or left by an operating system, an editor or a GIS tool."""
    lower = name.lower()
    return lower.startswith((".", "~$")) or lower in _CLUTTER_NAMES or lower.endswith(_CLUTTER_ENDINGS)


def walk_files(root: Path, ignore: Callable[[str], bool] = is_clutter) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every file under `root` but clutter, with its relative POSIX name, in no set order.

    Links are followed, except into a folder that is already being walked.
    """
    pending = [("", os.fspath(root), frozenset[str]())]
    while pending:
        prefix, folder, ancestors = pending.pop()
        real = os.path.realpath(folder)
        if real in ancestors:
            continue
        with os.scandir(folder) as entries:
            for entry in entries:
                if ignore(entry.name):
                    continue
                if entry.is_dir():
                    pending.append((f"{prefix}{entry.name}/", entry.path, ancestors | {real}))
                else:
                    yield prefix + entry.name, entry


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn a failure of the disk into an error with a remedy."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Could not write to {folder}: {error.strerror or error}.",
            remedy="Free some space or fix the permissions, then run the same command again. Finished work is kept.",
        ) from error


class SyncedFile:
    """A new file that is hashed as it is written, and on disk once `finish` returns."""

    def __init__(self, path: Path) -> None:
        # Not truncated in place: a killed run's worker may still hold the old file open.
        path.unlink(missing_ok=True)
        self._path, self._file = path, path.open("xb")
        self._hasher: Hasher | None = Hasher()
        self._handed_to_disk = 0
        self.size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, data: Buffer) -> None:
        assert self._hasher is not None
        self._hasher.update(data)
        self.size += self._file.write(data)
        if self.size - self._handed_to_disk >= _WRITEBACK_BYTES:
            start_writeback(self._file.fileno(), self._handed_to_disk, self.size - self._handed_to_disk)
            self._handed_to_disk = self.size

    def replace_start(self, data: bytes) -> None:
        """Correct a header after the last write. The file is then read once more, for its hash."""
        self._file.seek(0)
        self._file.write(data)
        self._hasher = None

    def finish(self) -> FileSum:
        self._file.flush()
        os.fsync(self._file.fileno())
        return FileSum(self.size, self._hasher.hexdigest() if self._hasher else hash_file(self._path))


def start_writeback(descriptor: int, offset: int, length: int) -> None:
    """Let the disk work while the CPU does, so that the final fsync has little left to wait for."""
    if sys.platform == "linux":
        # On pages that are still dirty, this advice starts the write and evicts nothing.
        os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)


def write_synced(path: Path, data: bytes) -> FileSum:
    with SyncedFile(path) as file:
        file.write(data)
        return file.finish()


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` so that a reader, or a crash, sees the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        write_synced(temporary, data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Make renames and removals in `folder` durable."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_range(path: StrPath, offset: int, size: int) -> bytes:
    """Up to `size` bytes. No descriptor is kept, so this is safe across threads, fork and spawn."""
    with open(path, "rb", buffering=0) as file:
        file.seek(offset)
        return read_fully(file, size)


def read_fully(file: BinaryIO, size: int) -> bytes:
    """An unbuffered read may stop early, on network file systems and near 2 GiB."""
    data = file.read(size)
    while len(data) < size and (more := file.read(size - len(data))):
        data += more
    return data
