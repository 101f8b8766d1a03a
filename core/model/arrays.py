"""NumPy's arrays as bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep.core.hashing import Hasher

Array = NDArray[Any]  # Of a type that the data decides.
DType = str | type | np.dtype[Any]


def bytes_of(array: Array) -> memoryview:
    """A contiguous array's memory, without a copy."""
    return array.reshape(-1).view(np.uint8).data


def array_hash(array: Array) -> bytes | None:
    """Of an image or a volume with its channels last. None if it is all one colour, as blank ones may repeat."""
    hasher, blank = Hasher(), True
    for plane in array if array.ndim > 3 else [array]:  # A volume may be larger than memory.
        hasher.update(bytes_of(np.ascontiguousarray(plane)))
        blank = blank and bool((plane == array[(0,) * (array.ndim - 1)]).all())
    return None if blank else hasher.digest()
