"""Telling predictions that were made for another reader's crops. No pair says so, so each pass leaves a note."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dataprep.core.errors import UsageError

_clock = itertools.count()
_passes = defaultdict[str, dict["Crops", int]](dict)  # By split, when such crops were last read in this process.


class Crops(NamedTuple):
    """An epoch has `size` of them, and two readers with the same `words` give the same ones."""

    split: str
    size: int
    words: str

    def note_pass(self) -> None:
        _passes[self.split][self] = next(_clock)

    def checked(self, pairs: Iterable[Any]) -> Iterator[Any]:
        """A generator's pairs are for the pass that it begins. A list's are for an earlier pass of its length."""
        began, remaining = next(_clock), iter(pairs)
        for first in itertools.islice(remaining, 1):
            passes = _passes[self.split].copy()
            possible = [each for each, at in passes.items() if at > began]
            possible = possible or [each for each in passes if each.size == self.size]
            if possible and self not in possible:
                raise UsageError(
                    f"These predictions are for another reader's crops ({possible[-1].words}), which do not lie as "
                    f"this reader's do ({self.words}).",
                    remedy="Predict with the batches of the reader that writes.",
                )
            yield first
        yield from remaining
