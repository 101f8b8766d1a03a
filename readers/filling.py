"""Batches whose samples are written straight into their slots, on threads."""

from collections.abc import Callable, Container, Iterator
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

from numpy.typing import NDArray

from dataprep.core.execution.threads import ahead, in_chunks, thread_pool
from dataprep.readers.outputs.base import aligned_zeros
from dataprep.readers.plan import Pick, Step
from dataprep.readers.reader import Batch, Batches, Shapes
from dataprep.readers.recycling import Recycler

Slots = dict[str, NDArray[Any]]

_BATCHES_AHEAD = 2


def threaded_batches(steps: Iterator[Step], make: Callable[[Executor, Step], Batch], workers: int) -> Batches:
    """`make` spreads a step's samples over the pool, for a few steps at a time."""
    with (
        thread_pool(workers) as pool,
        closing(ahead(lambda step: (step, make(pool, step)), steps, _BATCHES_AHEAD)) as batches,
    ):
        yield from batches


def empty_batch(step: Step, shapes: Shapes) -> Batch:
    """Zeros. Pages that nothing is written to cost nothing."""
    return {key: aligned_zeros((len(step.index), *shape), dtype) for key, (shape, dtype) in shapes.items()}


def slots_of(batch: Batch, number: int) -> Slots:
    return {key: array[number, ...] for key, array in batch.items()}


def filled_batches(
    steps: Iterator[Step], shapes: Shapes, fill: Callable[[Pick, Slots], None], workers: int, whole: Container[str] = ()
) -> Batches:
    """`fill` writes every value of the keys in `whole`, so those are not cleared first."""
    memory = Recycler()

    def make(pool: Executor, step: Step) -> Batch:
        batch, picks = {}, step.picks()
        for key, (shape, dtype) in shapes.items():
            batch[key] = (memory.empty if key in whole else aligned_zeros)((len(picks), *shape), dtype)
        in_chunks(pool, lambda number: fill(picks[number], slots_of(batch, number)), len(picks), 1)
        return batch

    return threaded_batches(steps, make, workers)
