"""Checking that each window has one prediction, and that all are of one form."""

import itertools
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
from dataprep.readers.volumes.predictions.ranks import own_volumes


class Window(NamedTuple):
    """`values` is C, D, H, W with no padding: floats for scores, or one channel of whole numbers for ids."""

    crop: Crop
    values: Array
    completes_volume: bool

    @property
    def has_ids(self) -> bool:
        return self.values.dtype.kind != "f"


def checked_windows(pairs: Iterable[Any], crops: CropPlan, epoch: EpochPlan) -> Iterator[Window]:
    """They are for all volumes, or for this rank's own. The copies that fill the epoch's last batch count once."""
    counts = [len(crops.windows_of(volume)) for volume in range(len(crops.names))]
    waiting = counts.copy()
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
        form = f"{len(values)} channels of scores" if values.dtype.kind == "f" else "class ids"
        if form != (first_form := first_form or form):
            raise DataError(f"{title} has {form}, and those before it {first_form}.")
        if not np.isfinite(values).all():
            raise DataError(f"{title} has NaN or infinity.")
        waiting[crop.volume] -= 1
        yield Window(crop, values, not waiting[crop.volume])
    own = set(own_volumes(crops, epoch))
    if any(waiting) and waiting != [0 if volume in own else count for volume, count in enumerate(counts)]:
        raise DataError(
            f"{sum(waiting):,} of the {len(seen):,} windows have no prediction, such as window {seen.argmin():,}. "
            f"These volumes were not written: {abridged(itertools.compress(crops.names, waiting))}.",
            remedy="Predict a whole pass, with no limit or drop_last."
            if epoch.world_size == 1
            else f"A pass gives each of the {epoch.world_size} ranks only some windows of a volume. Let every rank "
            "predict all of reader.by_volume(), which gives it whole volumes.",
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
            remedy="Move its channels to the front."
            if given.shape[:-1] == size
            else f"Give class ids as {size}, or scores with their channels before that.",
        )
    values = given.reshape(-1, *size)
    if len(values) == 1 and values.dtype.kind in "biu":
        return values.astype(np.uint8) if values.dtype.kind == "b" else values
    return values if values.dtype == np.float64 else values.astype(np.float32, copy=False)
