"""Crops through memory maps, on threads."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from dataprep.core.imaging.rows import copy_rows
from dataprep.core.model.arrays import Array
from dataprep.readers.draws import sample_rng
from dataprep.readers.filling import Slots, filled_batches, slots_of
from dataprep.readers.mapped import MappedShards
from dataprep.readers.outputs.base import Output, Packed, Tensor
from dataprep.readers.outputs.packed import Turn
from dataprep.readers.plan import Pick, Step
from dataprep.readers.reader import Batches, Shapes
from dataprep.readers.volumes.crop_keys import CropKeys, unturned
from dataprep.readers.volumes.crops import Crop
from dataprep.readers.volumes.fields import VolumeField
from dataprep.readers.volumes.packed import PackedRecords
from dataprep.readers.volumes.symmetries import PERMUTATIONS
from dataprep.readers.volumes.transforms import CheckedTransform, VolumeSample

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
    maps: MappedShards | PackedRecords
    keys: CropKeys
    fields: list[VolumeField]
    seed: int
    transform: CheckedTransform | None

    def batches(self, steps: Iterator[Step], shapes: Shapes, workers: int) -> Batches:
        whole = () if self.transform else [field.name for field in self.fields]
        return filled_batches(steps, shapes, self._fill, workers, whole)

    def _fill(self, pick: Pick, slots: Slots) -> None:
        epoch, _, index = pick
        crop = self.keys.plan.crop(epoch, index)
        self.keys.fill(crop, slots)
        if self.transform:
            self.transform.fill(self._sample(crop, slots), sample_rng(self.seed, epoch, index), slots)
            return
        for field in self.fields:
            _turn_into(slots[field.name], self._window(crop, field), crop, field)

    def packed(self, steps: Iterator[Step], workers: int) -> Batches:
        """The windows, to be turned and cast on the device."""
        with closing(self.windows(steps, workers)) as batches:
            for step, batch in batches:
                turns = batch.pop("turn").tolist()
                yield step, batch | {field.name: _Cubes(batch[field.name], field, turns) for field in self.fields}

    def windows(self, steps: Iterator[Step], workers: int) -> Batches:
        """As they lie in their files. The key `turn` has each crop's `turn` and its three `flips`."""

        def fill(pick: Pick, slots: Slots) -> None:
            crop = self.keys.plan.crop(pick.epoch, pick.key)
            self.keys.fill(crop, slots)
            slots["turn"][:] = crop.turn, *crop.flips
            for field in self.fields:
                window, slot = self._window(crop, field), slots[field.name]
                copy_rows(*(each.reshape(*slot.shape[:2], -1) for each in (slot, window)))

        shapes: Shapes = self.keys.shapes | {"turn": ((4,), "int64")}
        for field in self.fields:
            narrower = min(field.dtype, field.padded_type, key=lambda dtype: np.dtype(dtype).itemsize)
            shapes[field.name] = ((*self.keys.plan.size, field.channels), narrower)
        return filled_batches(steps, shapes, fill, workers, [field.name for field in self.fields])

    def sample_at(self, index: int) -> VolumeSample:
        """As a transform would get it."""
        crop = self.keys.plan.crop(0, index)
        return self._sample(crop, slots_of(self.keys.batch([crop]), 0))

    def _sample(self, crop: Crop, slots: Slots) -> VolumeSample:
        plan, sample = self.keys.plan, VolumeSample()
        for field in self.fields:
            window = self._window(crop, field)
            is_negated = field.negated(crop.flips) and window.dtype.kind != "f"
            sample[field.name] = np.empty((field.channels, *plan.size), field.dtype if is_negated else window.dtype)
            _turn_into(sample[field.name], window, crop, field)
        sample.update({key: slots[key].copy() for key in ("padding", "target") if key in slots})
        sample.volume, sample.name, sample.origin = crop.volume, plan.names[crop.volume], crop.origin
        spacing = plan.spacing(crop.volume)
        sample.spacing = spacing and tuple(spacing[axis] for axis in PERMUTATIONS[crop.turn])
        return sample

    def _window(self, crop: Crop, field: VolumeField) -> Array:
        array, size = self.maps.array(crop.shard, field.name), self.keys.plan.size
        spans = tuple(slice(at, at + side) for at, side in zip(crop.corner, size, strict=True))
        box: Array = array[spans]
        if (field.stored, field.dtype) == ("float64", "float16") and not self.transform:
            box = box.astype(np.float32)  # It is rounded twice, since DALI and the cards have no other way.
        if crop.extent == size:
            return box
        padded = np.empty((*size, field.channels), box.dtype if field.padded_type == field.stored else field.dtype)
        padded[...] = field.pad_values
        padded[tuple(map(slice, crop.extent))] = box
        return padded


def _turn_into(result: Array, window: Array, crop: Crop, field: VolumeField) -> None:
    """From D, H, W, C as stored to C, D, H, W as the crop's symmetry has it."""
    if field.channels == 1 and PERMUTATIONS[crop.turn][2] == 2:
        copy_rows(unturned(result, crop)[0], window[..., 0])
        return
    # A few planes at a time stay in the cache. They are cut across an axis that is not the result's fastest.
    across = (slice(None),) if PERMUTATIONS[crop.turn][2] == 0 else ()
    targets = unturned(result, crop)
    for start in range(0, window.shape[len(across)], _PLANES_AT_ONCE):
        part = (*across, slice(start, start + _PLANES_AT_ONCE))
        planes = window[part].copy()
        for target, source in zip(targets, field.sources(crop.turn), strict=True):
            target[part] = planes[..., source]
    for channel in field.negated(crop.flips):
        np.negative(result[channel], out=result[channel])
