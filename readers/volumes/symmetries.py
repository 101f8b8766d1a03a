"""The symmetries that training applies to a crop: an order of its axes, and a mirroring of each."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

Symmetry = Literal["all", "flips", "none"]
Size = tuple[int, ...]

PERMUTATIONS = tuple(itertools.permutations(range(3)))

_EQUAL_SPACING = 0.05  # Resampling to whole voxels leaves a small volume some per cent off its target.


class Symmetries(NamedTuple):
    """Each of `turns`, a place in PERMUTATIONS, with all 8 mirrorings. With no turns a crop stays as it is."""

    turns: tuple[int, ...]

    @classmethod
    def named(cls, name: Symmetry, size: Size) -> "Symmetries":
        """Only axes of one length change places, so that a crop keeps its shape."""
        fitting = [turn for turn, order in enumerate(PERMUTATIONS) if tuple(size[axis] for axis in order) == size]
        return cls({"all": tuple(fitting), "flips": (0,), "none": ()}[name])

    def pick(self, uniform: float) -> tuple[int, tuple[bool, ...]]:
        """A turn and its flips, from a number in [0, 1)."""
        place, flips = divmod(int(uniform * (8 * len(self.turns))), 8)
        return self.turns[place] if self.turns else 0, tuple(bool(flips >> axis & 1) for axis in range(3))

    def swap_unequal(self, spacing: Sequence[float]) -> bool:
        return any(
            not math.isclose(spacing[axis], spacing[source], rel_tol=_EQUAL_SPACING)
            for turn in self.turns
            for axis, source in enumerate(PERMUTATIONS[turn])
        )
