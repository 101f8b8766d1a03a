"""Packed volumes: sample k of an epoch is record k, read whole and checked."""

from functools import cached_property
from typing import cast

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.arrays import Array
from dataprep.indexers.split import Split
from dataprep.readers.draws import uniforms
from dataprep.readers.mapped import whole_column
from dataprep.readers.plan import record_of
from dataprep.readers.volumes.crops import Crop, Spacing
from dataprep.readers.volumes.options import CropOptions
from dataprep.readers.volumes.symmetries import Size, Symmetries


class PackedRecords:
    """With `in_memory`, each array is kept once it was read."""

    def __init__(self, split: Split, in_memory: bool) -> None:
        self._split, self._in_memory = split, in_memory
        self._kept: dict[tuple[int, str], Array] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return PackedRecords, (self._split, self._in_memory)

    def array(self, position: int, field: str) -> Array:
        if (values := self._kept.get((position, field))) is None:
            values = np.asarray(self._split.read(position, (field,))[field])
            if self._in_memory:
                self._kept[position, field] = values
        return values

    def close(self) -> None:
        """No file stays open."""


class PackedPlan:
    """A crop that is smaller than the volumes lies anywhere in training, and else in the middle.

    `seed` is None in evaluation.
    """

    def __init__(self, split: Split, options: CropOptions, symmetries: Symmetries, seed: int | None) -> None:
        self.size, self.natural_size, shape = options.size, len(split), packed_shape(split)
        self._split, self._symmetries, self._seed = split, symmetries, seed
        self._room = [max(0, length - side) for length, side in zip(shape, self.size, strict=True)]
        self._extent = tuple(map(min, shape, self.size))
        if self._extent != self.size and not options.pad:
            raise UsageError(
                f"The volumes are {shape}, smaller than crop={options.crop}.",
                remedy="Leave out crop to read them whole, or give the reader pad=True.",
            )

    @cached_property
    def names(self) -> list[str]:
        """They are read only if somebody asks, since there may be millions."""
        return [name.decode() for name in whole_column(self._split, "volume").tolist()]

    def crop(self, epoch: int, index: int) -> Crop:
        """`index` is a sample's key, so that each copy that a weight gives has draws of its own."""
        symmetry, origin = 0.0, tuple(room // 2 for room in self._room)
        if self._seed is not None:
            symmetry, *places = uniforms(self._seed, epoch, np.array([index]), 4)[0].tolist()
            origin = tuple(int(place * (room + 1)) for place, room in zip(places, self._room, strict=True))
        record = record_of(index)
        return Crop(record, origin, record, origin, *self._symmetries.pick(symmetry), self._extent)

    def spacing(self, volume: int) -> Spacing | None:
        return tuple(self._spacings[volume].tolist()) if self.has_spacing and self._spacings[volume].all() else None

    @property
    def has_spacing(self) -> bool:
        return "spacing" in self._split.entry.schema.names

    @cached_property
    def _spacings(self) -> Array:
        return whole_column(self._split, "spacing")


def packed_shape(split: Split) -> Size:
    return cast(Size, split.entry.schema.fields[0].shape[:3])


def refuse_crop_keywords(options: CropOptions, samples: int | None) -> None:
    given = {"samples": samples, "tile": options.tile, "foreground": options.foreground}
    if unfit := [name for name, value in (given | {"draw": options.draw != "voxel"}).items() if value]:
        raise UsageError(
            f"These volumes are packed, and an epoch gives each of them once, so {unfit[0]} does not apply.",
            remedy=f"Leave out {unfit[0]}. To choose among the volumes, give limit, indices or weights.",
        )
