"""Which window each crop of an epoch shows, in which block it lies, and how it is turned."""

import itertools
import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.grids import window_starts
from dataprep.core.model.manifest import SplitEntry
from dataprep.kinds.volumes import volumes_in
from dataprep.readers.draws import uniforms

PERMUTATIONS = tuple(itertools.permutations(range(3)))


class Crop(NamedTuple):
    """`origin` is in the volume and `corner` in the shard.

    Axis k of the result is the source's axis `PERMUTATIONS[turn][k]`, reversed if `flips[k]`.
    """

    volume: int
    origin: tuple[int, ...]
    shard: int
    corner: tuple[int, ...]
    turn: int
    flips: tuple[bool, ...]


class _Volume(NamedTuple):
    """`origins` has, per axis, the places where a crop may begin, and `starts` those where a block does."""

    origins: list[range | list[int]]
    starts: list[list[int]]
    shards: dict[tuple[int, ...], int]

    @property
    def counts(self) -> list[int]:
        return [len(places) for places in self.origins]


class CropPlan:
    """All origins of all volumes are numbered, and a crop is one of those numbers: so each is equally likely."""

    def __init__(self, split: SplitEntry, edge: int, pad: bool, tile: bool, training: bool, seed: int) -> None:
        self._tile, self._training, self._seed = tile, training, seed
        blocks: dict[str, dict[tuple[int, ...], int]] = {}
        for number, shard in enumerate(split.shards):
            blocks.setdefault(shard.details["volume"], {})[tuple(shard.details["origin"])] = number
        self.names = [name for name in volumes_in(split.details) if name in blocks]
        self._volumes, voxels = [], 0
        for name in self.names:
            shape = volumes_in(split.details)[name]["shape"]
            if min(shape) < edge and not pad:
                raise UsageError(
                    f"The volume {name} is {tuple(shape)}, smaller than crop={edge}.",
                    remedy="Choose a smaller crop, or give the reader pad=True.",
                )
            starts = [sorted({origin[axis] for origin in blocks[name]}) for axis in range(3)]
            _check_blocks(
                name, shape, split.shards[min(blocks[name].values())].details["shape"], starts, len(blocks[name]), edge
            )
            origins = [window_starts(side, edge, edge) if tile else range(max(1, side - edge + 1)) for side in shape]
            self._volumes.append(_Volume(origins, starts, blocks[name]))
            voxels += math.prod(shape)
        self._firsts = list(itertools.accumulate((math.prod(volume.counts) for volume in self._volumes), initial=0))
        self.natural_size = self._firsts[-1] if tile else max(len(self.names), voxels // edge**3)

    def crop(self, epoch: int, index: int) -> Crop:
        # Validation is the same for every seed and epoch.
        place, symmetry = uniforms(*((self._seed, epoch) if self._training else (0, 0)), np.array([index]), 2)[0]
        number = index if self._tile else int(place * self._firsts[-1])
        which = bisect_right(self._firsts, number) - 1
        volume = self._volumes[which]
        steps = np.unravel_index(number - self._firsts[which], volume.counts)
        origin = tuple(places[int(step)] for places, step in zip(volume.origins, steps, strict=True))
        block = tuple(starts[bisect_right(starts, at) - 1] for starts, at in zip(volume.starts, origin, strict=True))
        turn, flips = divmod(int(symmetry * 48) if self._training else 0, 8)
        corner = tuple(at - start for at, start in zip(origin, block, strict=True))
        return Crop(
            which, origin, volume.shards[block], corner, turn, tuple(bool(flips >> axis & 1) for axis in range(3))
        )


def _check_blocks(
    name: str, shape: list[int], block: list[int], starts: list[list[int]], count: int, edge: int
) -> None:
    reach = all(
        axis[0] == 0 and axis[-1] + extent == side for axis, extent, side in zip(starts, block, shape, strict=True)
    )
    if not reach or count != math.prod(map(len, starts)):
        raise DataError(
            f"Blocks of {name} were skipped, so it has holes.", remedy="Mend its source, and convert again."
        )
    overlaps = [
        first + extent - second
        for axis, extent in zip(starts, block, strict=True)
        for first, second in itertools.pairwise(axis)
    ]
    if min(overlaps, default=edge) < edge - 1:
        raise UsageError(
            f"The blocks of {name} overlap by {min(overlaps)}, so some crops of {edge} would lie in no block.",
            remedy=f"Convert again with --overlap {edge - 1}, or use crop={max(1, min(overlaps) + 1)}.",
        )
