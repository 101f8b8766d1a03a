"""Finding the item that crashes native code.

An engine whose worker crashes runs that task once more as `Careful`. Each `guarded` call in it then goes to a further
process, whose crash costs that one item. Until something crashes, a guard costs nothing.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from dataprep.core.errors import BadItemError
from dataprep.core.execution.engines import Result
from dataprep.core.execution.processes import Worker, WorkerCrashError


class _Sandbox:
    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._turn = threading.Lock()

    def call(self, work: Callable[[], Result]) -> Result:
        with self._turn:
            while True:
                is_fresh, self._worker = self._worker is None, self._worker or Worker(())
                try:
                    return self._worker.call(work)
                except WorkerCrashError as crash:
                    self.close()
                    if is_fresh:  # Otherwise an earlier item may have damaged its memory.
                        raise BadItemError("crashed", f"reading it crashes the process ({crash.cause})") from None

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None


_sandboxes: list[_Sandbox] = []


@dataclass(frozen=True)
class Careful(Generic[Result]):
    task: Callable[[], Result]

    def __str__(self) -> str:
        return str(self.task)

    def __call__(self) -> Result:
        _sandboxes.append(_Sandbox())
        try:
            return self.task()
        finally:
            _sandboxes.pop().close()


def guarded(work: Callable[[], Result]) -> Result:
    """Around picklable work on one item. If that crashes, it raises BadItemError."""
    return _sandboxes[-1].call(work) if _sandboxes else work()


def rehearse(work: Callable[[], object]) -> None:
    """For work that cannot be sent away: after a crash, `work` reads the same input first, for nothing."""
    if _sandboxes:
        _sandboxes[-1].call(work)
