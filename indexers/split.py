"""A finished split as a random-access sequence."""

import operator
import os
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Protocol, SupportsIndex, overload

import msgspec

from dataprep.core.errors import DataError
from dataprep.core.hashing import hash_sequence
from dataprep.core.model.manifest import ClassEntry, Manifest, SplitEntry
from dataprep.core.model.schema import Record, Schema
from dataprep.core.storage.failures import raise_if_machine_failed
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.pinned import ChangedFileError, PinnedFile
from dataprep.core.storage.remote import RemotePath
from dataprep.formats.base import DamagedRecordError, Format, ShardReader, Span, locate
from dataprep.formats.registry import get_format
from dataprep.indexers.cache import Cache
from dataprep.indexers.fetching import Fetcher


class UnreadableRecordError(DataError):
    """`problem` is the message without the record's place."""

    def __init__(self, where: str, problem: str, remedy: str) -> None:
        super().__init__(f"{where}: {problem}.", (), remedy)
        self.problem, self.args = problem, (where, problem, remedy)


class View(Protocol):
    """Gives stored records other keys or labels."""

    def stored_keys(self, keys: Collection[str]) -> Collection[str]: ...

    def shift_of_classes(self, keys: Collection[str]) -> int: ...

    def __call__(self, stored: Record) -> Record: ...


class OpenShard(NamedTuple):
    """One shard's files, its record count, and the checked content of its sidecars.

    `name` is the first file's, relative to the folder.
    """

    name: str
    format: str
    files: tuple[PinnedFile, ...]
    records: int
    sidecars: tuple[bytes, ...]
    index_file: AnyPath | None
    size: int
    details: dict[str, Any] | None = None

    @property
    def paths(self) -> tuple[AnyPath, ...]:
        return tuple(file.path for file in self.files)


