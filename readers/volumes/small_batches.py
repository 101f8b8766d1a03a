"""Small packed volumes, a whole batch at a time. Taken one by one, they would cost ten times as much in Python."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.readers.filling import empty_batch, threaded_batches
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Batches
from dataprep.readers.volumes.crop_keys import CropKeys
from dataprep.readers.volumes.fields import VolumeField
from dataprep.readers.volumes.packed import PackedPlan, PackedRecords
from dataprep.readers.volumes.symmetries import PERMUTATIONS

_MOST_VALUES = 1 << 16  # Past this, a thread per volume is faster.


@dataclass(frozen=True)
class SmallBatches:
    """Its batches are those of `CpuBackend`."""

    records: PackedRecords
    plan: PackedPlan
    keys: CropKeys
    fields: list[VolumeField]

    @property
    def applies(self) -> bool:
        values = math.prod(self.plan.size) * sum(field.channels for field in self.fields)
        return self.plan.is_whole and values <= _MOST_VALUES

    def windows(self, steps: Iterator[Step], workers: int) -> Batches:
        return threaded_batches(steps, lambda _, step: self._windows(step), workers)

    def batches(self, steps: Iterator[Step], workers: int) -> Batches:
        return threaded_batches(steps, lambda _, step: self._turned(step), workers)

    def _windows(self, step: Step) -> Batch:
        batch = empty_batch(step, self.keys.shapes)
        batch["volume"][:] = step.index
        if "target" in batch:
            batch["target"][:] = self.records.stacked(step.index, "target")
        for field in self.fields:
            values = self.records.stacked(step.index, field.name)
            # For float16 that is rounding twice, since DALI and the cards have no other way.
            batch[field.name] = values.astype(np.float32) if field.stored == "float64" != field.dtype else values
        return batch | {"turn": self.plan.turns(step.epoch, step.keys)}

    def _turned(self, step: Step) -> Batch:
        windows, alike = self._windows(step), dict[tuple[int, ...], list[int]]()
        for number, symmetry in enumerate(windows.pop("turn").tolist()):
            alike.setdefault(tuple(symmetry), []).append(number)
        batch = empty_batch(step, {each.name: ((each.channels, *self.plan.size), each.dtype) for each in self.fields})
        for (turn, *flips), numbers in alike.items():
            for field in self.fields:
                batch[field.name][numbers] = _turned(windows[field.name][numbers], field, turn, flips)
        return windows | batch


def _turned(volumes: Array, field: VolumeField, turn: int, flips: list[int]) -> Array:
    """From N, D, H, W, C to N, C, D, H, W."""
    volumes = volumes.transpose(0, 4, *(1 + axis for axis in PERMUTATIONS[turn]))
    volumes = np.flip(volumes, tuple(axis for axis, flip in enumerate(flips, 2) if flip))
    if field.vectors:
        volumes = volumes[:, field.sources(turn)].astype(field.dtype)
        for channel in field.negated(flips):
            volumes[:, channel] = -volumes[:, channel]
    return volumes
