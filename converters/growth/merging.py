"""A split's entry in the manifest, and its ledger, with the new part joined to the old."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import msgspec

from dataprep.converters.growth.matching import BY_ITEM, Match, plain
from dataprep.core.errors import DataError
from dataprep.core.hashing import UnorderedHash, hash_sequence
from dataprep.core.model.ledger import LedgerEntry, add_to_tally
from dataprep.core.model.manifest import Manifest, SplitEntry, Tally
from dataprep.core.model.statistics import Measured, Statistics
from dataprep.core.raw.accounting import warn
from dataprep.kinds.registry import kind_of

OrderKey = Callable[[LedgerEntry], Any]

_MUST_AGREE = ("ignore", "channels", "flip_idx")
_UNITED_LISTS, _OF_THE_WHOLE = ("held_out", "mask_nodata"), ("official",)


def require_same_meaning(name: str, old: SplitEntry, own: Match) -> None:
    new = plain(own.listing.details)
    if odd := [key for key in _MUST_AGREE if old.details.get(key) and new.get(key) and old.details[key] != new[key]]:
        raise DataError(
            f"The new records of {name} would not mean the same as the old:",
            [f"{key} was {old.details[key]}, and is now {new[key]}" for key in odd],
            "Give the new data the form of the old, or convert all of it again with --overwrite.",
        )


def merged_entry(
    manifest: Manifest, name: str, old_lines: Sequence[LedgerEntry], part: SplitEntry, own: Match
) -> SplitEntry:
    old, content, gone = manifest.splits[name], UnorderedHash(), Tally()
    content.add(old.content)
    content.add(part.content)
    for entry in own.outdated:
        add_to_tally(gone, entry)
    tallies = zip(*map(msgspec.structs.astuple, (old.tally, part.tally, gone)), strict=True)
    statistics = dict(part.statistics)
    for field, before in old.statistics.items():
        if after := part.statistics.get(field):
            before = before if before.count else _counted(manifest, name, field, old_lines)
            statistics[field] = (Measured.of(before) + Measured.of(after)).statistics()
    return SplitEntry(
        records=old.records + part.records,
        found=_sum(old.found, part.found, gone.skipped),
        tally=Tally(*(_sum(*each) for each in tallies)),
        inputs=hash_sequence([old.inputs.encode(), part.inputs.encode()]),
        content=content.hexdigest(),
        ledger=old.ledger,
        schema=part.schema,
        shards=old.shards + part.shards,
        statistics=old.statistics | statistics,
        details=_merged_details(old.details, plain(part.details), own.is_whole),
    )


def _sum(old: dict[str, int], new: dict[str, int], gone: dict[str, int]) -> dict[str, int]:
    total = Counter(old)
    total.update(new)
    total.subtract(gone)
    return {key: count for key, count in total.items() if count or (key in old and key not in gone)}


def _counted(manifest: Manifest, split: str, field: str, lines: Sequence[LedgerEntry]) -> Statistics:
    """The count is stored only where the sizes do not give it, and an earlier release never stored it."""
    entry = manifest.splits[split]
    statistics, ids = entry.statistics[field], [line.id for line in lines if line.status != "skipped"]
    channels, left_out = len(statistics.mean), statistics.nodata + statistics.non_finite
    if left_out and channels > 1:
        warn(
            f"The release that wrote {split} did not note which channels of {field} its {left_out:,} missing values "
            "are in. The mean and the deviation of the whole take them as spread evenly."
        )
    count = kind_of(manifest).values_measured(entry, field, ids, manifest.options) - left_out // channels
    return msgspec.structs.replace(statistics, count=[0 if mean is None else count for mean in statistics.mean])


def _merged_details(old: dict[str, Any], new: dict[str, Any], is_whole: bool) -> dict[str, Any]:
    details = {key: value for key, value in old.items() if key not in _OF_THE_WHOLE}
    details |= {key: value for key, value in new.items() if is_whole or key not in (*old, *_OF_THE_WHOLE)}
    for key in old.keys() & new.keys():
        if key in (*BY_ITEM, "colours"):
            details[key] = old[key] | {name: value for name, value in new[key].items() if name not in old[key]}
        elif key in _UNITED_LISTS:
            details[key] = list(dict.fromkeys(old[key] + new[key]))
    return details


def note_order(old: list[LedgerEntry], new: list[LedgerEntry], own: Match, key: OrderKey | None) -> None:
    """Give each line the `position` that its record would have in one conversion, for `reshard` to restore."""
    old, new = ([entry for entry in lines if entry.status != "skipped"] for lines in (old, new))
    order = sorted(old, key=lambda entry: entry.position or 0) + new
    if own.is_whole:
        listed = {item.id: number for number, item in enumerate(own.listing.items)}
        order.sort(key=lambda entry: listed[entry.id])
    elif key and all(key(a) <= key(b) for part in (order[: len(old)], new) for a, b in pairwise(part)):
        order.sort(key=key)  # The layout lists by name, unless a file of names gave another order.
    is_moved = any(a is not b for a, b in zip(order, old + new, strict=True))
    for number, entry in enumerate(order):
        entry.position = number if is_moved else None
