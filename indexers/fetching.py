"""Records from object storage, with few requests and no waste."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import lru_cache

from dataprep.core.execution.threads import thread_pool
from dataprep.core.storage.connections import REQUESTS_AT_ONCE
from dataprep.core.storage.pinned import PinnedFile
from dataprep.core.storage.read_ahead import RangeFile
from dataprep.core.storage.remote import RemotePath
from dataprep.formats.base import Span

_LONGEST_REQUEST = 8 << 20
_OPEN_RUNS = 16


class Fetcher:
    """Spans that were announced are fetched exactly, many at a time. Others are read ahead as far as they run on."""

    def __init__(self) -> None:
        self._coming: dict[Span, tuple[Future[bytes], int]] = {}
        self._run = lru_cache(_OPEN_RUNS)(lambda file, thread: RangeFile(file.read_range, file.size, frugal=True))

    def __call__(self, file: PinnedFile, offset: int, size: int) -> bytes:
        if not isinstance(file.path, RemotePath):
            return file.read_range(offset, size)
        if coming := self._coming.pop((file, offset, size), None):
            return coming[0].result()[coming[1] : coming[1] + size]
        return self._run(file, threading.get_ident()).read_at(offset, size)

    @contextmanager
    def announcing(self) -> Iterator[Callable[[Iterable[Span]], None]]:
        def announce(spans: Iterable[Span]) -> None:
            for run in _runs(sorted({span for span in spans if span not in self._coming}, key=_place)):
                (file, start, _), end = run[0], sum(run[-1][1:])
                future = pool.submit(file.read_range, start, end - start)
                self._coming.update({span: (future, span[1] - start) for span in run})

        with thread_pool(REQUESTS_AT_ONCE) as pool:
            try:
                yield announce
            finally:
                self._coming.clear()


def _place(span: Span) -> tuple[object, int, int]:
    return span[0].path, span[1], span[2]


def _runs(spans: list[Span]) -> list[list[Span]]:
    runs: list[list[Span]] = []
    for file, offset, size in spans:
        last = runs[-1][-1] if runs else None
        if last and (last[0], last[1] + last[2]) == (file, offset) and offset - runs[-1][0][1] < _LONGEST_REQUEST:
            runs[-1].append((file, offset, size))
        else:
            runs.append([(file, offset, size)])
    return runs
