"""Arrays of zeros that may be larger than memory."""

import math
import os
import weakref
from itertools import count
from pathlib import Path

import numpy as np

from dataprep.core.model.arrays import Array

MOST_BYTES_IN_MEMORY = 256 << 20


class ScratchArray:
    """Its file, if it has one, goes with it."""

    def __init__(self, shape: tuple[int, ...], dtype: str, path: Path | None) -> None:
        self.shape, self.dtype, self._path = shape, dtype, path
        self._array = None if path else np.zeros(shape, dtype)
        if path:
            weakref.finalize(self, path.unlink, missing_ok=True)
            _reserve(path, math.prod(shape) * np.dtype(dtype).itemsize)

    @property
    def bytes_in_memory(self) -> int:
        return 0 if self._array is None else self._array.nbytes

    def view(self) -> Array:
        """Ask again for each piece of work: the pages that it touches count as the process's until it is dropped."""
        if self._array is not None:
            return self._array
        assert self._path
        return np.asarray(np.memmap(self._path, self.dtype, "r+", shape=self.shape))


class Scratch:
    """Arrays are in memory while all of them together fit the budget, and otherwise files in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._numbers = folder, count()
        self._arrays = weakref.WeakSet[ScratchArray]()

    def zeros(self, shape: tuple[int, ...], dtype: str) -> ScratchArray:
        held = sum(array.bytes_in_memory for array in self._arrays)
        if held + math.prod(shape) * np.dtype(dtype).itemsize > MOST_BYTES_IN_MEMORY:
            return ScratchArray(shape, dtype, self.folder / f"{next(self._numbers)}.raw")
        self._arrays.add(array := ScratchArray(shape, dtype, None))
        return array


def _reserve(path: Path, size: int) -> None:
    """A full disk must be an error now. Met through a map, it would kill the process."""
    with path.open("xb") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.writelines(bytes(min(1 << 20, size - at)) for at in range(0, size, 1 << 20))
