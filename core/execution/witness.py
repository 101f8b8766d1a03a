"""Naming the item in hand when native code crashes the caller's own process, which can then say nothing itself."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

# It prints the last line that it got before the pipe closed.
_SCRIPT = (
    "import collections, signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "sys.stderr.buffer.writelines(line for line in collections.deque(sys.stdin.buffer, 1) if line.strip())"
)
_pipes: list[IO[bytes]] = []


@contextmanager
def witnessed() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-I", "-S", "-c", _SCRIPT], 0, stdin=subprocess.PIPE) as witness:
        assert witness.stdin
        _pipes.append(witness.stdin)
        try:
            yield
        finally:
            _pipes.remove(witness.stdin)
            witness.kill()


def if_this_crashes(message: str) -> None:
    """Within `witnessed`, this line is shown should the process die before the next call. Empty, it takes that back."""
    if _pipes:
        with suppress(OSError):
            _pipes[-1].write(f"{message}\n".encode(errors="replace"))
