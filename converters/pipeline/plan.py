"""The plan: every item's shard and place, fixed before any worker starts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from dataprep.converters.pipeline.jobs import RecordsJob
from dataprep.converters.pipeline.options import Options
from dataprep.converters.pipeline.source import Item, Listing, SplitListing
from dataprep.core.errors import DataError, UnknownLayoutError, UsageError
from dataprep.core.hashing import hash_sequence
from dataprep.core.model.account import Account, Guess, Unused
from dataprep.core.model.ledger import describe_skip, encode_entries
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.splits import canonical_split, match_split
from dataprep.core.text import counted
from dataprep.formats.base import Format
from dataprep.formats.registry import get_format

SKIP_REMEDY = "Fix these, or add --on-error skip to leave them out and list them in the ledger."
_log = logging.getLogger("dataprep")
_SHARD_MULTIPLE = 8  # Stock readers deal whole files to ranks, and nodes have 8 GPUs.


class ShardPlan(NamedTuple):
    """`inputs` is a hash of the items' identities."""

    items: Sequence[Item]
    inputs: str


@dataclass(frozen=True)
class SplitPlan:
    listing: SplitListing
    shards: list[ShardPlan]

    @property
    def inputs(self) -> str:
        return self._inputs_with(self.listing.details)

    def has_inputs(self, stored: str) -> bool:
        """As this release hashes them, or as an earlier one did."""
        earlier = self.listing.earlier_details
        return stored == self.inputs or (earlier is not None and stored == self._inputs_with(earlier))

    def _inputs_with(self, details: dict[str, object]) -> str:
        listing = self.listing
        rest = (
            msgspec.json.encode([listing.found, details, listing.schema]),
            encode_entries(listing.unwritten),
        )
        return hash_sequence([*(shard.inputs.encode() for shard in self.shards), *rest])


@dataclass(frozen=True)
class SplitSummary:
    """What a conversion would write for one split. `rejected` counts entries known to be unusable."""

    found: dict[str, int]
    records: int
    rejected: int
    shards: int
    expected_bytes: int


@dataclass(frozen=True)
class PlanSummary:
    """What `plan_conversion` returns."""

    dataset: str
    format: str
    splits: dict[str, SplitSummary]
    classes: tuple[ClassEntry, ...] = ()
    assumed: tuple[Guess, ...] = ()
    unused: tuple[Unused, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """`options` are those that change records; shard counts are in `splits`. `remote` items come over a network.

    `resume_caveat` is the warning for a run that keeps earlier shards, where it cannot prove that they still hold.
    """

    dataset: str
    format: str
    options: Mapping[str, object]
    classes: tuple[ClassEntry, ...]
    splits: dict[str, SplitPlan]
    remote: bool
    job_type: type[RecordsJob] = RecordsJob
    account: Account = field(default_factory=Account)
    resume_caveat: str = ""
    kind: str | None = None  # Where it is not the layout's.
    appends: bool = False
    members: Mapping[int, Sequence[tuple[str, str]]] | None = None  # As in `Listed`.

    @property
    def copies_records(self) -> bool:
        return not self.appends and ("resharded" in self.options or "adopted" in self.options)

    @property
    def stored_options(self) -> dict[str, object]:
        """As the manifest gives them back, after a trip through JSON."""
        shards = {name: len(split.shards) for name, split in self.splits.items()}
        options: dict[str, object] = msgspec.json.decode(msgspec.json.encode({**self.options, "shards": shards}))
        return options

    def source_folders(self) -> set[str]:
        """The folders under RAW that hold the items, and their parents."""
        folders = {item.source.rpartition("/")[0] for split in self.splits.values() for item in split.listing.items}
        return folders | {parent.as_posix() for folder in folders for parent in PurePosixPath(folder).parents}

    def summary(self) -> PlanSummary:
        splits = {
            name: SplitSummary(
                split.listing.found,
                len(split.listing.items),
                len(split.listing.rejected),
                len(split.shards),
                sum(item.size + get_format(self.format).record_overhead for item in split.listing.items),
            )
            for name, split in self.splits.items()
        }
        return PlanSummary(self.dataset, self.format, splits, self.classes, *msgspec.structs.astuple(self.account))


def plan_splits(listing: Listing, options: Options, container: Format) -> dict[str, SplitPlan]:
    _refuse_unusable(listing, options)
    names = [split.name for split in listing.splits]
    if unknown := [name for name in options.shards_by_split if name != "*" and not match_split(name, names)]:
        raise UsageError(f"A shard count is given for {', '.join(unknown)}, but the splits are {', '.join(names)}.")
    for short, long in ((short, long) for short in names for long in names if long != short and long.startswith(short)):
        _log.warning("A glob such as %s* will match the shards of %s too. Use %s-0*.", short, long, short)
    return {split.name: SplitPlan(split, _deal(split, options, container)) for split in listing.splits}


def _refuse_unusable(listing: Listing, options: Options) -> None:
    rejected = [describe_skip(entry) for split in listing.splits for entry in split.rejected]
    if empty := [split.name for split in listing.splits if not split.items]:
        others = ", or choose other splits with --split" if len(empty) < len(listing.splits) else ""
        remedy = f"Give the dataset's top folder, with its label files{others}."
        raise UnknownLayoutError(f"Nothing can be written for {', '.join(empty)}.", rejected, remedy)
    refuse_rejected(listing.splits, options)


def refuse_rejected(splits: Sequence[SplitListing], options: Options) -> None:
    if options.on_error == "fail" and (
        rejected := [describe_skip(each) for split in splits for each in split.rejected]
    ):
        raise DataError(f"Found {counted(len(rejected), 'problems')}; nothing was written:", rejected, SKIP_REMEDY)


def _deal(split: SplitListing, options: Options, container: Format) -> list[ShardPlan]:
    items = split.items
    if canonical_split(split.name) == "train":
        # Sorting by a hash is a shuffle that no library's random number generator can change.
        items = sorted(items, key=lambda item: xxh3_64_intdigest(item.id.encode(), options.seed))
    count = _shard_count(split, options)
    bounds = container.shard_bounds(len(items), count)
    shards = [items[start:end] for start, end in pairwise(bounds)]
    return [ShardPlan(shard, hash_sequence(item.identity() for item in shard)) for shard in shards]


def _shard_count(split: SplitListing, options: Options) -> int:
    records = len(split.items)
    given = options.shards_for(split.name)
    if split.shard_per_item:
        if given not in (None, records) or options.shard_size is not None:
            raise UsageError(
                f"Each of the {records:,} records of {split.name} is a shard by itself.",
                remedy="Leave out --shards and --shard-size. To change the size, use --block or --patch.",
            )
        return records
    if given is not None:
        if given > records:
            raise UsageError(
                f"{split.name} has {counted(records, 'records')}, too few for {given:,} shards: none may be empty.",
                remedy=f"Use --shards {split.name}={records} or fewer.",
            )
        return given
    needed = max(1, -(-sum(item.size for item in split.items) // options.shard_bytes))
    rounded = -(-needed // _SHARD_MULTIPLE) * _SHARD_MULTIPLE
    return rounded if rounded <= records else min(needed, records)
