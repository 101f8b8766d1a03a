"""Resizing with antialiasing, in a library that releases the interpreter lock."""

import math

import cv2

from dataprep.core.model.arrays import Array


def resized(pixels: Array, height: int, width: int) -> Array:
    """`pixels` is H, W, C with a type and a channel count that OpenCV takes. It drops an axis of one channel."""
    (y_taps, y_sigma), (x_taps, x_sigma) = _blur_for(pixels.shape[0] / height), _blur_for(pixels.shape[1] / width)
    if max(y_taps, x_taps) > 1:
        pixels = cv2.GaussianBlur(pixels, (x_taps, y_taps), x_sigma, sigmaY=y_sigma, borderType=cv2.BORDER_REFLECT)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def _blur_for(reduction: float) -> tuple[int, float]:
    """The taps and sigma that widen bilinear sampling to the triangle filter that DALI and Pillow use.

    Together they take a third of the time of OpenCV's own antialiasing resize.
    """
    variance = (reduction**2 - 1) / 6
    if variance < 0.01:
        return 1, 1
    if reduction > 2:
        return 2 * math.ceil(reduction) - 1, math.sqrt(variance)
    return 3, math.sqrt(-0.5 / math.log(variance / (2 - 2 * variance)))  # Three taps of exactly that variance.
