"""The grid that each volume is stored on, from headers alone."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.placement import affine_of, spacing_of
from dataprep.converters.sources.volumes.preprocessing.options import DIRECTIONS, Steps
from dataprep.core import limits
from dataprep.core.errors import BadItemError
from dataprep.core.imaging.regridding import ANISOTROPY, Axis, Turn, axes_between, coarse_axis

Affine = list[list[float]]


class Turned(NamedTuple):
    """A volume after `--orient`. `spacing` is empty where the file has none."""

    turn: Turn
    shape: list[int]
    spacing: list[float]


def turned(data: Oriented, steps: Steps) -> Turned:
    turn = Turn()
    if steps.orient:
        if (own := turn_to(steps.orient, data)) is None:
            problem = "its header does not say which way its axes point"
            raise BadItemError("no-orientation", f"{problem}; mend the header, or leave out --orient")
        turn = own
    spacing = spacing_of(data) or ()
    if steps.spacing and not (spacing and all(0 < size < math.inf for size in spacing)):
        problem = f"its spacing is {spacing}" if spacing else "it does not say how large its voxels are"
        raise BadItemError("no-spacing", f"{problem}; save it with its spacing, as NIfTI has, or leave out --spacing")
    return Turned(turn, turn.of(data.shape), turn.of(spacing) if spacing else [])


def turn_to(code: str, data: Oriented) -> Turn | None:
    """The one that brings the axes closest to these directions. An oblique scan stays oblique."""
    affine, grid = affine_of(data), data.array.grid
    if affine is None or grid is None or grid.directions is None:
        return None
    steps = np.array(affine)[:3, :3]
    if np.linalg.matrix_rank(steps) < 3:
        return None
    wanted = [
        (axis, 1 - 2 * pair.index(letter)) for letter in code for axis, pair in enumerate(DIRECTIONS) if letter in pair
    ]
    cosines = np.array([sign * steps[axis] for axis, sign in wanted]) / np.linalg.norm(steps, axis=0)
    order = max(itertools.permutations(range(3)), key=lambda order: abs(cosines[range(3), order]).sum())
    return Turn(order, (cosines[range(3), order] < 0).tolist())


def median_spacing(volumes: Sequence[Turned]) -> tuple[float, ...]:
    """Where slices are few and thick, their axis takes its tenth percentile, so that thinner ones keep their detail."""
    spacings = np.array([volume.spacing for volume in volumes])
    target, sides = np.percentile(spacings, 50, 0), np.median([volume.shape for volume in volumes], 0)
    coarsest = target.argmax()
    next_coarsest = np.delete(target, coarsest).max()
    if (
        target[coarsest] > ANISOTROPY * next_coarsest
        and sides[coarsest] * ANISOTROPY < np.delete(sides, coarsest).min()
    ):
        tenth = np.percentile(spacings[:, coarsest], 10)
        target[coarsest] = tenth if tenth >= next_coarsest else next_coarsest + 1e-5
    return tuple(target.tolist())


def resampled_axes(volume: Turned, target: Sequence[float] | None, channels: int) -> list[Axis]:
    if target is None:
        return axes_between(volume.shape, volume.shape, None)
    sides = [old / new * side for old, new, side in zip(volume.spacing, target, volume.shape, strict=True)]
    growth, voxel_bytes = math.prod(max(1, side) for side in sides) / math.prod(volume.shape), 4 * channels
    if (
        growth > limits.MAX_RESAMPLING_GROWTH
        or max(sides) > limits.MAX_VOLUME_SIDE
        or sides[2] * voxel_bytes > limits.MAX_VOLUME_ROW_BYTES
        or math.prod(sides) * voxel_bytes > limits.MAX_VOLUME_BYTES
    ):
        change = (
            f"{' x '.join(map(str, volume.shape))} voxels would become {' x '.join(f'{side:.0f}' for side in sides)}"
        )
        raise BadItemError("too-large", f"its {change}, which is past the limits; {_unit_hint(volume)}")
    if max(sides) < 1.5 <= max(volume.shape):
        raise BadItemError("too-small", f"it would become a single voxel; {_unit_hint(volume)}")
    return axes_between(volume.shape, [max(1, round(side)) for side in sides], coarse_axis(volume.spacing, target))


def _unit_hint(volume: Turned) -> str:
    return f"give --spacing in the unit of its own, which is {','.join(f'{size:.4g}' for size in volume.spacing)}"


def stored_affine(affine: Affine, turn: Turn, axes: Sequence[Axis]) -> Affine:
    """The volume's outer edges stay where they are. No matrix product is used, whose last digit depends on the CPU."""
    source = np.array(affine)
    stored = source.copy()
    for number, (own, flip, axis) in enumerate(zip(turn.order, turn.flips, axes, strict=True)):
        scale = axis.old / axis.new
        first = (scale - 1) / 2
        stored[:, number] = source[:, own] * (-scale if flip else scale) + 0.0
        stored[:, 3] += source[:, own] * (axis.old - 1 - first if flip else first)
    return [list(row) for row in stored.tolist()]
