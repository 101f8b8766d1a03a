"""Telling predictions that came from a training reader. Nothing in a pair says so, so readers leave a note here."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.manifest import Manifest
from dataprep.readers.outputs.base import as_array
from dataprep.readers.plan import EpochPlan
from dataprep.readers.reader import Batches

_log = logging.getLogger("dataprep")

_TELLING_LENGTH = 8  # Two orders do not begin with so many equal indexes by chance.
_PASSES_KEPT = 64
_PAIRS = 'Give (index, array) pairs, as zip(batch["index"], predictions) makes them.'


class _Opening(NamedTuple):
    indexes: list[int]
    is_augmented: bool
    is_shuffled: bool

    def gave(self, index: int, position: int, is_stated: bool) -> bool:
        """An index that is only taken from the position matches a shuffled pass by chance alone."""
        return self.indexes[position : position + 1] == [index] and (is_stated or not self.is_shuffled)


@dataclass
class _History:
    """Of one split in this process. `batches` counts by whether they were augmented, and `openings` is newest first."""

    batches: Counter[bool] = field(default_factory=Counter)
    is_last_augmented: bool = False
    openings: deque[_Opening] = field(default_factory=lambda: deque(maxlen=_PASSES_KEPT))


_HISTORIES = defaultdict[str, _History](_History)


def split_id(manifest: Manifest, split: str) -> str:
    return manifest.files[manifest.splits[manifest.split_name(split)].ledger].hash


def noted(batches: Batches, source: str, are_augmented: bool, plan: EpochPlan) -> Batches:
    history, first = _HISTORIES[source], list[int]()
    opening, length = _Opening(first, are_augmented, bool(plan.shuffle)), min(_TELLING_LENGTH, plan.samples)
    with closing(batches):
        for step, batch in batches:
            history.batches[are_augmented] += 1
            history.is_last_augmented = are_augmented
            if len(first) < length:
                first += step.index[step.valid][: length - len(first)].tolist()
                if len(first) == length:
                    history.openings.appendleft(opening)
            yield step, batch
    if 0 < len(first) < length:
        history.openings.appendleft(opening)


def upright_pairs(predictions: Iterable[Any], source: str) -> Iterator[tuple[int, Array]]:
    """Each with its index. They are refused if a training reader makes them now, or gave its samples in this order."""
    history, held, is_settled = _HISTORIES[source], list[tuple[int, Array]](), False
    before, alike = history.batches.copy(), list(history.openings)
    for position, prediction in enumerate(predictions):
        if (since := history.batches - before)[True] and not since[False]:
            raise training_refusal("These predictions come from")
        is_pair = _is_pair(prediction)
        index, values = (int(prediction[0]), prediction[1]) if is_pair else (position, prediction)
        if not (is_settled or since[False]):
            alike = [each for each in alike if each.gave(index, position, is_pair)]
            is_newest_whole = bool(alike) and len(alike[0].indexes) == position + 1
            if is_newest_whole and alike[0].is_augmented:
                raise training_refusal("These predictions are in the order of")
            if not is_newest_whole and any(each.is_augmented for each in alike):
                held.append((index, as_array(values).copy()))
                continue
            if history.is_last_augmented:
                _log.warning(
                    "The last reader of this split was a training reader. If the predictions are for its samples, they "
                    "are rotated or mirrored, and so will the result be. Predict with a reader that has training=False."
                )
        is_settled = True
        yield from (*held, (index, as_array(values)))
        held.clear()
    yield from held


def only_pairs(predictions: Iterable[Any]) -> Iterator[Any]:
    for prediction in predictions:
        if not _is_pair(prediction):
            raise UsageError(
                "This reader does not give every record in order, so a prediction's position does not say whose it is.",
                remedy=_PAIRS,
            )
        yield prediction


def training_refusal(subject: str) -> UsageError:
    return UsageError(
        f"{subject} a training reader, whose samples are rotated, mirrored or cropped at random, so they cannot be "
        "put back into the pictures.",
        remedy="Predict with a reader that has training=False.",
    )


def _is_pair(prediction: Any) -> bool:
    if not isinstance(prediction, tuple | list) or len(prediction) != 2:
        return False
    axes = [np.ndim(each) for each in prediction]
    if axes[0] == 1 and axes[1] > 2:
        raise UsageError("A prediction is for one sample, and this one is for a whole batch.", remedy=_PAIRS)
    return not axes[0]
