"""The keys of a batch that follow from the plan alone, with no voxel read."""

from dataclasses import dataclass

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.readers.filling import Slots, slots_of
from dataprep.readers.outputs.base import aligned_zeros
from dataprep.readers.reader import Shapes
from dataprep.readers.volumes.crops import Crop, Plan
from dataprep.readers.volumes.symmetries import PERMUTATIONS
from dataprep.readers.volumes.targets import Targets


@dataclass(frozen=True)
class CropKeys:
    plan: Plan
    has_padding: bool
    targets: Targets | None

    @property
    def shapes(self) -> Shapes:
        shapes: Shapes = {"volume": ((), "int64"), "origin": ((3,), "int64")}
        if self.targets:
            shapes["target"] = self.targets.shape, self.targets.dtype
        return shapes | {"padding": ((1, *self.plan.size), "bool")} if self.has_padding else shapes

    def fill(self, crop: Crop, slots: Slots) -> None:
        """The slots must hold zeros."""
        slots["volume"][...], slots["origin"][:] = crop.volume, crop.origin
        if self.targets:
            slots["target"][...] = self.targets.of(crop.volume)
        if self.has_padding:
            mask = unturned(slots["padding"], crop)[0]
            for axis, length in enumerate(crop.extent):
                np.moveaxis(mask, axis, 0)[length:] = True

    def batch(self, crops: list[Crop]) -> dict[str, Array]:
        batch = {key: aligned_zeros((len(crops), *shape), dtype) for key, (shape, dtype) in self.shapes.items()}
        for number, crop in enumerate(crops):
            self.fill(crop, slots_of(batch, number))
        return batch


def unturned(result: Array, crop: Crop) -> Array:
    """A view of a crop's C, D, H, W in which it lies as its source does."""
    mirror = tuple(slice(None, None, -1 if flip else 1) for flip in crop.flips)
    return result[:, *mirror].transpose(0, *(1 + PERMUTATIONS[crop.turn].index(axis) for axis in range(3)))
