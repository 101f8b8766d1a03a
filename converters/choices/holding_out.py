"""`--val` and `--fold`: cutting a validation split from train."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TypeVar

from xxhash import xxh3_64_intdigest

from dataprep.converters.choices.dealing import ALL, Counts, Group, Rules, deal
from dataprep.converters.choices.grouping import identical, joined, matched
from dataprep.converters.choices.items import ObjectBuilder, classes_in, renumbered
from dataprep.converters.choices.options import Choices
from dataprep.converters.choices.pinning import Pins
from dataprep.converters.pipeline.source import Candidate, Item, Listing, Request
from dataprep.core.errors import UsageError
from dataprep.core.model.manifest import CUT_FROM
from dataprep.core.model.splits import match_split, split_order
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged, counted

Unit = TypeVar("Unit")

_log = logging.getLogger("dataprep")
_NO_CLASS = "\0"
_TOLERANCE = 0.25  # Of the size that was asked for.


class HoldOut:
    """A Source whose items are parts of larger units calls `divide` itself. Other listings go through `apply`."""

    def __init__(self, choices: Choices, seed: int, val_name: str) -> None:
        self._choices, self._seed, self._val_name = choices, seed, val_name
        self._is_done = False

    def divide(
        self,
        request: Request,
        splits: Mapping[str, Sequence[Unit]],
        describe: Callable[[Unit], Candidate],
        reach: bool = False,
    ) -> dict[str, list[Unit]]:
        divided, self._is_done = {name: list(units) for name, units in splits.items()}, True
        if request.earlier and not match_split("train", splits):
            return divided
        train = self._train_among(list(splits))
        candidates = list(map(describe, splits[train]))
        held = (self._held_beside_earlier if request.earlier else self._held)(request, candidates, reach)
        for name, side in ((train, False), (self._val_name, True)):
            divided[name] = [unit for unit, is_held in zip(splits[train], held, strict=True) if is_held == side]
        empty = {name for name in (train, self._val_name) if not divided[name]}  # As with a few appended items.
        return {name: divided[name] for name in sorted(divided.keys() - empty, key=split_order)}

    def apply(self, request: Request, listing: Listing) -> Listing:
        if self._is_done or (request.earlier and not match_split("train", (each.name for each in listing.splits))):
            return listing
        splits = {split.name: split for split in listing.splits}
        train = splits[self._train_among(list(splits))]
        if not train.items:  # Planning will say why.
            return listing
        keys: dict[frozenset[str], frozenset[str]] = {}

        def describe(item: Item) -> Candidate:
            classes = frozenset(entry.name for entry in classes_in(train.builder, item))
            blob = getattr(item, "blob", None)
            return Candidate(item.source, blob, keys.setdefault(classes, classes), "" if blob else item.id)

        reach = isinstance(train.builder, ObjectBuilder) or any(getattr(item, "entries", ()) for item in train.items)
        sides = self.divide(request, {train.name: train.items}, describe, reach)
        kept, held = sides.get(train.name, []), sides.get(self._val_name, [])
        moved = Counter[str]()
        for item in held:
            moved.update(item.contents())
        found = {unit: moved[unit] for unit in train.found if moved[unit]}
        details = train.details | {CUT_FROM: train.name}
        val = replace(train, name=self._val_name, items=renumbered(held), found=found, details=details)
        val.rejected, val.left_out = [], []
        train.items = renumbered(kept)
        train.found = {unit: count - moved[unit] for unit, count in train.found.items()}
        return Listing(listing.classes, sorted([*listing.splits, val], key=lambda split: split_order(split.name)))

    def _train_among(self, names: list[str]) -> str:
        flag = "--val" if self._choices.fold is None else "--fold"
        if (train := match_split("train", names)) is None:
            raise UsageError(
                f"{flag} divides train, and the splits are {', '.join(names)}.",
                remedy="Choose train with --split, or give that name to the folder or the list that is to be divided.",
            )
        if known := match_split("val", names):
            raise UsageError(
                f"{flag} would make a second validation split beside {known}.",
                remedy=f"Leave out {flag}, or add --split train to leave {known} unconverted and divide train alone.",
            )
        return train

    def _held(self, request: Request, candidates: list[Candidate], reach: bool) -> list[bool]:
        count, share, pattern = len(candidates), self._choices.share, self._choices.pattern
        fold, folds = self._choices.folds or (1, 2)
        fraction = Fraction(share, count) if isinstance(share, int) else share
        wanted = int(count * (fraction or Fraction(1, folds)) + Fraction(1, 2))
        if not 0 < wanted < count:
            side = "training" if wanted else "validation"
            raise UsageError(f"Of {counted(count, 'items')}, none would be for {side}.", remedy="Change the share.")
        copies = identical(candidates, request)
        roots = joined(
            count, [*copies, *(matched(candidates, pattern, self._choices.allow_ungrouped) if pattern else ())]
        )
        groups = self._groups(candidates, roots)
        if len(groups) < folds:
            raise UsageError(
                f"The {counted(count, 'items')} make {counted(len(groups), 'groups')}, too few for {folds} parts. "
                f"Identical files ({counted(len(copies), 'sets')}) and items that --group matches alike stay together.",
                remedy="Check --group." if pattern else "",
            )
        rules = Rules(fraction, folds, reach, exact=pattern is None, seed=self._seed)
        sides = dict(zip(groups, deal(list(groups.values()), rules), strict=True))
        held = [sides[root] == fold - 1 for root in roots]

        if pattern or copies:
            kept = f"{counted(len(copies), 'sets')} of identical files" if copies else "no identical files"
            _log.info(
                "Holding out from %s in %s, with %s.", counted(count, "items"), counted(len(groups), "groups"), kept
            )
        if pattern and len(groups) == count:
            warn(f"--group '{pattern.pattern}' puts no two items together. Put the part that they share in brackets.")
        _warn_of_augmented_copies(candidates, held)
        if abs(sum(held) - wanted) > max(1, _TOLERANCE * wanted):
            warn(f"The groups are so uneven that {sum(held):,} items are held out, and not {wanted:,}. Check --group.")
        trained = {name for each, side in zip(candidates, held, strict=True) if not side for name in each.classes}
        if lost := sorted({name for each in candidates for name in each.classes} - trained):
            warn(f"Every item of {abridged(lost, 3)} is held out, so training never sees that class. It needs more.")
        return held

    def _held_beside_earlier(self, request: Request, candidates: list[Candidate], reach: bool) -> list[bool]:
        """The free ones among the new items bring the whole as near to its share as they can."""
        assert request.earlier
        pins, share, (fold, folds) = Pins(request.earlier), self._choices.share, self._choices.folds or (1, 2)
        sides, roots, are_new = pins.settle(request, candidates, self._choices.pattern, self._choices.allow_ungrouped)
        if free := [number for number, side in enumerate(sides) if side is None]:
            held, total = pins.counts(are_parts=bool(candidates[0].part))
            goal = int((total + sum(are_new)) * share + Fraction(1, 2)) if isinstance(share, Fraction) else share or 0
            wanted = goal - held - sum(bool(side) for side, is_new in zip(sides, are_new, strict=True) if is_new)
            groups = self._groups([candidates[number] for number in free], [roots[number] for number in free])
            if share is None:  # A few items always come to the first folds, so those take turns.
                rules = Rules(None, folds, reach, self._choices.pattern is None, self._seed)
                dealt = [(side + total) % folds == fold - 1 for side in deal(list(groups.values()), rules)]
            elif 0 < wanted < len(free):
                rules = Rules(Fraction(wanted, len(free)), 2, False, self._choices.pattern is None, self._seed)
                dealt = [side == 0 for side in deal(list(groups.values()), rules)]
            else:
                dealt = [wanted > 0] * len(groups)
            by_root = dict(zip(groups, dealt, strict=True))
            sides = [by_root[root] if side is None else side for side, root in zip(sides, roots, strict=True)]
        _warn_of_augmented_copies(candidates, held_out := list(map(bool, sides)))
        return held_out

    def _groups(self, candidates: list[Candidate], roots: list[int]) -> dict[int, Group]:
        """By root. A group's hash is the least of its members', which no order of listing can change."""
        hashes, tallies, known = dict[int, int](), defaultdict[int, Counter[str]](Counter), dict[object, Counts]()
        sizes, groups = Counter(roots), {}
        # Without the folders that all share, which depend on how the data was packed.
        start = os.path.commonprefix([each.path for each in candidates]).rfind("/") + 1  # noqa: RUF071
        for each, root in zip(candidates, roots, strict=True):
            own = xxh3_64_intdigest(f"held out {each.path[start:]}{each.part}".encode(), self._seed)
            keys = [f":{name}" for name in each.classes] or [_NO_CLASS]
            if sizes[root] > 1:
                hashes[root] = min(own, hashes.get(root, own))
                tallies[root].update((ALL, *keys))
            else:
                if each.classes not in known:
                    known[each.classes] = tuple((key, 1) for key in sorted((ALL, *keys)))
                groups[root] = Group(own, known[each.classes])
        return groups | {root: Group(hashes[root], tuple(sorted(tally.items()))) for root, tally in tallies.items()}


def _warn_of_augmented_copies(candidates: list[Candidate], held: list[bool]) -> None:
    """Roboflow exports several altered copies of a photo, each named PHOTO.rf.HASH."""
    photos = [set[str](), set[str]()]
    for each, side in zip(candidates, held, strict=True):
        if ".rf." in each.path:
            photos[side].add(each.path.rpartition(".rf.")[0])
    if both := sorted(photos[0] & photos[1]):
        warn(f"Roboflow's copies of {abridged(both, 3)} are on both sides. Add --group '(.*)[.]rf[.]'.")
