"""A seeded part of a split. The rest stays in the ledger, as skipped."""

from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from typing import cast

from xxhash import xxh3_64_intdigest

from dataprep.converters.pipeline.source import SplitListing
from dataprep.converters.sources.shards.items import StoredItem
from dataprep.core.errors import UsageError
from dataprep.core.model.ledger import NOT_IN_SUBSET, Note, skipped_entry
from dataprep.core.model.splits import match_split

_LEFT_OUT = Note(NOT_IN_SUBSET, "left out of the subset")


def parse_subset(subset: float | Mapping[str, float] | None) -> dict[str, float]:
    """By split, with `*` for those not named."""
    amounts = {} if subset is None else dict(subset) if isinstance(subset, Mapping) else {"*": subset}
    for amount in amounts.values():
        if not isinstance(amount, Real) or not (
            amount >= 1 if isinstance(amount, Integral) else 0 < float(amount) <= 1
        ):
            raise UsageError(f"subset must be a count such as 100, or a fraction such as 0.1, not {amount!r}.")
    return {split: int(each) if isinstance(each, Integral) else float(each) for split, each in amounts.items()}


def take_subset(split: SplitListing, amounts: dict[str, float], seed: int, by_source: bool) -> None:
    """A smaller subset lies within a larger one of the same seed."""
    amount = amounts.get(match_split(split.name, amounts) or "*")
    if amount is None:
        return
    items = cast(Sequence[StoredItem], split.items)
    keys = [item.source if by_source else item.id for item in items]
    ranked = sorted(set(keys), key=lambda key: (xxh3_64_intdigest(b"subset " + key.encode(), seed), key))
    if amount > len(ranked):
        raise UsageError(
            f"{split.name} has {len(ranked):,} to choose from, too few for a subset of {amount:,}.",
            remedy="Give one for each split, as in --subset train=1000 --subset val=100.",
        )
    chosen = set(ranked[: max(1, round(amount * len(ranked))) if isinstance(amount, float) else amount])
    split.items = [item for item, key in zip(items, keys, strict=True) if key in chosen]
    shared_units = cache(dict[str, int])  # There may be a million entries.
    for item in (item for item, key in zip(items, keys, strict=True) if key not in chosen):
        entry, units = item.entry, shared_units(tuple(item.contents().items()))
        split.left_out.append(skipped_entry(item.id, entry.source, units, _LEFT_OUT, entry.source_hash))
        split.left_out[-1].details = entry.details
