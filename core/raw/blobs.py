"""A file of the raw data, wherever it lies: on its own or inside an archive."""

import bz2
import io
import lzma
import os
import struct
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from dataprep.core.errors import BadItemError
from dataprep.core.limits import expansion_problem
from dataprep.core.storage.paths import AnyPath, as_path, read_range
from dataprep.core.storage.remote import RemotePath

_ZIP_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, name length, extra length


class Blob(msgspec.Struct, frozen=True, gc=False):
    """A plain file. Cheap to hold by the million and to send to a worker.

    `name` is the POSIX path as if every archive were unpacked, and is what ledgers and messages
    show. `container` is the folder that `name` is relative to or, in subclasses, the archive.
    """

    container: str | RemotePath
    name: str
    size: int

    @property
    def path(self) -> str | RemotePath:
        """Only a plain file has one."""
        if isinstance(self.container, RemotePath):
            return self.container / self.name
        return f"{self.container}{os.sep}{self.name}"

    def read(self) -> bytes:
        """Its content. Raises BadItemError."""
        try:
            return self._read()
        except OSError as error:
            raise BadItemError("unreadable-file", f"the file cannot be read ({error.strerror})") from None

    def open(self) -> BinaryIO:
        """For reading a header. An archive's member is read whole."""
        try:
            return as_path(self.path).open("rb") if type(self) is Blob else io.BytesIO(self.read())
        except OSError:
            return io.BytesIO(self.read())  # Fails with the same words.

    def head(self, size: int) -> bytes:
        """Its first bytes, unchecked, or none if they cannot be read."""
        try:
            return self._head(min(size, self.size))
        except (OSError, BadItemError):
            return b""

    def _head(self, size: int) -> bytes:
        return read_range(self.path, 0, size) if type(self) is Blob else self._read()[:size]

    def _read(self) -> bytes:
        if isinstance(path := self.path, RemotePath):
            data = path.read_range(0, self.size + 1)  # With its size known, that is one request.
            return data if len(data) == self.size else path.read_bytes()
        with open(path, "rb", buffering=0) as file:
            return file.readall()


class MemoryBlob(Blob, frozen=True, gc=False):
    """A small member of an archive that had to be unpacked."""

    data: bytes

    def _read(self) -> bytes:
        return self.data


class TarBlob(Blob, frozen=True, gc=False):
    """A member of a plain tar."""

    offset: int

    def _read(self) -> bytes:
        return self._head(self.size)

    def _head(self, size: int) -> bytes:
        return read_range(self.container, self.offset, size)


class ZipBlob(Blob, frozen=True, gc=False):
    """A zip member. It is read by offset, since ZipFile would parse the whole directory per task."""

    member: str
    offset: int
    packed_size: int
    method: int
    crc: int

    def _read(self) -> bytes:
        if problem := expansion_problem(self.packed_size, self.size):
            raise BadItemError("too-large", f"in the zip, its {problem}; if that is right, unpack the zip")
        try:
            data = self._unpack()
        except (zlib.error, lzma.LZMAError, zipfile.BadZipFile, struct.error, EOFError):
            data = None
        if data is None or len(data) != self.size or zlib.crc32(data) != self.crc:
            raise BadItemError("damaged-archive", "its bytes in the zip are damaged; download the zip again")
        return data

    def _head(self, size: int) -> bytes:
        if self.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return self._read()[:size]
        try:
            return self._unpack(size)[:size]
        except (zlib.error, struct.error):
            return b""

    def _unpack(self, most: int | None = None) -> bytes:
        """Never more than a byte past the declared size, which zipfile itself does not ensure."""
        if self.method == zipfile.ZIP_LZMA:
            with as_path(self.container).open("rb") as file, zipfile.ZipFile(file).open(self.member) as member:
                return b"".join(iter(partial(member.read, 4096), b""))
        header = read_range(self.container, self.offset, _ZIP_LOCAL_HEADER.size)
        _, name_length, extra_length = _ZIP_LOCAL_HEADER.unpack(header)
        start = self.offset + len(header) + name_length + extra_length
        packed = read_range(self.container, start, self.packed_size if most is None else min(most, self.packed_size))
        if self.method == zipfile.ZIP_STORED:
            return packed
        if self.method == zipfile.ZIP_BZIP2:
            return bz2.BZ2Decompressor().decompress(packed, self.size + 1)
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, (most or self.size) + 1)


def container_of(path: AnyPath) -> str | RemotePath:
    """Local paths are text, which is smaller to send and faster to join."""
    return os.path.abspath(path) if isinstance(path, Path) else path
