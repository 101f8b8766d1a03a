"""What a conversion assumed, and what it found and did not use."""

from collections.abc import Iterator, Sequence

import msgspec

from dataprep.core.text import counted


class Guess(msgspec.Struct, frozen=True):
    """One decision that the raw data left open. `topic` is a fixed word, and `flag` decides it instead."""

    topic: str
    statement: str
    flag: str

    def __str__(self) -> str:
        return f"{self.statement} ({self.flag})"


class Unused(msgspec.Struct, frozen=True, omit_defaults=True):
    """So many files, folders, label keys or arrays that were left out for one `reason`. `names` has the first few.

    It was `asked` for if an option such as `--split` left them out. `suffixes` counts files by `suffix_of`.
    """

    unit: str
    count: int
    names: tuple[str, ...]
    reason: str
    asked: bool = False
    suffixes: dict[str, int] = {}

    def __str__(self) -> str:
        rest = f" and {self.count - len(self.names):,} more" if self.count > len(self.names) else ""
        return f"{counted(self.count, self.unit)} ({', '.join(self.names)}{rest}): {self.reason}"


class Account(msgspec.Struct, frozen=True):
    """The three lists of a manifest that a person should read."""

    assumed: tuple[Guess, ...] = ()
    unused: tuple[Unused, ...] = ()
    warnings: tuple[str, ...] = ()

    def objections(self) -> list[str]:
        """What `--strict` does not let pass."""
        return [
            *(f"Assumed: {guess}" for guess in self.assumed),
            *(f"Not used: {unused}" for unused in self.unused if not unused.asked),
            *self.warnings,
        ]

    def __add__(self, other: "Account") -> "Account":
        return Account(self.assumed + other.assumed, self.unused + other.unused, self.warnings + other.warnings)


def suffix_of(name: str) -> str:
    """In lower case, and empty for what is only a number or a part of the name."""
    suffix = name.rpartition(".")[2].lower()
    return suffix if len(suffix) <= 5 and suffix.isalnum() and suffix[0].isalpha() and "." in name else ""


def account_lines(assumed: Sequence[Guess], unused: Sequence[Unused], warnings: Sequence[str] = ()) -> Iterator[str]:
    width = max((len(guess.topic) for guess in assumed), default=0)
    guesses = [f"{guess.topic:<{width}}  {guess}" for guess in assumed]
    for title, entries in (("Assumed", guesses), ("Not used", unused), ("Warnings", warnings)):
        if entries:
            yield title
            yield from (f"  {entry}" for entry in entries)
