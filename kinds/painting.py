"""Pixels for the preview's cards."""

import colorsys
from collections.abc import Iterable

import numpy as np
from PIL import Image

from dataprep.core.imaging.pixels import Pixels
from dataprep.core.model.arrays import Array

_SIDE = 480


def colour_of(label: int) -> tuple[int, int, int]:
    """Steps of the golden angle keep neighbouring labels apart. All are light enough for black text."""
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb((0.58 + label * 0.381966) % 1, 0.68, 0.8))
    return red, green, blue


def shrunk(pixels: Pixels) -> Pixels:
    image = Image.fromarray(np.ascontiguousarray(pixels))
    image.thumbnail((_SIDE, _SIDE))
    return np.asarray(image)


def tinted(pixels: Pixels, inside: Array, colour: tuple[int, int, int]) -> Pixels:
    result = pixels.copy()
    result[inside] = 0.5 * pixels[inside] + 0.5 * np.array(colour)
    return result


def painted(pixels: Pixels, mask: Array, labels: Iterable[int]) -> Pixels:
    """Each of the `labels` tints its part of the picture. The mask may be larger."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(pixels.shape, mask.shape, strict=False)
    )
    fitted = mask[np.ix_(rows, columns)]
    for label in labels:
        pixels = tinted(pixels, fitted == label, colour_of(label))
    return pixels


def stretched(values: Array) -> Pixels:
    """From the 1st to the 99th percentile, so that a few extreme values do not blacken the rest."""
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = np.percentile(finite, [1, 99]) if finite.size else (0, 0)
    scaled = (np.nan_to_num(values.astype(np.float64), nan=low, posinf=high, neginf=low) - low) / ((high - low) or 1)
    stretched: Pixels = (255 * scaled.clip(0, 1)).astype(np.uint8)
    return stretched


def fitted_mask(mask: Image.Image, pixels: Pixels) -> Array:
    return np.asarray(mask.resize(pixels.shape[1::-1], Image.Resampling.NEAREST)) > 0
