"""The zeros that non-zero voxels enclose. nnU-Net counts them as part of the body when it normalises within a mask.

Voxels are held as runs along W, so memory follows the body's surface and not its volume.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dataprep.core import limits
from dataprep.core.imaging.regridding import Box
from dataprep.core.model.arrays import Array


class Runs(NamedTuple):
    """Rising positions in a flattened volume of `shape`. No run leaves its row."""

    shape: Sequence[int]
    starts: Array
    stops: Array

    @property
    def voxels(self) -> int:
        return int((self.stops - self.starts).sum())

    def painted(self, mask: Array, box: Box) -> Array:
        """`mask` covers the box, and is changed in place."""
        _, height, width = self.shape
        own = slice(*np.searchsorted(self.starts, [box[0].start * height * width, box[0].stop * height * width]))
        planes, rows, firsts = np.unravel_index(self.starts[own], self.shape)
        lasts = firsts + self.stops[own] - self.starts[own]
        firsts, lasts = (each.clip(box[2].start, box[2].stop) for each in (firsts, lasts))
        run, columns = _expanded(firsts, np.where((box[1].start <= rows) & (rows < box[1].stop), lasts, firsts))
        mask[planes[run] - box[0].start, rows[run] - box[1].start, columns - box[2].start] = True
        return mask


def holes_in(read_mask: Callable[[Box], Array], shape: Sequence[int], tiles: Iterable[Box]) -> Runs | None:
    """The tiles must cover all of the mask. There is no answer for one that is too ragged."""
    if (body := _runs_of(read_mask, shape, tiles)) is None:
        return None
    _, height, width = shape
    rows = body.starts // width
    is_gap = (rows[1:] == rows[:-1]) & (body.stops[:-1] < body.starts[1:])
    starts, stops, gap_rows = body.stops[:-1][is_gap], body.starts[1:][is_gap], rows[1:][is_gap]

    # A gap is open where it reaches past the first or the last run of a row beside it.
    is_open, rows = np.isin(gap_rows % height, (0, height - 1)), np.append(rows, -height - 1)
    for step in (1, -1, height, -height):
        is_open |= rows[np.searchsorted(body.starts, starts + step * width, "right") - 1] != gap_rows + step
        is_open |= rows[np.searchsorted(body.stops, stops + step * width)] != gap_rows + step
    roots = np.append(0, np.where(is_open, 0, np.arange(1, len(starts) + 1)))  # Node 0 is the outside.
    for shift in (width, height * width):
        touching = _expanded(np.searchsorted(stops, starts + shift, "right"), np.searchsorted(starts, stops + shift))
        roots = _joined(roots, touching[0] + 1, touching[1] + 1)
    return Runs(shape, starts[roots[1:] > 0], stops[roots[1:] > 0])


def _runs_of(read_mask: Callable[[Box], Array], shape: Sequence[int], tiles: Iterable[Box]) -> Runs | None:
    bounds, count = [], 0
    for tile in tiles:
        planes, rows, columns = np.nonzero(np.diff(read_mask(tile), prepend=False, append=False))
        if (count := count + len(planes) // 2) > limits.MAX_MASK_RUNS:
            return None
        bounds.append(((planes + tile[0].start) * shape[1] + rows + tile[1].start) * shape[2] + columns + tile[2].start)
    joined = np.concatenate(bounds)
    return Runs(shape, np.sort(joined[::2]), np.sort(joined[1::2]))


def _expanded(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Every number of these ranges, after the position of its range."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (stops - np.cumsum(lengths))[owners]


def _joined(roots: Array, first: Array, second: Array) -> Array:
    """The lowest node that each is connected to, once these pairs are linked too."""
    while (differs := roots[first] != roots[second]).any():
        first, second = roots[first[differs]], roots[second[differs]]
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(above := roots[roots], roots):
            roots = above
    return roots
