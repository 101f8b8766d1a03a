"""Files that are hashed, and writes that survive a crash."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Self

import msgspec

from dataprep.core.errors import OutputError
from dataprep.core.hashing import Buffer, Hasher, digest, hexdigest
from dataprep.core.storage.failures import raise_if_machine_failed
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.remote import RemotePath, spool_path

_BLOCK = 1 << 20
_EARLY_SYNC_BYTES = 4 << 20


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

    def matches(self, path: AnyPath) -> bool:
        """Whether the file is there, readable and unchanged."""
        try:
            if path.stat().st_size != self.size:
                return False
            if self.pieces is None:
                return hash_file(path) == self.hash
            with path.open("rb") as file:
                header, planes = file.read(self.pieces[0]), iter(partial(file.read, self.pieces[1]), b"")
                return self == self.of_pieces(header, self.pieces[1], list(map(digest, planes)))
        except OSError as error:
            raise_if_machine_failed(error, path)
            return False


def hash_file(path: AnyPath) -> str:
    with path.open("rb", buffering=0) as file:
        return _hash_rest(file)


def _hash_rest(file: IO[bytes]) -> str:
    hasher = Hasher()
    while block := file.read(_BLOCK):
        hasher.update(block)
    return hasher.hexdigest()


@contextmanager
def writing_to(folder: AnyPath) -> Iterator[None]:
    """Turn a failure of the disk into an error with a remedy."""
    try:
        yield
    except OSError as error:
        fix = "Free some space or fix the permissions"
        if isinstance(folder, RemotePath):
            fix = "Check that the bucket exists and that the temporary folder has room"
        raise OutputError(
            f"Could not write to {folder}: {error.strerror or error}.",
            remedy=f"{fix}, then run the same command again. Finished work is kept.",
        ) from error


class NewFile:
    """A file that is stored for good once `store` returns. For a URL it is a temporary one until then."""

    def __init__(self, path: AnyPath, shared: bool = False) -> None:
        self._path = path
        self._syncer, self._unsynced = ThreadPoolExecutor(1, "dataprep"), 0
        self._early_sync: Future[None] | None = None
        self._cleanup = ExitStack()
        if isinstance(path, RemotePath):
            self._spool = self._cleanup.enter_context(spool_path())
            self.file: IO[bytes] = self._spool.open("w+b")
        elif shared:
            self.file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666), "r+b")
        else:
            path.unlink(missing_ok=True)  # Not truncated in place: a killed run's worker may still hold it open.
            self.file = path.open("x+b")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self._syncer.shutdown()
            self.file.close()

    def sync_early(self, written: int) -> None:
        """Call after writes, to let the disk work while the CPU does. `store` then has little left to wait for."""
        self._unsynced += written
        if self._unsynced < _EARLY_SYNC_BYTES or isinstance(self._path, RemotePath):
            return
        if self._early_sync is None or self._early_sync.done():
            self._await_early_sync()
            self._early_sync, self._unsynced = self._syncer.submit(os.fsync, self.file.fileno()), 0

    def _await_early_sync(self) -> None:
        """A failed write is reported to one fsync only, so no result may go unread."""
        if self._early_sync:
            self._early_sync.result()

    def store(self) -> None:
        self.file.flush()
        if isinstance(self._path, RemotePath):
            self._path.upload(self._spool)
        else:
            os.fsync(self.file.fileno())
            self._await_early_sync()


class SyncedFile(NewFile):
    """A new file that is hashed as it is written, and stored once `finish` returns."""

    def __init__(self, path: AnyPath) -> None:
        super().__init__(path)
        self._hasher: Hasher | None = Hasher()
        self.size = 0

    def write(self, data: Buffer) -> None:
        assert self._hasher is not None
        self._hasher.update(data)
        self.size += (written := self.file.write(data))
        self.sync_early(written)

    def replace_start(self, data: bytes) -> None:
        """Correct a header after the last write. The file is then read once more, for its hash."""
        self.file.seek(0)
        self.file.write(data)
        self._hasher = None

    def finish(self) -> FileSum:
        self.store()
        self.file.seek(0)
        return FileSum(self.size, self._hasher.hexdigest() if self._hasher else _hash_rest(self.file))


@contextmanager
def scratch_file(path: AnyPath) -> Iterator[IO[bytes]]:
    """For other workers of this run, so it need not survive a crash."""
    with NewFile(path) as new:
        yield new.file
        if isinstance(path, RemotePath):
            new.store()


def write_synced(path: AnyPath, data: bytes) -> FileSum:
    with SyncedFile(path) as file:
        file.write(data)
        return file.finish()


def write_atomically(path: AnyPath, data: bytes) -> None:
    """Replace `path` so that a reader, or a crash, sees the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(path, RemotePath):
        path.write_bytes(data)
        return
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        write_synced(temporary, data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def sync_folder(folder: AnyPath) -> None:
    """Make renames and removals in `folder` durable."""
    if sys.platform != "win32" and isinstance(folder, Path):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
