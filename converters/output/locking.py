"""One conversion at a time in an output folder."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dataprep.core.errors import OutputError, StorageError
from dataprep.core.storage.paths import AnyPath
from dataprep.core.storage.remote import RemotePath

LOCK_NAME = "lock"
BEAT_SECONDS = 2.0
_BEATS_MISSED = 4


def holding(work: AnyPath) -> AbstractContextManager[Callable[[], None]]:
    """Gives a function that raises OutputError if another run has taken the folder since."""
    return _Lease(work / LOCK_NAME).held() if isinstance(work, RemotePath) else _locked(work)


def _taken(work: AnyPath) -> OutputError:
    return OutputError(
        f"Another conversion is writing to {work.parent}.", remedy="Wait for it, or choose another folder."
    )


@contextmanager
def _locked(work: Path) -> Iterator[Callable[[], None]]:
    """The operating system drops the lock with the process, so none goes stale."""
    from filelock import FileLock, Timeout  # Workers import this module too, and start faster without it.

    lock = FileLock(work / LOCK_NAME)
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise _taken(work) from None
    try:
        yield lambda: None
    finally:
        with suppress(OSError):
            if [path.name for path in work.iterdir()] == [LOCK_NAME]:
                (work / LOCK_NAME).unlink()
        lock.release()
        with suppress(OSError):
            work.rmdir()


class _Seen(NamedTuple):
    content: bytes
    version: str | None


class _Lease:
    """An object that its holder keeps rewriting. One that stands still is a dead run's; no clocks are compared.

    Each write is conditional on what was last read, so of two rivals one wins. Where a store has no such writes
    the last writer wins, and the other run learns of it before it commits.
    """

    def __init__(self, path: RemotePath) -> None:
        self._path, self._token = path, secrets.token_hex(16).encode()
        self._done = threading.Event()

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        self._claim()
        heart = threading.Thread(target=self._beat, name="dataprep-lease", daemon=True)
        heart.start()
        reachable = True
        try:
            yield self._confirm
        except StorageError:
            reachable = False  # Trying to hand it back would only double the wait.
            raise
        finally:
            self._done.set()
            with suppress(StorageError):
                if reachable:
                    self._release(heart)

    def _claim(self) -> None:
        first = seen = self._read()
        for _ in range(_BEATS_MISSED if first.content else 0):
            time.sleep(BEAT_SECONDS)
            if (seen := self._read()).content not in (first.content, b""):
                raise _taken(self._path.parent)
        self._path.parent.mkdir()
        self._change(seen, self._token)
        self._confirm()  # The answer alone would mislead: a write that is retried is refused by its own first try.

    def _release(self, heart: threading.Thread) -> None:
        heart.join()
        if self._is_ours(seen := self._read()):
            self._change(seen, None)
            self._path.parent.rmdir()

    def _beat(self) -> None:
        while not self._done.wait(BEAT_SECONDS):
            with suppress(StorageError, OSError):  # The work itself reports an outage.
                if self._is_ours(seen := self._read()) and not self._done.is_set():
                    self._change(seen, self._token + secrets.token_hex(4).encode())

    def _change(self, seen: _Seen, content: bytes | None) -> None:
        """Write or remove the lease, unless someone else has changed it since it was `seen`."""
        done = self._path.change_if(content, seen.version)
        # A store that refuses a condition that holds is as good as one that has none.
        if done is None or (not done and seen.version and self._read() == seen):
            if content is None:
                self._path.unlink(missing_ok=True)
            else:
                self._path.write_bytes(content)

    def _confirm(self) -> None:
        if not self._is_ours(self._read()):
            raise _taken(self._path.parent)

    def _is_ours(self, seen: _Seen) -> bool:
        return seen.content.startswith(self._token)

    def _read(self) -> _Seen:
        try:
            return _Seen(*self._path.read_versioned(0, 64))
        except FileNotFoundError:
            return _Seen(b"", None)
