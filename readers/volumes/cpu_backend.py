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
            sample = {field.name: np.moveaxis(self._window(crop, field), 3, 0) for field in self.fields}
            for name, values in self.transform(sample, sample_rng(self.seed, epoch, index)).items():
                if name not in sample or np.shape(values) != slots[name].shape:
                    raise UsageError("transform must return the keys and the shapes that it got.")
                slots[name][...] = values
            return
        mirror = tuple(slice(None, None, -1 if flip else 1) for flip in crop.flips)
        for field in self.fields:
            turned = self._window(crop, field).transpose(3, *PERMUTATIONS[crop.turn])
            negated = field.negated(crop)
            for channel, (source, slot) in enumerate(zip(field.sources(crop.turn), slots[field.name], strict=True)):
                slot[...] = turned[source][mirror]
                if channel in negated:
                    np.negative(slot, out=slot)

    def _window(self, crop: Crop, field: VolumeField) -> Any:
        """A compact copy: turning the mapped window itself would miss the cache at every voxel."""
        box = self.maps.array(crop.shard, field.name)[tuple(slice(at, at + self.edge) for at in crop.corner)]
        short = [(0, self.edge - side) for side in box.shape[:3]]
        return np.pad(box, [*short, (0, 0)]) if min(box.shape[:3]) < self.edge else box.copy()
