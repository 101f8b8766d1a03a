"""What a preprocessed volume must hold, worked out anew: splines from their equations, labels corner by corner."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.kinds.volumes import Normalization, Preprocessed
from dataprep.verifiers.source.volume_files import as_stored

TOLERANCE = 1e-5  # Of a channel's largest magnitude.
_MARGIN = 16  # What lies farther from a voxel moves it by less than a billionth.
_TILE_VALUES = 96**3

Box = Sequence[range]


class Reoriented:
    """A source with its axes swapped and flipped as the manifest says."""

    def __init__(self, array: Any, axes: str, done: Preprocessed) -> None:
        self._array, self._axes, self._flips = array, axes, done["flips"]
        self._moment = (0,) * (len(array.shape) - len(axes))
        self._letters = ["DHW"[axis] for axis in done["order"]]
        sides = dict(zip(axes, array.shape[len(self._moment) :], strict=True))
        self.shape, self.channels = [sides[letter] for letter in self._letters], sides.get("C", 1)

    def take(self, indices: Sequence[Array]) -> Array:
        """As D, H, W, C. An index outside the volume stands for the voxel at its edge."""
        own = [each.clip(0, side - 1) for each, side in zip(indices, self.shape, strict=True)]
        own = [side - 1 - each if flip else each for each, side, flip in zip(own, self.shape, self._flips, strict=True)]
        box = {
            letter: slice(int(each.min()), int(each.max()) + 1) for letter, each in zip(self._letters, own, strict=True)
        }
        values = np.asarray(self._array[(*self._moment, *(box.get(axis, slice(None)) for axis in self._axes))])
        values = values.transpose([self._axes.index(axis) for axis in (*self._letters, "C") if axis in self._axes])
        for axis, each in enumerate(own):
            values = values.take(each - each.min(), axis)
        return values if "C" in self._axes else values[..., None]

    def in_body(self, indices: Sequence[Array]) -> Array:
        """Whether no path of zeros leads from each voxel out of the volume."""
        return ~self._outside[np.ix_(*(1 + each.clip(0, n - 1) for each, n in zip(indices, self.shape, strict=True)))]

    @cached_property
    def _outside(self) -> Array:
        """With a voxel more on every side, from where the zeros are flooded in sweeps until nothing changes."""
        is_zero = np.ones([side + 2 for side in self.shape], bool)
        outside, flooded = is_zero.copy(), 0
        outside[1:-1, 1:-1, 1:-1] = False
        for tile in tiles([range(side) for side in self.shape], self.channels):
            box = tuple(slice(part.start + 1, part.stop + 1) for part in tile)
            is_zero[box] = ~self.take([np.array(part) for part in tile]).any(3)
        while flooded < (flooded := int(np.count_nonzero(outside))):
            for axis, step in itertools.product(range(3), (1, -1)):
                wet, passable = (np.moveaxis(each, axis, 0)[::step] for each in (outside, is_zero))
                for plane in range(1, len(wet)):
                    wet[plane] |= wet[plane - 1] & passable[plane]
        return outside


def tiles(box: Box, channels: int, shrinking: Sequence[float] = (1, 1, 1)) -> Iterator[Box]:
    edges = [max(1, round((_TILE_VALUES / channels) ** (1 / 3) / max(1, factor))) for factor in shrinking]
    return itertools.product(
        *([part[at : at + edge] for at in range(0, len(part), edge)] for part, edge in zip(box, edges, strict=True))
    )


def slice_axis(done: Preprocessed) -> int | None:
    """Where the old spacing, or else the new one, has a ratio above 3 and one coarsest axis."""
    if "target_spacing" not in done:
        return None
    for spacing in (np.take(done["spacing"], done["order"]), np.array(done["target_spacing"])):
        if spacing.max() / spacing.min() > 3:
            coarsest = np.flatnonzero(spacing >= spacing.max() * (1 - 1e-6))
            return int(coarsest[0]) if len(coarsest) == 1 else None
    return None


def normalised(source: Reoriented, indices: Sequence[Array], channels: Sequence[Normalization]) -> Array:
    result = source.take(indices).astype(np.float64)
    for number, how in enumerate(channels):
        own = (result[..., number].clip(*how.get("clip", (-math.inf, math.inf))) - how["mean"]) / how["std"]
        result[..., number] = np.where(source.in_body(indices), own, 0) if how.get("masked") else own
    return result


def _places(source: Reoriented, shape: Sequence[int], tile: Box, across: int | None) -> list[Array]:
    """Where each stored voxel's centre lies among the source's."""
    places = [
        old / new * (np.array(part) + 0.5) - 0.5 for old, new, part in zip(source.shape, shape, tile, strict=True)
    ]
    return [np.floor(each + 0.5) if axis == across else each for axis, each in enumerate(places)]


def expected_scan(source: Reoriented, done: Preprocessed, shape: Sequence[int], tile: Box, bounds: Array) -> Array:
    """`bounds` has the lowest and highest normalised value of each slice or of the volume, as 2 x slices x C."""
    places, indices, matrices = _places(source, shape, tile, across := slice_axis(done)), [], {}
    for axis, own in enumerate(places):
        if axis == across or source.shape[axis] == shape[axis]:
            indices.append(own.astype(int))
        else:
            indices.append(knots := np.arange(math.floor(own[0]) - _MARGIN, math.ceil(own[-1]) + _MARGIN + 1))
            matrices[axis] = np.linalg.solve(_b_spline(knots[:, None] - knots), _b_spline(knots[:, None] - own)).T
    values = normalised(source, indices, done.get("normalization", ()))
    for axis, matrix in matrices.items():
        values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
    if across is not None:
        bounds = np.moveaxis(bounds[:, indices[across], None, None], 1, across + 1)
    return values.clip(bounds[0], bounds[1])


def _b_spline(distances: Array) -> Array:
    cubed: Array = np.maximum(0, 2 - abs(distances)) ** 3 - 4 * np.maximum(0, 1 - abs(distances)) ** 3
    return cubed / 6


def holds_best_labels(stored: Array, source: Reoriented, done: Preprocessed, shape: Sequence[int], tile: Box) -> bool:
    """Whether no label has more weight among any voxel's eight neighbours than the stored one has."""
    places = _places(source, shape, tile, slice_axis(done))
    sides = [[(np.floor(own), 1 - own % 1), (np.ceil(own), own % 1)][: 1 + bool((own % 1).any())] for own in places]
    firsts = [math.floor(own[0]) for own in places]
    values = source.take([np.arange(first, math.ceil(own[-1]) + 1) for first, own in zip(firsts, places, strict=True)])
    values = as_stored(values, "DHWC", "label", stored.dtype)
    corners = []
    for corner in itertools.product(*sides):
        labels = values
        for axis, (indices, _) in enumerate(corner):
            labels = labels.take(indices.astype(int) - firsts[axis], axis)
        corners.append((labels, [shares for _, shares in corner]))
    at = np.nonzero(~np.all([_same(labels, stored) for labels, _ in corners], 0))
    rivals = np.stack([labels[at] for labels, _ in corners])
    weights = np.stack([np.prod([own[each] for own, each in zip(shares, at, strict=True)], 0) for _, shares in corners])
    own_weight = (weights * _same(rivals, stored[at])).sum(0)
    return all(((weights * _same(rivals, rival)).sum(0) <= own_weight + 1e-9).all() for rival in rivals)


def _same(first: Array, second: Array) -> Array:
    is_same = first == second
    return np.asarray((is_same | (np.isnan(first) & np.isnan(second)) if first.dtype.kind == "f" else is_same).all(-1))
