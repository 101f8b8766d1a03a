"""What all readers share: the keywords, and the way from the plan's steps to batches in a framework."""

import dataclasses
import difflib
import inspect
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, ClassVar, cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from dataprep.core.errors import UsageError, require_whole
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.splits import canonical_split
from dataprep.core.model.statistics import Statistics
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.opening import open_splits
from dataprep.indexers.split import Split
from dataprep.kinds.key_maps import GivenKeys
from dataprep.kinds.registry import kind_of
from dataprep.readers.draws import Indexes
from dataprep.readers.epochs import Batch, Batches, Epochs
from dataprep.readers.foreign import open_filled, view_as_images
from dataprep.readers.frameworks.launcher import Place, UnknownRankError, cores_of_rank, find_place
from dataprep.readers.frameworks.tf_data import make_dataset
from dataprep.readers.keywords import Transform
from dataprep.readers.labels import LVIS_THRESHOLD, Labels, numbered, stored_labels
from dataprep.readers.outputs.base import Output
from dataprep.readers.outputs.choice import OutputChoice
from dataprep.readers.outputs.stage import delivered
from dataprep.readers.plan import EpochPlan, LastBatch, Shuffle, Step
from dataprep.readers.selection import Selection
from dataprep.readers.state import STATE_VERSION, State

__all__ = ["Batch", "Batches", "Reader", "Shapes", "dtype_name"]

Shapes = dict[str, tuple[tuple[int, ...], str]]


class Reader(Epochs):
    """One pass is one epoch. Each batch is a dict, with `index` and `valid` beside the reader's own keys."""

    dataset_name: ClassVar[str]
    _kind: ClassVar[str | None] = None  # The one kind that it reads, if it is particular.
    least_workers: ClassVar[int] = 1
    _keras_keys: ClassVar[tuple[str, str]]  # The input's, and the target's.
    _channels_first: tuple[str, ...] = ()  # Keys that Keras may want otherwise.
    _key_map: tuple[GivenKeys, int | None] = None, None  # With the label base.
    _reads_whole_records = False  # In this process, and so they can be fetched ahead.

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
        cache_limit: int | str | None = None,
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
        self._split = None if path is None else open_filled(path, split, cache, cache_limit)
        manifest = self._split.manifest if self._split else None
        if self._split:
            self._map_keys(self._split)
        if (
            self._kind
            and manifest
            and not (self._split and self._split._view)
            and (kind := kind_of(manifest)).name != self._kind
        ):
            raise UsageError(
                f"{path} holds {kind.holds or manifest.dataset}, which {type(self).__name__} does not read.",
                remedy=f"Use {kind.reader.rpartition(':')[2]}.",
            )
        self._keeps_in_memory = cache == "memory"
        self.training = canonical_split(split) == "train" if training is None else training
        self.dtype = dtype_name(dtype)
        self._repeat, self._synthetic, self._transform = repeat, synthetic, transform

        self._given_place = rank, world_size
        self._workers = None if workers is None else require_whole("workers", workers, self.least_workers)
        self._outputs = OutputChoice(output, device)
        self._selection = Selection(self._epoch_size() or limit or 0, indices, limit)
        if repeat_threshold != LVIS_THRESHOLD and not (isinstance(weights, str) and weights == "repeat-factor"):
            raise UsageError('repeat_threshold belongs to weights="repeat-factor".')
        if weights is not None:
            self._selection.weigh(weights, repeat_threshold, self._labels)
        order = self.training if shuffle is None else shuffle
        plan = EpochPlan(
            self._selection.size,
            batch_size,
            seed=seed,
            shuffle="global" if order is True else order,
            drop_last=drop_last,
            last_batch=last_batch,
            weights=self._selection.multiset,
        )
        super().__init__(plan, replicate)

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

    def _map_keys(self, split: Split) -> None:
        view_as_images(split, *self._key_map)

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
        splits = [split for split in open_splits(self._path).values() if split]
        for split in splits:
            split._view = self._split._view if self._split else None
        labels = {
            label
            for split in splits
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
    def workers(self) -> int:
        return cores_of_rank(self._node(), len(self._outputs.gpus())) if self._workers is None else self._workers

    @workers.setter
    def workers(self, count: int) -> None:
        self._workers = count

    @property
    def device(self) -> str:
        return "cpu" if (gpu := self._output().gpu) is None else f"cuda:{gpu}"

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

    def _output(self, choice: OutputChoice | None = None) -> Output:
        place = self._node()
        return (choice or self._outputs).settle(place.rank if place.local_rank is None else place.local_rank)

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

    def _read_only(self, indexes: Indexes) -> None:
        """Read and check these records as a pass would, to time that."""
        for index in indexes.tolist() if self._split else ():
            cast(Split, self._split).read(index)

    def _is_kept(self, index: int) -> bool:
        """Whether the record is in memory already."""
        return False

    def _steps(self, plan: EpochPlan) -> Iterator[Step]:
        while True:
            for step in plan._all_steps():
                yield Step(self._selection.records(step.index), step.valid, step.epoch, step.handed_out, step.copy)
            if not self._repeat:
                return
            plan.epoch, plan.start = plan.epoch + 1, 0

    def _earlier_ids(self) -> list[str]:
        return self._split._earlier_fingerprints() if self._split else []

    def _state(self) -> State:
        plan, dataset = self._plan, self._dataset_id() + self._selection.fingerprint
        return State(STATE_VERSION, dataset, plan.samples, plan.seed, plan.shuffle, *self._position)


def _shortened(batch: Batch, count: int) -> Batch:
    """For a loader that can only make full batches."""
    return {key: values if len(values) == count else values[:count] for key, values in batch.items()}


def dtype_name(dtype: object) -> str:
    """From a name, or NumPy's, PyTorch's or TensorFlow's type."""
    return str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype)).removeprefix("torch.")
