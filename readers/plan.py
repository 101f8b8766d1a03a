"""The epoch plan: which records each rank reads at each step. It knows nothing of files."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dataprep.core.errors import UsageError, require_choice, require_whole
from dataprep.readers.draws import Indexes, key_of, permuted

Shuffle = Literal["global", "block", False]

_LONGEST_RUN = 256
_FEWEST_RUNS = 16


@dataclass(frozen=True)
class Step:
    """One rank's batch. `valid` is false where a real record is repeated to fill it.

    `handed_out` counts the epoch's samples over all ranks, this step's included.
    """

    index: Indexes
    valid: NDArray[np.bool_]
    epoch: int
    handed_out: int


@dataclass
class EpochPlan:
    """An epoch is one order of `size` records, cut into global batches that the ranks share side by side.

    `step(s)` is a pure function of the fields. `start` is how many samples of the epoch were handed out
    before step 0, under any batch size and world size. The plan is also a PyTorch `batch_sampler`.
    """

    size: int
    batch_size: int
    _: KW_ONLY
    seed: int = 0
    epoch: int = 0
    rank: int = 0
    world_size: int = 1
    shuffle: Shuffle = "global"
    drop_last: bool = False
    start: int = 0

    def __post_init__(self) -> None:
        for name in ("size", "batch_size", "world_size"):
            setattr(self, name, require_whole(name, getattr(self, name), 1))
        for name, most in (("seed", None), ("epoch", None), ("rank", self.world_size - 1), ("start", self.size)):
            setattr(self, name, require_whole(name, getattr(self, name), 0, most))
        require_choice("shuffle", self.shuffle, ("global", "block", False))
        if self.drop_last and self.size < self.global_batch:
            raise UsageError(
                f"drop_last would drop all {self.size:,} records, as one global batch is {self.global_batch:,}."
            )

    @property
    def global_batch(self) -> int:
        return self.batch_size * self.world_size

    def set_epoch(self, epoch: int) -> None:
        """Move to the beginning of another epoch. For the current one, `start` is kept."""
        epoch = require_whole("epoch", epoch, 0)
        if epoch != self.epoch:
            self.epoch, self.start = epoch, 0

    def __len__(self) -> int:
        """Steps from `start` to the end. It is the same on every rank."""
        full, rest = divmod(self.size - self.start, self.global_batch)
        return full + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        return (self.step(number).index.tolist() for number in range(len(self)))

    def step(self, number: int) -> Step:
        if not 0 <= number < len(self):
            raise IndexError(f"the plan has {len(self):,} steps, so there is no step {number:,}")
        first = self.start + number * self.global_batch
        slots = first + self.rank * self.batch_size + np.arange(self.batch_size, dtype=np.int64)
        return Step(
            self._order(slots % self.size), slots < self.size, self.epoch, min(self.size, first + self.global_batch)
        )

    def _order(self, slots: Indexes) -> Indexes:
        key = key_of("order", self.seed, self.epoch)
        if self.shuffle == "global":
            return permuted(key, self.size, slots)
        shift = key_of("shift", self.seed, self.epoch) % self.size
        if self.shuffle == "block":
            # Runs change places, and the shift moves their borders from epoch to epoch.
            run = max(1, min(_LONGEST_RUN, self.size // _FEWEST_RUNS))
            runs, inside = np.divmod(slots, run)
            whole = runs < self.size // run
            runs[whole] = permuted(key, self.size // run, runs[whole])
            shuffled: Indexes = (runs * run + inside + shift) % self.size
            return shuffled
        # Unshuffled, the same tail would be dropped for ever, so later epochs begin elsewhere.
        return (slots + shift) % self.size if self.drop_last and self.epoch else slots
