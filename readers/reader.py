"""What all readers share: the keywords, the plan, the position in it and its saved state."""

import dataclasses
import difflib
import inspect
import logging
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from dataprep.core.errors import DataError, UsageError, require_whole
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Value
from dataprep.core.model.splits import canonical_split
from dataprep.core.model.statistics import Statistics
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.opening import open_split, open_splits
from dataprep.indexers.split import Split
from dataprep.kinds.registry import kind_of
from dataprep.readers.draws import Indexes
from dataprep.readers.frameworks.launcher import Place, UnknownRankError, cores_of_rank, find_place
from dataprep.readers.frameworks.lightning import fit_loop, resumed_start
from dataprep.readers.frameworks.tf_data import make_dataset
from dataprep.readers.frameworks.wrappers import accelerator_is_live, in_loader_worker, refuse_wrappers
from dataprep.readers.keywords import Transform
from dataprep.readers.labels import LVIS_THRESHOLD, Labels, numbered, stored_labels
from dataprep.readers.outputs.base import Output
from dataprep.readers.outputs.choice import OutputChoice
from dataprep.readers.outputs.stage import delivered
from dataprep.readers.passes import Pass
from dataprep.readers.plan import EpochPlan, LastBatch, Shuffle, Step
from dataprep.readers.selection import Selection
from dataprep.readers.state import STATE_VERSION, State, load_state

Batch = dict[str, Value]
Batches = Generator[tuple[Step, Batch], None, None]
Shapes = dict[str, tuple[tuple[int, ...], str]]

_log = logging.getLogger("dataprep")


