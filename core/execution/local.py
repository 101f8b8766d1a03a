"""Tasks on this machine, in processes of their own."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import SimpleQueue
from typing import Self, cast

from dataprep.core.errors import OutputError
from dataprep.core.execution.engines import Result
from dataprep.core.execution.settings import settings_as_environment

# Ctrl-C reaches the whole process group; the parent alone reacts, and ends its workers.
_BOOTSTRAP = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from dataprep.core.execution.worker import serve; serve(sys.argv[1:])"
)


class LocalEngine:
    """Runs tasks in fresh Python processes, or in this one when one worker is enough.

    multiprocessing does not fit a library call: fork is unsafe once the caller has loaded a
    framework and copies the parsed annotations into every worker, while spawn reruns the caller's
    script unless it has a `__main__` guard. loky's pool fails every task when one worker dies, and its workers
    outlive a killed parent. With `joins_in`, this process is one of the workers, which suits tasks that are half
    done before another has started.
    """

    def __init__(self, workers: int, preload: Sequence[str] = (), joins_in: bool = False) -> None:
        self._limit, self._joins_in = workers, joins_in
        self._preload = preload
        self._workers: list[_Worker] = []

    def __enter__(self) -> Self:
        if self._preload and self._limit > 1:  # Their imports then overlap with the caller's planning.
            self._grow(min(self._limit, 8))
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, tasks: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        count = min(self._limit, len(tasks))
        if count <= 1:
            for position, task in enumerate(tasks):
                yield position, task()
            return
        self._grow(count - self._joins_in)
        idle: SimpleQueue[_Worker | None] = SimpleQueue()
        for worker in [None, *self._workers] if self._joins_in else self._workers:
            idle.put(worker)

        def call(task: Callable[[], Result]) -> Result:
            worker = idle.get()
            try:
                return worker.call(task) if worker else task()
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
            self._workers.append(_Worker(self._preload))

    def _stop(self) -> None:
        while self._workers:
            self._workers.pop().stop()


def run_in_fresh_process(task: Callable[[], Result], hash_seed: int) -> Result:
    worker = _Worker((), PYTHONHASHSEED=str(hash_seed))
    try:
        return worker.call(task)
    finally:
        worker.stop()


class _Worker:
    def __init__(self, preload: Sequence[str], **variables: str) -> None:
        environment = os.environ | {
            **settings_as_environment(),
            **variables,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def call(self, task: Callable[[], Result]) -> Result:
        request = pickle.dumps(task, pickle.HIGHEST_PROTOCOL)
        try:
            self._requests.write(len(request).to_bytes(8, "little"))
            self._requests.write(request)
            self._requests.flush()
            succeeded, value = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            code = self._process.wait()
            cause = f"was ended by a signal ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
            raise OutputError(
                f"A worker process {cause} while working on {task}.",
                remedy="Run the same command again: finished work is kept. If memory ran out, use fewer --workers.",
            ) from None
        if not succeeded:
            raise value
        return cast(Result, value)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
