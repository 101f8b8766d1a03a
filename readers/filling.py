"""Batches whose samples are written straight into their slots, on threads."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from numpy.typing import NDArray

from dataprep.core.execution.threads import ahead, in_chunks, thread_pool
from dataprep.readers.frameworks.outputs import aligned_zeros
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Batches, Shapes

Slots = dict[str, NDArray[Any]]

_BATCHES_AHEAD = 2


def filled_batches(
    steps: Iterator[Step], shapes: Shapes, fill: Callable[[int, int, Slots], None], workers: int
) -> Batches:
    """`fill(epoch, index, slots)` finds its slots zeroed. Pages that it leaves alone cost nothing."""

    def make(step: Step) -> tuple[Step, Batch]:
        batch = {key: aligned_zeros((len(step.index), *shape), dtype) for key, (shape, dtype) in shapes.items()}

        def fill_slots(number: int) -> None:
            fill(step.epoch, int(step.index[number]), {key: array[number, ...] for key, array in batch.items()})

        in_chunks(pool, fill_slots, len(step.index), 1)
        return step, batch

    with thread_pool(workers) as pool, closing(ahead(make, steps, _BATCHES_AHEAD)) as batches:
        yield from batches
