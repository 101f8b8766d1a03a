"""Two grids that fill the same space, and any box of the new one from the old one's voxels.

A voxel's value never depends on the box that it is asked for with, so volumes of any size are done in tiles.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from dataprep.core.model.arrays import Array

Value = TypeVar("Value")
Box = Sequence[slice]
Read = Callable[[Box], Array]  # Takes slices of D, H, W and C, and gives those voxels in that order.

ANISOTROPY = 3  # nnU-Net's threshold
TILE_EDGE = 128


def coarse_axis(old_spacing: Sequence[float], new_spacing: Sequence[float]) -> int | None:
    """The axis across thick slices, along which nnU-Net does not interpolate."""
    for spacing in (list(old_spacing), list(new_spacing)):
        if max(spacing) / min(spacing) > ANISOTROPY:
            # Equal sizes of an oblique scan differ by their rounding in the header.
            coarsest = [axis for axis, size in enumerate(spacing) if math.isclose(size, max(spacing), rel_tol=1e-6)]
            return coarsest[0] if len(coarsest) == 1 else None
    return None


class Axis(NamedTuple):
    """`old` voxels become `new` ones, with the outer edges of the first and the last in the same place."""

    old: int
    new: int
    is_coarse: bool = False

    @property
    def interpolates(self) -> bool:
        return self.old != self.new and not self.is_coarse

    def nearest(self, part: slice) -> Array:
        """Computed as nnU-Net does, so that a voxel halfway between two takes the same one."""
        places = self.old / self.new * (np.arange(part.start, part.stop) + 0.5) - 0.5
        return np.floor(places + 0.5).astype(np.intp).clip(0, self.old - 1)

    def places(self, part: slice) -> tuple[Array, Array]:
        """The old voxel before each new one, perhaps -1, and the distance from there in steps of 1 / (2 * new)."""
        return np.divmod((2 * np.arange(part.start, part.stop) + 1) * self.old - self.new, 2 * self.new)

    def neighbours(self, part: slice) -> tuple[Array, Array]:
        """The two old voxels around each new one and their weights, each as 2 x N. The weights are whole numbers."""
        if not self.interpolates:
            nearest = self.nearest(part)
            return np.stack([nearest, nearest]), np.repeat([[1.0], [0.0]], len(nearest), 1)
        before, steps = self.places(part)
        return np.stack([before, before + 1]).clip(0, self.old - 1), np.stack([2.0 * self.new - steps, steps])


def axes_between(old: Sequence[int], new: Sequence[int], coarse: int | None) -> list[Axis]:
    return [Axis(old[axis], new[axis], axis == coarse) for axis in range(3)]


def tiles_of(box: Box, edges: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Tiles of about equal size, with at most these edges."""

    def cuts(part: slice, edge: int) -> Iterator[slice]:
        length = part.stop - part.start
        count = -(-length // edge)
        return itertools.starmap(
            slice, itertools.pairwise(part.start + length * number // count for number in range(count + 1))
        )

    return itertools.product(*itertools.starmap(cuts, zip(box, edges, strict=True)))


def in_tiles(make: Read, axes: Sequence[Axis], box: Box, channels: int, dtype: np.dtype[np.generic]) -> Array:
    """The box, put together from tiles of `channels` channels that are small on both grids."""
    edge = TILE_EDGE if channels <= 4 else int(TILE_EDGE * (4 / channels) ** (1 / 3))
    edges = [max(1, min(edge, edge * axis.new // axis.old)) for axis in axes]
    result = np.empty([part.stop - part.start for part in box], dtype)
    for tile in tiles_of(box, [*edges, channels]) if result.size else ():
        within = (slice(own.start - part.start, own.stop - part.start) for own, part in zip(tile, box, strict=True))
        result[tuple(within)] = make(tile)
    return result


def span_of(indices: Array) -> slice:
    return slice(int(indices.min()), int(indices.max()) + 1)


def blended(read: Read, axes: Sequence[Axis], tile: Box) -> Array:
    """Linear interpolation, as float32."""
    around = [axis.neighbours(part) for axis, part in zip(axes, tile, strict=False)]
    values = read([*(span_of(indices) for indices, _ in around), tile[3]]).astype(np.float32, copy=False)
    for number, (axis, (indices, weights)) in enumerate(zip(axes, around, strict=True)):
        first, second = indices - indices.min()
        if axis.interpolates:
            shares = (weights / (2 * axis.new)).astype(np.float32).reshape(2, -1, *[1] * (3 - number))
            second = np.where(weights[1], second, first)
            # A score of minus infinity stays one only where no weight is 0.
            shares[:, weights[1] == 0] = 0.5
            values = values.take(first, number) * shares[0] + values.take(second, number) * shares[1]
        elif axis.old != axis.new:
            values = values.take(first, number)
    return values


def voted(read: Read, axes: Sequence[Axis], tile: Box) -> Array:
    """The label with the most weight among each voxel's eight neighbours, so never a value that is not there.

    That is linear interpolation of each label's indicator. A tie goes to the nearest voxel if its label is among
    the tied ones, and else to the lowest. A voxel's channels together are one label.
    """
    around = [axis.neighbours(part) for axis, part in zip(axes, tile, strict=False)]
    spans = [span_of(indices) for indices, _ in around]
    values = read([*spans, tile[3]])
    if (values == values[0, 0, 0]).all():
        return np.broadcast_to(values[0, 0, 0], [part.stop - part.start for part in tile])
    values = np.ascontiguousarray(values)
    labels = values[..., 0] if values.shape[3] == 1 else values.view(f"V{values[0, 0, 0].nbytes}")[..., 0]
    pairs = [indices - span.start for (indices, _), span in zip(around, spans, strict=True)]
    result = labels
    for number, (axis, span) in enumerate(zip(axes, spans, strict=True)):
        result = result.take(axis.nearest(tile[number]) - span.start, number)
    if any(axis.interpolates for axis in axes):
        borders = np.flatnonzero(_borders(labels, axes, pairs))
        for start in range(0, len(borders), 1 << 15):
            at = np.unravel_index(borders[start : start + (1 << 15)], result.shape)
            result[at] = _winners(labels, result[at], pairs, [weights for _, weights in around], at)
    return result[..., None].view(values.dtype)


def _borders(labels: Array, axes: Sequence[Axis], pairs: list[Array]) -> Array:
    """Which new voxels may have neighbours that differ."""
    mixed = np.zeros(labels.shape, bool)
    for number in (number for number, axis in enumerate(axes) if axis.interpolates):
        here, ahead = ((*[slice(None)] * number, part) for part in (slice(-1), slice(1, None)))
        mixed[here] |= mixed[ahead] | (labels[here] != labels[ahead])
    for number, (first, _) in enumerate(pairs):
        mixed = mixed.take(first, number)
    return mixed


def _winners(labels: Array, nearest: Array, pairs: list[Array], weights: list[Array], at: tuple[Array, ...]) -> Array:
    def by_corner(per_axis: list[Array]) -> list[Array]:
        return [
            each[:, at[axis]].reshape(*(2 if own == axis else 1 for own in range(3)), -1)
            for axis, each in enumerate(per_axis)
        ]

    corners, shares = labels[tuple(by_corner(pairs))].reshape(8, -1), np.reshape(math.prod(by_corner(weights)), (8, -1))
    support = (shares * (corners == nearest)).sum(0)
    unsure = np.flatnonzero(2 * support < shares.sum(0))
    corners, shares = corners[:, unsure], shares[:, unsure]
    ranked = np.sort(corners, 0)
    scores = np.stack([(shares * (corners == label)).sum(0) for label in ranked])
    best = ranked[scores.argmax(0), np.arange(len(unsure))]
    nearest[unsure] = np.where(scores.max(0) > support[unsure], best, nearest[unsure])
    return nearest


class Turn(NamedTuple):
    """Axis k of the turned array is axis `order[k]` of the other, reversed if `flips[k]`."""

    order: Sequence[int] = (0, 1, 2)
    flips: Sequence[bool] = (False, False, False)

    def of(self, per_axis: Sequence[Value]) -> list[Value]:
        return [per_axis[axis] for axis in self.order]

    def inverse(self) -> "Turn":
        order = [list(self.order).index(axis) for axis in range(3)]
        return Turn(order, [self.flips[axis] for axis in order])

    def reader(self, read: Read, shape: Sequence[int]) -> Read:
        """Reads the turned array. `read` and `shape` are the other's."""
        back = self.inverse().order

        def read_turned(box: Box) -> Array:
            parts = [
                slice(side - part.stop, side - part.start) if flip else part
                for part, side, flip in zip(box, self.of(shape), self.flips, strict=False)
            ]
            values = read([*(parts[axis] for axis in back), box[3]]).transpose(*self.order, 3)
            return values[tuple(slice(None, None, -1 if flip else 1) for flip in self.flips)]

        return read_turned
