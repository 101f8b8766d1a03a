"""A finished split as a random-access sequence."""

import operator
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex, overload

from dataprep.core.errors import DataError
from dataprep.core.manifest import Manifest
from dataprep.core.schema import Record, Schema
from dataprep.formats.base import DamagedRecordError, ShardReader, locate
from dataprep.formats.registry import get_format


class OpenShard(NamedTuple):
    """One shard's files, its record count, and the checked content of its sidecars."""

    format: str
    paths: tuple[Path, ...]
    records: int
    sidecars: tuple[bytes, ...]
    details: dict[str, Any] | None = None


class Split(Sequence[Record]):
    """`len(split)` and `split[i]`, a dict of the record's stored keys. Made by `open_split`.

    Every read checks the record's checksum. No file stays open, so a Split can be shared between
    threads, forked and pickled. `manifest` and `schema` are None for other writers' shards.
    """

    def __init__(self, name: str, shards: Sequence[OpenShard], manifest: Manifest | None, remedy: str) -> None:
        self.name = name
        self.manifest = manifest
        self.schema: Schema | None = manifest.splits[name].schema if manifest else None
        self._shards = shards
        self._remedy = remedy
        self._starts = list(accumulate((shard.records for shard in shards), initial=0))
        self._readers: dict[int, ShardReader] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def __repr__(self) -> str:
        return f"<Split {self.name!r}: {len(self):,} records in {len(self._shards):,} shards>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_readers": {}}

    @overload
    def __getitem__(self, position: SupportsIndex) -> Record: ...
    @overload
    def __getitem__(self, position: slice) -> list[Record]: ...
    def __getitem__(self, position: SupportsIndex | slice) -> Record | list[Record]:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        position = operator.index(position)
        if not -len(self) <= position < len(self):
            raise IndexError(f"{self.name} has {len(self):,} records, so there is no record {position:,}")
        position %= len(self)
        shard = bisect_right(self._starts, position) - 1
        return self._read(shard, position - self._starts[shard])

    def _read(self, shard_number: int, record: int) -> Record:
        shard, reader = self._shards[shard_number], self._readers.get(shard_number)
        try:
            if reader is None:
                reader = get_format(shard.format).reader(shard.paths, self.schema, shard.sidecars)
                self._readers[shard_number] = reader
            return reader.read(record) | shard.details if shard.details else reader.read(record)
        except DamagedRecordError as error:
            where = locate(error.path or shard.paths[0], record, error.offset)
            raise DataError(f"{where}: {error}.", remedy=self._remedy) from None
        except OSError as error:
            where = locate(error.filename or shard.paths[0], record, None)
            raise DataError(f"{where}: it cannot be read ({error.strerror}).", remedy=self._remedy) from None
