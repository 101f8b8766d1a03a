"""Engines run independent tasks. They decide where work happens, never what it yields."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from dataprep.core.errors import require_whole
from dataprep.core.progress import Progress

Result = TypeVar("Result")


def worker_count(requested: int | None) -> int:
    """The requested number, or the cores that this process may use."""
    if requested is not None:
        require_whole("workers", requested, 1)
        return requested
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Engine(Protocol):
    def run(self, tasks: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        """Each task's position and result, as they finish. Tasks and results must be picklable."""


def run_stage(
    engine: Engine,
    tasks: Sequence[Callable[[], Result]],
    weights: Sequence[int],
    progress: Progress,
    stage: str,
    unit: str,
    on_result: Callable[[Result], None] | None = None,
) -> list[Result]:
    """The results in the order of the tasks. Each task advances `progress` by its weight."""
    results: dict[int, Result] = {}
    progress.start(stage, sum(weights), unit)
    try:
        for position, result in engine.run(tasks):
            results[position] = result
            progress.advance(weights[position])
            if on_result:
                on_result(result)
    finally:
        progress.finish()
    return [results[position] for position in range(len(tasks))]
