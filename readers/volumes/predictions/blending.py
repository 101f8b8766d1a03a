"""Joining the predictions for a volume's windows, with nnU-Net's Gaussian weights.

The windows form a grid, and the Gaussian is a product of one curve per axis. So the sum of all weights is such a
product too, and each window's share of a voxel is known beforehand: no second volume of weights is kept.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.readers.volumes.crops import Volume
from dataprep.readers.volumes.predictions.scratch import Scratch
from dataprep.readers.volumes.predictions.windows import Window
from dataprep.readers.volumes.symmetries import Size

_SIGMAS_PER_SIDE = 8


class _Share(NamedTuple):
    """A window along one axis: its share of each of its voxels, and the span in which no other window has more."""

    weights: Array
    heaviest: slice


class Canvas:
    """One volume's prediction as C, D, H, W. It takes its channels and type from the `first` window."""

    def __init__(self, volume: Volume, size: Size, first: Window, scratch: Scratch) -> None:
        self._scratch = scratch
        self.array = scratch.zeros(
            (len(first.values), *volume.shape), "uint8" if first.has_ids else first.values.dtype.name
        )
        self._shares = [_shares(*axis) for axis in zip(volume.shape, size, volume.origins, strict=True)]

    def add(self, window: Window) -> None:
        (self._add_ids if window.has_ids else self._add_scores)(window.crop.origin, window.values)

    def _add_scores(self, origin: Sequence[int], scores: Array) -> None:
        depth, height, width = (shares[at].weights for shares, at in zip(self._shares, origin, strict=True))
        across = np.outer(height, width)
        sums = self._window(origin, scores.shape[1:])
        for plane, share in enumerate(depth):  # A plane stays in the cache.
            sums[:, plane] += scores[:, plane] * (across * share).astype(sums.dtype)

    def _add_ids(self, origin: Sequence[int], ids: Array) -> None:
        """Ids cannot be averaged, so a voxel is taken from the window that weighs most there."""
        own = tuple(shares[at].heaviest for shares, at in zip(self._shares, origin, strict=True))
        self._make_room(int(ids.min()), int(ids.max()))
        self._window(origin, ids.shape[1:])[0][own] = ids[0][own]

    def _make_room(self, *ids: int) -> None:
        """An argmax gives 64 bits, of which nearly every dataset needs 8."""
        needed = np.result_type(self.array.dtype, *map(np.min_scalar_type, ids))
        if needed != self.array.dtype:
            wider = self._scratch.zeros(self.array.shape, "int64" if needed.kind == "f" else needed.name)
            for plane in range(wider.shape[1]):
                wider.view()[:, plane] = self.array.view()[:, plane]
            self.array = wider

    def _window(self, origin: Sequence[int], extent: Sequence[int]) -> Array:
        return self.array.view()[:, *(slice(at, at + side) for at, side in zip(origin, extent, strict=True))]


def _shares(length: int, side: int, starts: Sequence[int]) -> dict[int, _Share]:
    """By the window's start."""
    curve = np.exp(-0.5 * ((np.arange(min(side, length)) - side // 2) * _SIGMAS_PER_SIDE / side) ** 2)
    totals = np.zeros(length)
    for start in starts:
        totals[start : start + side] += curve
    # Halfway between two centres, but within both windows.
    borders = [0, *(min((a + b) // 2 + side // 2 + 1, a + side) for a, b in pairwise(starts)), length]
    return {
        start: _Share(curve / totals[start : start + side], slice(first - start, last - start))
        for start, (first, last) in zip(starts, pairwise(borders), strict=True)
    }
