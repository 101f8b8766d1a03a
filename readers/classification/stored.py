"""A run of records read and checked in one call to C, where that was built and the files are local."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from dataprep.core.errors import DataError
from dataprep.core.model.arrays import Array
from dataprep.formats.base import DamagedRecordError, LabelledFrames, ReadsLabelled
from dataprep.indexers.split import Split
from dataprep.readers.draws import Indexes

try:
    from dataprep.formats import _labelled
except ImportError:
    _labelled = None  # type: ignore[assignment]


class StoredImages:
    """It only vouches for plain, sound records. `Split.read` takes the others, and says what is wrong with them."""

    def __init__(self, split: Split, image_key: str, label_key: str) -> None:
        self._split, self._keys = split, (image_key, label_key)
        self._starts = np.array(split._starts)
        self._shards: dict[int, tuple[bytes, LabelledFrames] | None] = {}

    def read(self, indexes: Indexes, memory: Callable[[int], Array]) -> tuple[Array, Indexes]:
        """Their bytes, and for each the start and size of its image and its stored label, or else zeros."""
        shards = self._starts.searchsorted(indexes, "right") - 1
        places, total, first = list[tuple[bytes, object, int, int, int]](), 0, None
        for shard, number in zip(shards.tolist(), (indexes - self._starts[shards]).tolist(), strict=True):
            if (known := self._shards[shard] if shard in self._shards else self._opened(shard)) is None:
                places.append((b"", (0, 0, 0), 0, 0, -1))
                continue
            path, (_, _, _, file, offsets, crcs) = first = known
            total += (size := offsets[number + 1] - offsets[number])
            places.append((path, file.version, offsets[number], size, crcs[number] if crcs else -1))
        data, found = memory(total), np.zeros((len(places), 3), np.int64)
        if first:
            _labelled.read_records(tuple(places), *first[1][:3], data, found)
        return data, found

    def _opened(self, shard: int) -> tuple[bytes, LabelledFrames] | None:
        with suppress(DamagedRecordError, DataError, OSError):  # The read reports it, at its turn.
            reader = self._split._reader(shard)
            frames = reader.labelled_frames(*self._keys) if _labelled and isinstance(reader, ReadsLabelled) else None
            is_local = frames and isinstance(frames.file.path, Path) and frames.offsets[-1] <= frames.file.size
            self._shards[shard] = (os.fsencode(str(frames.file.path)), frames) if frames and is_local else None
        return self._shards.get(shard)
