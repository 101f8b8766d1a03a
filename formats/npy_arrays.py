"""Writing and reading the arrays of an npy shard."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from dataprep.core.hashing import crc32c, digest
from dataprep.core.model.arrays import bytes_of
from dataprep.core.model.schema import Field, Record, Schema
from dataprep.core.storage.files import SyncedFile
from dataprep.core.storage.paths import AnyPath, on_disk, read_range
from dataprep.core.storage.remote import RemotePath
from dataprep.formats.base import (
    BAD_PAYLOAD,
    DamagedRecordError,
    Fetch,
    Span,
    Units,
    WrittenFile,
)
from dataprep.formats.checksums import decode_checksums
from dataprep.formats.npy_header import BAD_HEADER, HEADER_BYTES, NpyHeader, decode_header

CHECKED_MAP_BYTES = 256 << 20


class _Stack:
    """One field's file. Its header assumes that no item is skipped, and is corrected if one was."""

    def __init__(self, file: SyncedFile, field: Field, expected: int) -> None:
        self._file, self.field, self._expected = file, field, expected
        self._header: NpyHeader | None = None
        self._units = Units()

    def append(self, value: Any) -> None:
        array = np.asarray(value, np.dtype(self.field.dtype).newbyteorder("<"), order="C")
        header = NpyHeader(array.dtype.str, (self._expected, *array.shape))
        if self._header is None:
            self._header = header
            self._file.write(header.encode())
        if header != self._header:
            raise ValueError(f"{self.field.name} has shape {array.shape}, unlike the records before it")
        row = bytes_of(array)
        self._file.write(row)
        self._units.add(len(row), crc32c(row), digest(row))

    def finish(self) -> WrittenFile:
        if self._header and (rows := len(self._units.sizes)) != self._expected:
            self._file.replace_start(self._header._replace(shape=(rows, *self._header.shape[1:])).encode())
        return WrittenFile(self._file.finish(), self._units)


class ArrayWriter:
    def __init__(self, files: Sequence[SyncedFile], schema: Schema, expected: int) -> None:
        self._stacks = [_Stack(file, field, expected) for file, field in zip(files, schema.fields, strict=True)]

    def write(self, record: Record | bytes) -> None:
        assert isinstance(record, dict)
        for stack in self._stacks:
            stack.append(record[stack.field.name])

    def finish(self) -> list[WrittenFile]:
        return [stack.finish() for stack in self._stacks]


class _Column:
    """Reads one field's file."""

    def __init__(self, path: AnyPath, field: Field, checksums: bytes, fetch: Fetch) -> None:
        self._path, self._fetch = path, fetch
        self._crcs = np.array(decode_checksums(checksums), np.uint32)
        header = decode_header(read_range(path, 0, HEADER_BYTES))
        if header is None or not header.fits(np.dtype(field.dtype).str, len(self._crcs), path.stat().st_size):
            raise DamagedRecordError(f"{BAD_HEADER}, or the file is cut short").at(self._path, 0)
        self._header = header

    def span(self, number: int) -> Span:
        return self._path, HEADER_BYTES + number * self._header.row_bytes, self._header.row_bytes

    def row(self, number: int) -> Any:
        array = np.empty(self._header.shape[1:], self._header.descr)
        if isinstance(self._path, RemotePath):
            data = self._fetch(*self.span(number))
            bytes_of(array)[: len(data)], complete = data, len(data) == array.nbytes
        else:
            with open(self._path, "rb") as file:  # Straight into the array.
                file.seek(HEADER_BYTES + number * array.nbytes)
                complete = file.readinto(bytes_of(array)) == array.nbytes
        if not complete or crc32c(bytes_of(array)) != self._crcs[number]:
            raise DamagedRecordError(BAD_PAYLOAD).at(self._path, HEADER_BYTES + number * array.nbytes)
        return array if array.ndim else array.item()

    def whole(self) -> Any:
        """Mapped, since it may be larger than memory."""
        try:
            with on_disk(self._path) as path:  # A map outlives the removal of its file.
                array = np.memmap(path, self._header.descr, "r", HEADER_BYTES, self._header.shape)
        except ValueError:
            raise DamagedRecordError("the file is cut short").at(self._path, 0) from None
        for number, plane in enumerate(array if array.nbytes <= CHECKED_MAP_BYTES else ()):
            if crc32c(bytes_of(plane)) != self._crcs[number]:
                error = DamagedRecordError(f"plane {number:,}: {BAD_PAYLOAD}")
                raise error.at(self._path, HEADER_BYTES + number * plane.nbytes)
        return array


class ArrayReader:
    def __init__(self, paths: Sequence[AnyPath], schema: Schema, sidecars: Sequence[bytes], fetch: Fetch) -> None:
        self._whole = schema.record_per_file
        self._columns = {
            field.name: _Column(path, field, checksums, fetch)
            for field, path, checksums in zip(schema.fields, paths, sidecars, strict=True)
        }

    def spans(self, number: int) -> list[Span]:
        return [] if self._whole else [column.span(number) for column in self._columns.values()]

    def read(self, number: int, keys: Collection[str] | None) -> Record:
        columns = [(name, column) for name, column in self._columns.items() if keys is None or name in keys]
        return {name: column.whole() if self._whole else column.row(number) for name, column in columns}
