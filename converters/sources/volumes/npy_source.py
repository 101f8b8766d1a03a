"""The header of any .npy file. NumPy reads it with `ast`, which fails at random while another thread uses that."""

import re
from functools import lru_cache
from typing import IO

import numpy as np

_LONGEST_HEADER = 1 << 20
_PLAIN_TYPE = re.compile(r"""['"]descr['"]\s*:\s*(?:u?['"]([<>|=]?[\w?]+(?:\[\w+\])?)['"]|\[)""")
_ORDER = re.compile(r"""['"]fortran_order['"]\s*:\s*(True|False)\b""")
_SHAPE = re.compile(r"""['"]shape['"]\s*:\s*\(\s*((?:\d+L?\s*,\s*)*(?:\d+L?\s*)?)\)""")


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    """The shape, whether the order is Fortran's, and the type: an empty one for records with fields."""
    major, _ = np.lib.format.read_magic(file)
    length = int.from_bytes(file.read(2 if major == 1 else 4), "little")
    return _parsed(file.read(min(length, _LONGEST_HEADER)).decode("latin-1"), length, major)


@lru_cache(16)  # Many small files share one.
def _parsed(text: str, length: int, major: int) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    descr, order, shape = (pattern.search(text) for pattern in (_PLAIN_TYPE, _ORDER, _SHAPE))
    is_whole = len(text) == length and text.lstrip().startswith("{") and text.rstrip().endswith("}")
    if not (descr and order and shape and is_whole and major in (1, 2, 3)):
        raise ValueError("its header is not that of an npy file")
    return tuple(map(int, re.findall(r"\d+", shape[1]))), order[1] == "True", np.dtype(descr[1] or "V")
