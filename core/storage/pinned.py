"""Files that are read as they were when first seen, or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from dataprep.core.errors import DataError
from dataprep.core.storage.files import FileSum
from dataprep.core.storage.paths import AnyPath, read_open_range
from dataprep.core.storage.remote import Entry, RemotePath

Version = str | tuple[int, ...]

_BLOCK = 8 << 20
_TRIES = 3  # A read is made again when a new version turns out to hold the same bytes.
REOPEN = "If the dataset was converted again, make a new reader. Otherwise run dataprep verify."


class ChangedFileError(DataError):
    """`problem` is the message without the file's name."""

    def __init__(self, path: AnyPath, problem: str) -> None:
        super().__init__(f"{path}: {problem}.", (), REOPEN)
        self.path, self.problem, self.args = path, problem, (path, problem)


class PinnedFile:
    """No descriptor is kept. Instead each read compares the file's `version`, and raises ChangedFileError.

    With the `expected` sum, a file that was only touched, or replaced by the same bytes, is hashed and read on.
    """

    def __init__(self, path: AnyPath, expected: FileSum | None = None) -> None:
        self.path, self.expected = path, expected
        status = path.stat()
        self.size, self.version = status.st_size, self._version(status)
        self._refused: Version | None = None

    def confirm(self) -> Version:
        """Check that the path still leads to the same bytes."""
        try:
            status = self.path.stat()
            if (version := self._version(status)) == self.version:
                return version
            if status.st_size != self.size:
                problem = f"the file has {status.st_size:,} bytes, and had {self.size:,} when the split was opened"
                raise ChangedFileError(self.path, problem)
            if version == self._refused or not (self.expected and self.expected.matches(self.path)):
                self._refused = version
                raise self._changed()
            if self._version(self.path.stat()) != version:
                raise self._changed()
        except FileNotFoundError:
            raise ChangedFileError(self.path, "the file is missing, and was there when the split was opened") from None
        self.version = version
        return version

    def read_range(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes."""
        for _ in range(_TRIES):
            with suppress(FileNotFoundError):
                data, version = self._read(offset, size)
                if version == self.version:
                    return data
            self.confirm()
        raise self._changed()

    def blocks(self) -> Iterator[bytes]:
        return (self.read_range(at, min(_BLOCK, self.size - at)) for at in range(0, self.size, _BLOCK))

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """The file on a local disk: for a URL, a temporary copy. What is read counts once the block has ended."""
        if isinstance(self.path, RemotePath):
            with tempfile.TemporaryFile(prefix="dataprep-") as copy:
                copy.writelines(self.blocks())
                copy.seek(0)
                yield copy
            return
        file, version = self._open(self.path)
        with file:
            try:
                yield file
            finally:  # A change also explains whatever went wrong in the block.
                if self._version(os.fstat(file.fileno())) != version:
                    self.confirm()

    def _open(self, path: Path) -> tuple[IO[bytes], Version]:
        for _ in range(_TRIES):
            with suppress(FileNotFoundError):
                file = open(path, "rb")  # noqa: SIM115
                if (version := self._version(os.fstat(file.fileno()))) == self.version:
                    return file, version
                file.close()
            self.confirm()
        raise self._changed()

    def _read(self, offset: int, size: int) -> tuple[bytes, Version]:
        if isinstance(self.path, RemotePath):
            return self.path.read_versioned(offset, size)
        with open(self.path, "rb", buffering=0) as file:
            return read_open_range(file, offset, size), self._version(os.fstat(file.fileno()))

    def _version(self, status: os.stat_result | Entry) -> Version:
        if isinstance(status, Entry):
            return status.version
        # A copy can keep a file's mtime but not its ctime. chmod changes that too, so it counts only beside a hash.
        # On Windows it is the time of creation, which stat and fstat may give differently.
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns if self.expected and os.name != "nt" else 0

    def _changed(self) -> ChangedFileError:
        return ChangedFileError(self.path, "the file was replaced or changed after the split was opened")
