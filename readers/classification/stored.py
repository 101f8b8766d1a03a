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
        # For each record its shard's number from 1, its offset, its size, and its CRC or -1. Zeros until needed.
        self._places = np.zeros((len(split), 4), np.int64)
        self._files: list[tuple[bytes, object] | None] = [None] * len(split.shards)
        self._frames: dict[int, LabelledFrames] = {}
        self._layout: tuple[int, bytes, bytes] | None = None  # The same in every shard.

    def read(self, indexes: Indexes, memory: Callable[[int], Array]) -> tuple[Array, Indexes]:
        """Their bytes, and for each the start and size of its image and its stored label, or else zeros."""
        if not (places := self._places.take(indexes, 0))[:, 0].all():
            for shard in {self._split.find(index)[0] for index in indexes[places[:, 0] == 0].tolist()}:
                self._open(shard)
            places = self._places.take(indexes, 0)
        data, found = memory(int(places[:, 2].sum())), np.zeros((len(places), 3), np.int64)
        if self._layout:
            _labelled.read_records(self._files, places, *self._layout, data, found)
        return data, found

    def renew(self, index: int) -> None:
        """After Python has read a record, its file may have a new version with the same bytes."""
        if frames := self._frames.get(shard := self._split.find(index)[0]):
            self._files[shard] = os.fsencode(str(frames.file.path)), frames.file.version

    def _open(self, shard: int) -> None:
        start, end = self._split._starts[shard : shard + 2]
        with suppress(DamagedRecordError, DataError, OSError):  # The read reports it, at its turn.
            reader, places = self._split._reader(shard), np.zeros((end - start, 3), np.int64)
            frames = reader.labelled_frames(*self._keys) if _labelled and isinstance(reader, ReadsLabelled) else None
            if frames and isinstance(frames.file.path, Path) and frames.offsets[-1] <= frames.file.size:
                places[:, 0], places[:, 1] = frames.offsets[:-1], np.diff(frames.offsets)
                places[:, 2], self._frames[shard] = frames.crcs or -1, frames
                self._layout = frames[:3]
                self.renew(start)
                self._places[start:end, 1:] = places
            self._places[start:end, 0] = shard + 1  # Last, since other threads then use the rows.
