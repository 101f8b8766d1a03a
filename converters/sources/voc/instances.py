"""A picture in `SegmentationObject`, where a pixel's index is its object's position in the XML file."""

from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from dataprep.converters.sources.coco.boxes import Box
from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import Pixels, opened_image

_VOID = 255
_MARGIN = 2


def _colour(index: int) -> int:
    """VOC deals an index's bits, lowest first, to red, green and blue, filling each from the top."""
    return sum((index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))


_COLOURS = np.array(sorted(map(_colour, range(256))))
_INDEXES = np.array(sorted(range(256), key=_colour), np.uint8)


class Instances:
    """Raises ValueError for a file that is no such picture of that size."""

    def __init__(self, data: bytes, size: tuple[int, int]) -> None:
        try:
            with opened_image(data) as image:
                if image.size != size:
                    raise BadItemError(
                        "size-mismatch", "it is {} x {}, and the image {} x {}".format(*image.size, *size)
                    )
                pixels = np.asarray(image if image.mode in ("P", "L") else image.convert("RGB"))
        except BadItemError as error:
            raise ValueError(error.detail) from None
        self._indexes = pixels if pixels.ndim == 2 else _from_colours(pixels)

    def beyond(self, count: int) -> list[int]:
        """The indexes that no object of `count` has."""
        used = np.flatnonzero(np.bincount(self._indexes.ravel()))
        return [index for index in used.tolist() if count < index != _VOID]

    def run_lengths(self, index: int, box: Box) -> dict[str, Any] | None:
        """None if the object is not drawn. Raises ValueError if what is drawn is not the object of that `box`."""
        if index >= _VOID or not (mask := self._indexes == index).any():
            return None
        x, y, width, height = map(round, box)
        rows, columns = (
            slice(max(0, at - _MARGIN), max(0, at + side + _MARGIN)) for at, side in ((y, height), (x, width))
        )
        if 2 * np.count_nonzero(mask[rows, columns]) < np.count_nonzero(mask):
            raise ValueError(f"index {index} lies mostly outside the box of object {index}")
        return {"counts": coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()}  # type: ignore[union-attr]


def _from_colours(pixels: Pixels) -> Pixels:
    packed = pixels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    places = _COLOURS.searchsorted(packed).clip(max=255)
    if (_COLOURS[places] != packed).any():
        raise ValueError("it has no palette, and colours that are not VOC's")
    indexes: Pixels = _INDEXES[places]
    return indexes
