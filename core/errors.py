"""The errors that users see. Each message names the file, the item and the remedy."""

import re
from collections.abc import Iterable
from numbers import Integral

from dataprep.core.text import parse_size, printable, redacted

_PROBLEMS_SHOWN = 50
# A flag in a remedy, with its value if that is one of the usual ones. A whole command stays as it is.
_FLAG = re.compile(
    r"(?P<command>dataprep [a-z][^.]*)|(?<!\S)--(?P<name>[a-z-]+)"
    r"(?: (?P<value>skip|none|apply|npy|[CDHW]{4}|float32|\w+=\d+))?"
)
_SWITCHES = ("overwrite", "renumber", "whole", "strict", "deep")


class DataprepError(Exception):
    """Base of every error that dataprep raises on purpose.

    `problems` holds every problem found; `str()` shows the first fifty.
    """

    def __init__(self, message: str, problems: Iterable[str] = (), remedy: str = "") -> None:
        self.message = redacted(message)
        self.problems = tuple(map(redacted, problems))
        self.remedy = redacted(remedy)
        super().__init__(self.message, self.problems, self.remedy)

    def __str__(self) -> str:
        """The command line prints `describe()`, so this is what a Python caller sees."""
        keywords = dict.fromkeys(_as_keyword(match) for match in _FLAG.finditer(self.remedy) if not match["command"])
        return self.describe(_PROBLEMS_SHOWN) + (f"\nIn Python: {', '.join(keywords)}" if keywords else "")

    def spell_as_keywords(self) -> None:
        """For an operation that has no command."""
        self.remedy = _FLAG.sub(lambda match: match[0] if match["command"] else _as_keyword(match), self.remedy)
        self.args = (self.message, self.problems, self.remedy)

    def describe(self, limit: int | None = None, where: str = ", in this error's .problems") -> str:
        """The message, up to `limit` problems and the remedy, safe to print on a terminal."""
        shown = self.problems[:limit]
        lines = [self.message, *(f"  {problem}" for problem in shown)]
        if len(shown) < len(self.problems):
            lines.append(f"  ... and {len(self.problems) - len(shown):,} more{where}")
        if self.remedy:
            lines.append(self.remedy)
        return "\n".join(map(printable, lines))


class DataError(DataprepError):
    """The raw data or the shards are missing, damaged or ambiguous."""


class UnknownLayoutError(DataError):
    """The raw data does not lie as the chosen layout does. Another command may fit it."""


class OutputError(DataprepError):
    """The output could not be written: the folder is taken, the disk is full or a worker died."""


class StorageError(DataprepError):
    """An object store does not answer or refuses, or the machine has run out of something, such as open files.

    That says nothing of the data, so it never makes an item bad.
    """


class UsageError(DataprepError, ValueError):
    """An option is wrong."""


class MissingExtraError(DataprepError, ImportError):
    """An optional dependency is needed and not installed."""


class BadItemError(Exception):
    """One source item cannot become a record. Raise it in `build`, and the write loop collects it.

    `reason` is a fixed word to count by, such as `damaged-image`. `detail` goes into the ledger, so it must
    hold nothing that varies between runs or machines.
    """

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def _as_keyword(flag: re.Match[str]) -> str:
    name, value = flag["name"].replace("-", "_"), flag["value"]
    if value and "=" in value:
        return "{}={{{!r}: {}}}".format(name, *value.split("="))
    return f"{'splits' if name == 'split' else name}=" + (
        f'"{value}"' if value else "True" if name in _SWITCHES else "..."
    )


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    allowed = list(choices)
    if value not in allowed:
        raise UsageError(f"{option} must be one of {', '.join(map(str, allowed))}, not {value!r}.")


def require_whole(option: str, value: object, least: int, most: int | None = None) -> int:
    """The value as a plain int. NumPy's integers count too."""
    number = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else least - 1
    if number < least or (most is not None and number > most):
        span = f"of {least} or more" if most is None else f"from {least} to {most}"
        raise UsageError(f"{option} must be a whole number {span}, not {value!r}.")
    return number


def require_size(name: str, value: int | str) -> int:
    """Bytes, from a number or from text with a unit."""
    if not isinstance(value, str):
        return require_whole(name, value, 1)
    if (size := parse_size(value)) is None or value.strip()[-1].isdigit():
        raise UsageError(f"{name} must be a size such as 128MB or 1GiB, not {value!r}.")
    return size
