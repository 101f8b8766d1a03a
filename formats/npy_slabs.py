"""Writing one large npy file from many processes, each with its own range of planes."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from dataprep.core.hashing import Hasher, crc32c, digest
from dataprep.core.model.arrays import bytes_of
from dataprep.core.storage.files import FileSum, NewFile
from dataprep.core.storage.paths import AnyPath
from dataprep.formats.base import Units
from dataprep.formats.npy_header import HEADER_BYTES, NpyHeader


class SlabFile(NamedTuple):
    """Where a slab's planes go: the npy file itself, or a part of it that is joined with the others later."""

    path: AnyPath
    header: NpyHeader
    start: int
    is_part: bool

    def offset(self, plane: int) -> int:
        if self.is_part and self.start:
            return (plane - self.start) * self.header.row_bytes
        return HEADER_BYTES + plane * self.header.row_bytes

    def holds(self, units: Units) -> bool:
        try:
            with self.path.open("rb") as file:
                if self.start == 0 and file.read(HEADER_BYTES) != self.header.encode():
                    return False
                file.seek(self.offset(self.start))
                return all(digest(file.read(self.header.row_bytes)) == expected for expected in units.digests)
        except FileNotFoundError:
            return False


class SlabWriter(NewFile):
    """Takes the planes up to `stop` in strips. Each plane's strips must come top to bottom."""

    def __init__(self, slab: SlabFile, stop: int) -> None:
        super().__init__(slab.path, shared=True)
        self._slab, self._header, self._start = slab, slab.header, slab.start
        self._written, self._crcs = [0] * (stop - slab.start), [0] * (stop - slab.start)
        self._hashers = [Hasher() for _ in self._written]

    def write(self, first_plane: int, strip: NDArray[Any]) -> None:
        """`strip` is contiguous, and holds the next rows of the planes from `first_plane` on."""
        for plane, rows in enumerate(strip, first_plane):
            data, own = bytes_of(rows), plane - self._start
            self.file.seek(self._slab.offset(plane) + self._written[own])
            self._written[own] += self.file.write(data)
            self._crcs[own] = crc32c(data, self._crcs[own])
            self._hashers[own].update(data)
        self.sync_early(strip.nbytes)

    def finish(self) -> Units:
        if set(self._written) != {self._header.row_bytes}:
            raise ValueError("a slab's strips do not fill its planes")
        if self._start == 0:
            self.file.seek(0)
            self.file.write(self._header.encode())
        self.store()
        return Units(self._written, self._crcs, [hasher.digest() for hasher in self._hashers])


def whole_file_sum(header: NpyHeader, units: Units) -> FileSum:
    return FileSum.of_pieces(header.encode(), header.row_bytes, units.digests)
