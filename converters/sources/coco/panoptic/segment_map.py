"""Which segment each pixel of a panoptic PNG belongs to."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.coco.values import Key, meaning
from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import opened_image
from dataprep.core.model.arrays import Array
from dataprep.core.text import abridged, counted

_LARGEST_ID = 0xFFFFFF


class SegmentMap:
    """A PNG's pixels as runs along its rows. Each run's `owner` is 0, or 1 plus its segment's position."""

    def __init__(self, png: bytes, height: int, width: int, segments: list[Annotation]) -> None:
        with opened_image(png) as image:
            if image.size != (width, height):
                sizes = f"it is {image.width} x {image.height}, and the image is {width} x {height}"
                raise BadItemError("size-mismatch", f"{sizes}; restore the one that was resized")
            ids = np.asarray(image.convert("RGBA")).view("<u4").ravel() & _LARGEST_ID
        starts = np.concatenate(([0], np.flatnonzero(ids[1:] != ids[:-1]) + 1))
        self._shape, self._lengths = (height, width), np.diff(starts, append=len(ids))
        self._numbers = _numbers(segments)
        present, which = np.unique(ids[starts], return_inverse=True)
        areas = dict(zip(present.tolist(), np.bincount(which, self._lengths).astype(int).tolist(), strict=True))
        if unknown := [f"{each} ({counted(n, 'pixels')})" for each, n in areas.items() if each not in self._numbers]:
            raise BadItemError(
                "unknown-segment",
                f"it has ids that segments_info lacks: {abridged(unknown)}; an id is R + 256 G + 65536 B, "
                "so the file must not be resized smoothly or saved as JPEG",
            )
        self._owners = np.array([self._numbers[each] for each in areas])[which]
        self.areas = np.bincount(self._owners, self._lengths, 1 + len(segments))

    def painted(self, values: Array) -> Array:
        pixels: Array = values[self._owners].repeat(self._lengths)
        return pixels.reshape(self._shape)

    def drawn(self, objects: list[Annotation]) -> Iterator[Annotation]:
        owners = np.asfortranarray(self.painted(np.arange(len(self.areas), dtype=np.min_scalar_type(len(self.areas)))))
        for each in objects:
            rle: Any = coco_mask.encode((owners == self._numbers[meaning(each.id)]).view(np.uint8))
            text = msgspec.json.encode({"counts": rle["counts"].decode()})
            yield msgspec.structs.replace(each, segmentation=msgspec.Raw(text))


def _numbers(segments: list[Annotation]) -> dict[Key | None, int]:
    uses = Counter(meaning(each.id) for each in segments)
    if odd := [repr(key) for key, n in uses.items() if n > 1 or not isinstance(key, int) or not 0 < key <= _LARGEST_ID]:
        problem = f"each of its segments needs an id of its own from 1 to {_LARGEST_ID:,}, and these are not: "
        raise BadItemError("bad-segment-id", problem + abridged(odd))
    return {0: 0} | {key: number for number, key in enumerate(uses, 1)}
