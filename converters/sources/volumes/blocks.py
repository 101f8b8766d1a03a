"""A volume, and the blocks that are cut from it. A whole volume is its own single block."""

import itertools
import math
from dataclasses import dataclass

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.core.model.grids import window_starts
from dataprep.core.text import storable

Triple = tuple[int, ...]

_SLAB_BYTES = 128 << 20
_LARGEST_SLAB_BYTES = 2 << 30  # Past this, deep chunks are read more than once so that all cores have work.


@dataclass(frozen=True)
class Oriented:
    """An array seen as D, H, W, C. `axes` is its own order, and `dtype` the type to store.

    A value within `rounding` of a whole number is stored as that number. `recipe` is a hash of any preprocessing.
    """

    array: StoredArray
    axes: str
    dtype: str
    rounding: float = 0
    recipe: str = ""

    def along(self, per_axis: Triple) -> Triple:
        return tuple(per_axis[self.axes.index(axis)] if axis in self.axes else 1 for axis in "DHWC")

    @property
    def shape(self) -> Triple:
        return self.along(self.array.shape)


@dataclass(frozen=True)
class Block:
    """`owned` is the extent up to where the next blocks begin, so that statistics see each voxel once."""

    volume: str
    fields: dict[str, Oriented]
    origin: Triple
    extent: Triple
    owned: Triple
    voxel_bytes: int
    is_cut: bool
    target: object = None

    @property
    def id(self) -> str:
        return "/".join(map(str, (self.volume, *self.origin))) if self.is_cut else self.volume

    @property
    def source(self) -> str:
        return storable(self.fields["data"].array.name)

    @property
    def size(self) -> int:
        return math.prod(self.extent) * self.voxel_bytes

    def contents(self) -> dict[str, int]:
        return ({} if any(self.origin) else {"volumes": 1}) | ({"blocks": 1} if self.is_cut else {})

    def identity(self) -> bytes:
        fields = [
            (name, each.array.title, each.array.shape, each.axes, each.dtype) for name, each in self.fields.items()
        ]
        recipes = "".join(each.recipe for each in self.fields.values())
        return (ascii((self.id, self.extent, fields, self.slabs())) + recipes).encode()

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: (*self.extent, each.shape[3]) for name, each in self.fields.items()}

    def details(self) -> dict[str, object]:
        place = {"volume": self.volume, "origin": list(self.origin), "shape": list(self.extent)}
        return {**place, **({} if self.target is None else {"target": self.target})}

    def slabs(self) -> list[tuple[int, int]]:
        """They end where the source's chunks do."""
        plane_bytes = self.size // self.extent[0]
        grain = max(each.along(each.array.grain)[0] for each in self.fields.values())
        depth = max(1, _SLAB_BYTES // plane_bytes // grain) * grain
        if self.size <= _SLAB_BYTES:
            return [(0, self.extent[0])]
        return aligned_ranges(0, self.extent[0], min(depth, max(1, _LARGEST_SLAB_BYTES // plane_bytes)), self.origin[0])


def aligned_ranges(start: int, stop: int, step: int, shift: int) -> list[tuple[int, int]]:
    """Cut at every position that is a multiple of `step` once `shift` is added."""
    return list(itertools.pairwise([start, *range(start + step - (start + shift) % step, stop, step), stop]))


def cut_blocks(name: str, fields: dict[str, Oriented], voxel_bytes: int, edge: int | None, overlap: int) -> list[Block]:
    space = fields["data"].shape[:3]
    per_axis = []
    for side in space:
        starts = window_starts(side, edge, edge - overlap) if edge else [0]
        per_axis.append(
            [(start, min(side, edge or side), end - start) for start, end in itertools.pairwise([*starts, side])]
        )
    return [
        Block(name, fields, origin, extent, owned, voxel_bytes, edge is not None)
        for origin, extent, owned in (zip(*corner, strict=True) for corner in itertools.product(*per_axis))
    ]
