"""What a container must provide to be written, indexed, verified and read."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self, runtime_checkable

import msgspec

from dataprep.core.hashing import Buffer, hexdigest
from dataprep.core.model.manifest import ClassEntry, ShardEntry, SplitEntry
from dataprep.core.model.schema import Record, Schema
from dataprep.core.storage.files import FileSum
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.pinned import PinnedFile
from dataprep.formats.spelling import Conventions
from dataprep.formats.stock import StockReader

Span = tuple[PinnedFile, int, int]  # A file, an offset and a size.
Fetch = Callable[[PinnedFile, int, int], bytes]

BAD_PAYLOAD = "payload checksum is wrong"
REFETCH = "Restore the file from a copy, or write it again."


class TarSample(NamedTuple):
    """A record of a tar: its files by field. With no `key`, the writer makes one."""

    key: str | None
    members: dict[str, Buffer]


Encoded = bytes | TarSample  # A record as a container of records stores it.


class Units(msgspec.Struct):
    """The checksummed pieces of one file, in order: records, or rows of an array.

    `sizes` are bytes in the file, framing included. `crcs` (CRC-32C) and `digests` (XXH3-128) cover
    the payload alone, but for a tar's `crcs`, which cover its headers too. A tar also has the `lines` of its index.
    """

    sizes: list[int] = []
    crcs: list[int] = []
    digests: list[bytes] = []
    lines: list[bytes] = []

    def add(self, size: int, crc: int, digest: bytes) -> None:
        self.sizes.append(size)
        self.crcs.append(crc)
        self.digests.append(digest)

    def extend(self, other: "Units") -> None:
        self.sizes += other.sizes
        self.crcs += other.crcs
        self.digests += other.digests


class WrittenFile(msgspec.Struct):
    sum: FileSum
    units: Units


class Fault(NamedTuple):
    """Damage in a file. `record` counts from 0, and `offset` is the byte where that record starts."""

    problem: str
    record: int | None = None
    offset: int | None = None


def locate(file: object, record: int | None, offset: int | None) -> str:
    where = str(file) if record is None else f"{file}, record {record:,}"
    return where if offset is None else f"{where} (byte {offset:,})"


@dataclass
class Scan:
    """One pass over a file. `complete` is false if damage hid the rest of it; `sum` is then None.

    `passed_over` names what it holds beside its records.
    """

    units: Units = field(default_factory=Units)
    ids: list[str | None] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    start: int = 0
    one_record: bool = False
    sum: FileSum | None = None
    passed_over: list[str] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return self.sum is not None

    def fault(self, unit: int, problem: str) -> Fault:
        offset = self.start + sum(self.units.sizes[:unit])
        return Fault(f"plane {unit:,}: {problem}", 0, offset) if self.one_record else Fault(problem, unit, offset)


class DamagedRecordError(Exception):
    """One record cannot be read. The caller knows which; a reader adds the file and the byte."""

    path: str | None = None
    offset: int | None = None
    remedy = ""  # Where it is not to mend the file.

    def at(self, path: AnyPath, offset: int) -> Self:
        self.path, self.offset = str(path), offset
        return self


class ShardWriter(Protocol):
    def write(self, record: Record | Encoded) -> None:
        """Only containers of records take one that is encoded already."""

    def finish(self) -> list[WrittenFile]:
        """Sync the shard's files, and describe each."""


class LabelledFrames(NamedTuple):
    """What C needs to read a shard's images and labels. `container` is a `Container` of record_parts.h."""

    container: int
    image_name: bytes
    label_name: bytes
    file: PinnedFile
    offsets: Sequence[int]
    crcs: Sequence[int] | None


@runtime_checkable
class ReadsLabelled(Protocol):
    def labelled_frames(self, image_key: str, label_key: str) -> LabelledFrames | None:
        """None if only `read` can find these two."""


class ShardReader(Protocol):
    def spans(self, number: int) -> list[Span]:
        """What `read` fetches for a whole record."""

    def read(self, number: int, keys: Collection[str] | None) -> Record:
        """Check one record, and decode it or only its `keys`. Raises DamagedRecordError."""


class Format(Protocol):
    """`file_name` matches the names that its shards have, from any writer.

    `record_overhead` is about how many bytes a record takes beyond its values.
    """

    name: str
    conventions: Conventions
    file_name: re.Pattern[str]
    stock_readers: tuple[StockReader, ...]
    record_overhead: int

    def shard_bounds(self, records: int, shards: int) -> list[int]:
        """The longer shards lie so that a stock reader's ranks, if they divide the shards, differ by one at most."""

    def shard_files(self, split: str, number: int, total: int, schema: Schema) -> tuple[str, ...]:
        """The final paths of one shard's files."""

    def writer(self, paths: Sequence[AnyPath], schema: Schema, expected: int) -> AbstractContextManager[ShardWriter]:
        """`expected` records will be written, or fewer if some are skipped."""

    def sidecar_names(self, file: str) -> tuple[str, ...]:
        """The index and the checksum table that belong to one file, in that order, as far as it has them."""

    def sidecars(self, file: str, units: Units) -> dict[str, bytes]:
        """Their content, by path."""

    def split_sidecars(self, split: str, shards: Sequence[ShardEntry], schema: Schema) -> dict[str, bytes]:
        """Indexes that cover a whole split, by path."""

    def dataset_sidecars(self, splits: Mapping[str, SplitEntry], classes: Sequence[ClassEntry]) -> dict[str, bytes]:
        """Files that describe all splits to stock readers, by path."""

    def hasher(self, schema: Schema) -> Callable[[Record], str]:
        """Gives the checksum that the ledger would have for a record."""

    def scan(self, path: AnyPath, schema: Schema, sizes: Sequence[int] | None = None) -> Scan:
        """Check and hash a whole file. Trusted unit `sizes` let the scan go on past a damaged length."""

    def reader(
        self, files: Sequence[PinnedFile], schema: Schema | None, sidecars: Sequence[bytes], fetch: Fetch
    ) -> ShardReader:
        """Random access to one shard, given its sidecars' content in the order of their names."""

    def usage_hint(self, split: str, shards: int) -> str | None:
        """What a stock reader must be told about this split, if anything."""


def record_checksum(digests: Sequence[bytes]) -> str:
    """A record's hash: that of its payload or, across several files, of their digests."""
    return digests[0].hex() if len(digests) == 1 else hexdigest(b"".join(digests))


def record_checksums(files: Sequence[Units], schema: Schema) -> list[str]:
    if schema.record_per_file:
        return [hexdigest(b"".join(digest for units in files for digest in units.digests))]
    return list(map(record_checksum, zip(*(units.digests for units in files), strict=False)))
