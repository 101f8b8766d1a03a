"""Crops through memory maps, on threads."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.arrays import Array
from dataprep.readers.draws import sample_rng
from dataprep.readers.filling import Slots, filled_batches
from dataprep.readers.keywords import Transform
from dataprep.readers.mapped import MappedShards
from dataprep.readers.outputs.base import Output, Packed, Tensor
from dataprep.readers.outputs.packed import Turn
from dataprep.readers.plan import Pick, Step
from dataprep.readers.reader import Batches, Shapes
from dataprep.readers.volumes.crops import PERMUTATIONS, Crop, CropPlan
from dataprep.readers.volumes.fields import VolumeField

_PLANES_AT_ONCE = 8


@dataclass(frozen=True)
class _Cubes(Packed):
    """`values` is N, D, H, W, C. Each of `turns` is a crop's `turn` and its three `flips`."""

    values: Array
    field: VolumeField
    turns: list[list[int]]

    def unpack(self, output: Output) -> Tensor:
        field, values = self.field, self.values
        # A card has few kernels for wide unsigned numbers, and turning only moves bits.
        is_disguised = field.dtype in ("uint16", "uint32", "uint64") and output.name != "jax"
        stored = output.upload(values.view(field.dtype[1:]) if is_disguised else values)
        stored, cubes = stored if is_disguised else output.cast(stored, field.dtype), []
        for number, (turn, *flips) in enumerate(self.turns):
            reversed_axes = [1 + axis for axis in range(3) if flips[axis]]
            cube = Turn((3, *PERMUTATIONS[turn]), reversed_axes).apply(output, stored[number])
            if field.vectors:
                negated = field.negated(flips)
                cube = output.stack(
                    [-cube[source] if at in negated else cube[source] for at, source in enumerate(field.sources(turn))]
                )
            cubes.append(cube)
        return output.cast(output.stack(cubes), field.dtype)


@dataclass(frozen=True)
class CpuBackend:
    maps: MappedShards
    plan: CropPlan
    fields: list[VolumeField]
    edge: int
    seed: int
    transform: Transform | None

    def fill(self, pick: Pick, slots: Slots) -> None:
        epoch, index, _ = pick
        crop = self.plan.crop(epoch, index)
        slots["volume"][...], slots["origin"][:] = crop.volume, crop.origin
        if self.transform:
            sample = {field.name: np.moveaxis(self._window(crop, field), 3, 0).copy() for field in self.fields}
            for name, values in self.transform(sample, sample_rng(self.seed, epoch, index)).items():
                if name not in sample or np.shape(values) != slots[name].shape:
                    raise UsageError("transform must return the keys and the shapes that it got.")
                try:
                    with np.errstate(over="raise"):
                        slots[name][...] = values
                except FloatingPointError:
                    raise UsageError(f"transform gave {name} a value that {slots[name].dtype} cannot hold.") from None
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
            for channel in field.negated(crop.flips):
                np.negative(slot[channel], out=slot[channel])

    def packed(self, steps: Iterator[Step], stored: Mapping[str, str], workers: int) -> Batches:
        """The windows as they lie in their files, to be turned and cast on the device."""

        def fill(pick: Pick, slots: Slots) -> None:
            crop = self.plan.crop(pick.epoch, pick.record)
            slots["volume"][...], slots["origin"][:] = crop.volume, crop.origin
            slots["turn"][:] = crop.turn, *crop.flips
            for field in self.fields:
                slots[field.name][...] = self._window(crop, field)

        shapes: Shapes = {"volume": ((), "int64"), "origin": ((3,), "int64"), "turn": ((4,), "int64")}
        for field in self.fields:
            narrower = min(field.dtype, stored[field.name], key=lambda dtype: np.dtype(dtype).itemsize)
            shapes[field.name] = ((*[self.edge] * 3, field.channels), narrower)
        with closing(filled_batches(steps, shapes, fill, workers)) as batches:
            for step, batch in batches:
                turns = batch.pop("turn").tolist()
                yield step, batch | {field.name: _Cubes(batch[field.name], field, turns) for field in self.fields}

    def _window(self, crop: Crop, field: VolumeField) -> Any:
        box = self.maps.array(crop.shard, field.name)[tuple(slice(at, at + self.edge) for at in crop.corner)]
        if (box.dtype.name, field.dtype) == ("float64", "float16") and not self.transform:
            box = box.astype(np.float32)  # It is rounded twice, since DALI and the cards have no other way.
        short = [(0, self.edge - side) for side in box.shape[:3]]
        return np.pad(box, [*short, (0, 0)]) if min(box.shape[:3]) < self.edge else box