class Split(Sequence[Record]):
    """`len(split)` and `split[i]`, a dict of the record's stored keys. Made by `open_split`.

    Every read checks the record's checksum, and that its file is still the one that was opened. No file stays
    open, so a Split can be shared between threads, forked and pickled. `manifest` and `schema` are None for other
    writers' shards.
    """

    def __init__(self, name: str, shards: Sequence[OpenShard], manifest: Manifest | None, remedy: str) -> None:
        self.name = name
        self.manifest = manifest
        self.schema: Schema | None = manifest.splits[name].schema if manifest else None
        self.shards = shards
        self.remedy = remedy
        self._starts = list(accumulate((shard.records for shard in shards), initial=0))
        self._view: View | None = None
        self._cache: Cache | None = None
        self._copies: dict[int, Sequence[PinnedFile]] = {}
        self._readers: dict[int, ShardReader] = {}
        self._fetcher = Fetcher()

    def __len__(self) -> int:
        return self._starts[-1]

    def __repr__(self) -> str:
        return f"<Split {self.name!r}: {len(self):,} records in {len(self.shards):,} shards>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_readers": {}, "_fetcher": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_fetcher": Fetcher()}

    @overload
    def __getitem__(self, position: SupportsIndex) -> Record: ...
    @overload
    def __getitem__(self, position: slice) -> list[Record]: ...
    def __getitem__(self, position: SupportsIndex | slice) -> Record | list[Record]:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        return self.read(position)

    def read(self, position: SupportsIndex, keys: Collection[str] | None = None) -> Record:
        """The record, or only those of `keys` that it has, which is faster."""
        shard_number, number = self.find(position)
        shard = self.shards[shard_number]
        try:
            if view := self._view:
                record = view(self._reader(shard_number).read(number, keys and view.stored_keys(keys)))
            else:
                record = self._reader(shard_number).read(number, keys)
        except DamagedRecordError as error:
            where = locate(error.path or shard.paths[0], number, error.offset)
            raise UnreadableRecordError(where, str(error), error.remedy or self.remedy) from None
        except ChangedFileError as error:
            raise UnreadableRecordError(locate(error.path, number, None), error.problem, error.remedy) from None
        except OSError as error:
            raise self.unreadable(error, shard.paths[0], number) from None
        return record | shard.details if shard.details and keys is None else record

    def unreadable(self, error: OSError, path: AnyPath, number: int | None = None) -> DataError:
        """The error for a read that failed. Raises StorageError instead if the machine is at fault."""
        raise_if_machine_failed(error, path)
        remedy = "Check its permissions." if isinstance(error, PermissionError) else self.remedy
        where = locate(error.filename or path, number, None)
        return UnreadableRecordError(where, f"it cannot be read ({error.strerror})", remedy)

    @property
    def classes(self) -> dict[int, ClassEntry]:
        """The manifest's classes by the label that is stored, which may start at 1 or have gaps."""
        stored = self.manifest.classes if self.manifest else ()
        shift = self._view.shift_of_classes(self[0]) if self._view and stored else 0
        return {entry.label + shift: msgspec.structs.replace(entry, label=entry.label + shift) for entry in stored}

    @property
    def entry(self) -> SplitEntry:
        """The manifest's account of this split. Raises DataError for another writer's shards."""
        if self.manifest is None:
            raise DataError(f"The split {self.name} has no manifest.", remedy="Give a folder that dataprep wrote.")
        return self.manifest.splits[self.name]

    @property
    def container(self) -> Format:
        return get_format(self.shards[0].format)

    @property
    def is_remote(self) -> bool:
        """Whether a read may be a request."""
        is_copied = self._cache is not None and self._cache.limit is None
        return not is_copied and isinstance(self.shards[0].files[0].path, RemotePath)

    @contextmanager
    def announcing(self) -> Iterator[Callable[[Iterable[int]], None]]:
        """Gives a function that starts to fetch the records at some positions. Each must then be read, whole."""

        def spans(position: int) -> list[Span]:
            shard_number, number = self.find(position)
            with suppress(DamagedRecordError, ChangedFileError, OSError):  # The read reports it, at its turn.
                return [
                    span for span in self._reader(shard_number).spans(number) if isinstance(span[0].path, RemotePath)
                ]
            return []

        if not self.is_remote:
            yield lambda _: None
            return
        with self._fetcher.announcing() as announce:
            yield lambda positions: announce(span for position in positions for span in spans(position))

    def _reader(self, shard_number: int) -> ShardReader:
        if shard_number not in self._readers:
            shard, files = self.shards[shard_number], self.files(shard_number)
            self._readers[shard_number] = get_format(shard.format).reader(
                files, self.schema, shard.sidecars, self._fetcher
            )
        return self._readers[shard_number]

    def parts(self) -> list["Split"]:
        """Each shard as a split of its own, with no manifest: small enough to send to a worker."""
        parts = [Split(self.name, [shard], None, self.remedy) for shard in self.shards]
        for part in parts:
            part.schema = self.schema
        return parts

    def locate(self, position: SupportsIndex) -> str:
        """The shard and record of a position, for messages."""
        shard_number, number = self.find(position)
        return locate(self.shards[shard_number].paths[0], number, None)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes with the records or their order. For other writers' shards, names and sizes stand in."""
        if self.manifest:
            return self._fingerprint_of(len(self.shards))
        return hash_sequence(os.fsencode(shard.paths[0].name) + shard.sidecars[0] for shard in self.shards)

    def _fingerprint_of(self, count: int) -> str:
        assert self.manifest
        files = (file for shard in self.entry.shards[:count] for file in shard.files)
        return hash_sequence(self.manifest.files[file].hash.encode() for file in files)

    def _earlier_fingerprints(self) -> list[str]:
        """Those that it had before each append."""
        counts = self.manifest.shards_by_run(self.name) if self.manifest else []
        return [self._fingerprint_of(count) for count in accumulate(counts) if 0 < count < len(self.shards)]

    def cache_in(self, folder: Path, limit: int | None = None) -> None:
        """From now on copy each shard to `folder` when it is first needed, if `limit` allows, and read it there."""
        key = [*self._earlier_fingerprints(), self.fingerprint][0]  # So an append keeps the copies.
        if self.manifest is None:  # Names and sizes alone would take one dataset for another.
            versions = [f"{file.path} at {file.version}" for shard in self.shards for file in shard.files]
            key = hash_sequence(map(os.fsencode, [key, *versions]))
        self._cache, self._copies, self._readers = Cache(folder.absolute() / key, limit), {}, {}
        self.remedy = f"Remove the cached copies in {self._cache.folder}. If that does not help: {self.remedy}"

    def find(self, position: SupportsIndex) -> tuple[int, int]:
        """The number of a position's shard, and of the record within that."""
        number = operator.index(position)
        if not -len(self) <= number < len(self):
            raise IndexError(f"{self.name} has {len(self):,} records, so there is no record {number:,}")
        number %= len(self)
        shard = bisect_right(self._starts, number) - 1
        return shard, number - self._starts[shard]

    def files(self, shard_number: int) -> Sequence[PinnedFile]:
        """A shard's files or, with a cache, their copies."""
        files, cache = self.shards[shard_number].files, self._cache
        if cache is not None and shard_number not in self._copies:
            self._copies[shard_number] = [cache.copy_of(file, self._copy_name(shard_number, file)) for file in files]
        return self._copies.get(shard_number, files)

    def _copy_name(self, shard_number: int, file: PinnedFile) -> str:
        """Two outputs may have grown apart from one."""
        first_run = next(filter(None, self.manifest.shards_by_run(self.name))) if self.manifest else len(self.shards)
        mark = f"{file.expected.hash[:8]}-" if file.expected and shard_number >= first_run else ""
        return f"{shard_number}-{mark}{file.path.name}"

    def local_paths(self, shard_number: int) -> Sequence[AnyPath]:
        """The paths of a shard's files or, with a cache, of their copies."""
        return [file.path for file in self.files(shard_number)]
