"""Pickles of the user's functions and values, also when they were defined in a script or a notebook."""

import functools
import io
import pickle
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle

from dataprep.converters.sources.records.fingerprints import CACHED_FUNCTION, is_dispatcher
from dataprep.core.errors import UsageError

_IN_ONE_PROCESS = "With workers=1, everything runs in this process."


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> object:
        """What functools makes holds locks or weak references, or goes by a name that no worker can look up."""
        if isinstance(value, CACHED_FUNCTION) and _is_local(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is functools.cached_property:
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if is_dispatcher(value):
            if _is_local(value) or not _is_importable(value):
                return functools.singledispatch, (value.__wrapped__,), dict(value.registry), None, None, _register
            added = {kind: function for kind, function in value.registry.items() if _is_local(function)}
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__qualname__}",), added, None, None, _register
        if value is sys.modules.get("__main__"):
            raise UsageError(
                "build refers to the module __main__, and in a worker that is not your script.",
                remedy=f"Name its functions directly, or keep them in a dict. {_IN_ONE_PROCESS}",
            )
        return super().reducer_override(value)


def _is_local(function: object) -> bool:
    return getattr(function, "__module__", "") == "__main__" or "<locals>" in getattr(function, "__qualname__", "")


def _is_importable(function: Any) -> bool:
    return getattr(sys.modules.get(function.__module__), function.__qualname__, None) is function


def _register(dispatcher: Any, functions: dict[type, object]) -> None:
    for kind, function in functions.items():
        dispatcher.register(kind, function)


def _cached(function: Callable[..., object], parameters: dict[str, int]) -> object:
    return functools.lru_cache(parameters["maxsize"], bool(parameters["typed"]))(function)


def packed(value: object, what: str) -> bytes:
    try:
        _Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    except UsageError:
        raise
    except Exception as error:  # Each object's own __reduce__ may raise anything.
        raise UsageError(
            f"{what} cannot be sent to worker processes: {error}.",
            remedy="Whatever cannot be pickled, such as an open file, a connection or a lock, must be made inside "
            f"build, or in a module that build imports. {_IN_ONE_PROCESS}",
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
