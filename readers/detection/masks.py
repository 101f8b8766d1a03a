"""An object's mask, from its PNG."""

import struct
from contextlib import suppress
from typing import Any

import cv2
import imagecodecs
import numpy as np

# The signature, a header chunk for 8-bit gray, its checksum, and the length and name of the chunk after it.
_HEAD = struct.Struct(">16sII5s4xI4s")
_PLAIN = (b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR", b"\x08\0\0\0\0", b"IDAT")
_TAIL_BYTES = 16  # That chunk's checksum, and the end chunk.


def decode_mask(png: bytes, size: tuple[int, ...]) -> Any:
    """H, W, or None. Ours are one chunk of unfiltered rows, which libdeflate unpacks six times as fast as libpng."""
    with suppress(struct.error, imagecodecs.DeflateError, ValueError):
        start, width, height, form, length, name = _HEAD.unpack_from(png)
        if (start, form, name) == _PLAIN and (height, width) == size and len(png) == _HEAD.size + length + _TAIL_BYTES:
            rows = np.empty((height, 1 + width), np.uint8)  # Each starts with its filter's number.
            filled = imagecodecs.deflate_decode(png[_HEAD.size : -_TAIL_BYTES], out=rows.reshape(-1).data)
            if len(filled) == rows.size and not rows[:, 0].any():
                return rows[:, 1:]
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
