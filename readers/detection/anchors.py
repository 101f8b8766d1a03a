"""Anchors and RPN targets.

A box is compared only with anchors of the shapes that could matter, and only where they overlap it. The
arithmetic is float32 in upstream's order, since ties between anchors are decided by its rounding.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataprep.readers.detection.params import Params
from dataprep.readers.filling import Slots

Floats = NDArray[np.float32]

_EPSILON = np.float32(1e-8)
_ROUNDING = 1.001


class _Grid(NamedTuple):
    """One shape's anchors on one level: their tops and bottoms, their lefts and rights, and their numbers."""

    rows: Floats
    columns: Floats
    numbers: NDArray[np.int64]


class Anchors:
    """`boxes` is ymin, xmin, ymax, xmax, ordered by level, row, column, scale and ratio."""

    def __init__(self, params: Params) -> None:
        self._params = params
        self._grids: list[_Grid] = []
        self._spans: dict[int, slice] = {}
        self.per_place = params.num_scales * len(params.aspect_ratios)
        count = 0
        for level in params.levels:
            stride = 1 << level
            centres = [(np.arange(side // stride) + 0.5) * stride for side in params.padded_size]
            numbers = count + np.arange(len(centres[0]) * len(centres[1]) * self.per_place)
            self._spans[level], count = slice(count, count + len(numbers)), count + len(numbers)
            bases = [params.anchor_scale * stride * 2 ** (k / params.num_scales) for k in range(params.num_scales)]
            halves = [(base * tall / 2, base * wide / 2) for base in bases for wide, tall in params.aspect_ratios]
            for shape, half in enumerate(halves):
                rows, columns = (
                    np.array([at - reach, at + reach], np.float32) for at, reach in zip(centres, half, strict=True)
                )
                self._grids.append(_Grid(rows, columns, numbers[shape :: self.per_place].reshape(len(centres[0]), -1)))
        self.boxes = np.empty((count, 4), np.float32)
        for rows, columns, places in self._grids:
            self.boxes[places, 0::2], self.boxes[places, 1::2] = rows.T[:, None], columns.T[None]
        self._sizes = np.array([[np.ptp(grid.rows[:, 0]), np.ptp(grid.columns[:, 0])] for grid in self._grids])

    def write_targets(self, boxes: Floats, rng: np.random.Generator, slots: Slots) -> None:
        params = self._params
        overlaps, owners, claims = self._match(boxes)
        matched = (overlaps >= np.float32(params.rpn_positive_overlap)) & bool(len(boxes))
        for box, anchor in reversed(list(enumerate(claims))):
            matched[anchor], owners[anchor] = True, box
        positives = np.flatnonzero(matched)
        negatives = np.flatnonzero(((overlaps < np.float32(params.rpn_negative_overlap)) | (not len(boxes))) & ~matched)
        chosen = _at_most(int(params.rpn_fg_fraction * params.rpn_batch_size_per_im), positives, rng)
        scores = np.full(len(self.boxes), -1, np.int8)
        scores[chosen], scores[_at_most(params.rpn_batch_size_per_im - len(chosen), negatives, rng)] = 1, 0
        offsets = _encode(boxes[owners[positives]], self.boxes[positives])
        for level, span in self._spans.items():
            slots[f"score_targets_{level}"].reshape(-1)[:] = scores[span]
            here = (span.start <= positives) & (positives < span.stop)
            slots[f"box_targets_{level}"].fill(0)
            slots[f"box_targets_{level}"].reshape(-1, 4)[positives[here] - span.start] = offsets[here]

    def _match(self, boxes: Floats) -> tuple[Floats, NDArray[np.int32], list[int]]:
        """Each anchor's best overlap and box, exact from the negative threshold up, and each box's best anchor."""
        overlaps, owners = np.zeros(len(self.boxes), np.float32), np.zeros(len(self.boxes), np.int32)
        threshold = self._params.rpn_negative_overlap or self._params.rpn_positive_overlap
        claims = []
        for number, box in enumerate(boxes):
            size = np.maximum(0, box[2:] - box[:2])
            most_shared = np.minimum(self._sizes, size).prod(1)
            ceilings = _ROUNDING * most_shared / (self._sizes.prod(1) + size.prod() - most_shared)
            best = (0.0, 0)  # The overlap, and the anchor's number negated: the first wins a tie.
            for shape in np.argsort(-ceilings).tolist():
                if ceilings[shape] < min(threshold, best[0]) or not ceilings[shape]:
                    break
                places, values = _overlaps(self._grids[shape], box)
                if values.size:
                    best = max(best, (float(values.flat[(peak := values.argmax())]), -int(places.flat[peak])))
                    better = values > np.maximum(overlaps[places], threshold / _ROUNDING)
                    overlaps[places[better]], owners[places[better]] = values[better], number
            claims.append(-best[1])
        return overlaps, owners, claims


def _overlaps(grid: _Grid, box: Floats) -> tuple[NDArray[np.int64], Floats]:
    """The anchors that touch the box, and their intersection over union."""
    spans, shared, sides = [], [], []
    for (starts, ends), low, high in ((grid.rows, box[0], box[2]), (grid.columns, box[1], box[3])):
        spans.append(span := slice(ends.searchsorted(low, "right"), starts.searchsorted(high)))
        shared.append(np.minimum(ends[span], high) - np.maximum(starts[span], low))
        sides.append(ends[span] - starts[span])
    intersections = shared[0][:, None] * shared[1]
    unions = (box[2] - box[0]) * (box[3] - box[1]) + sides[0][:, None] * sides[1] - intersections
    return grid.numbers[spans[0], spans[1]], intersections / unions


def _at_most(count: int, candidates: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    return candidates if len(candidates) <= count else rng.choice(candidates, count, replace=False)


def _encode(boxes: Floats, anchors: Floats) -> Floats:
    """ty, tx, th, tw."""
    sizes, anchor_sizes = (each[:, 2:] - each[:, :2] for each in (boxes, anchors))
    shifts = (boxes[:, :2] + sizes / 2) - (anchors[:, :2] + anchor_sizes / 2)
    anchor_sizes += _EPSILON
    return np.hstack([shifts / anchor_sizes, np.log((np.maximum(0, sizes) + _EPSILON) / anchor_sizes)])
