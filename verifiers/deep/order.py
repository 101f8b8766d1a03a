"""Whether labels lie as no shuffle would leave them."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

_ODDS = 1e9
_FEWEST_CHANGES = 30


def is_sorted_by_label(labels: Sequence[int]) -> bool:
    """In rising or falling order beyond chance, or in runs four times as long as chance gives."""
    counts, total = Counter(labels).values(), len(labels)
    log_arrangements = math.lgamma(total + 1) - sum(math.lgamma(count + 1) for count in counts)
    if log_arrangements > math.log(_ODDS) and (ordered := sorted(labels)) and list(labels) in (ordered, ordered[::-1]):
        return True
    by_chance = total - sum(count * count for count in counts) / (total or 1)
    return by_chance >= _FEWEST_CHANGES and 4 * sum(first != second for first, second in pairwise(labels)) < by_chance
