"""Hashes of functions and values that are the same in another process, and differ when either was edited.

A pickle would name a module's function and leave out its code. Here the user's own code is followed, with every
global, default and closed-over value that it names. An installed package counts by the file that it was loaded from.
"""

import dis
import functools
import os
import pickle
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import cast

import cloudpickle

from dataprep.converters.sources.records.reads import stamp_of
from dataprep.core.hashing import Hasher

Place = tuple[str, str, str]  # A module, a class in it or nothing, and a name in that.
CACHED_FUNCTION = type(functools.cache(len))

_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_DISPATCHING = cast(FunctionType, functools.singledispatch(len)).__code__
_UNCHANGING = (int, float, bytes, bool, type(None), tuple, list, dict)


class NoFingerprintError(Exception):
    """Something holds state that cannot be read, such as an open connection."""


def is_users(file: object, module: object) -> bool:
    """Whether code may have been edited, as that of an installed package is not."""
    if not isinstance(file, str) or str(module).startswith("dataprep."):
        return False
    return not file.startswith(_STANDARD) and f"-packages{os.sep}" not in file


def is_dispatcher(value: object) -> bool:
    """Whether `functools.singledispatch` made it."""
    return isinstance(value, FunctionType) and value.__code__ is _DISPATCHING


class Fingerprinter(cloudpickle.Pickler):  # type: ignore[misc]
    """On its way it collects the `caches` of functions, and the `settings`: what it read of modules and classes.

    A string that names a variable of `environment` counts with that variable's value.
    """

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = environment or {}
        self._hasher = Hasher()
        super().__init__(SimpleNamespace(write=self._hasher.update), pickle.HIGHEST_PROTOCOL)
        self.caches: list[Callable[[], None]] = []
        self.settings: dict[Place, object] = {}
        self._seen: dict[int, tuple[int, object]] = {}

    def of(self, value: object) -> str:
        try:
            self.dump(value)
        except Exception as error:  # Each object's own __reduce__ may raise anything.
            raise NoFingerprintError(str(error)) from None
        return self._hasher.hexdigest()

    def persistent_id(self, value: object) -> object:
        """What stands for a value whose pickle says too little, or differs from process to process."""
        if type(value) in _UNCHANGING:
            return None
        if type(value) is str:  # Anew, since a pickle also says which strings are the same object.
            return ascii((value, self._environment[value]) if value in self._environment else value).encode()
        if isinstance(value, set | frozenset):
            return sorted(repr(each) if type(each) in (int, str) else Fingerprinter().of(each) for each in value)
        if isinstance(value, FunctionType | type | ModuleType):
            if id(value) in self._seen:
                return self._seen[id(value)][0]
            self._seen[id(value)] = len(self._seen), value
            return _definition(value, self.settings)
        if isinstance(value, CodeType):  # Without its line numbers, which a new comment would change.
            names = ascii((value.co_names, value.co_varnames)).encode()
            return value.co_code, value.co_consts, names, value.co_exceptiontable
        if isinstance(value, CACHED_FUNCTION):
            self.caches.append(value.cache_clear)
            return (value.__wrapped__,)
        if hasattr(type(value), "__torch_function__") and hasattr(value, "detach"):  # Its pickle holds an address.
            return (value.detach().cpu().numpy(),)
        return b"lock" if isinstance(value, _LOCKS) else None


def _definition(value: FunctionType | type | ModuleType, settings: dict[Place, object]) -> tuple[object, ...]:
    if isinstance(value, ModuleType):  # What is used of the user's own comes with the function that uses it.
        file = vars(value).get("__file__")
        if value.__name__ == "__main__" and not file:
            raise NoFingerprintError("it refers to the module __main__, which has no file")
        return value.__name__, None if is_users(file, value.__name__) or not file else stamp_of(file)
    # An installed decorator's wrapper takes the module of the function that it wraps.
    package = None if value.__module__ == "__main__" else sys.modules.get(str(value.__module__).partition(".")[0])
    if isinstance(value, type):
        module = sys.modules.get(value.__module__)
        if value.__module__ != "__main__" and not is_users(getattr(module, "__file__", None), value.__module__):
            return value.__module__, value.__qualname__, package
        members = [each for each in sorted(vars(value).items()) if _is_own_member(*each)]
        settings |= {(value.__module__, value.__qualname__, name): member for name, member in members}
        return value.__qualname__, value.__bases__, members
    if is_dispatcher(value):
        return (list(vars(value)["registry"].items()),)
    cells = []
    for cell in value.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            cells.append(cell.cell_contents)
    if not is_users(value.__code__.co_filename, value.__globals__.get("__name__")):
        return value.__module__, value.__qualname__, package, cells  # A decorator closes over the user's function.
    names = sorted(set(_names_in(value.__code__)))
    used = {name: value.__globals__[name] for name in names if name in value.__globals__}
    defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    modules = [*used.values(), *cells, *defaults, *(sys.modules.get(name) for name in names)]
    attributes = dict(_attributes(modules, names, set()))
    settings |= attributes | {(str(value.__globals__.get("__name__")), "", name): used[name] for name in used}
    return value.__code__, defaults, cells, vars(value), used, list(attributes.items())


def _is_own_member(name: str, member: object) -> bool:
    return isinstance(member, FunctionType) if name.startswith("__") else name != "_abc_impl"


def _names_in(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL" and step.argval in ("eval", "exec", "globals"):
            raise NoFingerprintError(f"{code.co_name} calls {step.argval}")
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else ()


def _attributes(values: list[object], names: list[str], seen: set[str]) -> Iterator[tuple[Place, object]]:
    """What the user's modules among `values` have under these names, and so on down through packages."""
    for module in values:
        if isinstance(module, ModuleType) and module.__name__ not in seen:
            members = vars(module)
            if is_users(members.get("__file__") or ("" if "__path__" in members else None), module.__name__):
                seen.add(module.__name__)
                yield from (
                    found := [((module.__name__, "", name), members[name]) for name in names if name in members]
                )
                yield from _attributes([value for _, value in found], names, seen)
