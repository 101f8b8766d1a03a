"""npy shards as memory maps, for crops that are far smaller than their record. No checksum is tested."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

import numpy as np

from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.storage.pinned import PinnedFile, Version
from dataprep.formats.base import DamagedRecordError
from dataprep.formats.npy_arrays import read_header, whole_array
from dataprep.indexers.split import Split

_MOST_OPEN = 64  # Each map holds a descriptor.


class MappedShards:
    """With `in_memory`, a file is read whole when first needed, and kept."""

    def __init__(self, split: Split, in_memory: bool = False) -> None:
        self._split, self._in_memory = split, in_memory
        # No bound method: that cycle would keep the files open until the collector runs.
        self._arrays = lru_cache(None if in_memory else _MOST_OPEN)(partial(_load, split, in_memory))

    def __reduce__(self) -> tuple[object, ...]:
        return MappedShards, (self._split, self._in_memory)

    def array(self, shard: int, field: str) -> Array:
        """Ask again for each crop. Touching a map beyond the end of a file that was cut would kill the process."""
        return self._arrays(shard, field, None if self._in_memory else self.confirm(shard, field))

    def confirm(self, shard: int, field: str) -> Version:
        """Raises DataError if the file is no longer the one that was opened."""
        try:
            return self._local_file(shard, field).confirm()
        except OSError as error:
            raise self._split.unreadable(error, self._split.shards[shard].paths[0]) from None

    def path(self, shard: int, field: str) -> str:
        """For a library that reads the file itself, once its header is known to be sound."""
        with _reading(self._split, shard):
            read_header(file := self._local_file(shard, field), _dtype(self._split, field))
        return str(file.path)

    def close(self) -> None:
        """Release the files. They are opened again if needed."""
        if not self._in_memory:
            self._arrays.cache_clear()

    def _local_file(self, shard: int, field: str) -> PinnedFile:
        if self._split.is_remote:
            raise UsageError(
                "Crops are cut from whole shards, which must lie on a local disk.",
                remedy="Give cache=FOLDER, and each shard is copied there once.",
            )
        return _file(self._split, shard, field)


def whole_column(split: Split, field: str) -> Array:
    """A small field of every record, from shards that stack them. It takes one read per shard."""
    return np.concatenate([_load(split, True, shard, field, None) for shard in range(len(split.shards))])


def _load(split: Split, in_memory: bool, shard: int, field: str, version: Version | None) -> Array:
    """The `version` only keys the cache, so that a file that was written anew is mapped anew."""
    with _reading(split, shard):
        file = _file(split, shard, field)
        return np.asarray(whole_array(file, read_header(file, _dtype(split, field)), mapped=not in_memory))


def _file(split: Split, shard: int, field: str) -> PinnedFile:
    assert split.schema
    return split.files(shard)[split.schema.names.index(field)]


def _dtype(split: Split, field: str) -> str:
    assert split.schema
    return split.schema.fields[split.schema.names.index(field)].dtype


@contextmanager
def _reading(split: Split, shard: int) -> Iterator[None]:
    try:
        yield
    except DamagedRecordError as error:
        raise DataError(f"{error.path}: {error}.", remedy=split.remedy) from None
    except OSError as error:
        raise split.unreadable(error, split.shards[shard].paths[0]) from None
