"""Cropping a run of JPEGs into their batch in C. libjpeg-turbo and OpenCV do the others, to the same bits."""

import numpy as np

from dataprep.core.model.arrays import Array

try:
    from dataprep.core.imaging import _crops
except ImportError:
    IS_COMPILED = False
else:
    IS_COMPILED = True


def plain_sizes(data: Array, spans: Array) -> Array:
    """The height and width of each JPEG in `data` that plainly needs no repair, and zeros for the others."""
    sizes = np.zeros_like(spans)
    _crops.measure(data, spans, sizes)
    return sizes


def drawn_windows(recipe: tuple[object, ...], key: int, indexes: Array, sizes: Array) -> tuple[Array, Array]:
    windows, flips = np.empty((len(sizes), 4), np.int64), np.empty(len(sizes), bool)
    _crops.draw(
        recipe, key, np.ascontiguousarray(indexes, np.int64), np.ascontiguousarray(sizes, np.int64), windows, flips
    )
    return windows, flips


def fill(data: Array, jobs: Array, tables: Array, images: Array, channels_first: bool) -> list[int]:
    """Returns the numbers of the images that are left undone. _crops.pyi describes the arguments."""
    done = np.zeros(len(images), bool)
    if IS_COMPILED:
        _crops.fill(data, jobs, tables, images.shape[2], channels_first, images, done)
    return (~done).nonzero()[0].tolist()
