"""The epoch plan: which records each rank reads at each step. It knows nothing of files."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dataprep.core.errors import UsageError, require_choice, require_whole
from dataprep.readers.callers import calling_object, frames_of
from dataprep.readers.draws import Indexes, key_of, permuted
from dataprep.readers.multiset import Multiset

Shuffle = Literal["global", "block", False]
LastBatch = Literal["fill", "short", "drop"]

_LONGEST_RUN = 256
_FEWEST_RUNS = 16
_COPY_SHIFT = 40
_SAMPLES_AT_ONCE = 4096


class Pick(NamedTuple):
    """One sample of a step. Its random choices follow from the `epoch` and the `key`."""

    epoch: int
    record: int
    key: int


def record_of(key: int) -> int:
    """The record that a sample's key belongs to."""
    return key % (1 << _COPY_SHIFT)


@dataclass(frozen=True)
class Step:
    """One rank's batch. `valid` is false where a real record is repeated to fill it.

    `handed_out` counts the epoch's samples over all ranks, this step's included. With weights, `copy` tells a
    record's copies in the epoch apart, from 0.
    """

    index: Indexes
    valid: NDArray[np.bool_]
    epoch: int
    handed_out: int
    copy: Indexes | None = None

    @property
    def keys(self) -> Indexes:
        """A number per sample that no other sample of the epoch has, to seed its augmentation with."""
        return self.index if self.copy is None else self.index + (self.copy << _COPY_SHIFT)

    def picks(self) -> list[Pick]:
        """Each sample's epoch, record and key."""
        return [Pick(self.epoch, *pair) for pair in zip(self.index.tolist(), self.keys.tolist(), strict=True)]


