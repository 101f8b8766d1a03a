"""An npy file's bytes as an array of numbers."""

import math
import re

import numpy as np

from dataprep.core.model.arrays import Array

_HEADER = re.compile(
    rb"\{'descr': '([<>|][biufc]\d{1,2})', 'fortran_order': (True|False), 'shape': \(([\d, ]{0,400})\),? ?\} *\n"
)


def parsed_npy(data: bytes) -> Array:
    """Raises ValueError for any other content, such as pickled objects.

    `np.load` parses a header with `ast`, which some releases of Python cannot run on threads.
    """
    match = _HEADER.match(data, 10 if data[6:7] == b"\1" else 12) if data.startswith(b"\x93NUMPY") else None
    try:
        dtype = np.dtype(match[1].decode()) if match else None
    except TypeError:
        dtype = None
    if match is None or dtype is None:
        raise ValueError
    shape = tuple(map(int, match[3].replace(b",", b" ").split()))
    if len(data) - match.end() != math.prod(shape) * dtype.itemsize:
        raise ValueError
    flat = np.frombuffer(data, dtype, offset=match.end()).astype(dtype.newbyteorder("="))
    return flat.reshape(shape, order="F" if match[2] == b"True" else "C")
