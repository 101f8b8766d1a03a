"""The `target` of a batch: the numbers that describe each crop's whole volume."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dataprep.core.errors import UsageError
from dataprep.core.model.manifest import Manifest
from dataprep.indexers.split import Split
from dataprep.kinds.volumes import volumes_in
from dataprep.readers.mapped import MappedShards
from dataprep.readers.ranges import require_room
from dataprep.readers.volumes.crops import Plan
from dataprep.readers.volumes.packed import PackedRecords


class Targets(NamedTuple):
    """`of` takes a volume's number."""

    shape: tuple[int, ...]
    dtype: str
    of: Callable[[int], ArrayLike]


def targets_of(split: Split, plan: Plan, records: MappedShards | PackedRecords, dtype: str) -> Targets | None:
    """Whole numbers become int64, as a loss takes classes. Floats are never float16, which would blur them."""
    if (statistics := split.entry.statistics.get("target")) is None:
        return None
    of: Callable[[int], ArrayLike]
    if isinstance(records, PackedRecords):
        field = split.entry.schema.fields[split.entry.schema.names.index("target")]
        shape, stored, of = (
            tuple(side or 0 for side in field.shape),
            field.dtype,
            partial(records.array, field="target"),
        )
    else:
        origins = [volumes_in(split.entry.details)[name]["target"] for name in plan.names]
        values = np.array([origin["values"] for origin in origins], origins[0]["dtype"])
        shape, stored, of = values.shape[1:], values.dtype.name, values.__getitem__
    own = stored if stored == "uint64" else "int64" if "int" in stored else max(dtype, "float32")
    require_room("target", statistics, own, "float64")
    return Targets(shape, own, of)


def largest_target(manifest: Manifest) -> int | None:
    """None unless the targets are classes, and there are no labels to say otherwise."""
    statistics = [split.statistics for split in manifest.splits.values()]
    classes = [each["target"].classes for each in statistics if "target" in each]
    if not classes or any("label" in each for each in statistics):
        return None
    if not all(classes):
        raise UsageError("The volumes' targets are not single whole numbers, and so no classes.")
    return max(value for each in classes for value in each or ())
