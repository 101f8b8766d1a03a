"""`os.fork()` in mid-epoch. The child inherits threads that do not run, and workers that are not its own."""

import ctypes
import os
import weakref
from collections.abc import Callable
from typing import Any

_owned: weakref.WeakKeyDictionary[Any, Callable[[Any], None] | None] = weakref.WeakKeyDictionary()


def keep_from_children(owned: object, disown: Callable[[Any], None] | None = None) -> None:
    """A forked child never finalises `owned`. It calls `disown` with it, to take it off any list of things to end."""
    _owned[owned] = disown


def _abandon_all() -> None:
    for owned, disown in list(_owned.items()):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owned))  # A reference from Python would go at the exit.
        if disown:
            disown(owned)
    _owned.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
