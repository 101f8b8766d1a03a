"""A URL that behaves as a `pathlib.Path` does, as far as this package needs."""

import io
import os
import posixpath
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

from dataprep.core.errors import StorageError, UsageError
from dataprep.core.storage import s3
from dataprep.core.storage.connections import Answer, RefusedError, file_system, request
from dataprep.core.storage.read_ahead import RangeFile
from dataprep.core.text import redacted

_OBJECT_STORES = ("s3", "gs", "abfs", "abfss", "oss")
_ALIASES = {"s3a": "s3", "gcs": "gs", "az": "abfs", "ssh": "sftp"}
_VERSION_KEYS = ("ETag", "etag", "mtime", "Last-Modified", "modify", "created")
_PART_BYTES = 16 << 20


class Entry(NamedTuple):
    """One line of a listing. `version` changes when the file does."""

    name: str
    st_size: int
    is_dir: bool
    version: str


@dataclass(frozen=True, order=True, repr=False)
class RemotePath:
    """`root` is the protocol with the bucket or host. `str()` leaves out the login and the `query`."""

    root: str
    key: PurePosixPath
    query: str = ""

    @classmethod
    def parse(cls, url: str) -> Self:
        protocol, _, rest = url.partition("://")
        if "::" in protocol or "://" in rest.partition("?")[0]:
            raise UsageError("Chained URLs are not supported. Archives are read in place, and readers take cache=.")
        protocol = _ALIASES.get(protocol.lower(), protocol.lower())  # One spelling, so that overlaps show.
        rest, mark, query = rest.partition("?") if protocol.startswith("http") else (rest, "", "")
        if redacted(url).partition("://")[2] != rest and protocol == "s3":
            raise UsageError(f"{url} has keys in it.", remedy="Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        host, _, key = (rest.lstrip("/") if protocol in (*_OBJECT_STORES, "memory") else rest).partition("/")
        return cls(f"{protocol}://{host}", PurePosixPath("/"), mark + query) / key.lstrip("/")

    def __str__(self) -> str:
        return redacted(self.root) + str(self.key).rstrip("/")

    def __repr__(self) -> str:
        return f"RemotePath({str(self)!r})"

    def __truediv__(self, name: str | PurePosixPath) -> Self:
        return self._at(PurePosixPath(posixpath.normpath(self.key / name)))

    @property
    def protocol(self) -> str:
        return self.root.partition("://")[0]

    @property
    def name(self) -> str:
        return self.key.name or redacted(self.root).partition("://")[2]

    @property
    def suffix(self) -> str:
        return self.key.suffix

    @property
    def parent(self) -> Self:
        return self._at(self.key.parent)

    @property
    def parents(self) -> tuple[Self, ...]:
        return tuple(self._at(key) for key in self.key.parents)

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Self:
        return self._at(self.key.with_suffix(suffix))

    def absolute(self) -> Self:
        return self

    resolve = absolute

    def as_posix(self) -> str:
        return str(self)

    def stat(self) -> Entry:
        return _entry(self._ask("info"))

    def exists(self) -> bool:
        return self._entry_or_none() is not None

    def is_file(self) -> bool:
        return (entry := self._entry_or_none()) is not None and not entry.is_dir

    def is_dir(self) -> bool:
        return (entry := self._entry_or_none()) is not None and entry.is_dir

    def entries(self) -> list[Entry]:
        """Nothing for an absent folder, which an object store cannot tell from an empty one."""
        own = self._inner().rstrip("/")
        try:
            listed = self._ask("ls", detail=True)
        except FileNotFoundError:
            return []
        return [_entry(info) for info in listed if info["name"].rstrip("/") != own]

    def iterdir(self) -> Iterator[Self]:
        return (self / entry.name for entry in self.entries())

    def glob(self, pattern: str) -> Iterator[Self]:
        own = self._inner().rstrip("/")
        matches = self._call(lambda system, _: system.glob(f"{own}/{pattern}"))
        return (self / match.removeprefix(own).strip("/") for match in matches)

    def read_bytes(self) -> bytes:
        return bytes(self._ask("cat_file"))

    def read_range(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes, in one request."""
        return self._read(offset, size)[0]

    def read_versioned(self, offset: int, size: int) -> tuple[bytes, str]:
        """A range, and the file's version. S3 sends both at once. Any other store is asked again afterwards."""
        data, version = self._read(offset, size)
        return data, version or self.stat().version

    def _read(self, offset: int, size: int) -> tuple[bytes, str]:
        if not size:
            return b"", ""
        try:
            if self.protocol == "s3":
                data, tag = self._call(partial(s3.read_tagged, span=range(offset, offset + size)))
            else:
                data, tag = bytes(self._ask("cat_file", start=offset, end=offset + size)), ""
        except RefusedError:
            if offset >= self.stat().st_size:  # Servers refuse an empty range.
                return b"", ""
            raise
        if len(data) > size:
            raise StorageError(f"The server of {self} ignores ranges.", remedy="Download the data first.")
        return data, tag.strip('"')

    def open(self, mode: str = "rb", buffering: int = -1) -> io.BufferedReader:
        """For reading only."""
        assert mode == "rb"
        return io.BufferedReader(RangeFile(self.read_range, self.stat().st_size))

    def write_bytes(self, data: bytes) -> None:
        self._ask("pipe_file", data)

    def change_if(self, data: bytes | None, version: str | None) -> bool | None:
        """Write the file, or with no `data` remove it, if it has this `version` or, with none, is absent.

        Whether it was done. A store that has no conditional requests gives None, and nothing is done.
        """
        return self._call(partial(s3.change_if, data=data, tag=version)) if self.protocol == "s3" else None

    def upload(self, file: Path) -> None:
        """In parts if it is large. On an object store it appears whole or not at all."""
        part = max(_PART_BYTES, -(-file.stat().st_size // s3.MOST_PARTS))
        options = {"chunksize": part, "max_concurrency": 4} if self.protocol == "s3" else {}
        self._call(lambda system, path: system.put_file(str(file), path, **options))

    def join(self, parts: Sequence["RemotePath"]) -> None:
        """Become the parts, one after another: on the server where S3 allows that, else through a temporary file."""
        sizes = [part.stat().st_size for part in parts]
        fits = all(size in s3.PART_SIZES for size in sizes[:-1]) and sizes[-1] < s3.PART_SIZES.stop
        if self.protocol == "s3" and fits and len(parts) <= s3.MOST_PARTS:
            s3.assemble(self._call, [s3.Part(part._inner()) for part in parts])
            return
        with spool_path() as spool:
            with spool.open("wb") as whole:
                for part in parts:
                    with part.open() as file:
                        whole.writelines(iter(partial(file.read, _PART_BYTES), b""))
            self.upload(spool)

    def replace(self, target: "RemotePath") -> None:
        """A copy on the server, then a removal. After a crash both may be there."""
        if self.protocol == "s3" and len(spans := s3.copy_spans(self.stat().st_size)) > 1:
            s3.assemble(target._call, [s3.Part(self._inner(), span) for span in spans])
        elif self.protocol == "s3":
            self._call(partial(s3.copy, target=target._inner()))
        else:
            self._ask("cp_file" if self.protocol in _OBJECT_STORES else "mv", target._inner())
        self.unlink(missing_ok=True)

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            self._ask("rm_file")
        except FileNotFoundError:
            if not missing_ok:
                raise

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """An object store has no folders, and there this would create a bucket."""
        if self.protocol not in _OBJECT_STORES:
            self._ask("makedirs", exist_ok=True)

    def rmdir(self) -> None:
        if self.protocol not in _OBJECT_STORES and not self.entries():
            self._ask("rmdir")

    def _at(self, key: PurePosixPath) -> Self:
        return type(self)(self.root, key, self.query)

    def _entry_or_none(self) -> Entry | None:
        try:
            return self.stat()
        except FileNotFoundError:
            return None

    def _inner(self) -> str:
        """As its file system names it."""
        return self._call(lambda _, path: path)

    def _ask(self, method: str, *arguments: object, **options: object) -> Any:
        return self._call(lambda system, path: getattr(system, method)(path, *arguments, **options))

    def _call(self, action: Callable[[Any, str], Answer]) -> Answer:
        def attempt() -> Answer:
            system = file_system(self.root, os.getpid())
            return action(system, system._strip_protocol(f"{self.root}{self.key}{self.query}"))

        return request(attempt, self)


@contextmanager
def spool_path() -> Iterator[Path]:
    """A temporary file that may be opened many times. Windows does not allow that with a NamedTemporaryFile."""
    descriptor, name = tempfile.mkstemp(prefix="dataprep-")
    os.close(descriptor)
    try:
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def _entry(info: dict[str, Any]) -> Entry:
    name = info["name"].partition("?")[0] if "://" in info["name"] else info["name"]
    # Consoles mark a folder with an empty object whose key ends in a slash.
    is_dir = info["type"] == "directory" or name.endswith("/")
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
    return Entry(name.rstrip("/").rpartition("/")[2], info.get("size") or 0, is_dir, version.strip('"'))
