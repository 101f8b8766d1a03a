"""Crops through memory maps, on threads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.readers.draws import sample_rng
from dataprep.readers.filling import Slots
from dataprep.readers.mapped import MappedShards
from dataprep.readers.reader import Transform
from dataprep.readers.volumes.crops import PERMUTATIONS, Crop, CropPlan
from dataprep.readers.volumes.fields import VolumeField

_PLANES_AT_ONCE = 8


@dataclass(frozen=True)
class CpuBackend:
    maps: MappedShards
    plan: CropPlan
    fields: list[VolumeField]
    edge: int
    seed: int
    transform: Transform | None

    def fill(self, epoch: int, index: int, slots: Slots) -> None:
        crop = self.plan.crop(epoch, index)
        slots["volume"][...], slots["origin"][:] = crop.volume, crop.origin
        if self.transform:
            sample = {field.name: np.moveaxis(self._window(crop, field), 3, 0).copy() for field in self.fields}
            for name, values in self.transform(sample, sample_rng(self.seed, epoch, index)).items():
                if name not in sample or np.shape(values) != slots[name].shape:
                    raise UsageError("transform must return the keys and the shapes that it got.")
                slots[name][...] = values
            return
        permutation = PERMUTATIONS[crop.turn]
        mirror = tuple(slice(None, None, -1 if flip else 1) for flip in crop.flips)
        # A few planes at a time stay in the cache. They are cut across an axis that is not the result's fastest.
        across = (slice(None),) if permutation[2] == 0 else ()
        for field in self.fields:
            window, slot = self._window(crop, field), slots[field.name]
            unturned = slot[:, *mirror].transpose(0, *(1 + permutation.index(axis) for axis in range(3)))
            for start in range(0, self.edge, _PLANES_AT_ONCE):
                part = (*across, slice(start, start + _PLANES_AT_ONCE))
                planes = window[part].copy()
                for target, source in zip(unturned, field.sources(crop.turn), strict=True):
                    target[part] = planes[..., source]
            for channel in field.negated(crop):
                np.negative(slot[channel], out=slot[channel])

    def _window(self, crop: Crop, field: VolumeField) -> Any:
        box = self.maps.array(crop.shard, field.name)[tuple(slice(at, at + self.edge) for at in crop.corner)]
        short = [(0, self.edge - side) for side in box.shape[:3]]
        return np.pad(box, [*short, (0, 0)]) if min(box.shape[:3]) < self.edge else box
