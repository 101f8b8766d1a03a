"""A reader's place among the ranks, and its position in the epochs as loops and trainers move it."""

import dataclasses
import logging
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, Self

import msgspec

from dataprep.core.model.schema import Value
from dataprep.readers.frameworks.launcher import Place, UnknownRankError, find_place
from dataprep.readers.frameworks.lightning import fit_loop, resumed_start
from dataprep.readers.frameworks.wrappers import accelerator_is_live, in_loader_worker, refuse_wrappers
from dataprep.readers.outputs.base import Output
from dataprep.readers.passes import Pass
from dataprep.readers.plan import EpochPlan, Step
from dataprep.readers.state import State, load_state

Batch = dict[str, Value]
Batches = Generator[tuple[Step, Batch], None, None]

_log = logging.getLogger("dataprep")


class Epochs(ABC):
    training: bool
    _repeat: bool
    _synthetic: bool
    _given_place: tuple[int | None, int | None]

    def __init__(self, plan: EpochPlan, replicate: bool) -> None:
        """The plan is as for one rank. The real place is looked up at each use."""
        self._plan, self._replicate = plan, replicate
        self._placed_by_user_in = None if None in self._given_place else os.getpid()
        if self._placed_by_user_in or plan.drop_last:
            with suppress(UnknownRankError):
                self._placed(self._plan)
        self._position = (0, 0)  # The epoch, and its samples that have been handed out.
        self._passes = weakref.WeakSet[Pass[Batch]]()
        self._set_epochs = 0  # How often the epoch was chosen.
        self._is_spent = False  # Whether it has been read since.
        self._resumed_at: int | None = None  # That count, when a state was last loaded.
        self._passed_at: int | None = None  # That count, when a pass last began.
        self._warned = set[str]()
        self._fitted_at: int | None = None  # That count, when Keras last began an epoch.
        self._fitted_steps = 0  # With `repeat`, those of Keras's epochs so far.
        self._told_length: int | None = None

    @abstractmethod
    def _batches(self, plan: EpochPlan, output: Output) -> Batches: ...

    @abstractmethod
    def _output(self) -> Output: ...

    @abstractmethod
    def _state(self) -> State: ...

    @abstractmethod
    def _earlier_ids(self) -> list[str]:
        """How a state's dataset would start if it was saved before an append."""

    @property
    def rank(self) -> int:
        """As given, or else from a live process group, or else from the launcher."""
        return find_place(*self._given_place).rank

    @property
    def world_size(self) -> int:
        """Found as `rank` is."""
        return find_place(*self._given_place).world_size

    @property
    def epoch(self) -> int:
        return self._position[0]

    @property
    def sampler(self) -> EpochPlan:
        """This rank's plan for the current epoch, over `indices` if given. Its `set_epoch` moves the reader too."""
        plan = self._placed(self._plan)
        plan._on_epoch = self._follow_trainer
        return plan

    batch_sampler = sampler  # Lightning expects both of a loader, or neither.

    def __len__(self) -> int:
        """Steps in a whole epoch, on every rank."""
        self._told_length = self._length()
        return self._told_length

    def __bool__(self) -> bool:
        return True  # Without asking for a length, which needs the ranks.

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's order and augmentation. The epoch of a state just loaded keeps its position."""
        self._plan.set_epoch(epoch)
        self._position = (self._plan.epoch, self._plan.start)
        self._set_epochs, self._is_spent = self._set_epochs + 1, False

    def state_dict(self) -> dict[str, Any]:
        """Small JSON, the same on every rank. It resumes after the last batch that was yielded."""
        return msgspec.structs.asdict(self._state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass gives the rest of the saved epoch, on any world size and batch size."""
        loaded = load_state(state, self._state(), self._earlier_ids())
        self._plan.epoch, self._plan.start = self._position = (loaded.epoch, loaded.samples)
        self._set_epochs, self._is_spent = self._set_epochs + 1, False
        self._resumed_at = self._set_epochs

    def __iter__(self) -> Iterator[Batch]:
        if self.training and not self._repeat and accelerator_is_live() and self._is_over():
            self.set_epoch(self.epoch + 1)  # As accelerate's own loaders do.
        batches = Pass(dataclasses.replace(self._plan), self._one_pass)
        self._passes.add(batches)
        return batches

    def close(self) -> None:
        """End passes that are still under way. Leaving a loop does this by itself."""
        for batches in list(self._passes):
            batches.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_passes": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _passes=weakref.WeakSet())

    def _placed(self, plan: EpochPlan) -> EpochPlan:
        place = Place() if self._replicate else find_place(*self._given_place)
        return dataclasses.replace(plan, rank=place.rank, world_size=place.world_size)

    def _length(self) -> int:
        return len(self._placed(dataclasses.replace(self._plan, start=0)))

    def _is_over(self) -> bool:
        return self._is_spent or (self._resumed_at == self._set_epochs and not len(self._placed(self._plan)))

    def _follow_trainer(self, epoch: int) -> None:
        if loop := fit_loop():
            epoch = loop.epoch
            if loop.abandoned:
                self._warn_once(
                    "Lightning counts the stopped epoch as finished, so its last %d steps are left out.", loop.abandoned
                )
            if self._resumed_at == self._set_epochs:
                self._plan.epoch, self._plan.start = epoch, resumed_start(loop, self._placed(self._plan))
        self.set_epoch(epoch)
        for batches in self._passes:
            batches.plan = dataclasses.replace(self._plan)

    def _warn_once(self, message: str, *values: object) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning(message, *values)

    def _warn_of_repeat(self, epoch: int) -> None:
        if self.training and not self._synthetic:
            self._warn_once(
                "This pass repeats epoch %d, with the same order and augmentation. "
                "Call set_epoch before each pass, or give the reader repeat=True. For Keras, use as_keras().",
                epoch,
            )

    def _one_pass(self, unplaced: EpochPlan) -> Generator[Batch, None, None]:
        plan = self._placed(unplaced)
        if not self._replicate:
            refuse_wrappers(find_place(*self._given_place), self._placed_by_user_in)
        if self._told_length not in (None, length := self._length()):
            self._warn_once("len(reader) was %d before the ranks were known, and is now %d.", self._told_length, length)
        if in_loader_worker() and self.training and not (self._set_epochs or self._repeat):
            self._warn_once(
                "A DataLoader's worker has its own copy of this reader, which gives epoch 0 each time. Iterate the "
                "reader itself, or call set_epoch before each pass and leave persistent_workers off."
            )
        interrupts = self._passed_at == self._set_epochs and any(each.is_under_way for each in self._passes)
        self._passed_at = self._set_epochs
        if self._is_spent and not (self._repeat or interrupts) and plan.epoch == self.epoch:
            self._warn_of_repeat(plan.epoch)
        before = self._position, self._plan.epoch, self._plan.start
        number, own = 0, (self._set_epochs, (plan.epoch, plan.start))
        self._position = own[1]
        try:
            with closing(self._counted(plan)) as batches:
                for number, batch in enumerate(batches, 1):
                    if number == 2 and interrupts and not self._repeat:
                        self._warn_of_repeat(plan.epoch)
                    own = own[0], self._position
                    yield batch
        finally:
            # Only a look, as a callback takes. Unless something has moved since, the position is the other pass's.
            if interrupts and number <= 1 and own == (self._set_epochs, self._position):
                self._position, self._plan.epoch, self._plan.start = before

    def _counted(self, plan: EpochPlan) -> Generator[Batch, None, None]:
        with closing(self._batches(plan, self._output())) as batches:
            for number, (step, batch) in enumerate(batches, 1):
                self._position = (step.epoch, step.handed_out)
                if self._repeat:
                    self._plan.epoch, self._plan.start = self._position
                elif self._plan.epoch == plan.epoch:
                    # Now, since a consumer that counts steps never asks for more. One batch is only a look.
                    self._is_spent |= number > 1 or number == len(plan)
                    self._plan.start = 0 if number == len(plan) else self._plan.start
                yield batch
        if self._plan.epoch == plan.epoch:
            self._plan.start = 0
