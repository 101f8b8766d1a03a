"""What every layout comes down to: the files of each case, and what its labels mean."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dataprep.core.errors import UsageError
from dataprep.core.model.ledger import Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.text import abridged, storable

NOT_A_CHANNEL = "--channels leaves them out."


class Globs(NamedTuple):
    """The files that the user calls data, and labels."""

    data: str | None
    label: str | None


class Legend(NamedTuple):
    """`regions` are nnU-Net's: each a name and the labels that it unites. `painted` has the label it paints for each.

    `new_labels` has the label for each value of the files, where `--classes` changes them.
    """

    classes: tuple[ClassEntry, ...] = ()
    regions: tuple[tuple[str, tuple[int, ...]], ...] = ()
    painted: tuple[int, ...] = ()
    new_labels: tuple[tuple[int, int], ...] = ()


class CaseFiles(NamedTuple):
    """Names under RAW. `scans` are in the order of `channels`, unless one file holds them all.

    `masks` has each organ's name and file. With a `fault` the case is a bad item.
    """

    split: str
    name: str
    scans: tuple[str, ...]
    label: str | None = None
    masks: tuple[tuple[str, str], ...] = ()
    channels: tuple[str, ...] = ()
    legend: Legend = Legend()
    fault: Note | None = None

    @property
    def files(self) -> list[str]:
        return [*self.scans, *([self.label] if self.label else ()), *(file for _, file in self.masks)]


def with_channels(case: CaseFiles, files: Mapping[str, str], wanted: Mapping[str, str]) -> CaseFiles:
    """`files` has the case's scans, and `wanted` the dataset's channels in their order, both by the same tags."""
    case = case._replace(scans=tuple(files[tag] for tag in wanted if tag in files), channels=tuple(wanted.values()))
    if absent := [
        name if name.lower() == tag.lower() else f"{name} ({tag})" for tag, name in wanted.items() if tag not in files
    ]:
        problem = f"it lacks the channel {abridged(absent)}; restore that, or choose those of all cases with --channels"
        return case._replace(fault=Note("missing-channel", storable(problem)))
    return case


def parse_channels(option: str | Iterable[str] | None) -> tuple[str, ...]:
    if option is None:
        return ()
    parts = option.split(",") if isinstance(option, str) else option if isinstance(option, Sequence) else [""]
    names = tuple(str(part).strip() for part in parts)
    if not (names and all(names)) or len(set(map(str.lower, names))) < len(names):
        raise UsageError(f"channels must name each channel once, in order, as in t1,t2,flair, not {option!r}.")
    return names


def refuse_unknown_channels(unknown: Sequence[str], known: Iterable[str]) -> None:
    if unknown:
        remedy = f"The channels are {names}." if (names := abridged(known, 12)) else ""
        raise UsageError(f"--channels names {abridged(unknown)}, which no file has.", remedy=remedy)
