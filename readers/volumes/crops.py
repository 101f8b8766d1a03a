"""Which window each crop of an epoch shows, in which block it lies, and how it is turned."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.grids import window_starts
from dataprep.indexers.split import Split
from dataprep.kinds.volumes import spacing_of, volumes_in
from dataprep.readers.draws import uniforms
from dataprep.readers.volumes.foreground import Foreground
from dataprep.readers.volumes.options import CropOptions
from dataprep.readers.volumes.symmetries import Size, Symmetries

Spacing = tuple[float, ...]


class Crop(NamedTuple):
    """`origin` is in the volume and `corner` in the shard.

    The first `extent` voxels on each axis are the volume's, and the rest is padding. Axis k of the result is the
    source's axis `PERMUTATIONS[turn][k]`, reversed if `flips[k]`.
    """

    volume: int
    origin: tuple[int, ...]
    shard: int
    corner: tuple[int, ...]
    turn: int
    flips: tuple[bool, ...]
    extent: Size


class Plan(Protocol):
    """What the backends need."""

    size: Size
    natural_size: int

    @property
    def names(self) -> list[str]: ...

    def crop(self, epoch: int, index: int) -> Crop: ...

    def spacing(self, volume: int) -> Spacing | None: ...


class Volume(NamedTuple):
    """`origins` has, per axis, the places where a crop may begin, and `starts` those where a block does."""

    shape: Size
    origins: list[Sequence[int]]
    starts: list[list[int]]
    shards: dict[tuple[int, ...], int]

    @property
    def counts(self) -> list[int]:
        return [len(places) for places in self.origins]

    def origin(self, number: int) -> tuple[int, ...]:
        depths, heights, widths = self.origins
        row, column = divmod(number, len(widths))
        return depths[row // len(heights)], heights[row % len(heights)], widths[column]


class CropPlan:
    """All origins of all volumes are numbered, and a crop is one of those numbers. `seed` is None in evaluation."""

    def __init__(self, split: Split, options: CropOptions, symmetries: Symmetries, seed: int | None) -> None:
        self.size, self._options, self._symmetries, self._seed = options.size, options, symmetries, seed
        blocks: dict[str, dict[tuple[int, ...], int]] = {}
        for number, shard in enumerate(split.entry.shards):
            blocks.setdefault(shard.details["volume"], {})[tuple(shard.details["origin"])] = number
        self._details = volumes_in(split.entry.details)
        self.names = [name for name in self._details if name in blocks]
        self.volumes = [self._volume(split, name, blocks[name]) for name in self.names]
        self._foreground = Foreground(split, self.names) if options.foreground else None
        self._firsts = list(itertools.accumulate((math.prod(volume.counts) for volume in self.volumes), initial=0))
        voxels = sum(math.prod(volume.shape) for volume in self.volumes)
        self.natural_size = self._firsts[-1] if options.tile else max(len(self.names), voxels // math.prod(self.size))

    def crop(self, epoch: int, index: int) -> Crop:
        # Validation is the same for every seed and epoch.
        key = (0, 0) if self._seed is None else (self._seed, epoch)
        place, symmetry, case, chance, which_class, which_voxel = uniforms(*key, np.array([index]), 6)[0].tolist()
        if self._options.draw == "case":
            which = int(case * len(self.volumes))
            number = int(place * math.prod(self.volumes[which].counts))
        else:
            number = index if self._options.tile else int(place * self._firsts[-1])
            which = bisect_right(self._firsts, number) - 1
            number -= self._firsts[which]
        volume = self.volumes[which]
        origin = volume.origin(number)
        foreground = self._foreground if chance < self._options.foreground else None
        if foreground and (voxel := foreground.voxel(which, which_class, which_voxel)):
            spans = zip(voxel, self.size, volume.origins, strict=True)
            origin = tuple(min(max(0, at - side // 2), places[-1]) for at, side, places in spans)
        block = tuple(starts[bisect_right(starts, at) - 1] for starts, at in zip(volume.starts, origin, strict=True))
        corner = tuple(at - start for at, start in zip(origin, block, strict=True))
        extent = tuple(map(min, volume.shape, self.size))
        return Crop(which, origin, volume.shards[block], corner, *self._symmetries.pick(symmetry), extent)

    def windows_of(self, volume: int) -> range:
        """Their indexes, with `tile`."""
        return range(self._firsts[volume], self._firsts[volume + 1])

    def spacing(self, volume: int) -> Spacing | None:
        return spacing_of(self._details[self.names[volume]])

    def _volume(self, split: Split, name: str, blocks: dict[tuple[int, ...], int]) -> Volume:
        shape, options = tuple(self._details[name]["shape"]), self._options
        spans = list(zip(shape, self.size, strict=True))
        if any(length < side for length, side in spans) and not options.pad:
            raise UsageError(
                f"The volume {name} is {shape}, smaller than crop={options.crop}.",
                remedy="Choose a smaller crop, or give the reader pad=True.",
            )
        origins: list[Sequence[int]] = [
            tile_starts(length, side, options.overlap) if options.tile else range(max(1, length - side + 1))
            for length, side in spans
        ]
        volume = Volume(shape, origins, [sorted({origin[axis] for origin in blocks}) for axis in range(3)], blocks)
        _check_blocks(name, volume, split.entry.shards[min(blocks.values())].details["shape"], options)
        return volume


def tile_starts(length: int, side: int, overlap: float) -> list[int]:
    """Windows that overlap are spread evenly, as nnU-Net's are."""
    if not overlap or length <= side:
        return window_starts(length, side, side)
    steps = math.ceil((length - side) / max(1, side * (1 - overlap)))
    return [round((length - side) / steps * number) for number in range(steps + 1)]


def _check_blocks(name: str, volume: Volume, block: list[int], options: CropOptions) -> None:
    axes = list(zip(volume.starts, block, volume.shape, options.size, strict=True))
    reach = all(starts[0] == 0 and starts[-1] + extent == length for starts, extent, length, _ in axes)
    if not reach or len(volume.shards) != math.prod(map(len, volume.starts)):
        raise DataError(
            f"Blocks of {name} were skipped, so it has holes.", remedy="Mend its source, and convert again."
        )
    thin = [
        (overlap, side)
        for starts, extent, _, side in axes
        for first, second in itertools.pairwise(starts)
        if (overlap := first + extent - second) < side - 1
    ]
    if thin:
        overlap, side = min(overlap for overlap, _ in thin), max(side for _, side in thin)
        raise UsageError(
            f"The blocks of {name} overlap by {overlap}, so some crops of {options.crop} would lie in no block.",
            remedy=f"Convert again with --overlap {side - 1}, or use crop={max(1, overlap + 1)}.",
        )
