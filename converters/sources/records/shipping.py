"""Getting `build` and the items to the workers, also when they were defined in a script or a notebook."""

import functools
import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass

import cloudpickle

from dataprep.converters.sources.records.fingerprints import CACHED_FUNCTION
from dataprep.core.errors import OutputError, UsageError
from dataprep.core.hashing import hexdigest
from dataprep.core.storage.files import scratch_file
from dataprep.core.storage.paths import AnyPath

Build = Callable[[object], object]

_IN_ONE_PROCESS = "With workers=1, everything runs in this process."


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        """cloudpickle sends a cached function by its name, which a worker cannot look up in a notebook."""
        if isinstance(value, CACHED_FUNCTION) and (value.__module__ == "__main__" or "<locals>" in value.__qualname__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., object], parameters: dict[str, int]) -> object:
    return functools.lru_cache(parameters["maxsize"], bool(parameters["typed"]))(function)


def packed(value: object, what: str) -> bytes:
    try:
        _Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception as error:  # Each object's own __reduce__ may raise anything.
        raise UsageError(
            f"{what} cannot be sent to worker processes: {error}.",
            remedy=f"Open files and connections inside build, and not before it. {_IN_ONE_PROCESS}",
        ) from error
    return buffer.getvalue()


def unpacked(data: bytes, what: str) -> object:
    """For what `packed` made in this very run."""
    try:
        return pickle.loads(data)
    except Exception as error:
        raise UsageError(
            f"A worker cannot load {what}: {type(error).__name__}: {error}.",
            remedy=f"Every worker and node must be able to import the modules that it uses. {_IN_ONE_PROCESS}",
        ) from None


@dataclass(frozen=True)
class Delivery:
    """Leaves `build` in the scratch folder. With all that it closes over, it is too large to go with each task."""

    data: bytes
    path: AnyPath
    size: int = 0

    def __call__(self, hash_only: bool) -> None:
        with scratch_file(self.path) as file:
            file.write(self.data)


class Shipped:
    """`build` itself where it was given, and elsewhere its delivered copy, which a process loads once."""

    def __init__(self, build: Build | None, place: tuple[AnyPath, str] | None) -> None:
        self._build, self._place = build, place

    def __reduce__(self) -> tuple[object, ...]:
        return Shipped, (None, self._place)

    @property
    def is_copy(self) -> bool:
        return self._build is None

    def load(self) -> Build:
        if self._build is not None:
            return self._build
        assert self._place
        return _delivered(*self._place)


@functools.lru_cache(1)
def _delivered(path: AnyPath, expected: str) -> Build:
    if hexdigest(data := path.read_bytes()) != expected:
        raise OutputError(f"{path} is not what this run wrote there.", remedy="Run it again.")
    build = unpacked(data, "build")
    assert callable(build)
    return build