class Reader(ABC):
    """One pass is one epoch. Each batch is a dict, with `index` and `valid` beside the reader's own keys."""

    dataset_name: ClassVar[str]
    _kind: ClassVar[str | None] = None  # The one kind that it reads, if it is particular.
    least_workers: ClassVar[int] = 1
    _keras_keys: ClassVar[tuple[str, str]]  # The input's, and the target's.
    _channels_first: ClassVar[tuple[str, ...]] = ()  # Keys that Keras may want otherwise.
    _reads_whole_records: ClassVar[bool] = False  # In this process, and so they can be fetched ahead.

    def __init__(
        self,
        path: StrPath | None,
        split: str,
        *,
        batch_size: int,
        seed: int = 0,
        training: bool | None = None,
        shuffle: Shuffle | bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        device: object = None,
        workers: int | None = None,
        dtype: object = "float32",
        drop_last: bool = False,
        last_batch: LastBatch | None = None,
        limit: int | None = None,
        indices: Sequence[int] | NDArray[np.integer] | None = None,
        weights: str | ArrayLike | None = None,
        repeat_threshold: float = LVIS_THRESHOLD,
        repeat: bool = False,
        cache: StrPath | None = None,
        synthetic: bool = False,
        replicate: bool = False,
        transform: Transform | None = None,
        output: str | None = None,
        **unknown: object,
    ) -> None:
        for name in unknown:
            known = list(inspect.signature(type(self)).parameters)
            close = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(name, known, 1))
            raise UsageError(f"{type(self).__name__} has no keyword {name}.{close}")
        if path is None and not (synthetic and limit):
            raise UsageError("With no path, give synthetic=True and a limit, which is then the size of an epoch.")
        if limit is not None:
            limit = require_whole("limit", limit, 1)
        self._path = path
        self._split = None if path is None else _open(path, split, cache)
        manifest = self._split.manifest if self._split else None
        if self._kind and manifest and (kind := kind_of(manifest)).name != self._kind:
            raise UsageError(
                f"{path} holds {manifest.dataset}, which {type(self).__name__} does not read.",
                remedy=f"Use {kind.reader.rpartition(':')[2]}.",
            )
        self._keeps_in_memory = cache == "memory"
        self.training = canonical_split(split) == "train" if training is None else training
        self.dtype = _dtype_name(dtype)
        self._repeat, self._synthetic, self._transform = repeat, synthetic, transform

        self._given_place, self._replicate = (rank, world_size), replicate
        self._placed_by_user_in = None if None in self._given_place else os.getpid()
        self._workers = None if workers is None else require_whole("workers", workers, self.least_workers)
        self._outputs = OutputChoice(output, device)
        self._selection = Selection(self._epoch_size() or limit or 0, indices, limit)
        if repeat_threshold != LVIS_THRESHOLD and not (isinstance(weights, str) and weights == "repeat-factor"):
            raise UsageError('repeat_threshold belongs to weights="repeat-factor".')
        if weights is not None:
            self._selection.weigh(weights, repeat_threshold, self._labels)
        order = self.training if shuffle is None else shuffle
        # As for one rank. The real place is looked up at each use.
        self._plan = EpochPlan(
            self._selection.size,
            batch_size,
            seed=seed,
            shuffle="global" if order is True else order,
            drop_last=drop_last,
            last_batch=last_batch,
            weights=self._selection.multiset,
        )
        if self._placed_by_user_in or drop_last or last_batch == "drop":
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
    def _load(self, steps: Iterator[Step], output: Output) -> Batches:
        """Each step with its batch, in order: packed if the output is staged. Closing it must end every thread."""

    @abstractmethod
    def _shapes(self) -> Mapping[str, tuple[tuple[int | None, ...], str]]:
        """The shape and dtype of one sample, for each of the reader's own keys. A first side of None varies."""

    @classmethod
    def _fitting_crop(cls, split: Split) -> int | None:
        """The usual crop, or the largest that the records allow. None where whole records make a batch."""
        return None

    @classmethod
    def _natural_size(cls, split: Split, crop: int | None) -> int:
        """The samples in an epoch, when no keyword but `crop` is given."""
        return len(split)

    def _epoch_size(self) -> int | None:
        return len(self._split) if self._split else None

    def _dataset_id(self) -> str:
        """What a saved state must have been saved for."""
        return self._split.fingerprint if self._split else "synthetic"

    def _synthetic_batch(self) -> Batch:
        shapes = cast(Shapes, self._shapes())
        return {key: np.zeros((self._plan.batch_size, *shape), dtype) for key, (shape, dtype) in shapes.items()}

    def _structured(self, flat: Batch) -> object:
        """A batch, or its signature, as an element of `as_dataset`."""
        return flat

    def _labels(self, records: Indexes) -> Labels:
        if self._split is None:
            raise UsageError("Weights by class need a path.")
        labels = numbered(stored_labels(self._split, records, self._workers or cores_of_rank(Place(), 0)))
        if not len(labels.classes):
            keys = " or ".join(kind_of(self._split).class_keys)
            raise UsageError(f"No record of {self._split.name} has a {keys}.", remedy="Give a weight per record.")
        return labels

    def _largest_label(self) -> int:
        """As this reader yields it. With no classes in a manifest, every split is read."""
        if self.classes:
            return max(entry.label for entry in self.classes)
        if self._path is None:
            raise UsageError("num_classes needs a path.")
        labels = {
            label
            for split in open_splits(self._path).values()
            for row in stored_labels(split, np.arange(len(split)), self.workers)
            for label in row
        }
        numbers = [label for label in labels if isinstance(label, int)]
        if not numbers or len(numbers) < len(labels):
            raise UsageError(f"The labels of {self._path} are not whole numbers, so no head's size follows from them.")
        return max(numbers) - self._first_label()

    def _tolerance(self, key: str) -> tuple[float, float]:
        """How far a sample's floats on a device may be from the CPU's: on average, and at most."""
        return 1e-4, 1e-4

    def _first_label(self) -> int:
        """The stored label that this reader yields as 0."""
        return 0

    @property
    def classes(self) -> tuple[ClassEntry, ...]:
        """The manifest's classes, with the labels that this reader yields. To look one up, use `class_names`."""
        stored, first = self._split.classes.values() if self._split else (), self._first_label()
        return tuple(msgspec.structs.replace(entry, label=entry.label - first) for entry in stored)

    @property
    def class_names(self) -> dict[int, str]:
        """By the label in a batch."""
        return {entry.label: entry.name for entry in self.classes}

    @cached_property
    def num_classes(self) -> int:
        """The size of a head that fits every label of every split: the largest, plus one."""
        return self._largest_label() + 1

    @property
    def weights(self) -> NDArray[np.float64]:
        """How often each record of the split comes in an epoch, on average. It can be given as `weights` again."""
        return self._selection.counts()

    @property
    def statistics(self) -> dict[str, Statistics]:
        """The manifest's channel statistics for this split, by field."""
        return self._split.entry.statistics if self._split and self._split.manifest else {}

    @property
    def rank(self) -> int:
        """As given, or else from a live process group, or else from the launcher."""
        return find_place(*self._given_place).rank

    @property
    def world_size(self) -> int:
        """Found as `rank` is."""
        return find_place(*self._given_place).world_size

    @property
    def workers(self) -> int:
        return cores_of_rank(self._node(), len(self._outputs.gpus())) if self._workers is None else self._workers

    @workers.setter
    def workers(self, count: int) -> None:
        self._workers = count

    @property
    def device(self) -> str:
        return "cpu" if (gpu := self._output().gpu) is None else f"cuda:{gpu}"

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
        """Choose the next pass's order and draws. The epoch of a state just loaded keeps its position."""
        self._plan.set_epoch(epoch)
        self._position = (self._plan.epoch, self._plan.start)
        self._set_epochs, self._is_spent = self._set_epochs + 1, False

    def state_dict(self) -> dict[str, Any]:
        """Small JSON, the same on every rank. It resumes after the last batch that was yielded."""
        return msgspec.structs.asdict(self._state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass gives the rest of the saved epoch, on any world size and batch size."""
        loaded = load_state(state, self._state())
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

    def as_dataset(
        self, input_context: Any = None, *, step: int = 0, options: Any = None, prefetch_to: str | None = None
    ) -> Any:
        """A `tf.data.Dataset` whose every pass reads the reader's current epoch, through host memory.

        input_context: a `tf.distribute.InputContext`, whose input pipelines then are the ranks.
        step: where to resume in the current epoch. tf.data reads ahead, so the reader cannot know it.
        options: a `tf.data.Options`.
        prefetch_to: a device such as `"/gpu:0"`, to which batches are copied ahead of time.
        """
        return make_dataset(self, input_context, step, options, prefetch_to)

    def as_keras(self, inputs: str | Sequence[str] | None = None, targets: str | Sequence[str] | None = None) -> Any:
        """A `keras.utils.PyDataset` for `fit`, `evaluate` and `predict`, on any of Keras's backends.

        Each epoch of `fit` has a new order, and the last batch is short and not filled. `inputs` and `targets` are
        keys of a batch, or lists of them that come as dicts. By default they are the image and its label or mask.
        """
        from dataprep.readers.frameworks.keras_data import KerasBatches  # It imports Keras.

        return KerasBatches(self, inputs, targets)

    def _keras_defaults(self) -> tuple[str | Sequence[str], str | Sequence[str]]:
        inputs, targets = self._keras_keys
        return inputs, targets if targets in self._shapes() else ()

    def _node(self) -> Place:
        """What is known even while the rank is not."""
        try:
            return find_place(*self._given_place)
        except UnknownRankError:
            return find_place(0, 1)

    def _output(self) -> Output:
        place = self._node()
        return self._outputs.settle(place.rank if place.local_rank is None else place.local_rank)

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
        before, self._position = (self._position, self._plan.start), (plan.epoch, plan.start)
        number = 0
        try:
            with closing(self._counted(plan)) as batches:
                for number, batch in enumerate(batches, 1):
                    if number == 2 and interrupts and not self._repeat:
                        self._warn_of_repeat(plan.epoch)
                    yield batch
        finally:
            if interrupts and number <= 1:  # Only a look, as a callback takes. The saved state is the other pass's.
                self._position, self._plan.start = before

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

    def _batches(self, plan: EpochPlan, output: Output) -> Batches:
        steps = self._steps(dataclasses.replace(plan))
        if self._synthetic:
            zeros = self._synthetic_batch()
            zeros = output.receive(output.send(zeros))
            for step in steps:
                own = output.receive(output.send({"index": step.index, "valid": step.valid}))
                yield step, _shortened(zeros, len(step.index)) | own
            return
        load = self._load_announced if self._reads_whole_records else self._load
        with closing(load(steps, output)) as loaded:
            whole = ((step, batch | {"index": step.index, "valid": step.valid}) for step, batch in loaded)
            with closing(delivered(whole, output)) as batches:
                for step, batch in batches:
                    is_short = len(step.index) < plan.batch_size
                    yield step, _shortened(batch, len(step.index)) if is_short else batch

    def _load_announced(self, steps: Iterator[Step], output: Output) -> Batches:
        """A loader takes its steps a few ahead, so their records are on the way while it decodes."""
        assert self._split

        def announced(step: Step) -> Step:
            announce(index for index in step.index.tolist() if not self._is_kept(index))
            return step

        with self._split.announcing() as announce, closing(self._load(map(announced, steps), output)) as batches:
            yield from batches

    def _is_kept(self, index: int) -> bool:
        """Whether the record is in memory already."""
        return False

    def _steps(self, plan: EpochPlan) -> Iterator[Step]:
        while True:
            for step in map(plan.step, range(len(plan))):
                yield dataclasses.replace(step, index=self._selection.records(step.index))
            if not self._repeat:
                return
            plan.epoch, plan.start = plan.epoch + 1, 0

    def _state(self) -> State:
        plan, dataset = self._plan, self._dataset_id() + self._selection.fingerprint
        return State(STATE_VERSION, dataset, plan.samples, plan.seed, plan.shuffle, *self._position)


def _shortened(batch: Batch, count: int) -> Batch:
    """For a loader that can only make full batches."""
    return {key: values if len(values) == count else values[:count] for key, values in batch.items()}


def _open(path: StrPath, split: str, cache: StrPath | None) -> Split:
    opened = open_split(path, split, cache=None if cache == "memory" else cache)
    if not opened:
        raise DataError(f"The split {split} of {path} has no records.")
    return opened


def _dtype_name(dtype: object) -> str:
    """From a name, or NumPy's, PyTorch's or TensorFlow's type."""
    return str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype)).removeprefix("torch.")
