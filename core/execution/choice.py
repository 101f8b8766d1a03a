"""Choosing an engine."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.execution.engines import Engine, worker_count
from dataprep.core.execution.local import LocalEngine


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

    def open(self, preload: Sequence[str] = (), isolates: bool = False) -> AbstractContextManager[Engine]:
        if self.name == "local":
            return LocalEngine(worker_count(self.workers), preload, isolates=isolates)
        from dataprep.core.execution.ray_engine import RayEngine  # Local work starts faster without it.

        return RayEngine(self.workers, self.ray_address)
