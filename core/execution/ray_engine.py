"""The same tasks, run by Ray."""

import logging
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from types import ModuleType
from typing import Self, cast

from dataprep.core.errors import OutputError
from dataprep.core.execution.crashes import Careful
from dataprep.core.execution.engines import Result
from dataprep.core.execution.settings import settings_as_environment
from dataprep.core.extras import import_extra

_RETRIES = 3
_TASKS_PER_CPU = 2  # Only so many are sent ahead, since each holds a copy of its items.
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # The second means loopback.


class RayEngine:
    """Uses the cluster at `address`, else the one that this process has joined, else a private one of its own."""

    _ray: ModuleType

    def __init__(self, workers: int | None, address: str | None) -> None:
        self._workers, self._address = workers, address or os.environ.get("RAY_ADDRESS")
        self._connected_here = False

    def __enter__(self) -> Self:
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        if self._address:
            self._connect(address=self._address, **quiet)
        else:
            with private_cluster():
                self._connect(address="local", num_cpus=self._workers, include_dashboard=False, **quiet)
        return self

    def __exit__(self, *_: object) -> None:
        if self._connected_here:
            self._ray.shutdown()

    def run(self, tasks: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        ray, waiting, running = self._ray, enumerate(tasks), dict[object, int]()
        remote = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run)
        careful = set[int]()
        try:
            while True:
                limit = self._workers or _TASKS_PER_CPU * max(1, int(ray.cluster_resources().get("CPU", 0)))
                for position, task in islice(waiting, max(0, limit - len(running))):
                    running[remote.remote(pickle.dumps(task, pickle.HIGHEST_PROTOCOL))] = position
                if not running:
                    return
                for done in ray.wait(list(running), timeout=10)[0]:  # Waking up lets a growing cluster be filled.
                    position = running.pop(done)
                    if position not in careful and self._has_crashed(done):
                        careful.add(position)
                        running[remote.remote(pickle.dumps(Careful(tasks[position])))] = position
                    else:
                        yield position, self._result(done, tasks[position])
        finally:
            for reference in running:
                ray.cancel(reference, force=True)

    def _connect(self, **options: object) -> None:
        self._ray = import_extra("ray", "ray", "The Ray engine")
        if not self._ray.is_initialized():
            try:
                self._ray.init(**options)
            except (OSError, ValueError, RuntimeError) as error:
                raise OutputError(
                    f"Ray could not be reached or started: {error}", remedy="Check --ray-address."
                ) from None
            self._connected_here = True

    def _has_crashed(self, reference: object) -> bool:
        try:
            self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            return isinstance(error, self._ray.exceptions.WorkerCrashedError)
        return False

    def _result(self, reference: object, task: Callable[[], Result]) -> Result:
        try:
            succeeded, value = pickle.loads(self._ray.get(reference))
        except self._ray.exceptions.RayError as error:
            raise OutputError(
                f"Ray could not finish {task}: {str(error).strip().splitlines()[-1]}",
                remedy="Every node needs this dataprep and these paths. Run it again: finished work is kept.",
            ) from None
        if not succeeded:
            raise value
        return cast(Result, value)


def _run(task: bytes) -> bytes:
    """An error comes back as itself, not wrapped in Ray's. Bytes keep Ray from holding results in shared memory."""
    try:
        return pickle.dumps((True, pickle.loads(task)()), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        return pickle.dumps((False, error))


@contextmanager
def private_cluster() -> Iterator[None]:
    """A cluster that starts in here listens on loopback only, and contacts nobody."""
    before = dict(os.environ)
    os.environ.update(_PRIVATE | settings_as_environment())
    try:
        node = import_extra("ray._private.node", "ray", "The Ray engine").Node
        constants = import_extra("ray._private.ray_constants", "ray", "The Ray engine")
        # Even with the dashboard and usage statistics off, that server asks three clouds' metadata services.
        # No setting stops it. The constant is Ray's copy of the loopback variable, made when Ray was imported.
        originals = node.start_api_server, constants.ENABLE_RAY_CLUSTER
        node.start_api_server, constants.ENABLE_RAY_CLUSTER = lambda *_, **__: None, False  # type: ignore[attr-defined]
        try:
            yield
        finally:
            node.start_api_server, constants.ENABLE_RAY_CLUSTER = originals  # type: ignore[attr-defined]
    finally:
        for name in _PRIVATE | settings_as_environment():
            os.environ.pop(name, None)
            os.environ.update({name: before[name]} if name in before else {})
