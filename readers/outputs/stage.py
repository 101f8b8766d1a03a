"""The device stage, through which every reader's batches go."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, TypeVar

from dataprep.core.execution.threads import ahead
from dataprep.readers.outputs.base import Output

Tag = TypeVar("Tag")


def delivered(loaded: Iterator[tuple[Tag, Any]], output: Output) -> Generator[tuple[Tag, Any], None, None]:
    """Each batch in the output's tensors. On a device, the next one is sent while the consumer works on this one."""
    if not output.is_staged:
        yield from ((tag, output.receive(output.send(batch))) for tag, batch in loaded)
        return
    failures: list[Exception] = []

    def until_failure() -> Iterator[tuple[Tag, Any]]:
        try:
            yield from loaded
        except Exception as error:  # It waits until the sound batches before it are out.
            failures.append(error)

    with closing(ahead(lambda pair: (pair[0], output.send(pair[1])), until_failure(), 1)) as sent:
        for tag, batch in sent:
            yield tag, output.receive(batch)
    if failures:
        raise failures.pop()
