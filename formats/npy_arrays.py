"""Writing and reading the arrays of an npy shard."""

from collections.abc import Collection, Sequence
from io import BufferedReader
from typing import IO, Any, cast

import numpy as np

from dataprep.core.hashing import crc32c, digest
from dataprep.core.model.arrays import Array, bytes_of
from dataprep.core.model.schema import Field, Record, Schema
from dataprep.core.storage.files import SyncedFile
from dataprep.core.storage.pinned import PinnedFile
from dataprep.core.storage.remote import RemotePath
from dataprep.formats.base import (
    BAD_PAYLOAD,
    DamagedRecordError,
    Encoded,
    Fetch,
    Span,
    Units,
    WrittenFile,
    record_checksum,
)
from dataprep.formats.checksums import decode_checksums
from dataprep.formats.npy_header import BAD_HEADER, HEADER_BYTES, NpyHeader, decode_header

CHECKED_MAP_BYTES = 256 << 20


def row_checksum(schema: Schema, record: Record) -> str:
    return record_checksum([digest(bytes_of(_as_stored(record[field.name], field))) for field in schema.fields])


def _as_stored(value: Any, field: Field) -> Array:
    return np.asarray(value, np.dtype(field.dtype).newbyteorder("<"), order="C")


class _Stack:
    """One field's file. Its header assumes that no item is skipped, and is corrected if one was."""

    def __init__(self, file: SyncedFile, field: Field, expected: int) -> None:
        self._file, self.field, self._expected = file, field, expected
        self._header: NpyHeader | None = None
        self._units = Units()

    def append(self, value: Any) -> None:
        array = _as_stored(value, self.field)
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

    def write(self, record: Record | Encoded) -> None:
        assert isinstance(record, dict)
        for stack in self._stacks:
            stack.append(record[stack.field.name])

    def finish(self) -> list[WrittenFile]:
        return [stack.finish() for stack in self._stacks]


def read_header(file: PinnedFile, dtype: str, rows: int | None = None) -> NpyHeader:
    """Never through `np.load`: it parses a header with `ast`, which some releases of Python cannot run on threads."""
    header = decode_header(file.read_range(0, HEADER_BYTES))
    if header is None or not header.fits(np.dtype(dtype).str, header.shape[0] if rows is None else rows, file.size):
        raise DamagedRecordError(f"{BAD_HEADER}, or the file is cut short").at(file.path, 0)
    return header


def whole_array(file: PinnedFile, header: NpyHeader, mapped: bool) -> Array:
    with file.opened() as local:  # A map outlives the removal of its file.
        if mapped:
            return np.memmap(local, header.descr, "r", HEADER_BYTES, header.shape)
        return _read_array(local, HEADER_BYTES, header.shape, header.descr)


def _read_array(file: IO[bytes], offset: int, shape: tuple[int, ...], descr: str) -> Array:
    """Straight into the array. The read is short only if the file has changed, which its PinnedFile reports."""
    array = np.empty(shape, descr)
    file.seek(offset)
    cast(BufferedReader, file).readinto(bytes_of(array))
    return array


class _Column:
    """Reads one field's file."""

    def __init__(self, file: PinnedFile, field: Field, checksums: bytes, fetch: Fetch) -> None:
        self._file, self._path, self._fetch = file, file.path, fetch
        self._crcs = np.array(decode_checksums(checksums), np.uint32)
        self._header = read_header(file, field.dtype, len(self._crcs))

    def span(self, number: int) -> Span:
        return self._file, HEADER_BYTES + number * self._header.row_bytes, self._header.row_bytes

    def row(self, number: int) -> Any:
        shape, descr, complete = self._header.shape[1:], self._header.descr, True
        if isinstance(self._path, RemotePath):
            array, data = np.empty(shape, descr), self._fetch(*self.span(number))
            bytes_of(array)[: len(data)], complete = data, len(data) == array.nbytes
        else:
            with self._file.opened() as file:
                array = _read_array(file, self.span(number)[1], shape, descr)
        if not complete or crc32c(bytes_of(array)) != self._crcs[number]:
            raise DamagedRecordError(BAD_PAYLOAD).at(self._path, HEADER_BYTES + number * array.nbytes)
        return array if array.ndim else array.item()

    def whole(self) -> Any:
        """Mapped, since it may be larger than memory."""
        array = whole_array(self._file, self._header, mapped=True)
        for number, plane in enumerate(array if array.nbytes <= CHECKED_MAP_BYTES else ()):
            if crc32c(bytes_of(plane)) != self._crcs[number]:
                error = DamagedRecordError(f"plane {number:,}: {BAD_PAYLOAD}")
                raise error.at(self._path, HEADER_BYTES + number * plane.nbytes)
        return array


class ArrayReader:
    def __init__(self, files: Sequence[PinnedFile], schema: Schema, sidecars: Sequence[bytes], fetch: Fetch) -> None:
        self._whole = schema.record_per_file
        self._columns = {
            field.name: _Column(file, field, checksums, fetch)
            for field, file, checksums in zip(schema.fields, files, sidecars, strict=True)
        }

    def spans(self, number: int) -> list[Span]:
        return [] if self._whole else [column.span(number) for column in self._columns.values()]

    def read(self, number: int, keys: Collection[str] | None) -> Record:
        columns = [(name, column) for name, column in self._columns.items() if keys is None or name in keys]
        return {name: column.whole() if self._whole else column.row(number) for name, column in columns}
