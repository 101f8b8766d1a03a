"""Letting a script end while tf.data is still reading ahead.

Python ends any thread that is running Python code when it shuts down, and TensorFlow then waits for that
thread for ever. So at the exit our generators stop, and the exit waits until TensorFlow's threads have left Python.
"""

import atexit
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TypeVar

Element = TypeVar("Element")

_QUIET_SECONDS = 0.1  # Longer than TensorFlow takes between two calls.
_NOTICE_SECONDS, _PATIENCE_SECONDS = 5, 60

_exiting = threading.Event()


def guard_exit() -> None:
    """The handler that was registered last runs first, and DALI's stops pipelines in mid-run."""
    atexit.unregister(_wait_for_quiet)
    atexit.register(_wait_for_quiet)


def guarded(elements: Generator[Element, None, None]) -> Iterator[Element]:
    with closing(elements):
        try:
            while not _exiting.is_set() and (element := next(elements, None)) is not None:
                yield element
        except RuntimeError as error:
            # Thread pools close first. A thread that still trains delays the exit, and so hears of it.
            if not ("shutdown" in str(error) and _exiting.wait(_NOTICE_SECONDS)):
                raise


def _wait_for_quiet() -> None:
    _exiting.set()
    began = last_busy = time.monotonic()
    while time.monotonic() < min(began + _PATIENCE_SECONDS, last_busy + _QUIET_SECONDS):
        time.sleep(0.005)
        if _tensorflow_is_in_python():
            last_busy = time.monotonic()


def _tensorflow_is_in_python() -> bool:
    for frame in sys._current_frames().values():
        while frame.f_back:
            frame = frame.f_back
        if str(frame.f_globals.get("__name__")).startswith("tensorflow."):
            return True
    return False
