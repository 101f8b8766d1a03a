"""A user's items as the listing of a conversion. A few are built here, for the schema and the size of a record."""

import copy
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from dataprep.converters.sources.records.builder import UserItem, call, with_item
from dataprep.converters.sources.records.jobs import unclaimed_reads
from dataprep.converters.sources.records.schemas import untyped_keys
from dataprep.converters.sources.records.shipping import Build
from dataprep.converters.sources.records.values import Plain, fitted, record_hash
from dataprep.core.errors import BadItemError, DataError, UsageError
from dataprep.core.model.schema import Schema
from dataprep.core.model.splits import RESERVED_NAMES, canonical_split, split_order
from dataprep.core.text import abridged, storable
from dataprep.kinds.cards import spread

SAMPLES, MOST_SAMPLES = 16, 1000

_log = logging.getLogger("dataprep")
_SPLIT_NAME = re.compile(r"[^\W_][\w-]*")
_BYTES_PER_KEY = 24


class Sample(NamedTuple):
    item: UserItem
    values: dict[str, Plain | None]


def list_items(
    splits: Mapping[str, Iterable[object]], name: Callable[[object], object] | None
) -> dict[str, list[UserItem]]:
    if not isinstance(splits, Mapping) or not splits:
        raise UsageError('items must be a dict from each split\'s name to its items, such as {"train": rows}.')
    for split in splits:
        if not isinstance(split, str) or not _SPLIT_NAME.fullmatch(split) or split.lower() in RESERVED_NAMES:
            raise UsageError(f"{split!r} cannot be a split's name.", remedy="Use a word such as train, val or test.")
    if len(set(map(canonical_split, splits))) < len(splits):
        raise UsageError(f"Two of the splits {', '.join(splits)} are spellings of one name.")
    return {split: _named(split, splits[split], name) for split in sorted(splits, key=split_order)}


def take_samples(splits: Mapping[str, list[UserItem]], build: Build, infers: bool, skips: bool) -> list[Sample]:
    """Items from all over each split. More follow only while none is sound and `skips`, or a key has no type yet."""
    samples, failures = list[Sample](), list[tuple[UserItem, BadItemError]]()
    first, untyped = max(SAMPLES, len(splits)), list[str]()
    for count, item in enumerate(_spread_items(splits, -(-first // len(splits)))):
        if count >= first and not (untyped if samples else skips):
            break
        if count >= MOST_SAMPLES and untyped:
            problem = f"{abridged(untyped)} is None or empty in {count:,} records, so its type is unknown."
            raise UsageError(problem, remedy="Give a schema.")
        try:
            values = call(build, item.copied(), unclaimed_reads)
        except BadItemError as error:
            failures.append((item, error))
            continue
        if count < first or not samples or any((each := values.get(key)) and each.dtype for key in untyped):
            samples.append(Sample(item, copy.deepcopy(values)))  # build may fill one buffer again.
            untyped = untyped_keys([sample.values for sample in samples]) if infers else []
    if not samples:
        problems = [f"{item.source}: {with_item(error, item)}" for item, error in failures]
        raise DataError("build gave no record for any item that was tried:", problems) from failures[0][1].__cause__
    return samples


def note_expectations(samples: list[Sample], build: Build, schema: Schema, may_cast: bool) -> int:
    """Note on each sound sample's item what a worker must make of it. Returns the usual size of a record."""
    hashes, sizes = [], []
    for item, values in samples:
        try:
            hashes.append((item, record_hash(record := fitted(values, schema, may_cast))))
        except BadItemError:
            continue
        parts = (part for value in record.values() for part in (value if isinstance(value, list) else [value]))
        sizes.append(
            sum(_BYTES_PER_KEY + (part.nbytes if isinstance(part, np.ndarray) else len(part)) for part in parts)
        )
    if hashes and _hash_again(hashes[0][0], build, schema, may_cast) != hashes[0][1]:
        _log.warning(
            "build gave two different records for %s. If it uses random numbers, seed them from the item. "
            "As it is, a rerun will not give the same bytes, and a resume will keep nothing.",
            hashes[0][0].source,
        )
    else:
        for item, expected in hashes:
            item.expected = expected
    return sum(sizes) // max(1, len(sizes))


def _hash_again(item: UserItem, build: Build, schema: Schema, may_cast: bool) -> str | None:
    try:
        return record_hash(fitted(call(build, item.copied(), unclaimed_reads), schema, may_cast))
    except BadItemError:
        return None


def _spread_items(splits: Mapping[str, list[UserItem]], per_split: int) -> Iterator[UserItem]:
    """Every item once, the splits taking turns, and the first of each evenly apart."""

    def order(items: list[UserItem]) -> Iterator[UserItem]:
        first = spread(len(items), per_split)
        return map(items.__getitem__, chain(first, (place for place in range(len(items)) if place not in first)))

    return filter(None, chain.from_iterable(zip_longest(*map(order, splits.values()))))


def _named(split: str, values: Iterable[object], name: Callable[[object], object] | None) -> list[UserItem]:
    is_unordered, is_table = isinstance(values, set | frozenset), hasattr(values, "iloc") and hasattr(values, "columns")
    if is_unordered or is_table or isinstance(values, str | bytes) or not _is_iterable(values):
        fix = "sorted(items)" if is_unordered else 'table.to_dict("records")' if is_table else "a list"
        raise UsageError(f"The items of {split} are a {type(values).__name__}.", remedy=f"Give {fix}.")
    items, seen = [], dict[str, int]()
    for position, value in enumerate(values):
        text = storable(str(name(value))) if name else str(position)
        if name and seen.setdefault(text, position) != position:
            raise UsageError(f"{split}[{seen[text]}] and {split}[{position}] both have the name {text!r}.")
        items.append(UserItem(text, text if name else f"{split}[{position}]", value))
    if not items:
        raise UsageError(f"{split} has no items.", remedy="Leave it out. A generator can be used only once.")
    return items


def _is_iterable(values: object) -> bool:
    return hasattr(values, "__iter__") or hasattr(values, "__getitem__")
