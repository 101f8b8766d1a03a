"""npy shards as memory maps, for crops that are far smaller than their record. No checksum is tested."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep.core.errors import DataError, DataprepError, UsageError
from dataprep.core.storage.paths import AnyPath, on_disk
from dataprep.indexers.scanning import REBUILD
from dataprep.indexers.split import Split

_MOST_OPEN = 64  # Each map holds a descriptor.


class MappedShards:
    """With `in_memory`, a file is read whole when first needed, and kept."""

    def __init__(self, split: Split, in_memory: bool = False) -> None:
        self._split, self._in_memory = split, in_memory
        self.array = lru_cache(None if in_memory else _MOST_OPEN)(self._open)

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedShards, (self._split, self._in_memory)

    def path(self, shard: int, field: str) -> str:
        if self._split.is_remote:
            raise UsageError(
                "Crops are cut from whole shards, which must lie on a local disk.",
                remedy="Give cache=FOLDER, and each shard is copied there once.",
            )
        return str(self._file(shard, field))

    def _file(self, shard: int, field: str) -> AnyPath:
        assert self._split.schema is not None
        return self._split.local_paths(shard)[self._split.schema.names.index(field)]

    def _open(self, shard: int, field: str) -> NDArray[Any]:
        try:
            if not self._in_memory:
                return np.asarray(np.load(self.path(shard, field), "r", allow_pickle=False))
            with on_disk(self._file(shard, field)) as path:
                return np.asarray(np.load(path, allow_pickle=False))
        except DataprepError:
            raise
        except Exception as error:  # NumPy parses the header as Python, with all the errors of that.
            raise DataError(
                f"{self._split.shards[shard].paths[0]}: its {field} cannot be read ({error}).", remedy=REBUILD
            ) from None
