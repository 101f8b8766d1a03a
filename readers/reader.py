"""What all readers share: the keywords, the plan, the position in it and its saved state."""

import dataclasses
import difflib
import inspect
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import Any, ClassVar, NotRequired, Self, TypedDict, cast

import msgspec
import numpy as np

from dataprep.core.errors import DataError, UsageError, require_whole
from dataprep.core.execution.engines import worker_count
from dataprep.core.extras import import_extra
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Record, Value
from dataprep.core.model.splits import canonical_split
from dataprep.core.model.statistics import Statistics
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split
from dataprep.kinds.registry import kind_of
from dataprep.readers.frameworks.exit_guard import guard_exit, guarded
from dataprep.readers.frameworks.launcher import find_place
from dataprep.readers.frameworks.outputs import as_element, make_output, spec_of
from dataprep.readers.plan import EpochPlan, Shuffle, Step
from dataprep.readers.state import STATE_VERSION, State, load_state

Batch = dict[str, Value]
Batches = Generator[tuple[Step, Batch], None, None]
Shapes = dict[str, tuple[tuple[int, ...], str]]
Transform = Callable[[Record, np.random.Generator], Record]


class ReaderKeywords(TypedDict):
    """The keywords of every reader."""

    batch_size: int
    seed: NotRequired[int]
    training: NotRequired[bool | None]
    shuffle: NotRequired[Shuffle | bool | None]
    rank: NotRequired[int | None]
    world_size: NotRequired[int | None]
    device: NotRequired[object]
    workers: NotRequired[int | None]
    dtype: NotRequired[object]
    drop_last: NotRequired[bool]
    limit: NotRequired[int | None]
    repeat: NotRequired[bool]
    cache: NotRequired[StrPath | None]
    synthetic: NotRequired[bool]
    replicate: NotRequired[bool]
    transform: NotRequired[Transform | None]
    output: NotRequired[str | None]


