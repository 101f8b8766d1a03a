"""Cubic spline interpolation, with edges repeated, as a banded matrix product along each axis.

Values are whole numbers of at most 26 bits and weights are multiples of 2 ** -24, so every product and every partial
sum is exact in float64. The result is thus the same whatever order BLAS adds in: on any CPU, with any number of
threads, and in any tile.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dataprep.core.imaging.regridding import Axis
from dataprep.core.model.arrays import Array

_VALUE_BITS = 26  # Overshoot adds 2 bits over three axes, and the weights 24.
_WEIGHT_STEPS = 2.0**24
_REACH = 13  # Voxels farther away weigh less than half a step.
_POLE = math.sqrt(3) - 2
_BAND_ROWS = 16  # More would multiply mostly zeros, and fewer keep BLAS from its speed.


def unit_for(peak: float) -> float:
    """The power of two in which values up to `peak` are counted."""
    return math.ldexp(1, max(math.frexp(peak)[1], -900) - _VALUE_BITS)


class Weights(NamedTuple):
    """`span` is the old voxels that are needed. Each band has its new voxels, its part of the span, and a matrix."""

    span: slice
    bands: list[tuple[slice, slice, Array]]


@lru_cache(256)
def weights_for(axis: Axis, start: int, stop: int) -> Weights:
    before, steps = axis.places(slice(start, stop))
    taps = np.arange(1 - _REACH, _REACH + 1)
    weights = np.rint(_cardinal_spline(steps / (2 * axis.new), taps) * _WEIGHT_STEPS)
    weights[:, _REACH - 1] += _WEIGHT_STEPS - weights.sum(1)  # So that even areas stay exactly even.
    sources = (before[:, None] + taps).clip(0, axis.old - 1)
    first, bands = int(sources.min()), []
    for row in range(0, stop - start, _BAND_ROWS):
        own = sources[rows := slice(row, row + _BAND_ROWS)]
        matrix = np.zeros((len(own), own.max() - own.min() + 1))
        np.add.at(matrix, (np.arange(len(own))[:, None], own - own.min()), weights[rows] / _WEIGHT_STEPS)
        bands.append((rows, slice(own.min() - first, own.max() + 1 - first), matrix))
    return Weights(slice(first, int(sources.max()) + 1), bands)


def _cardinal_spline(fractions: Array, taps: Array) -> Array:
    """What the voxel at each tap adds to a place that lies a fraction past tap 0.

    A voxel adds sqrt(3) * pole ** n to the coefficient n voxels away, and four B-splines weigh the coefficients.
    """
    t, u = fractions[:, None], 1 - fractions[:, None]
    b_splines = (u * u * u, 4 - 6 * t * t + 3 * t * t * t, 4 - 6 * u * u + 3 * u * u * u, t * t * t)
    powers = np.cumprod([math.sqrt(3) / 6, *[_POLE] * (_REACH + 2)])
    shares = [weight * powers[abs(taps - knot).astype(int)] for knot, weight in enumerate(b_splines, -1)]
    return np.asarray(np.sum(shares, 0))


def interpolate(values: Array, number: int, weights: Weights) -> Array:
    """Along the axis of that number. `values` are contiguous float64 whole numbers, and so is the result."""
    shape = list(values.shape)
    shape[number] = sum(len(matrix) for _, _, matrix in weights.bands)
    result = np.empty(shape)
    old, new = (each.reshape(math.prod(shape[:number]), each.shape[number], -1) for each in (values, result))
    for rows, columns, matrix in weights.bands:
        if old.shape[2] == 1:
            np.matmul(old[:, columns, 0], matrix.T, out=new[:, rows, 0])
        else:
            np.matmul(matrix, old[:, columns], out=new[:, rows])
    return np.rint(result, out=result)
