"""Ignoring the warnings of one thread.

`warnings.catch_warnings` swaps the filters of the whole process, so two threads that overlap in it can leave every
warning ignored for good. Here one filter stays in place, and matches nothing outside `warnings_ignored`.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ignoring = ContextVar("ignoring", default=False)  # Unlike a thread-local, it follows a call into zarr's event loop.
_installing = threading.Lock()


class _MatchesWhileIgnoring(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _ignoring.get()


class IgnoredByDataprep(Warning, metaclass=_MatchesWhileIgnoring):
    """As a filter's category: any warning raised inside `warnings_ignored`."""


@contextmanager
def warnings_ignored() -> Iterator[None]:
    if not _is_first_filter():  # The program may have added or reset filters since the last call.
        with _installing:
            if not _is_first_filter():
                warnings.simplefilter("ignore", IgnoredByDataprep)
    before = _ignoring.get()
    _ignoring.set(True)
    try:
        yield
    finally:
        _ignoring.set(before)


def _is_first_filter() -> bool:
    return any(category is IgnoredByDataprep for _, _, category, _, _ in warnings.filters[:1])
