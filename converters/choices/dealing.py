"""Dealing groups of items to sides, so that each side gets its share of all items and of each class.

Each count has a whole quota per side. Groups are placed at random in proportion to what is left of the quotas, the
rarest classes and the largest groups first, which is exact for single items. Exchanges then repair what larger groups
and items of several classes have spoilt. All randomness comes from the groups' hashes, so their order does not matter.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

ALL = ""  # The key that every item counts towards. No class has it.

Counts = tuple[tuple[str, int], ...]

_MOST_TRIALS = 1_500_000  # Counts compared, which is some seconds of work.
_MOST_DONORS, _MOST_RETURNS = 32, 256


class Group(NamedTuple):
    """`counts` has its items by key, with ALL first."""

    hash: int
    counts: Counts


class Rules(NamedTuple):
    """Side 0 is held out, and side 1 is the rest, unless there is no `share` and the sides are `folds`.

    With `reach`, a rare class should come to both sides, whatever that does to its share. With `exact`, no exchange may
    change the sides' sizes for the worse.
    """

    share: Fraction | None
    folds: int
    reach: bool
    exact: bool
    seed: int


def deal(groups: Sequence[Group], rules: Rules) -> list[int]:
    """Each group's side."""
    dealer = _Dealer(groups, rules)
    dealer.place()
    dealer.repair()
    return dealer.sides


