"""Writing one large npy file from many processes, each with its own range of planes."""

import os
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from dataprep.core.hashing import Hasher, crc32c, digest
from dataprep.core.storage import FileSum, start_writeback
from dataprep.formats.base import Units
from dataprep.formats.npy import bytes_of
from dataprep.formats.npy_header import HEADER_BYTES, NpyHeader


class SlabWriter:
    """Takes the planes `start` to `stop` in strips. Each plane's strips must come top to bottom."""

    def __init__(self, path: Path, header: NpyHeader, start: int, stop: int) -> None:
        self._header, self._start = header, start
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666), "r+b")
        self._written, self._crcs = [0] * (stop - start), [0] * (stop - start)
        self._hashers = [Hasher() for _ in range(start, stop)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, first_plane: int, strip: NDArray[Any]) -> None:
        """`strip` is contiguous, and holds the next rows of the planes from `first_plane` on."""
        row_bytes = self._header.row_bytes
        for plane, rows in enumerate(strip, first_plane):
            data, own = bytes_of(rows), plane - self._start
            self._file.seek(HEADER_BYTES + plane * row_bytes + self._written[own])
            self._written[own] += self._file.write(data)
            self._crcs[own] = crc32c(data, self._crcs[own])
            self._hashers[own].update(data)
        if self._written[first_plane - self._start] == row_bytes:
            start_writeback(self._file.fileno(), HEADER_BYTES + first_plane * row_bytes, len(strip) * row_bytes)

    def finish(self) -> Units:
        if set(self._written) != {self._header.row_bytes}:
            raise ValueError("a slab's strips do not fill its planes")
        if self._start == 0:
            self._file.seek(0)
            self._file.write(self._header.encode())
        self._file.flush()
        os.fsync(self._file.fileno())
        return Units(self._written, self._crcs, [hasher.digest() for hasher in self._hashers])


def slab_is_intact(path: Path, header: NpyHeader, start: int, units: Units) -> bool:
    try:
        with path.open("rb") as file:
            if start == 0 and file.read(HEADER_BYTES) != header.encode():
                return False
            file.seek(HEADER_BYTES + start * header.row_bytes)
            return all(digest(file.read(header.row_bytes)) == expected for expected in units.digests)
    except FileNotFoundError:
        return False


def whole_file_sum(header: NpyHeader, units: Units) -> FileSum:
    return FileSum.of_pieces(header.encode(), header.row_bytes, units.digests)
