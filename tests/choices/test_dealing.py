"""The arithmetic of a hold-out, on seeded cases."""

import random
from collections import Counter
from fractions import Fraction

import pytest

from dataprep.converters.choices.dealing import ALL, Group, Rules, deal


def groups_of(rng, members):
    """`members` has a list of items for each group, and each item is its classes."""
    tallies = (Counter(key for item in items for key in (ALL, *item)) for items in members)
    return [Group(rng.getrandbits(64), tuple(sorted(tally.items()))) for tally in tallies]


def tally(groups, sides, side):
    return sum(
        (Counter(dict(group.counts)) for group, own in zip(groups, sides, strict=True) if own == side), Counter()
    )


def skewed(rng, count, classes):
    return rng.choices(
        [f"c{number}" for number in range(classes)], [1 / (rank + 1) ** 1.5 for rank in range(classes)], k=count
    )


@pytest.mark.parametrize("seed", range(40))
def test_single_items_get_exact_shares_in_any_order(seed):
    rng = random.Random(seed)
    labels, share = skewed(rng, rng.randint(10, 300), rng.randint(1, 20)), Fraction(rng.randint(5, 60), 100)
    groups, rules = groups_of(rng, [[[label]] for label in labels]), Rules(share, 2, False, True, seed)
    held = tally(groups, sides := deal(groups, rules), 0)
    assert abs(held[ALL] - share * len(labels)) <= 0.5
    assert all(abs(held[label] - share * count) < 1 for label, count in Counter(labels).items())
    assert deal(groups[::-1], rules) == sides[::-1]


@pytest.mark.parametrize("seed", range(20))
def test_folds_are_level_in_all_and_in_each_class(seed):
    rng = random.Random(seed)
    groups, folds = groups_of(rng, [[[label]] for label in skewed(rng, rng.randint(10, 300), 12)]), rng.randint(2, 9)
    sides = deal(groups, Rules(None, folds, False, True, seed))
    tallies = [tally(groups, sides, side) for side in range(folds)]
    for key in set().union(*tallies):
        assert max(each[key] for each in tallies) - min(each[key] for each in tallies) <= 1


@pytest.mark.parametrize("seed", range(20))
def test_pairs_of_copies_leave_the_shares_exact(seed):
    rng = random.Random(seed)
    members = [[[label]] * rng.choice([1, 1, 1, 2]) for label in rng.choices("abc", k=120)]
    groups = groups_of(rng, members)
    held, totals = (
        tally(groups, deal(groups, Rules(Fraction(1, 5), 2, False, True, seed)), 0),
        tally(groups, [0] * 120, 0),
    )
    assert all(abs(held[key] - count / 5) < 1 for key, count in totals.items())


@pytest.mark.parametrize("seed", range(20))
def test_rare_classes_reach_both_sides(seed):
    rng = random.Random(seed)
    groups = groups_of(rng, [[set(skewed(rng, rng.randint(1, 5), 40))] for _ in range(300)])
    sides = deal(groups, Rules(Fraction(1, 10), 2, True, True, seed))
    held, kept = tally(groups, sides, 0), tally(groups, sides, 1)
    assert held[ALL] == 30
    assert [key for key, count in (held + kept).items() if not kept[key] or (count > 1 and not held[key])] == []
    assert abs(held["c0"] / (held + kept)["c0"] - 0.1) < 0.04


@pytest.mark.parametrize("seed", range(20))
def test_uneven_groups_come_close(seed):
    rng = random.Random(seed)
    groups = groups_of(rng, [[[rng.choice("ab")]] * rng.randint(5, 60) for _ in range(40)])
    totals = tally(groups, [0] * 40, 0)
    for rules, sides in (
        (Rules(Fraction(1, 5), 2, False, False, seed), [0]),
        (Rules(None, 5, False, False, seed), range(5)),
    ):
        dealt = deal(groups, rules)
        for side in sides:
            assert all(abs(count / totals[key] - 0.2) < 0.04 for key, count in tally(groups, dealt, side).items())


def test_every_item_is_as_likely_to_be_held_out():
    rng, times = random.Random(0), Counter()
    for seed in range(400):
        groups = groups_of(rng, [[["a"]] * size for size in (3, 3, *[1] * 14)])
        times.update(
            at for at, side in enumerate(deal(groups, Rules(Fraction(1, 4), 2, False, True, seed))) if not side
        )
    assert all(65 < times[at] < 135 for at in range(16))
