"""Engines run independent tasks. They decide where work happens, never what it yields."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Protocol, Self, TypeVar

from dataprep.core.connections import settings_as_environment
from dataprep.core.errors import OutputError, UsageError, require_choice, require_whole
from dataprep.core.progress import Progress

Result = TypeVar("Result")

# Ctrl-C reaches the whole process group; the parent alone reacts, and ends its workers.
_BOOTSTRAP = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from dataprep.core.worker import serve; serve(sys.argv[1:])"
)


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


@dataclass(frozen=True)
class EngineChoice:
    """The options that say where work happens."""

    name: str = "local"
    workers: int | None = None
    ray_address: str | None = None

    def __post_init__(self) -> None:
        require_choice("engine", self.name, ("local", "ray"))
        worker_count(self.workers)
        if self.ray_address and self.name != "ray":
            raise UsageError("--ray-address needs --engine ray.")

    def open(self, preload: Sequence[str] = ()) -> AbstractContextManager[Engine]:
        if self.name == "local":
            return LocalEngine(worker_count(self.workers), preload)
        from dataprep.core.ray_engine import RayEngine  # It needs this module.

        return RayEngine(self.workers, self.ray_address)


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


class LocalEngine:
    """Runs tasks in fresh Python processes, or in this one when one worker is enough.

    multiprocessing does not fit a library call: fork is unsafe once the caller has loaded a
    framework and copies the parsed annotations into every worker, while spawn reruns the caller's
    script unless it has a `__main__` guard. With `joins_in`, this process is one of the workers, which suits tasks
    that are half done before another has started.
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
        for worker in [None] * self._joins_in + self._workers:
            idle.put(worker)

        def call(task: Callable[[], Result]) -> Any:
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
        result: Result = worker.call(task)
        return result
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

    def call(self, task: Callable[[], object]) -> Any:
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
        return value

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
