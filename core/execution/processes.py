"""A Python process that runs the tasks that it is sent."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import cast

from dataprep.core.errors import OutputError
from dataprep.core.execution.engines import Result
from dataprep.core.execution.settings import settings_as_environment

# Ctrl-C reaches the whole process group; the parent alone reacts, and ends its workers.
_BOOTSTRAP = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from dataprep.core.execution.worker import serve; serve(sys.argv[1:])"
)
# A kill from outside, as for want of memory, says nothing of the task.
_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP")


class WorkerCrashError(OutputError):
    """Native code crashed. `cause` is the signal's name."""

    cause: str


class Worker:
    def __init__(self, preload: Sequence[str], **variables: str) -> None:
        self._preload = preload
        self._environment = os.environ | {
            **settings_as_environment(),
            **variables,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, *self._preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def call(self, task: Callable[[], Result]) -> Result:
        request = pickle.dumps(task, pickle.HIGHEST_PROTOCOL)
        try:
            self._requests.write(len(request).to_bytes(8, "little"))
            self._requests.write(request)
            self._requests.flush()
            succeeded, value = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            code = self._process.wait()
            for name in _CRASH_SIGNALS:
                if -code == getattr(signal, name, None):
                    crash = WorkerCrashError(
                        f"A worker process crashed ({name}) while working on {task}.",
                        remedy="Finished work is kept. Please report this, with that input.",
                    )
                    crash.cause = name
                    raise crash from None
            cause = f"was ended by a signal ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
            raise OutputError(
                f"A worker process {cause} while working on {task}.",
                remedy="Run the same command again: finished work is kept. If memory ran out, use fewer --workers.",
            ) from None
        if not succeeded:
            raise value
        return cast(Result, value)

    def restart(self) -> None:
        self.stop()
        self._start()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
