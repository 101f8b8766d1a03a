"""Requests to fsspec's file systems: retried for a bounded time, with errors that hold no credentials."""

import errno
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from dataprep.core.errors import DataprepError, MissingExtraError, StorageError, UsageError
from dataprep.core.extras import import_extra
from dataprep.core.text import redacted

Answer = TypeVar("Answer")

REQUESTS_AT_ONCE = 32
_log = logging.getLogger("dataprep")
_RETRY_SECONDS = "DATAPREP_RETRY_SECONDS"
_LONGEST_PAUSE = 5
_QUIET_RETRIES = 4
_SECRET_NAME = re.compile("secret|key|token|password|credential", re.IGNORECASE)


class RefusedError(StorageError):
    """The server has answered, and asking again would get the same answer."""


class _OutageError(Exception):
    """A failure that may pass. Its text holds no credentials."""


@cache
def file_system(root: str, process: int) -> Any:
    """One for each `process`, since a connection does not survive a fork."""
    import fsspec  # Local work starts faster without it.

    protocol, options = root.partition("://")[0], dict[str, object]()
    if protocol == "s3":
        import_extra("s3fs", "s3", "An s3:// URL")
        given = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": 2 * REQUESTS_AT_ONCE} | given  # With room for parts.
    try:
        # A cached listing would hide what other processes write.
        system = fsspec.core.url_to_fs(root, use_listings_cache=False, **options)[0]
    except ImportError as error:
        raise MissingExtraError(f"A {protocol}:// URL needs another package: {error}") from None
    except ValueError as error:
        raise UsageError(f"{root} cannot be opened: {_scrubbed(error)}.") from None
    if protocol == "s3":
        system.retries = 1  # They would multiply with botocore's and ours.
    return system


def request(action: Callable[[], Answer], where: object) -> Answer:
    """Raises FileNotFoundError for what is not there, and StorageError for any other failure."""
    with suppress(_OutageError):  # Apart, since tenacity's clock would count the time that it took to fail.
        return _attempt(action, where)
    import tenacity  # Work that meets no outage starts faster without it.

    def warn(state: tenacity.RetryCallState) -> None:
        if state.attempt_number == _QUIET_RETRIES and state.outcome:
            _log.warning("%s: %s. Trying again.", where, state.outcome.exception())

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_OutageError),
        stop=tenacity.stop_after_delay(patience := _patience()),
        wait=tenacity.wait_random_exponential(0.2, _LONGEST_PAUSE, min=0.1),
        before_sleep=warn,
        reraise=True,
    )
    try:
        return retrying(lambda: _attempt(action, where))
    except _OutageError as outage:
        raise StorageError(
            f"{where} could not be reached in {patience:g} s of trying: {outage}.",
            remedy=f"Run the same command again: finished work is kept. {_RETRY_SECONDS} sets how long to try.",
        ) from None


def _attempt(action: Callable[[], Answer], where: object) -> Answer:
    try:
        return action()
    except (DataprepError, MemoryError):
        raise
    except Exception as error:  # Each client has its own types.
        failure = _real_failure(error, where)
    # Raised out here, so that the client's error, which may hold credentials, is not their context.
    if isinstance(failure, FileNotFoundError | NotADirectoryError):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(where))
    cause = _scrubbed(failure)
    if _is_refusal(failure):
        raise RefusedError(f"{where} was refused: {cause}.", remedy="Check the URL, credentials and permissions.")
    raise _OutageError(cause)


def _patience() -> float:
    try:
        return float(os.environ.get(_RETRY_SECONDS, 120))
    except ValueError:
        raise UsageError(f"{_RETRY_SECONDS} must be a number of seconds.") from None


def _real_failure(error: Exception, where: object) -> BaseException:
    """fsspec's HTTP client reports every failure as an absent file."""
    hidden = error.__cause__ if isinstance(error, FileNotFoundError) and str(where).startswith("http") else None
    if hidden is None or getattr(hidden, "status", None) in (404, 410):
        return error
    return hidden


def _is_refusal(error: BaseException) -> bool:
    return (
        isinstance(error, PermissionError | IsADirectoryError | NotImplementedError | TypeError | ValueError)
        or getattr(error, "errno", None) == errno.EINVAL
        or (getattr(error, "status", None) or getattr(error, "code", None)) in (401, 403, 416)  # aiohttp, gcsfs
        or (type(error) is OSError and str(error).startswith("Forbidden: "))  # gcsfs's 403 carries no code.
        or "Credentials" in type(error).__name__
    )


def _scrubbed(error: BaseException) -> str:
    text = redacted(str(error)) or type(error).__name__
    for secret in sorted(_secrets(), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text.rstrip(".")


def _secrets() -> Iterator[str]:
    pending = [dict(os.environ), sys.modules["fsspec"].config.conf if "fsspec" in sys.modules else {}]
    while pending:
        for name, value in pending.pop().items():
            if isinstance(value, dict):
                pending.append(value)
            elif _SECRET_NAME.search(name) and isinstance(value, str) and len(value) > 5:
                yield value
