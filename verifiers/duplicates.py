"""Ids that occur twice in a split."""

from collections.abc import Iterable, Iterator, Sequence

from dataprep.formats.base import locate
from dataprep.verifiers.findings import Finding


def duplicate_ids(shards: Iterable[tuple[str, Sequence[str | None]]], remedy: str) -> Iterator[Finding]:
    """`shards` pairs each file with its records' ids; None stands for an id that is not known."""
    first_seen: dict[str, tuple[str, int]] = {}
    for file, ids in shards:
        for number, record_id in enumerate(ids):
            if record_id is not None and (first := first_seen.setdefault(record_id, (file, number))) != (
                file,
                number,
            ):
                problem = f"its id {record_id!r} is also that of {locate(*first, None)}"
                yield Finding("duplicate", file, problem, remedy, number)
