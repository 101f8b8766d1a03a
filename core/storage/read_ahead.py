"""A file made of ranged requests."""

import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_FIRST_AHEAD = 64 << 10
_MOST_AHEAD = 8 << 20
_SMALL_SKIP = 1 << 20  # Fetching this much costs less than one more request.


class RangeFile(io.RawIOBase):
    """It reads further ahead the longer its reader has been going forward.

    A `frugal` one fetches at most a quarter more than is read: it starts with nothing, and any skip ends a run.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, frugal: bool = False) -> None:
        self._fetch, self._size, self._frugal = fetch, size, frugal
        self._position = self._run_start = self._run_end = self._window_start = 0
        self._window = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("negative position")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer).cast("B")
        data = self.read_at(self._position, len(target))
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position)) or b""

    def read_at(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self._size)
        if end <= offset:
            return b""
        if not 0 <= offset - self._run_end <= (0 if self._frugal else _SMALL_SKIP):
            self._run_start = offset
        self._run_end = end
        at = offset - self._window_start
        held = self._window[at : at + end - offset] if at >= 0 else b""
        if (start := offset + len(held)) == end:
            return held
        run = offset - self._run_start
        ahead = min(_MOST_AHEAD, run // 4 if self._frugal else max(_FIRST_AHEAD, run), self._size - end)
        self._window_start, self._window = start, self._fetch(start, end - start + ahead)
        return held + self._window[: end - start]
