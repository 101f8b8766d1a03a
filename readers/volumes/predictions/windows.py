"""Checking that each window has one prediction, and that all are of one form."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.text import abridged
from dataprep.readers.outputs.base import as_array
from dataprep.readers.plan import EpochPlan
from dataprep.readers.volumes.crops import Crop, CropPlan


class Window(NamedTuple):
    """`values` is C, D, H, W with no padding: floats for scores, or one channel of whole numbers for ids."""

    crop: Crop
    values: Array
    completes_volume: bool

    @property
    def has_ids(self) -> bool:
        return self.values.dtype.kind != "f"


def checked_windows(pairs: Iterable[Any], crops: CropPlan, epoch: EpochPlan) -> Iterator[Window]:
    """The copies that fill the epoch's last batch may be among the pairs, and count once."""
    waiting = [int(np.prod(volume.counts)) for volume in crops.volumes]
    seen, fillers, first_form = np.zeros(crops.natural_size, bool), _fillers(epoch), None
    for pair in pairs:
        index, given = _unpacked(pair, len(seen))
        if seen[index]:
            if not fillers[index]:
                raise DataError(
                    f"Window {index:,} has more than one prediction.",
                    remedy='Give the pairs of one pass. From other readers, leave out those whose "valid" is false.',
                )
            fillers[index] -= 1
            continue
        seen[index], crop = True, crops.crop(0, index)
        title = f"The prediction for window {index:,}, in {crops.names[crop.volume]},"
        values = _values(given, crops.size, title)[:, *map(slice, crop.extent)]
        form = f"{len(values)} channels of scores" if values.dtype.kind == "f" else f"ids of {values.dtype}"
        if form != (first_form := first_form or form):
            raise DataError(f"{title} has {form}, and those before it {first_form}.")
        if not np.isfinite(values).all():
            raise DataError(f"{title} has NaN or infinity.")
        waiting[crop.volume] -= 1
        yield Window(crop, values, not waiting[crop.volume])
    if incomplete := [name for name, count in zip(crops.names, waiting, strict=True) if count]:
        raise DataError(
            f"{sum(waiting):,} of the {len(seen):,} windows have no prediction, such as window {seen.argmin():,}. "
            f"These volumes were not written: {abridged(incomplete)}.",
            remedy="Predict a whole pass, with no limit or drop_last. With several ranks, gather their pairs, or let "
            "one predict with replicate=True.",
        )


def _fillers(epoch: EpochPlan) -> Counter[int]:
    plans = [replace(epoch, start=0, rank=rank) for rank in range(epoch.world_size)]
    steps = [plan.step(len(plan) - 1) for plan in plans]
    return Counter(index for step in steps for index in step.index[~step.valid].tolist())


def _unpacked(pair: Any, count: int) -> tuple[int, Array]:
    index = as_array(pair[0]) if isinstance(pair, tuple | list) and len(pair) == 2 else None
    if index is None or index.ndim or index.dtype.kind not in "iu":
        raise UsageError(
            "write_predictions takes a pair of an index and an array for each window.",
            remedy='For a batch, they are zip(batch["index"], predictions).',
        )
    if not 0 <= index < count:
        raise DataError(f"There is a prediction for window {int(index):,}, but the reader has {count:,} windows.")
    return int(index), as_array(pair[1])


def _values(given: Array, size: tuple[int, ...], title: str) -> Array:
    if given.shape[-3:] != size or given.ndim > 4 or not given.size:
        raise DataError(
            f"{title} has the shape {given.shape}.",
            remedy=f"Give class ids as {size}, or scores with their channels before that.",
        )
    values = given.reshape(-1, *size)
    if len(values) == 1 and values.dtype.kind in "biu":
        return values.astype(np.uint8) if values.dtype.kind == "b" else values
    return values if values.dtype == np.float64 else values.astype(np.float32, copy=False)