class Reader(ABC):
    """One pass is one epoch. Each batch is a dict, with `index` and `valid` beside the reader's own keys."""

    dataset_name: ClassVar[str]
    _kind: ClassVar[str | None] = None  # The one kind that it reads, if it is particular.
    least_workers: ClassVar[int] = 1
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
        limit: int | None = None,
        repeat: bool = False,
        cache: StrPath | None = None,
        synthetic: bool = False,
        replicate: bool = False,
        transform: Transform | None = None,
        output: str | None = None,
        **unknown: object,
    ) -> None:
        for name in unknown:
            known = [each for owner in (type(self), Reader) for each in inspect.signature(owner).parameters]
            close = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(name, known, 1))
            raise UsageError(f"{type(self).__name__} has no keyword {name}.{close}")
        if path is None and not (synthetic and limit):
            raise UsageError("With no path, give synthetic=True and a limit, which is then the size of an epoch.")
        if limit is not None:
            limit = require_whole("limit", limit, 1)
        self._split = None if path is None else _open(path, split, cache)
        manifest = self._split.manifest if self._split else None
        if self._kind and manifest and (kind := kind_of(manifest)).name != self._kind:
            raise UsageError(
                f"{path} holds {kind.holds or manifest.dataset}, which {type(self).__name__} does not read.",
                remedy=f"Use {kind.reader.rpartition(':')[2]}.",
            )
        self._keeps_in_memory = cache == "memory"
        self.training = canonical_split(split) == "train" if training is None else training
        self.dtype = _dtype_name(dtype)
        self._repeat, self._synthetic, self._transform = repeat, synthetic, transform

        place, self._replicate = find_place(rank, world_size), replicate
        self.workers = max(1, worker_count(None) // place.local_size) if workers is None else workers
        require_whole("workers", self.workers, self.least_workers)
        self._output = make_output(output, device, place.local_rank)
        order = self.training if shuffle is None else shuffle
        self._plan = EpochPlan(
            min(size for size in (limit, self._epoch_size()) if size),
            batch_size,
            seed=seed,
            rank=0 if replicate else place.rank,
            world_size=1 if replicate else place.world_size,
            shuffle="global" if order is True else order,
            drop_last=drop_last,
        )
        self._position = (0, 0)  # The epoch, and its samples that have been handed out.
        self._passes = weakref.WeakSet[Generator[Batch, None, None]]()

    @abstractmethod
    def _load(self, steps: Iterator[Step], on_host: bool) -> Batches:
        """Each step with its batch, in order. Closing the generator must end every thread."""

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

    @property
    def classes(self) -> tuple[ClassEntry, ...]:
        """The manifest's classes, with the labels that this reader yields."""
        return self._split.manifest.classes if self._split and self._split.manifest else ()

    @property
    def statistics(self) -> dict[str, Statistics]:
        """The manifest's channel statistics for this split, by field."""
        return self._split.entry.statistics if self._split and self._split.manifest else {}

    @property
    def device(self) -> str:
        return "cpu" if self._output.gpu is None else f"cuda:{self._output.gpu}"

    @property
    def epoch(self) -> int:
        return self._position[0]

    def __len__(self) -> int:
        """Steps in a whole epoch, on every rank."""
        return len(dataclasses.replace(self._plan, start=0))

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's order and draws. The epoch of a state just loaded keeps its position."""
        self._plan.set_epoch(epoch)
        self._position = (self._plan.epoch, self._plan.start)

    def state_dict(self) -> dict[str, Any]:
        """Small JSON, the same on every rank. It resumes after the last batch that was yielded."""
        return msgspec.structs.asdict(self._state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass gives the rest of the saved epoch, on any world size and batch size."""
        loaded = load_state(state, self._state())
        self._plan.epoch, self._plan.start = self._position = (loaded.epoch, loaded.samples)

    def __iter__(self) -> Iterator[Batch]:
        batches = self._one_pass(dataclasses.replace(self._plan))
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

    def as_dataset(
        self, input_context: Any = None, *, step: int = 0, options: Any = None, prefetch_to: str | None = None
    ) -> Any:
        """A `tf.data.Dataset` whose every pass reads the reader's current epoch, through host memory.

        input_context: a `tf.distribute.InputContext`, whose input pipelines then are the ranks.
        step: where to resume in the current epoch. tf.data reads ahead, so the reader cannot know it.
        options: a `tf.data.Options`.
        prefetch_to: a device such as `"/gpu:0"`, to which batches are copied ahead of time.
        """
        tf = import_extra("tensorflow", "tensorflow", "as_dataset")
        place = {}
        if input_context is not None and not self._replicate:
            place = {"rank": input_context.input_pipeline_id, "world_size": input_context.num_input_pipelines}
        require_whole("step", step, 0, len(dataclasses.replace(self._plan, **place)))
        resumed_epoch, finished_epochs = self._plan.epoch, set[int]()

        def generate() -> Generator[object, None, None]:
            plan = dataclasses.replace(self._plan, **place)
            if plan.epoch in finished_epochs:
                plan.start = 0
            elif plan.epoch == resumed_epoch:
                plan.start = min(plan.size, plan.start + step * plan.global_batch)
            with closing(self._batches(plan, on_host=True)) as batches:
                for done, batch in batches:
                    batch |= {"index": done.index, "valid": done.valid}
                    yield self._structured({key: as_element(tf, batch[key], *form) for key, form in shapes.items()})
            finished_epochs.add(plan.epoch)

        shapes = {**self._shapes(), "index": ((), "int64"), "valid": ((), "bool")}
        signature = {key: spec_of(tf, self._plan.batch_size, *form) for key, form in shapes.items()}
        guard_exit()
        dataset = tf.data.Dataset.from_generator(
            lambda: guarded(generate()), output_signature=self._structured(signature)
        ).prefetch(1)
        unsharded = tf.data.Options()  # The plan has shared out the records already.
        unsharded.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        dataset = dataset.with_options(unsharded.merge(options) if options else unsharded)
        return dataset.apply(tf.data.experimental.prefetch_to_device(prefetch_to)) if prefetch_to else dataset

    def _one_pass(self, plan: EpochPlan) -> Generator[Batch, None, None]:
        self._position = (plan.epoch, plan.start)
        with closing(self._batches(plan, on_host=False)) as batches:
            for step, batch in batches:
                batch |= {"index": step.index, "valid": step.valid}
                tensors = self._output.convert(batch)
                self._position = (step.epoch, step.handed_out)
                if self._repeat:
                    self._plan.epoch, self._plan.start = self._position
                yield tensors
        if self._plan.epoch == plan.epoch:
            self._plan.start = 0

    def _batches(self, plan: EpochPlan, on_host: bool) -> Batches:
        steps = self._steps(dataclasses.replace(plan))
        if not self._synthetic:
            return (self._load_announced if self._reads_whole_records else self._load)(steps, on_host)
        batch = self._synthetic_batch()
        if not on_host and self._output.gpu is not None:
            batch = self._output.convert(batch)
        return ((step, dict(batch)) for step in steps)

    def _load_announced(self, steps: Iterator[Step], on_host: bool) -> Batches:
        """A loader takes its steps a few ahead, so their records are on the way while it decodes."""
        assert self._split

        def announced(step: Step) -> Step:
            announce(index for index in step.index.tolist() if not self._is_kept(index))
            return step

        with self._split.announcing() as announce, closing(self._load(map(announced, steps), on_host)) as batches:
            yield from batches

    def _is_kept(self, index: int) -> bool:
        """Whether the record is in memory already."""
        return False

    def _steps(self, plan: EpochPlan) -> Iterator[Step]:
        while True:
            yield from map(plan.step, range(len(plan)))
            if not self._repeat:
                return
            plan.set_epoch(plan.epoch + 1)

    def _state(self) -> State:
        plan = self._plan
        return State(STATE_VERSION, self._dataset_id(), plan.size, plan.seed, plan.shuffle, *self._position)


def _open(path: StrPath, split: str, cache: StrPath | None) -> Split:
    opened = open_split(path, split, cache=None if cache == "memory" else cache)
    if not opened:
        raise DataError(f"The split {split} of {path} has no records.")
    return opened


def _dtype_name(dtype: object) -> str:
    """From a name, or NumPy's, PyTorch's or TensorFlow's type."""
    return str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype)).removeprefix("torch.")
