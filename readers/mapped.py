"""npy shards as memory maps, for crops that are far smaller than their record. No checksum is tested."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep.core.errors import DataError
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
        assert self._split.schema is not None
        return str(self._split.local_paths(shard)[self._split.schema.names.index(field)])

    def _open(self, shard: int, field: str) -> NDArray[Any]:
        try:
            return np.asarray(np.load(self.path(shard, field), None if self._in_memory else "r", allow_pickle=False))
        except Exception as error:  # NumPy parses the header as Python, with all the errors of that.
            raise DataError(
                f"{self._split.shards[shard].paths[0]}: its {field} cannot be read ({error}).", remedy=REBUILD
            ) from None
