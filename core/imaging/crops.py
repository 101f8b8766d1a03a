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


def fill(data: Array, jobs: Array, tables: Array, images: Array, channels_first: bool) -> list[int]:
    """Returns the numbers of the images that are left undone. _crops.pyi describes the arguments."""
    done = np.zeros(len(images), bool)
    if IS_COMPILED:
        _crops.fill(data, jobs, tables, images.shape[2], channels_first, images, done)
    return (~done).nonzero()[0].tolist()
