"""Weights as the number of times that each record comes in an epoch."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dataprep.core.errors import UsageError
from dataprep.core.hashing import hexdigest
from dataprep.readers.draws import Indexes, key_of

MOST_COPIES = 1 << 22

_GOLDEN = (5**0.5 - 1) / 2


class Multiset:
    """A record comes its weight's floor or ceiling times, and every epoch has the same `size`: the rounded sum.

    The fractions lie end to end on a line, and a record gets its extra copy if a comb of whole steps hits its stretch.
    Equal fractions lie side by side, so a class gets its share to within one. The comb moves by the golden ratio from
    epoch to epoch, which gives each record its weight in the long run.
    """

    def __init__(self, weights: ArrayLike, records: int) -> None:
        self.weights = checked_weights(weights, records)
        rounded = self.weights.round(9)
        self._floors = rounded.astype(np.int64)
        fractions = (rounded - self._floors).round(9)
        partial = np.flatnonzero(fractions)
        self._partial = partial[np.argsort(fractions[partial], kind="stable")]
        fractions = fractions[self._partial]
        extra = round(total := float(fractions.sum()))
        # Stretched to a whole length, in a way that keeps each between 0 and 1.
        if extra < total:
            fractions *= extra / total
        elif extra > total:
            fractions = 1 - (1 - fractions) * ((len(fractions) - extra) / (len(fractions) - total))
        self._line = np.minimum(fractions.cumsum(), extra)
        self._line[-1:] = extra
        self.size = int(self._floors.sum()) + extra
        if not self.size:
            raise UsageError(
                f"The weights add up to {self.weights.sum():g}, so an epoch would be empty.",
                remedy="A weight is how often its record comes in an epoch.",
            )
        self._recent: dict[tuple[int, int], Indexes] = {}

    @property
    def fingerprint(self) -> str:
        return hexdigest(self.weights.round(9).astype("<f8").tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Multiset) and np.array_equal(self.weights, other.weights)

    def members(self, seed: int, epoch: int, positions: Indexes) -> tuple[Indexes, Indexes]:
        """The record at each position of the sorted multiset, and which copy of it that is, from 0."""
        if (starts := self._recent.get((seed, epoch))) is None:
            offset = (key_of("rounding", seed, 0) / 2**64 + epoch * _GOLDEN) % 1
            counts = self._floors.copy()
            counts[self._partial] += np.diff((self._line + offset).astype(np.int64), prepend=0)
            starts = counts.cumsum() - counts
            self._recent = {(seed, epoch): starts}
        records = np.searchsorted(starts, positions, "right") - 1
        return records, positions - starts[records]


def checked_weights(weights: ArrayLike, records: int) -> NDArray[np.float64]:
    try:
        values = np.array(np.asarray(weights), np.float64)
    except (TypeError, ValueError):
        raise UsageError('weights must be "balanced", "repeat-factor" or a number per record.') from None
    if values.shape != (records,):
        raise UsageError(f"weights has the shape {values.shape}, and there are {records:,} records in all.")
    if len(wrong := np.flatnonzero(~((values >= 0) & (values <= MOST_COPIES)))):
        raise UsageError(f"The weight of record {wrong[0]:,} is {values[wrong[0]]}, not from 0 to {MOST_COPIES:,}.")
    return values
