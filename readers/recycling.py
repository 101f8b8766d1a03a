"""Memory for batches that is used again. The system clears fresh pages, which takes as long as filling them."""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from dataprep.core.model.arrays import Array
from dataprep.readers.outputs.base import aligned_zeros

_MOST_SPARE = 8
_GLIBC_THRESHOLD_BYTES = 30 << 20


class _Loan:
    """Every view and tensor of the array that NumPy makes of this keeps it alive."""

    def __init__(self, memory: Array) -> None:
        self.__array_interface__, self._memory = memory.__array_interface__, memory


class Recycler:
    """It lends memory again only when nothing refers to its earlier array any more, so a consumer may keep batches."""

    def __init__(self, sizes: int = _MOST_SPARE) -> None:
        """It keeps memory of at most so many different `sizes`."""
        self._spare: dict[int, deque[Array]] = {}
        self._sizes = sizes
        # glibc returns freed memory to the system after each sample, until it has seen a block this large be freed.
        np.empty(_GLIBC_THRESHOLD_BYTES, np.uint8)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size not in self._spare and len(self._spare) >= self._sizes:  # Whole pictures bring ever new sizes.
            self._spare = {}
        spare, memory = self._spare.setdefault(size, deque(maxlen=_MOST_SPARE)), None
        with suppress(IndexError):
            memory = spare.pop()
        loan = _Loan(memory := aligned_zeros((size,), "uint8") if memory is None else memory)
        weakref.finalize(loan, _give_back, weakref.ref(spare), memory).atexit = False
        return np.asarray(loan).view(dtype).reshape(shape)

    def stack(self, parts: list[Array]) -> Array:
        if parts[0].dtype.kind not in "biuf":
            return np.stack(parts)
        return np.stack(parts, out=self.empty((len(parts), *parts[0].shape), np.result_type(*parts)))


def _give_back(spare: "weakref.ref[deque[Array]]", memory: Array) -> None:
    if (alive := spare()) is not None:
        alive.append(memory)
