"""`dataprep diff`."""

import dataclasses
from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from dataprep.cli import options as shared
from dataprep.cli.console import running, say, say_json

if TYPE_CHECKING:
    from dataprep.verifiers import Difference

_MOST_LISTED = 20


def diff(
    a: Annotated[str, Argument(metavar="A", help="A folder of shards, written by any program.")],
    b: Annotated[str, Argument(metavar="B", help="The folder to compare it with.")],
    workers: shared.Workers = None,
    as_json: shared.AsJson = False,
) -> None:
    """Say whether two datasets have the same bytes or content, or which records differ. Exit 1 if any does."""
    with running() as progress:
        from dataprep import verifiers

        difference = verifiers.diff(a, b, workers=workers, progress=progress)
        if as_json:
            say_json(dataclasses.asdict(difference))
        else:
            _show(difference)
    raise Exit(0 if difference.same_content else 1)


def _show(difference: "Difference") -> None:
    say(*difference.notes)
    counts = Counter[tuple[str, str]]()
    for change in difference.changes:
        counts[change.split, change.kind] += 1
        if counts[change.split, change.kind] <= _MOST_LISTED:
            say(
                f"{change.split}: {change.kind} {change.id}"
                + (f" in {', '.join(change.fields)}" if change.fields else "")
            )
    if max(counts.values(), default=0) > _MOST_LISTED:
        say(f"Only the first {_MOST_LISTED} of each kind are listed; --json has them all.")
    if difference.same_bytes:
        say("Same bytes.")
    elif difference.same_content:
        say("Same content, but different bytes: the order, the shards or the format differ.")
    else:
        totals = ", ".join(f"{count:,} {kind} in {split}" for (split, kind), count in counts.items())
        say(f"Different: {totals or 'the records agree, and the classes do not'}.")
