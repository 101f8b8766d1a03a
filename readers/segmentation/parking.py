"""Arrays that wait for others: in memory up to a limit, and beyond it in temporary files."""

import tempfile
from collections.abc import Hashable
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.core.storage.files import writing_to

MEMORY_BYTES = 128 << 20


class _OnDisk(NamedTuple):
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]


class Parking:
    def __init__(self) -> None:
        self._parked: dict[Hashable, Array | _OnDisk] = {}
        self._room, self._numbers = MEMORY_BYTES, count()
        with writing_to(Path(tempfile.gettempdir())):
            self._folder = tempfile.TemporaryDirectory(prefix="dataprep-")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def put(self, key: Hashable, values: Array) -> None:
        """It keeps a copy, since a view would hold on to a whole batch."""
        if values.nbytes <= self._room:
            self._parked[key], self._room = values.copy(), self._room - values.nbytes
            return
        path = Path(self._folder.name, str(next(self._numbers)))
        with writing_to(path.parent):
            path.write_bytes(np.ascontiguousarray(values).data)
        self._parked[key] = _OnDisk(path, values.shape, values.dtype)

    def take(self, key: Hashable) -> Array | None:
        parked = self._parked.pop(key, None)
        if isinstance(parked, _OnDisk):
            values = np.fromfile(parked.path, parked.dtype).reshape(parked.shape)
            parked.path.unlink()
            return values
        self._room += 0 if parked is None else parked.nbytes
        return parked
