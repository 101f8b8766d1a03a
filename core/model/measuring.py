"""Measuring arrays, with results that do not depend on the CPU: no BLAS, and a fixed order of sums."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep.core.model.statistics import MOST_CLASSES, Measured, Moments

# Reducing rows of many pixels at once is far faster than reducing pixels of a few channels.
_ROW_PIXELS = 512
_BLOCK_VALUES = 1 << 17  # As float64, a block stays in the cache.
_PIECE_VALUES = 1 << 20
_SMALL_VALUES, _LARGEST_TALLY, _SQUARES_FIT = 1 << 15, 256, 1e150


def measure(array: NDArray[Any], count_classes: bool = False, nodata: float | None = None) -> Measured:
    """`array` has its channels last. Values equal to `nodata` are only counted."""
    channels = array.shape[-1]
    pixels = array.reshape(-1, channels)
    if nodata is not None and _may_hold(pixels, nodata):
        kept = [values[values != nodata] for values in pixels.T]
        moments = [measure(each[:, None]).channels[0] + Moments(nodata=len(pixels) - len(each)) for each in kept]
        return Measured(moments, _count_classes(np.concatenate(kept)) if count_classes else None)
    whole = len(pixels) - len(pixels) % _ROW_PIXELS
    total = Measured([Moments()] * channels)
    for rows in (pixels[:whole].reshape(-1, _ROW_PIXELS * channels), pixels[whole:].reshape(1, -1)):
        if rows.size:
            total += Measured(_measure_rows(rows, channels))
    return Measured(total.channels, _count_classes(pixels) if count_classes else None)


def measure_small(array: NDArray[Any], count_classes: bool = False) -> Measured:
    """As `measure` up to rounding, with fewer calls of NumPy: for a few thousand values those are all the cost."""
    if not 0 < array.size <= _SMALL_VALUES:
        return measure(array, count_classes)
    channels = array.reshape(-1, array.shape[-1]).T.astype(np.float64, "C")
    lows, highs = (extreme.reduce(channels, 1).tolist() for extreme in (np.minimum, np.maximum))
    if not all(abs(value) < _SQUARES_FIT for value in (*lows, *highs)):  # NaN fails it too.
        return measure(array, count_classes)
    count = channels.shape[1]
    means = np.add.reduce(channels, 1) / count
    channels -= means[:, None]
    spreads = np.add.reduce(np.square(channels, out=channels), 1)
    moments = [Moments(count, *each) for each in zip(means.tolist(), spreads.tolist(), lows, highs, strict=True)]
    if count_classes and 0 <= min(lows) <= max(highs) < _LARGEST_TALLY:
        counts = np.bincount(array.ravel().astype(np.intp)).tolist()
        return Measured(moments, {value: count for value, count in enumerate(counts) if count})
    return Measured(moments, _count_classes(array) if count_classes else None)


def _may_hold(pixels: NDArray[Any], value: float) -> bool:
    """The bounds cost far less than comparing bytes with a float."""
    is_out_of_range = pixels.dtype.kind != "f" and pixels.size and not pixels.min() <= value <= pixels.max()
    return not is_out_of_range and bool((pixels == value).any())


def _measure_rows(rows: NDArray[Any], channels: int) -> list[Moments]:
    lows = rows.min(0).reshape(-1, channels).min(0).astype(np.float64)
    highs = rows.max(0).reshape(-1, channels).max(0).astype(np.float64)
    if not np.isfinite([lows, highs]).all():
        return [_measure_finite(values) for values in rows.reshape(-1, channels).T]
    # Bytes are summed exactly. Others are shifted first, lest a large mean cancel the spread.
    exact = rows.dtype == np.uint8
    shift = np.zeros(channels) if exact else rows[0, :channels].astype(np.float64)
    row_shift = np.tile(shift, rows.shape[1] // channels)
    sums, step = np.zeros((2, rows.shape[1])), min(max(1, _BLOCK_VALUES // rows.shape[1]), 1 << 15)
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            block = block.astype(np.uint32) if exact else block - row_shift
            sums[0] += block.sum(0, block.dtype)
            sums[1] += np.square(block, out=block).sum(0, block.dtype)
        count = rows.size // channels
        first, second = sums.reshape(2, -1, channels).sum(1)
        means, spreads = shift + first / count, np.maximum(0, second - first * first / count)
    return [Moments(count, *map(float, values)) for values in zip(means, spreads, lows, highs, strict=True)]  # type: ignore[arg-type]


def _measure_finite(values: NDArray[Any]) -> Moments:
    finite = values[np.isfinite(values)]
    moments = measure(finite[:, None]).channels[0] if finite.size else Moments()
    return moments + Moments(non_finite=values.size - finite.size)


def _count_classes(pixels: NDArray[Any]) -> dict[int, int] | None:
    if not pixels.size:
        return {}
    low, high = int(pixels.min()), int(pixels.max())
    if high - low < 8:
        counts = {value: int(np.count_nonzero(pixels == value)) for value in range(low, high + 1)}
        return {value: count for value, count in counts.items() if count}
    return count_values(pixels, MOST_CLASSES)


def count_values(array: NDArray[Any], most: int) -> dict[Any, int] | None:
    """How often each value occurs, in rising order. None if there are more than `most`."""
    counts = Counter[Any]()
    for values, which, lengths in runs_of(array):
        numbers = (math.nan if math.isnan(value) else value for value in values.tolist())  # One object is one key.
        counts.update(dict(zip(numbers, np.bincount(which, lengths).astype(np.int64).tolist(), strict=True)))
        if len(counts) > most:
            return None
    return dict(sorted(counts.items()))


def runs_of(array: NDArray[Any]) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
    """For each piece of a flattened mask: its distinct values, which of them each run has, and the runs' lengths.

    Masks have long runs, so this is several times as fast as counting or looking up each pixel.
    """
    flat = array.reshape(-1)
    for start in range(0, len(flat), _PIECE_VALUES):
        piece = flat[start : start + _PIECE_VALUES]
        starts = np.flatnonzero(np.concatenate([[True], piece[1:] != piece[:-1]]))
        heads = piece[starts]
        if heads.dtype in (np.uint8, np.uint16):  # Sorting is slow where runs are short.
            present = np.bincount(heads) > 0
            values, which = np.flatnonzero(present), (np.cumsum(present) - 1)[heads]
        else:
            values, which = np.unique(heads, return_inverse=True)
        yield values, which, np.diff(starts, append=len(piece))
