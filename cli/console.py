"""The terminal: results on stdout; progress, warnings and errors on stderr."""

import io
import json
import logging
import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from typing import Any

import typer

from dataprep.core.errors import DataprepError, UsageError
from dataprep.core.progress import Progress
from dataprep.core.text import printable, redacted

_PROBLEMS_SHOWN = 12
_FIRST_LINE_SECONDS, _LOG_INTERVAL_SECONDS = 1, 10


class _Bar(Progress):
    def __init__(self) -> None:
        self._bar: Any = None

    def start(self, stage: str, total: int | None, unit: str) -> None:
        from tqdm import tqdm

        self.finish()
        unit = "B" if unit == "bytes" else f" {unit}"
        is_large = unit == "B" or total is None or total >= 1000  # Otherwise one file of nine shows as 1.00/9.00.
        self._bar = tqdm(desc=stage, total=total, unit=unit, unit_scale=is_large, smoothing=0, leave=False)

    def advance(self, amount: int) -> None:
        self._bar.update(amount)

    def finish(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def clear(self) -> None:
        if self._bar is not None:
            self._bar.clear()


class _Lines(Progress):
    """For a log file: a plain line within a second or so, and then now and then."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _FIRST_LINE_SECONDS

    def start(self, stage: str, total: int | None, unit: str) -> None:
        self._stage, self._total, self._unit, self._done = stage, total, unit, 0
        self._began = time.monotonic()

    def advance(self, amount: int) -> None:
        self._done += amount
        if (now := time.monotonic()) >= self._due and self._done != self._total:
            from tqdm import tqdm

            self._due, unit = now + _LOG_INTERVAL_SECONDS, "B" if self._unit == "bytes" else f" {self._unit}"
            meter = tqdm.format_meter(self._done, self._total or 0, now - self._began, 0, self._stage, True, unit, True)
            print(meter, file=sys.stderr, flush=True)


class _Messages(logging.Handler):
    def __init__(self, progress: Progress, summary_follows: bool) -> None:
        super().__init__()
        self._progress = progress
        self.addFilter(lambda record: not (summary_follows and hasattr(record, "in_summary")))

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(self._progress, _Bar):
            self._progress.clear()
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def running(on_interrupt: str = "Interrupted.", summary_follows: bool = False) -> Iterator[Progress]:
    """Around a command's work: shows its progress and warnings, and turns errors into exit codes."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    progress = _Bar() if sys.stderr.isatty() else _Lines()
    logger, handler = logging.getLogger("dataprep"), _Messages(progress, summary_follows)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        try:
            yield progress
        finally:
            progress.finish()
            logger.removeHandler(handler)
    except DataprepError as error:
        print(f"error: {error.describe(_PROBLEMS_SHOWN, _where_to_find(error))}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
    except BrokenPipeError:
        raise  # Typer ends quietly when the reader of stdout has gone.
    except OSError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        print(on_interrupt, file=sys.stderr)
        raise typer.Exit(130) from None


def _where_to_find(error: DataprepError) -> str:
    """A long list goes to a file, so that the remedy stays in sight."""
    if len(error.problems) <= _PROBLEMS_SHOWN:
        return ""
    import tempfile

    try:
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="dataprep-", suffix=".txt", delete=False
        ) as file:
            file.writelines(f"{printable(problem)}\n" for problem in error.problems)
    except OSError:
        return ""
    return f"; {file.name} lists them all"


def chatter_to_stderr() -> AbstractContextManager[object]:
    """Ray prints its notices where our results go."""
    return redirect_stdout(sys.stderr)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def say_json(value: object) -> None:
    print(json.dumps(value, indent=1))


def quoted(path: str | os.PathLike[str]) -> str:
    """A path as part of a command that the user may paste."""
    text = redacted(os.fspath(path))
    text = f"./{text}" if text.startswith("-") else text
    if text.isprintable():
        return shlex.quote(text)
    # Bash and zsh read this form, and it has no character that a terminal would hide or obey.
    plain = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in os.fsencode(text))
    return f"$'{''.join(plain)}'"