class _Dealer:
    def __init__(self, groups: Sequence[Group], rules: Rules) -> None:
        self._groups, self._rules = groups, rules
        self._totals, self._holders = Counter[str](), Counter[str]()
        for counts, times in Counter(group.counts for group in groups).items():
            for key, count in counts:
                self._totals[key] += count * times
                self._holders[key] += times
        rarity = {key: (self._holders[key], xxh3_64_intdigest(key.encode(), rules.seed)) for key in self._totals}
        self._classes = sorted(self._totals.keys() - {ALL}, key=rarity.__getitem__)
        self._quotas = self._fold_quotas() if rules.share is None else self._share_quotas(rules.share)
        self._held = {key: [0] * len(quotas) for key, quotas in self._quotas.items()}
        self._trials = 0
        self.sides = [0] * len(groups)

    def place(self) -> None:
        ranks = {key: rank for rank, key in enumerate(self._classes)}
        strata = defaultdict[Counts, list[int]](list)
        for number, group in enumerate(self._groups):
            strata[group.counts].append(number)
        runs = defaultdict[tuple[int, int], list[int]](list)
        for counts, members in strata.items():
            runs[min(ranks[key] for key, _ in counts[1:]), -counts[0][1]] += members
        # Where shares must be exact, single items come last and make up for the others.
        for rank, size in sorted(runs, key=lambda run: run if self._rules.reach else run[::-1]):
            for number in sorted(runs[rank, size], key=self._groups.__getitem__):
                self.sides[number] = side = self._side_for(self._groups[number], self._classes[rank])
                self._count(self._groups[number].counts, side, 1)

    def repair(self) -> None:
        """Groups with the same counts are alike, so only one of each kind is tried."""
        piles = [defaultdict[Counts, list[int]](list) for _ in self._quotas[ALL]]
        if not any(self._lacks(key, side) for key in self._quotas for side in range(len(piles))):
            return
        for number in sorted(range(len(self._groups)), key=self._groups.__getitem__):
            piles[self.sides[number]][self._groups[number].counts].append(number)
        is_better = True
        while is_better:
            is_better = False
            for key in (*self._classes, ALL):
                for side in range(len(piles)):
                    while self._trials < _MOST_TRIALS and self._lacks(key, side) and self._exchange(key, side, piles):
                        is_better = True

    def _share_quotas(self, share: Fraction) -> dict[str, list[int]]:
        totals, reach = self._totals, self._rules.reach
        held = {key: int(totals[key] * share) for key in self._classes}
        wanted = int(totals[ALL] * share + Fraction(1, 2))

        def claim(key: str) -> tuple[bool, bool, Fraction]:
            return held[key] + 1 < totals[key], not held[key], totals[key] * share - held[key]

        if reach:
            held = {key: min(totals[key] - 1, max(1, int(totals[key] * share + Fraction(1, 2)))) for key in held}
        else:
            uneven = [key for key in self._classes if totals[key] * share != held[key]]
            for key in sorted(uneven, key=claim, reverse=True)[: wanted - sum(held.values())]:
                held[key] += 1
        return {key: [count, totals[key] - count] for key, count in (held | {ALL: wanted}).items()}

    def _fold_quotas(self) -> dict[str, list[int]]:
        """As if the classes were dealt round the table, one after another."""
        folds, quotas, start = self._rules.folds, {}, 0
        for key in (ALL, *self._classes):
            each, more = divmod(self._totals[key], folds)
            quotas[key] = [each + ((side - start) % folds < more) for side in range(folds)]
            start += more if key != ALL else 0
        return quotas

    def _side_for(self, group: Group, key: str) -> int:
        size, count = group.counts[0][1], 1 if group.counts[0][1] == 1 else dict(group.counts)[key]
        room = [quota - held for quota, held in zip(self._quotas[ALL], self._held[ALL], strict=True)]
        needs = [quota - held for quota, held in zip(self._quotas[key], self._held[key], strict=True)]
        odds = [need if need >= count and free >= size else 0 for need, free in zip(needs, room, strict=True)]
        if not (total := sum(odds)):
            return max(range(len(room)), key=lambda side: (room[side] >= size, needs[side], room[side]))
        draw = group.hash % total  # The low bits, since groups are sorted by the high ones.
        return next(side for side, own in enumerate(odds) if (draw := draw - own) < 0)

    def _count(self, counts: Counts, side: int, sign: int) -> None:
        for key, count in counts:
            self._held[key][side] += sign * count

    def _lacks(self, key: str, side: int) -> bool:
        held, quota = self._held[key][side], self._quotas[key][side]
        return held < quota and (key == ALL or not self._rules.reach or not held)

    def _exchange(self, key: str, side: int, piles: Sequence[dict[Counts, list[int]]]) -> bool:
        """Bring a group with `key` to `side`, perhaps for one in return, if that is an improvement."""

        def donors() -> Iterator[tuple[int, Counts]]:
            for other, pile in enumerate(piles):
                if other != side and self._held[key][other] > min(1, self._quotas[key][other]):
                    self._trials += sum(map(len, pile)) // 32
                    yield from ((other, counts) for counts in pile if any(each == key for each, _ in counts))

        returns: list[Counts] = [(), *islice(reversed(piles[side].keys()), _MOST_RETURNS)]
        for other, given in list(islice(donors(), _MOST_DONORS)):
            self._trials += len(given) * len(returns) + sum(map(len, returns))
            if self._trials > _MOST_TRIALS:
                break
            gain, back = max((self._gain(given, back, other, side), back) for back in returns)
            if gain > 1e-15:
                for counts, start, end in ((given, other, side), (back, side, other)):
                    if counts:
                        self._move(counts, start, end, piles)
                return True
        return False

    def _move(self, counts: Counts, start: int, end: int, piles: Sequence[dict[Counts, list[int]]]) -> None:
        piles[end][counts].append(number := piles[start][counts].pop())
        if not piles[start][counts]:
            del piles[start][counts]
        self.sides[number] = end
        self._count(counts, start, -1)
        self._count(counts, end, 1)

    def _gain(self, given: Counts, back: Counts, start: int, end: int) -> float:
        moved = dict(given)
        for key, count in back:
            moved[key] = moved.get(key, 0) - count
        return sum(
            self._cost(key, side, 0) - self._cost(key, side, change)
            for key, count in moved.items()
            if count
            for side, change in ((start, -count), (end, count))
        )

    def _cost(self, key: str, side: int, change: int) -> float:
        held, quota, classes = self._held[key][side] + change, self._quotas[key][side], len(self._classes)
        error = ((held - quota) / self._totals[key]) ** 2
        is_absent = bool(quota and not held)
        if key == ALL:
            return classes * (1e3 * is_absent + (1e3 * abs(held - quota) if self._rules.exact else error))
        is_training = self._rules.share is not None and side == 1
        return error + classes * is_absent * (1 if is_training else 0.01)
