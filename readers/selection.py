"""`indices`, `limit` and `weights`: which records make an epoch, and how often each comes."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.hashing import hexdigest
from dataprep.core.text import counted
from dataprep.readers.draws import Indexes
from dataprep.readers.labels import WEIGHTINGS, Labels, weights_by_class
from dataprep.readers.multiset import Multiset, checked_weights

_log = logging.getLogger("dataprep")


class Selection:
    """Of `total` records, `size` are chosen. A plan counts those from 0, and `records` gives their positions."""

    def __init__(self, total: int, indices: Sequence[int] | NDArray[np.integer] | None, limit: int | None) -> None:
        self._total = total
        self._indices = None if indices is None else _checked_indices(indices, total)
        self.size = min(total if self._indices is None else len(self._indices), limit or total)
        self.multiset: Multiset | None = None

    def records(self, chosen: Indexes) -> Indexes:
        return chosen if self._indices is None else self._indices[chosen]

    def weigh(self, weights: str | ArrayLike, threshold: float, labels_of: Callable[[Indexes], Labels]) -> None:
        records = self.records(np.arange(self.size))
        if isinstance(weights, str):
            require_choice("weights", weights, WEIGHTINGS)
            values = weights_by_class(weights, labels := labels_of(records), threshold)
            if weights == "balanced" and len(labels.classes) > labels.size and np.allclose(values, 1):
                _log.warning(
                    "Every record has the same rarest class, so balancing changes nothing. Give your own weights."
                )
            if weights == "repeat-factor" and values.max() == 1:
                _log.warning("No class is rare enough to be repeated. Raise repeat_threshold above %g.", threshold)
        else:
            values = checked_weights(weights, self._total)[records]
        self.multiset = Multiset(values, self.size)
        if not isinstance(weights, str) and values.max() < 1 and self.multiset.size < self.size / 2:
            _log.warning(
                "A weight is how often a record comes in an epoch, not a probability, so an epoch has %s for "
                "%d records. To keep its length, multiply the weights by %g.",
                counted(self.multiset.size, "samples"),
                self.size,
                self.size / values.sum(),
            )

    def counts(self) -> NDArray[np.float64]:
        """How often each of all records comes in an epoch, on average."""
        counts = np.zeros(self._total)
        counts[self.records(np.arange(self.size))] = self.multiset.weights if self.multiset else 1
        return counts

    @property
    def fingerprint(self) -> str:
        """For a saved state. It is empty where nothing but a limit was given."""
        indices = "" if self._indices is None else f" {hexdigest(self._indices.tobytes())}"
        return indices + (f" weights {self.multiset.fingerprint}" if self.multiset else "")


def _checked_indices(indices: Sequence[int] | NDArray[np.integer], total: int) -> Indexes:
    given = np.asarray(indices)
    if given.dtype.kind == "b":
        raise UsageError("indices must be positions, not a mask.", remedy="Give np.flatnonzero(mask).")
    is_whole = given.dtype.kind in "iu" or (given.dtype.kind == "f" and bool((given == given.round()).all()))
    if (
        not is_whole
        or given.ndim != 1
        or not len(given)
        or not 0 <= given.min() <= given.max() < total
        or np.bincount(given.astype(np.int64)).max() > 1
    ):
        raise UsageError(
            f"indices must be one or more different positions from 0 to {total - 1}.",
            remedy="To repeat records, give weights.",
        )
    return given.astype(np.int64)
