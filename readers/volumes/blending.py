"""Joining the predictions for a volume's windows, with nnU-Net's Gaussian weights.

The windows form a grid, and the Gaussian is a product of one curve per axis. So the sum of all weights is such a product
too, and each window's share of a voxel is known beforehand: no second volume of weights is kept.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.readers.volumes.crops import Volume
from dataprep.readers.volumes.scratch import ScratchArray
from dataprep.readers.volumes.symmetries import Size

_SIGMAS_PER_SIDE = 8


class Canvas:
    """One volume's prediction as D, H, W, C."""

    def __init__(self, volume: Volume, size: Size, array: ScratchArray) -> None:
        self.array = array
        self._shares = [_shares(*axis) for axis in zip(volume.shape, size, volume.origins, strict=True)]

    def add_scores(self, origin: Sequence[int], scores: Array) -> None:
        """`scores` is C, D, H, W, without its padding."""
        depth, height, width = (shares[at][0] for shares, at in zip(self._shares, origin, strict=True))
        weights = np.outer(height, width).astype(np.float32)
        for plane, share in enumerate(depth.tolist()):
            weighted = scores[:, plane] * (weights * np.float32(share))
            with self.array.box(_box((origin[0] + plane, *origin[1:]), (1, *weights.shape))) as sums:
                sums[0] += np.moveaxis(weighted, 0, 2)

    def add_ids(self, origin: Sequence[int], ids: Array) -> None:
        """Ids cannot be averaged, so each voxel is taken from the window that weighs most there."""
        best = tuple(shares[at][1] for shares, at in zip(self._shares, origin, strict=True))
        corner = [at + span.start for at, span in zip(origin, best, strict=True)]
        with self.array.box(_box(corner, ids[best].shape)) as own:
            own[..., 0] = ids[best]


def _box(corner: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(at, at + side) for at, side in zip(corner, shape, strict=True))


def _shares(length: int, side: int, starts: Sequence[int]) -> dict[int, tuple[Array, slice]]:
    """By a window's start on one axis: its share of each of its voxels, and the span in which no other has more."""
    curve = np.exp(-0.5 * ((np.arange(min(side, length)) - side // 2) * _SIGMAS_PER_SIDE / side) ** 2)
    totals = np.zeros(length)
    for start in starts:
        totals[start : start + side] += curve
    # Halfway between two centres, but within both windows.
    borders = [0, *(min((a + b) // 2 + side // 2 + 1, a + side) for a, b in pairwise(starts)), length]
    return {
        start: (curve / totals[start : start + side], slice(first - start, last - start))
        for start, (first, last) in zip(starts, pairwise(borders), strict=True)
    }
