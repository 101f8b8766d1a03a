"""Telling predictions that came from a training reader. Nothing in a pair says so, so readers leave a note here."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dataprep.core.errors import UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.manifest import Manifest
from dataprep.readers.outputs.base import as_array
from dataprep.readers.reader import Batches

_log = logging.getLogger("dataprep")

_TELLING_LENGTH = 8  # Two orders do not begin with so many equal indexes by chance.
_PASSES_KEPT = 64


class _Opening(NamedTuple):
    indexes: list[int]
    is_augmented: bool


@dataclass
class _History:
    """Of one split in this process. `batches` counts by whether they were augmented, and `openings` is newest first."""

    batches: Counter[bool] = field(default_factory=Counter)
    is_last_augmented: bool = False
    openings: deque[_Opening] = field(default_factory=lambda: deque(maxlen=_PASSES_KEPT))


_HISTORIES = defaultdict[str, _History](_History)


def split_id(manifest: Manifest, split: str) -> str:
    return manifest.files[manifest.splits[manifest.split_name(split)].ledger].hash


def noted(batches: Batches, source: str, are_augmented: bool) -> Batches:
    history, first = _HISTORIES[source], list[int]()
    with closing(batches):
        for step, batch in batches:
            history.batches[are_augmented] += 1
            history.is_last_augmented = are_augmented
            if len(first) < _TELLING_LENGTH:
                first += step.index[step.valid][:_TELLING_LENGTH].tolist()
                if len(first) >= _TELLING_LENGTH:
                    history.openings.appendleft(_Opening(first[:_TELLING_LENGTH], are_augmented))
            yield step, batch
    if 0 < len(first) < _TELLING_LENGTH:
        history.openings.appendleft(_Opening(first, are_augmented))


def upright_pairs(predictions: Iterable[Any], source: str) -> Iterator[tuple[int, Array]]:
    """Each with its index. They are refused if a training reader makes them now, or gave its samples in this order."""
    history, held = _HISTORIES[source], list[tuple[int, Array]]()
    before, candidates = history.batches.copy(), list(history.openings)
    for position, prediction in enumerate(predictions):
        if (since := history.batches - before)[True] and not since[False]:
            raise training_refusal("These predictions come from")
        index, values = prediction if (is_pair := _is_pair(prediction)) else (position, prediction)
        pair = int(index), as_array(values)
        if position and not candidates:
            yield pair
            continue
        candidates = [each for each in candidates if is_pair and each.indexes[position] == pair[0]]
        if candidates and candidates[0].is_augmented:
            if len(candidates[0].indexes) == position + 1:
                raise training_refusal("These predictions are in the order of")
            held.append((pair[0], pair[1].copy()))
            candidates = [each for each in candidates if len(each.indexes) > position + 1]
            continue
        if history.is_last_augmented and not candidates:
            _log.warning(
                "The last reader of this split was a training reader. If the predictions are for its samples, they "
                "are rotated or mirrored, and so will the result be. Predict with a reader that has training=False."
            )
        candidates = []
        yield from (*held, pair)
        held.clear()
    yield from held


def training_refusal(subject: str) -> UsageError:
    return UsageError(
        f"{subject} a training reader, whose samples are rotated, mirrored or cropped at random, so they cannot be "
        "put back into the pictures.",
        remedy="Predict with a reader that has training=False.",
    )


def _is_pair(prediction: Any) -> bool:
    return (
        isinstance(prediction, tuple | list)
        and len(prediction) == 2
        and not getattr(prediction[0], "ndim", isinstance(prediction[0], list))
    )