@dataclass
class EpochPlan:
    """An epoch is one order of `size` records, cut into global batches that the ranks share side by side.

    `step(s)` is a pure function of the fields. `start` is how many samples of the epoch were handed out
    before step 0, under any batch size and world size. `last_batch` and `weights`, a number per record, are as for the
    readers. The plan is also a PyTorch `batch_sampler`.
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
    last_batch: LastBatch | None = None
    weights: ArrayLike | Multiset | None = None

    def __post_init__(self) -> None:
        if type(self.size).__name__.startswith("DistributedSampler"):
            raise UsageError(
                "Lightning is trying to put a DistributedSampler into this plan.",
                remedy="Give the Trainer use_distributed_sampler=False, and the plan rank and world_size.",
            )
        for name in ("size", "batch_size", "world_size"):
            setattr(self, name, require_whole(name, getattr(self, name), 1))
        if self.weights is not None and not isinstance(self.weights, Multiset):
            self.weights = Multiset(self.weights, self.size)
        for name, most in (("seed", None), ("epoch", None), ("rank", self.world_size - 1), ("start", self.samples)):
            setattr(self, name, require_whole(name, getattr(self, name), 0, most))
        require_choice("shuffle", self.shuffle, ("global", "block", False))
        require_choice("last_batch", self.last_batch, (None, "fill", "short", "drop"))
        if self.drop_last and self.last_batch not in (None, "drop"):
            raise UsageError(f'drop_last=True contradicts last_batch="{self.last_batch}".')
        self.drop_last = self.drop_last or self.last_batch == "drop"
        if self.drop_last and self.samples < self.global_batch:
            raise UsageError(
                f"drop_last would drop all {self.samples:,} records, as one global batch is {self.global_batch:,}."
            )
        self._on_epoch: Callable[[int], None] | None = None
        self._was_set, self._ahead_of_accelerate = self.epoch > 0, 0

    @property
    def global_batch(self) -> int:
        return self.batch_size * self.world_size

    @property
    def samples(self) -> int:
        """In one epoch, over all ranks. Without weights it is `size`."""
        return self.weights.size if isinstance(self.weights, Multiset) else self.size

    @property
    def sampler(self) -> Self:
        """The plan itself. This is where Lightning and accelerate look for a batch sampler's `set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Move to the beginning of another epoch. For the current one, `start` is kept."""
        epoch = require_whole("epoch", epoch, 0)
        # accelerate counts its passes from 0, which must not undo an epoch that the user has chosen.
        by_accelerate = calling_object("accelerate") is not None
        if by_accelerate:
            if self._was_set:
                self._ahead_of_accelerate = self.epoch - epoch
            epoch = max(0, epoch + self._ahead_of_accelerate)
        self._was_set = not by_accelerate
        if epoch != self.epoch:
            self.epoch, self.start = epoch, 0
        if self._on_epoch:
            self._on_epoch(epoch)

    def __len__(self) -> int:
        """Steps from `start` to the end. It is the same on every rank."""
        return self._step_count() * len(self._ranks_wanted())

    def __iter__(self) -> Iterator[list[int]]:
        ranks = self._ranks_wanted()
        self._inform_accelerate()
        return (plan.step(number).index.tolist() for number in range(self._step_count()) for plan in ranks)

    def step(self, number: int) -> Step:
        if not 0 <= number < self._step_count():
            raise IndexError(f"the plan has {self._step_count():,} steps, so there is no step {number:,}")
        return self._steps_of(range(number, number + 1))[0]

    def _all_steps(self) -> Iterator[Step]:
        """Many are worked out at once, since NumPy takes nearly as long for one."""
        numbers, count = range(self._step_count()), max(1, _SAMPLES_AT_ONCE // self.batch_size)
        return (step for first in numbers[::count] for step in self._steps_of(numbers[first : first + count]))

    def _steps_of(self, numbers: range) -> list[Step]:
        shares = [self._share(number) for number in numbers]
        slots = np.concatenate([np.arange(first, first + length, dtype=np.int64) for first, length, _ in shares])
        index, valid, copy = self._order(slots % self.samples), slots < self.samples, None
        if isinstance(self.weights, Multiset):
            index, copy = self.weights.members(self.seed, self.epoch, index)
        parts = (slice(*pair) for pair in pairwise(accumulate((length for _, length, _ in shares), initial=0)))
        return [
            Step(index[part].copy(), valid[part].copy(), self.epoch, share[2], None if copy is None else copy[part])
            for part, share in zip(parts, shares, strict=True)
        ]

    def _share(self, number: int) -> tuple[int, int, int]:
        """This rank's first slot and its number of slots in a step, and the samples handed out after that."""
        first = self.start + number * self.global_batch
        count = min(self.global_batch, self.samples - first)
        offset, length = self.rank * self.batch_size, self.batch_size
        if self.last_batch == "short":
            # Spread evenly. A rank that would get nothing gets one repeat, or the others would wait for it for ever.
            each, more = divmod(max(count, self.world_size), self.world_size)
            offset, length = self.rank * each + min(self.rank, more), each + (self.rank < more)
        return first + offset, length, first + count

    def _step_count(self) -> int:
        full, rest = divmod(self.samples - self.start, self.global_batch)
        return full + bool(rest and not self.drop_last)

    def _ranks_wanted(self) -> list[Self]:
        """accelerate's BatchSamplerShard takes every n-th batch for its process, so it is given those of all ranks."""
        shard = calling_object("accelerate")
        processes = getattr(shard, "num_processes", None) if getattr(shard, "batch_sampler", None) is self else None
        if processes is None or (self.world_size == 1 and self.last_batch != "short"):
            return [self]
        if processes != self.world_size or getattr(shard, "split_batches", False) or self.last_batch == "short":
            raise UsageError(
                f"accelerate shares this plan among {processes} processes, and would lose or repeat samples.",
                remedy='Leave rank, world_size and last_batch="short" out of the plan.',
            )
        return [replace(self, rank=rank) for rank in range(processes)]

    def _inform_accelerate(self) -> None:
        """`gather_for_metrics` cuts the last batch to the loader's `remainder`, which follows the dataset's size."""
        for frame in frames_of("accelerate") if "accelerate" in sys.modules else ():
            loader: Any = frame.f_locals.get("self")
            if type(loader).__name__ == "DataLoaderDispatcher" and self.world_size > 1:
                raise UsageError(
                    "With dispatch_batches, accelerate reads only rank 0's share of this plan.",
                    remedy="Leave rank and world_size out of the plan.",
                )
            if type(loader).__name__ == "DataLoaderShard" and frame.f_code.co_name == "__iter__":
                processes = getattr(loader.batch_sampler, "num_processes", 1)
                is_split = getattr(loader.batch_sampler, "split_batches", False)
                step = self.batch_size * (1 if is_split else processes)
                loader.remainder = 0 if self.drop_last else (self.samples - self.start) % step
                return

    def _order(self, slots: Indexes) -> Indexes:
        key, size = key_of("order", self.seed, self.epoch), self.samples
        if self.shuffle == "global":
            return permuted(key, size, slots)
        shift = key_of("shift", self.seed, self.epoch) % size
        if self.shuffle == "block":
            # Runs change places, and the shift moves their borders from epoch to epoch.
            run = max(1, min(_LONGEST_RUN, size // _FEWEST_RUNS))
            runs, inside = np.divmod(slots, run)
            whole = runs < size // run
            runs[whole] = permuted(key, size // run, runs[whole])
            shuffled: Indexes = (runs * run + inside + shift) % size
            return shuffled
        # Unshuffled, the same tail would be dropped for ever, so later epochs begin elsewhere.
        return (slots + shift) % size if self.drop_last and self.epoch else slots
