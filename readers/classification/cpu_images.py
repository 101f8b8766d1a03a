"""One image's way from JPEG to a batch, in libraries that release the interpreter lock."""

from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.imaging.jpeg import CHROMA_MARGIN, cut_below, read_header
from dataprep.core.imaging.pixels import Pixels
from dataprep.readers.classification.recipes import Recipe
from dataprep.readers.recycling import Recycler
from dataprep.readers.resizing import resized


def decode_whole(image: bytes | Pixels) -> Pixels:
    return decode_strictly(image)[0] if isinstance(image, bytes) else image.copy()


def decode_window(image: bytes | Pixels, window: list[int], size: int) -> Pixels:
    """The window, resized with antialiasing."""
    top, left, height, width = window
    pixels, scale = _decode_enough(image, top + height, min(height, width) // size)
    rows, columns = (
        slice(first := min(round(start * scale), side - 1), max(first + 1, round((start + length) * scale)))
        for start, length, side in ((top, height, len(pixels)), (left, width, pixels.shape[1]))
    )
    return resized(pixels[rows, columns], size, size)


def _decode_enough(image: bytes | Pixels, bottom: int, reduction: int) -> tuple[Any, float]:
    """Down to the row `bottom` only, and at a half, quarter or eighth if the window is that much too large."""
    if not isinstance(image, bytes) or (header := read_header(image)) is None:
        return image, 1
    factor = next(each for each in (8, 4, 2, 1) if each <= max(1, reduction))
    data, height = cut_below(image, header, bottom + CHROMA_MARGIN * factor)
    least = {"min_height": -(-height // factor), "min_width": -(-header.width // factor)} if factor > 1 else {}
    try:
        # Not strict: the rows that were cut off are left over.
        pixels = simplejpeg.decode_jpeg(data, "RGB", strict=False, **least)
    except ValueError:
        return decode_whole(image), 1
    # libjpeg-turbo takes the fewest eighths that are enough, and rounds each side up.
    fits = (each for each in range(1, 9) if pixels.shape[:2] == (-(-height * each // 8), -(-header.width * each // 8)))
    return pixels, next(fits, 8) / 8 if least else 1


class Normaliser:
    """Writes 8-bit pixels into a batch. With only 256 values per channel, a table does the arithmetic."""

    def __init__(self, recipe: Recipe, dtype: str, layout: str) -> None:
        self._dtype, self.channels_first = dtype, layout == "NCHW"
        table = ((np.arange(256)[:, None] - recipe.mean) / recipe.std).astype(np.float32)
        self._table = None if dtype == "uint8" else _as_opencv(table.astype(dtype))[:, None]
        unchanged = np.arange(256, dtype=np.uint8)
        self.tables = np.stack([unchanged if self._table is None else self._table[:, 0, c] for c in range(3)])
        self._recycler = Recycler()

    def empty_batch(self, count: int, height: int, width: int) -> NDArray[Any]:
        shape = (count, 3, height, width) if self.channels_first else (count, height, width, 3)
        return self._recycler.empty(shape, self._dtype)

    def write(self, pixels: Pixels, flip: bool, slot: NDArray[Any]) -> None:
        image: Any = cv2.flip(pixels, 1) if flip else np.ascontiguousarray(pixels)
        if self._table is None:
            slot[...] = image.transpose(2, 0, 1) if self.channels_first else image
        elif self.channels_first:
            for plane, table, target in zip(cv2.split(image), self.tables, _as_opencv(slot), strict=True):
                cv2.LUT(plane, table, target)
        else:
            cv2.LUT(image, self._table, _as_opencv(slot))


def _as_opencv(array: NDArray[Any]) -> NDArray[Any]:
    """A table look-up only moves bits, and not every OpenCV knows float16."""
    return array.view(np.uint16) if array.dtype == np.float16 else array
