"""Reading targets: the few numbers that describe a whole volume."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dataprep.converters.pipeline.jobs import blamed_on
from dataprep.converters.sources.volumes.arrays import FlatArray, StoredArray, open_hdf5, reading
from dataprep.converters.sources.volumes.small_arrays import read_all
from dataprep.core import limits
from dataprep.core.errors import BadItemError
from dataprep.core.execution.crashes import guarded
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.text import format_size

_MOST_TARGET_AXES = 2


def read_targets(array: StoredArray) -> Array | Note:
    """The values, or why they are unusable."""
    try:
        with blamed_on(array.title):
            return guarded(partial(_read_targets, array))
    except BadItemError as error:
        return Note(error.reason, error.detail)


def rows_of(values: Array, title: str, count: int | None, may_come_last: bool) -> Array:
    """A target per row. `count` is the number of samples, or None where the values are those of one volume.

    The samples `may_come_last` where they are not first in the data either.
    """
    described = f"its target {title} has the shape {values.shape}"
    if count is None:
        values = values[None]
    elif may_come_last and values.ndim > 1 and values.shape[-1] == count:
        if values.shape[0] == count > 1:
            problem = f"{described}, of which either end may count the {count:,} samples; save the samples first"
            raise BadItemError("unclear-target", problem)
        values = np.moveaxis(values, -1, 0)
    elif values.shape[:1] != (count,):
        raise BadItemError("size-mismatch", f"{described}, which is not a row for each of the {count:,} samples")
    if values.ndim > 1 + _MOST_TARGET_AXES or not 0 < values[0].size <= limits.MAX_TARGET_VALUES:
        most = f"1 to {limits.MAX_TARGET_VALUES:,} numbers on at most {_MOST_TARGET_AXES} axes"
        raise BadItemError("not-a-target", f"{described}, and a volume's target is {most}")
    return values


def _read_targets(array: StoredArray) -> Array:
    if isinstance(array, FlatArray):
        _check(array, array.dtype)
        return read_all(replace(array, shape=array.shape or (1,)), Path()).reshape(array.shape)
    with reading(array.title, array.path), _opened(array) as node:
        _check(array, np.dtype(node.dtype))
        return np.asarray(node[...])


def _check(array: StoredArray, dtype: np.dtype[np.generic]) -> None:
    if dtype.kind not in "buif" or dtype.itemsize > 8:
        problem = f"its target {array.title} holds {dtype} values; save it as whole numbers or floats"
        raise BadItemError("not-numbers", problem)
    if not 0 < math.prod(array.shape) * dtype.itemsize <= limits.MAX_WHOLE_ARRAY_BYTES:
        most = format_size(limits.MAX_WHOLE_ARRAY_BYTES)
        problem = f"its target {array.title} has the shape {array.shape}, which is empty or over the limit of {most}"
        raise BadItemError("not-a-target", problem)


@contextmanager
def _opened(array: StoredArray) -> Iterator[Any]:
    """The headers of HDF5's and zarr's small arrays were only listed, and not examined."""
    if not array.path.is_dir():
        with open_hdf5(array.path, array.name) as file:
            yield file[array.key]
        return
    import zarr  # It takes longer to import than many volumes take to convert.

    from dataprep.converters.sources.volumes.zarr_nodes import refuse_pickles
    from dataprep.converters.sources.volumes.zarr_store import store_at

    refuse_pickles(node := zarr.open_array(store_at(array.path), path=array.key, mode="r"))
    yield node
