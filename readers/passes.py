"""One pass of a reader."""

import inspect
import os
from collections.abc import Callable, Generator, Iterator
from typing import Generic, TypeVar

from dataprep.core.errors import UsageError
from dataprep.readers.frameworks.forking import keep_from_children
from dataprep.readers.plan import EpochPlan

Made = TypeVar("Made")


class Pass(Iterator[Made], Generic[Made]):
    """It starts at its first batch. Until then its `plan` may change, since Lightning sets the epoch after `iter`."""

    def __init__(self, plan: EpochPlan, run: Callable[[EpochPlan], Generator[Made, None, None]]) -> None:
        self.plan, self._run = plan, run
        self._batches: Generator[Made, None, None] | None = None
        self._process = os.getpid()
        self._is_closed = False

    @property
    def is_under_way(self) -> bool:
        """Whether it has given a batch, and waits to be asked for the next."""
        return self._batches is not None and inspect.getgeneratorstate(self._batches) == inspect.GEN_SUSPENDED

    def __next__(self) -> Made:
        if self._is_closed:
            raise StopIteration
        if self._batches is None:
            self._batches, self._process = self._run(self.plan), os.getpid()
            keep_from_children(self._batches)
        if self._process != os.getpid():
            raise UsageError("This pass was begun before a fork, and its threads stayed behind. Begin a new one.")
        return next(self._batches)

    def close(self) -> None:
        self._is_closed = True
        if self._batches is not None and self._process == os.getpid():
            self._batches.close()
