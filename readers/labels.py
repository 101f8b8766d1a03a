"""The classes of every record of a split, and the weights that follow from them."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataprep.core.errors import UsageError
from dataprep.core.execution.threads import in_chunks, thread_pool
from dataprep.formats.spelling import any_spelling
from dataprep.indexers.split import Split
from dataprep.kinds.keys import UNLABELLED
from dataprep.kinds.registry import kind_of
from dataprep.readers.draws import Indexes

WEIGHTINGS = ("balanced", "repeat-factor")
LVIS_THRESHOLD = 0.001

_READS_PER_TASK = 256


class Labels(NamedTuple):
    """A pair of a record, from 0 to `size`, and a class, from 0, for each class that the record has."""

    size: int
    records: Indexes
    classes: Indexes


def stored_labels(split: Split, positions: Indexes, workers: int) -> list[set[Hashable]]:
    """The labels of these records, as stored. This reads every one of them."""
    keys = any_spelling(*kind_of(split).class_keys)

    def read(number: int) -> set[Hashable]:
        record = split.read(int(positions[number]), keys)
        values = np.ravel(next((record[key] for key in keys if key in record), ()))
        if len(values) and values.dtype.kind not in "biuSU":
            raise UsageError(f"{split.locate(int(positions[number]))}: its label is {values.dtype}, so it is no class.")
        return set(values.tolist()) - {UNLABELLED}

    with thread_pool(max(1, workers)) as pool:
        return in_chunks(pool, read, len(positions), _READS_PER_TASK)


def numbered(labels: Iterable[Iterable[Hashable]]) -> Labels:
    numbers: dict[Hashable, int] = {}
    rows = [[numbers.setdefault(label, len(numbers)) for label in row] for row in labels]
    records = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    return Labels(len(rows), records, np.array([number for row in rows for number in row], np.int64))


def weights_by_class(weighting: str, labels: Labels, threshold: float = LVIS_THRESHOLD) -> NDArray[np.float64]:
    """A record goes by its rarest class, and one with no class has the weight 1."""
    sizes = np.bincount(labels.classes)[labels.classes]
    per_pair = 1 / sizes if weighting == "balanced" else np.maximum(1, np.sqrt(threshold * labels.size / sizes))
    weights = np.zeros(labels.size)
    np.maximum.at(weights, labels.records, per_pair)
    if weighting == "balanced" and weights.any():  # The epoch keeps its length.
        weights *= np.count_nonzero(weights) / weights.sum()
    return np.where(weights > 0, weights, 1)
