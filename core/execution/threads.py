"""Work done ahead of its consumer, in order, on threads that end with the loop."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Given = TypeVar("Given")
Made = TypeVar("Made")


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Work that has not begun is dropped on the way out."""
    pool = ThreadPoolExecutor(threads, "dataprep")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(make: Callable[[Given], Made], inputs: Iterable[Given], depth: int) -> Generator[Made, None, None]:
    """`map`, with up to `depth` results in the making while the consumer holds one."""
    pending: deque[Future[Made]] = deque()
    with thread_pool(depth) as pool:
        for given in inputs:
            pending.append(pool.submit(make, given))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_parts(
    jobs: Iterable[tuple[Made, Sequence[Callable[[], None]]]], threads: int, depth: int
) -> Generator[Made, None, None]:
    """Each job's first value, once its tasks have run. Up to `depth` are under way while the consumer holds one."""
    pending: deque[tuple[Made, list[Future[None]]]] = deque()

    def oldest() -> Made:
        made, futures = pending.popleft()
        for future in futures:
            future.result()
        return made

    with thread_pool(threads) as pool:
        for made, tasks in jobs:
            pending.append((made, [pool.submit(task) for task in tasks]))
            if len(pending) > depth:
                yield oldest()
        while pending:
            yield oldest()


def in_chunks(pool: Executor, make: Callable[[int], Made], count: int, chunk: int) -> list[Made]:
    """`make` of each number below `count`. A future per number would cost more than a small read."""

    def run(start: int) -> list[Made]:
        return [make(number) for number in range(start, min(count, start + chunk))]

    return [made for part in pool.map(run, range(0, count, chunk)) for made in part]


def overlapped(make: Callable[[Given], Made], inputs: Iterable[Given], depth: int) -> Iterator[Made]:
    """`map`, for work that waits on a network. With a `depth` of 0 it starts no thread."""
    return ahead(make, inputs, depth) if depth else map(make, inputs)
