"""Containers whose files describe themselves, so that another writer's can be read too."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import IO, Any, NamedTuple, Protocol

from dataprep.core.model.manifest import ClassEntry, ShardEntry, SplitEntry
from dataprep.core.model.schema import Record, Schema
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.pinned import PinnedFile
from dataprep.formats.base import Encoded, Fetch, Scan, ShardReader, ShardWriter, Units
from dataprep.formats.spelling import Conventions
from dataprep.formats.stock import StockReader, longer_shards_first


class Decoder(Protocol):
    def __call__(self, payload: Any, keys: Collection[str] | None = None) -> Record:
        """Raises DamagedRecordError."""


class Stored(NamedTuple):
    """A checked record, with the offset and the size that `payload_of` takes its bytes from."""

    offset: int
    size: int
    payload: Any


class RecordFormat(ABC):
    """A Format whose records lie one after another.

    A `compressible` one may have gone through gzip or zlib as a whole. `empty_harm` says what an empty file does to
    stock readers, if anything. `dali_keywords` are the names that DALI's reader has for the shards and the indexes.
    """

    name: str
    title: str
    conventions: Conventions
    file_name: re.Pattern[str]
    stock_readers: tuple[StockReader, ...]
    record_overhead = 0
    compressible = False
    has_checksums = False
    empty_harm = ""
    dali_keywords: tuple[str, ...] = ()

    @abstractmethod
    def starts_file(self, head: bytes, file_size: int) -> bool:
        """Whether a file that starts with these bytes is of this format."""

    @abstractmethod
    def shard_files(self, split: str, number: int, total: int, schema: Schema) -> tuple[str, ...]: ...

    @abstractmethod
    def writer(
        self, paths: Sequence[AnyPath], schema: Schema, expected: int
    ) -> AbstractContextManager[ShardWriter]: ...

    @abstractmethod
    def reader(
        self, files: Sequence[PinnedFile], schema: Schema | None, sidecars: Sequence[bytes], fetch: Fetch
    ) -> ShardReader: ...

    @abstractmethod
    def sidecar_names(self, file: str) -> tuple[str, ...]: ...

    @abstractmethod
    def sidecars(self, file: str, units: Units) -> dict[str, bytes]: ...

    @abstractmethod
    def scan(self, path: AnyPath, schema: Schema, sizes: Sequence[int] | None = None, hashed: bool = True) -> Scan:
        """Unless `hashed`, all that the container can tell is still tested, but there is no `sum` and no digest."""

    @abstractmethod
    def index_of(self, path: AnyPath, given: bytes | None = None) -> bytes:
        """An index for `reader`: the one `given` if it fits the file, or else from the headers. Raises DataError."""

    @abstractmethod
    def record_sizes(self, index: bytes) -> list[int]:
        """In file order, framing included. Raises DataError if that is no index."""

    @abstractmethod
    def stream(self, file: IO[bytes], name: object, passed_over: list[str] | None = None) -> Iterator[Stored]:
        """Each record of a file that need not be able to seek, such as a compressed one. Raises DataError."""

    @abstractmethod
    def places(self, index: bytes) -> Iterator[tuple[int, int]]:
        """Each record's offset and size, as in `Stored`."""

    @abstractmethod
    def payload_of(self, data: bytes) -> Encoded:
        """Raises DamagedRecordError."""

    @abstractmethod
    def checksum(self, payload: Any) -> str:
        """As the ledger has it."""

    @abstractmethod
    def encoder(self, schema: Schema) -> Callable[[Record], Encoded]: ...

    @abstractmethod
    def decoder(self, schema: Schema | None) -> Decoder: ...

    def hasher(self, schema: Schema) -> Callable[[Record], str]:
        encode = self.encoder(schema)
        return lambda record: self.checksum(encode(record))

    def index_problem(self, text: bytes, units: Units) -> str | None:
        """Why an index does not describe these records, if it does not. Raises DataError if it is no index."""
        listed, sizes = self.record_sizes(text), units.sizes
        if len(listed) != len(sizes):
            return f"it lists {len(listed):,} records, and the shard has {len(sizes):,}"
        wrong = next((number for number, size in enumerate(sizes) if listed[number] != size), None)
        if wrong is not None:
            return f"it gives record {wrong:,} {listed[wrong]:,} bytes, and the shard has {sizes[wrong]:,}"
        return None

    def count(self, index: bytes) -> int:
        """The records in an index that is known to be sound."""
        return index.count(b"\n")

    def why_not_indexable(self, units: Units) -> str | None:
        return None

    def shard_bounds(self, records: int, shards: int) -> list[int]:
        return longer_shards_first(records, shards)

    def split_sidecars(self, split: str, shards: Sequence[ShardEntry], schema: Schema) -> dict[str, bytes]:
        return {}

    def dataset_sidecars(self, splits: Mapping[str, SplitEntry], classes: Sequence[ClassEntry]) -> dict[str, bytes]:
        return {}

    def usage_hint(self, split: str, shards: int) -> str | None:
        return None
