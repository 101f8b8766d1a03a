"""Choosing the voxels that are noted for each class, from a volume's parts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from dataprep.core.model.arrays import Array
from dataprep.core.model.foreground import ClassVoxels, Foreground
from dataprep.core.model.statistics import MOST_CLASSES

_MOST_PER_CLASS, _MOST_PER_VOLUME, _LEAST_PER_CLASS = 2048, 8192, 8
_VOXELS_PER_NOTE = 256  # Keeps the notes on a small volume far smaller than its label.
_VOXELS_AT_ONCE = 1 << 22
_GOLDEN_RATIO = 0.618


class Picks(msgspec.Struct, frozen=True, array_like=True):
    """`keys` are float64, one per voxel and rising. Those of the lowest keys are spread evenly over the class."""

    count: int
    packed: bytes
    keys: bytes


class Sample(msgspec.Struct, frozen=True):
    """From part of a volume of `size` voxels. `classes` is None where there are too many values to be classes."""

    volume: str
    size: int
    classes: dict[int, Picks] | None

    def __add__(self, other: "Sample") -> "Sample":
        values = sorted({*(self.classes or ()), *(other.classes or ())})
        if self.classes is None or other.classes is None or len(values) > MOST_CLASSES:
            return Sample(self.volume, self.size, None)
        quota, classes = _quota(self.size, len(values)), {}
        for value in values:
            parts = [each[value] for each in (self.classes, other.classes) if value in each]
            keys = np.frombuffer(b"".join(part.keys for part in parts), "<f8")
            voxels = np.frombuffer(b"".join(part.packed for part in parts), "<u4").reshape(-1, 3)
            kept = np.argsort(keys, kind="stable")[:quota]
            classes[value] = Picks(sum(part.count for part in parts), voxels[kept].tobytes(), keys[kept].tobytes())
        return Sample(self.volume, self.size, classes)

    def with_part(self, label: Array, corner: Sequence[int]) -> "Sample":
        """`label` is the D, H, W, C from `corner` on. Values above 0 are classes; so is each of several channels."""
        total, step = self, max(1, _VOXELS_AT_ONCE // max(1, math.prod(label.shape[1:])))
        for plane in range(0, len(label), step):
            if total.classes is not None:
                total += _sample_of(
                    label[plane : plane + step], (corner[0] + plane, *corner[1:]), self.volume, self.size
                )
        return total


def finished(samples: Mapping[str, Sample]) -> Foreground | None:
    """None unless all labels are classes."""
    if not samples or any(sample.classes is None for sample in samples.values()):
        return None
    return {
        name: {value: ClassVoxels(picks.count, picks.packed) for value, picks in (sample.classes or {}).items()}
        for name, sample in samples.items()
    }


def _sample_of(label: Array, corner: Sequence[int], volume: str, size: int) -> Sample:
    runs = dict(_runs_by_class(label)) if label.size else {}
    if len(runs) > MOST_CLASSES:
        return Sample(volume, size, None)
    quota, classes = _quota(size, len(runs)), {}
    for value, (starts, lengths) in runs.items():
        ends = np.cumsum(lengths)
        count, seed = int(ends[-1]), xxh3_64_intdigest(ascii((volume, value, *corner)).encode())
        # Steps of the golden ratio spread any number of picks evenly, and one coprime to the count repeats none.
        step = next(step for step in range(int(count * _GOLDEN_RATIO), count + 1) if math.gcd(step, count) == 1)
        turns = np.arange(min(quota, count))
        ranks = (seed % count + turns * step) % count
        run = np.searchsorted(ends, ranks, "right")
        voxels = np.stack(np.unravel_index(starts[run] + lengths[run] - ends[run] + ranks, label.shape[:3]), 1) + corner
        keys = (turns + (seed >> 32) / 2**32) / count
        classes[value] = Picks(count, voxels.astype("<u4").tobytes(), keys.astype("<f8").tobytes())
    return Sample(volume, size, classes)


def _quota(size: int, classes: int) -> int:
    total = min(_MOST_PER_VOLUME, size // _VOXELS_PER_NOTE)
    return max(_LEAST_PER_CLASS, min(_MOST_PER_CLASS, total // max(1, classes)))


class _Runs(NamedTuple):
    starts: Array
    lengths: Array


def _runs_by_class(label: Array) -> Iterator[tuple[int, _Runs]]:
    """Labels have long runs of one value, so past the first comparison the work is per run. It stops at too many."""
    if label.shape[3] > 1:
        for channel in range(label.shape[3]):
            yield from ((channel + 1, runs) for _, runs in _runs_by_class(label[..., channel, None] > 0))
        return
    flat = label.reshape(-1)
    bounds = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [len(flat)]])
    values = flat[bounds[:-1]]
    order = np.flatnonzero(values > 0)
    order = order[np.argsort(values[order], kind="stable")]
    values = values[order]
    cuts = np.flatnonzero(values[1:] != values[:-1])[: MOST_CLASSES + 1] + 1
    for first, own in zip([0, *cuts], np.split(order, cuts), strict=True) if len(order) else ():
        yield int(values[first]), _Runs(bounds[own], bounds[own + 1] - bounds[own])
