"""Pickles of the user's functions and values, also when they were defined in a script or a notebook."""

import functools
import io
import pickle
from collections.abc import Callable

import cloudpickle

from dataprep.converters.sources.records.fingerprints import CACHED_FUNCTION
from dataprep.core.errors import UsageError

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
