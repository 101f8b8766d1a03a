"""A listing beside the ledger: which items an output has, which are new, and which have changed."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from dataprep.converters.choices.items import changed
from dataprep.converters.growth.schemas import grown_schema
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.plan import Plan, SplitPlan
from dataprep.converters.pipeline.source import Item, SplitListing
from dataprep.core.model.ledger import NOT_IN_SUBSET, LedgerEntry
from dataprep.core.model.splits import match_split

BY_ITEM = ("tiles", "volumes")  # The details that have an entry for each source.
_PATHS = ("sources", "mask", "file")  # Within those, where it lay.
_ABSENT = "missing-image"


@dataclass
class Match:
    """One split. `known` are its items that have a record, and `retried` those that the ledger has as skipped.

    `unwritten` are its skips that the ledger lacks, and `outdated` the ledger's that no longer hold. With `is_whole`,
    RAW has every item that has a record. `changes` says, by source, how an old item differs.
    """

    listing: SplitListing
    new: list[Item] = field(default_factory=list)
    known: list[tuple[Item, LedgerEntry]] = field(default_factory=list)
    retried: list[tuple[Item, LedgerEntry]] = field(default_factory=list)
    unwritten: list[LedgerEntry] = field(default_factory=list)
    skips: list[LedgerEntry] = field(default_factory=list)
    outdated: list[LedgerEntry] = field(default_factory=list)
    changes: dict[str, str] = field(default_factory=dict)
    is_whole: bool = False

    def take_up(self, mended: Iterable[tuple[Item, LedgerEntry]]) -> None:
        """These were skipped before, and are sound now."""
        for item, entry in mended:
            self.new.append(item)
            self.outdated.append(entry)
            self.skips.remove(entry)

    def addition(self, first_position: int) -> SplitListing:
        """The listing of only what is new."""
        listing, ids = self.listing, {item.id for item in self.new}
        items, found = [item for item in listing.items if item.id in ids], Counter(listing.found)
        for item in listing.items if len(items) < len(listing.items) else ():
            found.subtract(() if item.id in ids else item.contents())
        fresh = set(map(id, self.unwritten))
        for entry in listing.unwritten:
            found.subtract(() if id(entry) in fresh else entry.skipped)
        return dataclasses.replace(
            listing,
            items=[
                changed(item, position=at) if first_position and hasattr(item, "position") else item
                for at, item in enumerate(items, first_position)
            ],
            found={unit: count for unit, count in found.items() if count},
            rejected=[entry for entry in listing.rejected if id(entry) in fresh],
            left_out=[entry for entry in listing.left_out if id(entry) in fresh],
            statistics=listing.measure(items) if listing.measure and items else {},
        )


def with_old_names(plan: Plan, earlier: Earlier) -> Plan:
    """Each split gets the name and the schema that it has in the output."""
    splits = {}
    for split in plan.splits.values():
        listing = split.listing
        if name := match_split(listing.name, earlier.manifest.splits):
            listing.name, listing.schema = (
                name,
                grown_schema(name, earlier.manifest.splits[name].schema, listing.schema),
            )
        splits[listing.name] = SplitPlan(listing, [])
    return dataclasses.replace(plan, splits=splits)


def match(listing: SplitListing, earlier: Earlier) -> Match:
    ledger, result = earlier.ledgers.get(listing.name, []), Match(listing)
    written = {entry.id: entry for entry in ledger if entry.status != "skipped"}
    skipped = defaultdict[str, list[LedgerEntry]](list)
    for entry in ledger if len(written) < len(ledger) else ():
        if entry.status == "skipped":
            skipped[entry.id].append(entry)

    for item in listing.items:
        if own := written.pop(item.id, None):
            result.known.append((item, own))
        elif own := _take(skipped, item.id, item.source):
            result.skips.append(own)
            result.retried += [] if own.skips[0].reason == NOT_IN_SUBSET else [(item, own)]
        else:
            result.new.append(item)
    for entry in listing.unwritten:
        if (own := written.get(entry.id)) and _is_same_file(own.source, entry.source):
            # A label file may go on listing old images that a folder of new ones lacks.
            if entry.skips[0].reason != _ABSENT:
                result.changes[entry.source] = f"it has a record, and now {entry.skips[0].detail}"
        elif (own := _take(skipped, entry.id, entry.source)) and (own.skips, own.skipped) == (
            entry.skips,
            entry.skipped,
        ):
            result.skips.append(own)
        else:
            result.unwritten.append(entry)
            result.outdated += [own] if own else []
    result.is_whole = bool(result.known) and not written
    sources = {item.source for item in listing.items} if any(skipped.values()) else set()
    result.outdated += [
        entry
        for entries in skipped.values()
        for entry in entries
        if entry.skips[0].reason != NOT_IN_SUBSET and (result.is_whole or entry.source in sources)
    ]
    if old := earlier.manifest.splits.get(listing.name):
        result.changes |= _changed_details(old.details, plain(listing.details))
    return result


def _take(skipped: dict[str, list[LedgerEntry]], item_id: str, source: str) -> LedgerEntry | None:
    """An image that was absent has no path of its own, so its line goes by the name that its label file gave."""
    entries = skipped.get(item_id, [])
    at = next((at for at, entry in enumerate(entries) if _is_same_file(entry.source, source)), None)
    return None if at is None else entries.pop(at)


def _is_same_file(one: str, other: str) -> bool:
    return one.rpartition("/")[2] == other.rpartition("/")[2]


def plain(details: dict[str, object]) -> dict[str, Any]:
    """As a manifest gives them back."""
    result: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(details))
    return result


def _changed_details(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key in BY_ITEM:
        for name, now in new.get(key, {}).items():
            if differing := _differing(old.get(key, {}).get(name, {}), now):
                yield name, f"its {' and '.join(differing)} changed"


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What only the new one has, an earlier release did not note."""
    return [
        key
        for key, value in old.items()
        if key not in _PATHS
        and (
            _differing(value, now)
            if isinstance(now := new.get(key), dict) and isinstance(value, dict)
            else now != value
        )
    ]
