"""Reading a box out of an array that lies uncompressed in a file.

Not through a memory map: its pages count as the process's memory, and a slab across the file's order
touches all of them.
"""

import math
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

_MOST_PER_READ = 32 << 20
_CHEAP_READ = 32 << 10
_MOST_WASTE = 8


def read_box(
    file: BinaryIO, offset: int, shape: Sequence[int], dtype: np.dtype[np.generic], box: Sequence[slice]
) -> NDArray[np.generic]:
    """`shape` and `box` are in the file's own order, slowest axis first."""
    if all(part.stop - part.start == side for part, side in zip(box[1:], shape[1:], strict=True)):
        return _read_planes(file, offset, shape, dtype, box[0])
    strides = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    result = np.empty([part.stop - part.start for part in box], dtype)
    offset += sum(part.start * stride for part, stride in zip(box, strides, strict=True))

    def span(axis: int) -> int:
        """Bytes from the first value to the last, over the axes from `axis` on."""
        return dtype.itemsize + sum((n - 1) * step for n, step in zip(result.shape[axis:], strides[axis:], strict=True))

    def is_worth_one_read(axis: int) -> bool:
        wanted = math.prod(result.shape[axis:]) * dtype.itemsize
        return span(axis) == wanted or span(axis) <= min(_MOST_PER_READ, max(_CHEAP_READ, _MOST_WASTE * wanted))

    outer = next(filter(is_worth_one_read, range(len(shape))))
    buffer = np.empty(span(outer), np.uint8)
    view = np.ndarray(result.shape[outer:], dtype, buffer, 0, strides[outer:])
    for index in np.ndindex(result.shape[:outer]):
        _fill(buffer, file, offset + sum(position * stride for position, stride in zip(index, strides, strict=False)))
        result[index] = view
    return result


def _read_planes(
    file: BinaryIO, offset: int, shape: Sequence[int], dtype: np.dtype[np.generic], planes: slice
) -> NDArray[np.generic]:
    """They are one stretch of the file, so they need no planning and no copy."""
    plane_bytes = math.prod(shape[1:]) * dtype.itemsize
    buffer = np.empty((planes.stop - planes.start) * plane_bytes, np.uint8)
    _fill(buffer, file, offset + planes.start * plane_bytes)
    return np.ndarray((planes.stop - planes.start, *shape[1:]), dtype, buffer)


def _fill(buffer: NDArray[np.uint8], file: BinaryIO, position: int) -> None:
    file.seek(position)
    if file.readinto(buffer.data) != len(buffer):  # type: ignore[attr-defined]
        raise EOFError("the file ends before its values do")
