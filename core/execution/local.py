"""Tasks on this machine, in processes of their own."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue
from typing import Self

from dataprep.core.execution.crashes import Careful
from dataprep.core.execution.engines import Result
from dataprep.core.execution.processes import Worker, WorkerCrashError

IN_PROCESS = "DATAPREP_IN_PROCESS"  # For a debugger or a profiler.


class LocalEngine:
    """Runs tasks in fresh Python processes, or in this one when one worker is enough and nothing `isolates`.

    multiprocessing does not fit a library call: fork is unsafe once the caller has loaded a
    framework and copies the parsed annotations into every worker, while spawn reruns the caller's
    script unless it has a `__main__` guard. loky's pool fails every task when one worker dies, and its workers
    outlive a killed parent. With `joins_in`, this process is one of the workers, which suits tasks that are half
    done before another has started. Work on raw data `isolates`, so that someone is left to name what crashed.
    """

    def __init__(
        self, workers: int, preload: Sequence[str] = (), joins_in: bool = False, isolates: bool = False
    ) -> None:
        self._limit, self._joins_in = workers, joins_in
        self._preload, self._isolates = preload, isolates and not os.environ.get(IN_PROCESS)
        self._workers: list[Worker] = []

    def __enter__(self) -> Self:
        if self._preload and (
            self._limit > 1 or self._isolates
        ):  # Their imports then overlap with the caller's planning.
            self._grow(min(self._limit, 8))
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, tasks: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        count = min(self._limit, len(tasks))
        if count == 0 or (count == 1 and not self._isolates):
            for position, task in enumerate(tasks):
                yield position, task()
            return
        self._grow(count - self._joins_in)
        idle: SimpleQueue[Worker | None] = SimpleQueue()
        for worker in [None, *self._workers] if self._joins_in else self._workers:
            idle.put(worker)

        def call(task: Callable[[], Result]) -> Result:
            worker = idle.get()
            try:
                return worker.call(task) if worker else task()
            except WorkerCrashError:
                assert worker
                worker.restart()
                return worker.call(Careful(task))
            finally:
                idle.put(worker)

        with ThreadPoolExecutor(count) as threads:
            try:
                futures = {threads.submit(call, task): position for position, task in enumerate(tasks)}
                for future in as_completed(futures):
                    yield futures.pop(future), future.result()
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self._stop()
                raise

    def _grow(self, count: int) -> None:
        while len(self._workers) < count:
            self._workers.append(Worker(self._preload))

    def _stop(self) -> None:
        while self._workers:
            self._workers.pop().stop()


def run_in_fresh_process(task: Callable[[], Result], hash_seed: int) -> Result:
    worker = Worker((), PYTHONHASHSEED=str(hash_seed))
    try:
        return worker.call(task)
    finally:
        worker.stop()
