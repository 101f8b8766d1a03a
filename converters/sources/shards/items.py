"""A record that lies in a shard already, and how each container's is fetched and checked."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from dataprep.converters.pipeline.source import Built, Sink
from dataprep.converters.sources.shards.translation import Translation
from dataprep.core.errors import DataError
from dataprep.core.hashing import crc32c, digest
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import LedgerEntry, Note, decode_entry
from dataprep.core.model.schema import Record
from dataprep.core.storage.paths import AnyPath, read_range
from dataprep.core.text import storable
from dataprep.formats.base import DamagedRecordError, Encoded, TarSample, record_checksum
from dataprep.formats.npy_header import HEADER_BYTES, NpyHeader
from dataprep.formats.registry import RECORD_FORMATS

_SLAB_BYTES = 128 << 20


class Arrays(msgspec.Struct, frozen=True):
    """An npy shard, by field. `crcs` are those of its planes, where it is one record."""

    paths: dict[str, AnyPath]
    headers: dict[str, NpyHeader]
    crcs: dict[str, tuple[int, ...]]
    details: dict[str, Any]

    def row(self, name: str, number: int) -> bytes:
        size = self.headers[name].row_bytes
        return read_range(self.paths[name], HEADER_BYTES + number * size, size)

    def shaped(self, name: str, data: bytes) -> Array:
        return np.frombuffer(data, self.headers[name].descr).reshape(self.headers[name].shape[1:])


class StoredItem(msgspec.Struct, gc=False):
    """`line` is its ledger entry, which takes a third of the memory as text. `at` is its payload's byte, or its row.

    `position` is its place before any shuffle.
    """

    id: str
    line: bytes
    shard: AnyPath | Arrays
    at: int
    size: int
    position: int = 0

    @property
    def entry(self) -> LedgerEntry:
        return decode_entry(self.line)

    @property
    def arrays(self) -> Arrays:
        assert isinstance(self.shard, Arrays)
        return self.shard

    @property
    def source(self) -> str:
        return self.entry.source

    def contents(self) -> dict[str, int]:
        written, skipped = (entry := self.entry).written, entry.skipped
        return {unit: written.get(unit, 0) + skipped.get(unit, 0) for unit in written | skipped}

    def identity(self) -> bytes:
        return b"%d %b" % (self.position, self.line)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: header.shape for name, header in self.arrays.headers.items()}

    def slabs(self) -> list[tuple[int, int]]:
        depth = self.arrays.details["shape"][0]
        return list(pairwise([*range(0, depth, max(1, _SLAB_BYTES * depth // self.size)), depth]))

    def details(self) -> dict[str, object]:
        return dict(self.arrays.details)


@dataclass(frozen=True)
class RecordCopier:
    """A payload is copied as it is, unless the container changes. Only another writer's samples keep their keys."""

    format: str
    translation: Translation | None = None
    keeps_keys: bool = False

    def source_hash(self, item: StoredItem) -> str:
        return item.entry.source_hash or ""

    def build(self, item: StoredItem) -> Built:
        entry = item.entry
        if isinstance(shard := item.shard, Arrays):
            rows = {name: shard.row(name, item.at) for name in shard.paths}
            _require(record_checksum(list(map(digest, rows.values()))) == entry.checksum, entry)
            return _as_before(entry, {name: shard.shaped(name, row) for name, row in rows.items()})
        container, repairs = RECORD_FORMATS[self.format], list[Note]()
        try:
            payload = container.payload_of(read_range(shard, item.at, item.size))
        except DamagedRecordError:
            payload = None
        _require(payload is not None and container.checksum(payload) == entry.checksum, entry)
        assert payload is not None
        if self.translation:
            payload, repairs = self.translation.payload(payload, item.position)
        elif isinstance(payload, TarSample):
            key = _usable_key(payload.key or "", item.id, entry.id) if self.keeps_keys else None
            repairs = [Note("key-changed", f"its key is now {storable(key)}")] if key and key != payload.key else []
            payload = payload._replace(key=key)
        return _as_before(entry, payload)._replace(repairs=[*entry.repairs, *repairs])


@dataclass(frozen=True)
class VolumeCopier:
    def slab_hash(self, item: StoredItem, start: int, stop: int) -> str:
        return item.entry.source_hash or ""

    def source_hash(self, item: StoredItem, slab_hashes: list[str]) -> str:
        return slab_hashes[0]

    def build_slab(self, item: StoredItem, start: int, stop: int, sinks: dict[str, Sink]) -> Built:
        entry = item.entry
        for name, sink in sinks.items():
            for plane in range(start, stop):
                _require(crc32c(data := item.arrays.row(name, plane)) == item.arrays.crcs[name][plane], entry)
                sink(plane, item.arrays.shaped(name, data)[None])
        return Built({}, entry.source_hash or "", () if start else entry.repairs)


def _usable_key(key: str, unique_id: str, own_id: str) -> str:
    """DALI's index cannot hold white space, and side by side two samples with one key would be read as one."""
    ending = f"_copy{unique_id.rpartition(' ')[2].rstrip(')')}" if unique_id != own_id else ""
    return re.sub(r"\s", "_", key, flags=re.ASCII) + ending


def _as_before(entry: LedgerEntry, record: Record | Encoded) -> Built:
    return Built(record, entry.source_hash or "", entry.repairs, entry.skips, entry.skipped, details=entry.details)


def _require(intact: bool, entry: LedgerEntry) -> None:
    """Damage is no bad item: skipping it would make the loss look intended."""
    if not intact:
        raise DataError(
            f"{entry.shard}, record {entry.record:,}: it is not the record of {entry.id!r}.",
            remedy="Run dataprep verify on the shards, and repair them first.",
        )
