"""npy: a file per field, with records stacked on axis 0, or one record to a file.

Either way, each step along axis 0 has its own checksum.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep.core.hashing import Hasher, crc32c, digest
from dataprep.core.model.manifest import ShardEntry
from dataprep.core.model.schema import Field, Record, Schema
from dataprep.core.storage.files import FileSum, SyncedFile
from dataprep.core.storage.paths import AnyPath, on_disk, read_range
from dataprep.core.storage.remote import RemotePath
from dataprep.formats.base import (
    BAD_PAYLOAD,
    Conventions,
    DamagedRecordError,
    Fault,
    Fetch,
    Scan,
    Span,
    Units,
    WrittenFile,
)
from dataprep.formats.checksums import checksums_path, decode_checksums, encode_checksums
from dataprep.formats.dali_index import INDEX_FOLDER
from dataprep.formats.npy_header import HEADER_BYTES, NpyHeader, decode_header

CHECKED_MAP_BYTES = 256 << 20
_BAD_HEADER = "its npy header is damaged"


def bytes_of(array: NDArray[Any]) -> memoryview:
    """A contiguous array's memory, without a copy."""
    return array.reshape(-1).view(np.uint8).data


class Npy:
    name = "npy"
    conventions = Conventions("numpy", arrays=True)

    def shard_files(self, split: str, number: int, total: int, schema: Schema) -> tuple[str, ...]:
        return tuple(f"{split}/{name}-{number:05d}.npy" for name in schema.names)

    @contextmanager
    def writer(self, paths: Sequence[AnyPath], schema: Schema, expected: int) -> Iterator["_Writer"]:
        with ExitStack() as stack:
            files = [stack.enter_context(SyncedFile(path)) for path in paths]
            yield _Writer([_Stack(file, field, expected) for file, field in zip(files, schema.fields, strict=True)])

    def sidecar_names(self, file: str) -> tuple[str, ...]:
        return (checksums_path(file),)

    def sidecars(self, file: str, units: Units) -> dict[str, bytes]:
        return {checksums_path(file): encode_checksums(units.crcs)}

    def split_sidecars(self, split: str, shards: Sequence[ShardEntry], schema: Schema) -> dict[str, bytes]:
        """For DALI's `file_list`, with OUT as its `file_root`. Line k of each list is shard k."""
        return {
            f"{INDEX_FOLDER}/{split}/{name}.txt": "".join(f"{shard.files[column]}\n" for shard in shards).encode()
            for column, name in enumerate(schema.names)
        }

    def usage_hint(self, split: str, shards: int) -> str:
        return f"DALI: give this folder as file_root, and a list from {INDEX_FOLDER}/{split}/ as file_list"

    def reader(
        self, paths: Sequence[AnyPath], schema: Schema | None, sidecars: Sequence[bytes], fetch: Fetch
    ) -> "_Reader":
        assert schema is not None  # Only our own npy files are ever opened.
        return _Reader(paths, schema, sidecars, fetch)

    def scan(self, path: AnyPath, schema: Schema, sizes: Sequence[int] | None = None) -> Scan:
        scan = Scan(start=HEADER_BYTES, one_record=schema.record_per_file)
        with path.open("rb") as file:
            size, head = path.stat().st_size, file.read(HEADER_BYTES)
            if (header := decode_header(head)) is None:
                scan.faults.append(Fault(_BAD_HEADER, offset=0))
                return scan
            hasher = Hasher(head)
            rows = min(header.shape[0], (size - HEADER_BYTES) // header.row_bytes)
            row = bytearray(header.row_bytes if rows else 0)
            for _ in range(rows):
                file.readinto(row)
                hasher.update(row)
                scan.units.add(len(row), crc32c(row), digest(row))
        if (needed := HEADER_BYTES + header.shape[0] * header.row_bytes) != size:
            scan.faults.append(scan.fault(rows, f"the file has {size:,} bytes, and its header promises {needed:,}"))
        elif schema.record_per_file:
            scan.sum = FileSum.of_pieces(head, header.row_bytes, scan.units.digests)
        else:
            scan.sum = FileSum(size, hasher.hexdigest())
        return scan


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


class _Writer:
    def __init__(self, stacks: list[_Stack]) -> None:
        self._stacks = stacks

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
            raise DamagedRecordError(f"{_BAD_HEADER}, or the file is cut short").at(self._path, 0)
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


class _Reader:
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


FORMAT = Npy()
