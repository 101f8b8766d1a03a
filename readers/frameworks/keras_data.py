"""A reader as what Keras's `fit`, `evaluate` and `predict` take."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.extras import import_extra
from dataprep.readers.callers import frames_of
from dataprep.readers.frameworks.exit_guard import guard_exit
from dataprep.readers.outputs.base import Output
from dataprep.readers.plan import EpochPlan

if TYPE_CHECKING:
    from dataprep.readers.reader import Batch, Batches, Reader

keras: Any = import_extra("keras", "keras", "as_keras")

Keys = str | Sequence[str]


class KerasBatches(keras.utils.PyDataset):  # type: ignore[misc]
    """`[n]` is step n of the reader's epoch.

    `fit` asks for steps in a shuffled order of its own, which would defeat reading ahead. So in an epoch of `fit`
    each request gets the next step, whatever its number.
    """

    def __init__(self, reader: "Reader", inputs: Keys | None, targets: Keys | None) -> None:
        super().__init__()
        self._reader, self._shapes = reader, {**reader._shapes(), "index": ((), "int64"), "valid": ((), "bool")}
        if inputs is None or targets is None:
            usual = reader._keras_defaults()
            targets = usual[1] if targets is None else targets
            others = [key for key in _listed(usual[0]) if key not in _listed(targets)]
            inputs = inputs if inputs is not None else others[0] if len(others) == 1 else others
        self._inputs, self._targets = inputs, targets
        usable = [key for key, (shape, dtype) in self._shapes.items() if dtype != "string" and None not in shape]
        if not inputs or any(key not in usable for key in (*_listed(inputs), *_listed(targets))):
            raise UsageError(
                f"as_keras takes its inputs and targets from the arrays of one shape: {', '.join(usable)}.",
                remedy="Name them, or decode the records with transform=.",
            )
        self._lock = threading.Lock()
        self._stream: Batches | None = None
        self._output = Output()
        self._next: tuple[int, int] | None = None  # The epoch and the step that the stream gives next.
        self._in_fit = False
        self._skipped = 0  # With `repeat`, the steps before those of this call of `fit`.
        self._fit: weakref.ref[Any] | None = None
        guard_exit()

    @property
    def num_batches(self) -> int | None:
        return None if self._reader._repeat else len(self) * _keras_shards()

    @property
    def workers(self) -> int:
        return 1

    @workers.setter
    def workers(self, count: int) -> None:
        if count != 1:
            raise UsageError(
                "Keras's workers would lose and repeat batches.", remedy="Give the reader workers instead."
            )

    def __len__(self) -> int:
        return len(self._plan())

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return (self[number * _keras_shards()] for number in range(len(self)))

    def __getitem__(self, number: int) -> tuple[Any, ...]:
        with self._lock:
            plan, step = self._plan(), self._skipped + number // _keras_shards()
            if self._in_fit:
                step = self._next[1] % len(plan) if self._next else 0
            elif step < 0 or (step >= len(plan) and not self._reader._repeat):
                raise IndexError(f"an epoch has {len(plan):,} steps, so there is no step {step:,}")
            if self._stream is None or self._next != (plan.epoch, step):
                self._close()
                later, within = divmod(step, len(plan))
                start = replace(plan, epoch=plan.epoch + later, start=within * plan.global_batch)
                self._output = self._settled_output()
                self._stream = self._reader._batches(start, self._output)
            self._next = None  # Should the read fail, the stream is over.
            _, batch = next(self._stream)
            self._next = (plan.epoch, step + 1)
            if step + 1 == len(plan) and not self._reader._repeat:
                self._close()
        return tuple(self._part(batch, keys) for keys in (self._inputs, self._targets) if keys)

    def on_epoch_begin(self) -> None:
        """Keras also calls this to evaluate, and to build a model."""
        reader, (caller, variables) = self._reader, _caller()
        if caller == "predict" and (reader.training or reader._plan.shuffle):
            reader._warn_once(
                "This reader shuffles or augments, so predictions are not the records'. Give training=False."
            )
        if caller != "fit" or not isinstance(epoch := variables.get("epoch"), int):
            return
        steps = variables.get("steps_per_epoch")
        if reader._repeat:
            self._follow_steps(variables["epoch_iterator"], epoch, steps or 0)
        elif steps and steps < len(self):
            reader._warn_once(
                "With steps_per_epoch=%d, each epoch leaves out %d batches. To go on where the last one ended, give "
                "the reader repeat=True.",
                steps,
                len(self) - steps,
            )
        if reader._repeat or not (reader.training or reader._plan.shuffle):
            return
        with self._lock:
            if reader._fitted_at == reader._set_epochs or reader._plan.start == reader._plan.samples:
                epoch = max(epoch, reader.epoch + 1)
            elif reader._set_epochs:
                epoch = reader.epoch
            if reader._plan.start and epoch == reader.epoch:
                reader._warn_once("Keras cannot resume in mid-epoch, so epoch %d starts again.", epoch)
            reader.set_epoch(epoch)
            self._close()
            reader._fitted_at, self._in_fit, self._next = reader._set_epochs, True, None

    def _follow_steps(self, fit: object, epoch: int, steps: int) -> None:
        """Each call of `fit` asks for steps from 0, whatever its first epoch."""
        reader = self._reader
        if self._fit is None or self._fit() is not fit:
            reader._fitted_steps = self._skipped = max(reader._fitted_steps, epoch * steps)
            self._fit = weakref.ref(fit)
        reader._fitted_steps += steps

    def on_epoch_end(self) -> None:
        self._in_fit = False

    def _plan(self) -> EpochPlan:
        plan = self._reader._plan
        return self._reader._placed(replace(plan, start=0, last_batch="drop" if plan.drop_last else "short"))

    def _settled_output(self) -> Output:
        """NumPy's, where Keras would copy a card's batch again: through tf.data, or to spread it over several cards."""
        backend = keras.backend.backend()
        if backend not in ("torch", "jax") or keras.distribution.distribution():
            return Output()
        output = self._reader._output(self._reader._outputs.in_framework(backend))
        return output if output.is_staged else Output()

    def _close(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def _part(self, batch: "Batch", keys: Keys) -> Any:
        if not isinstance(keys, str):
            return {key: self._part(batch, key) for key in keys}
        is_moved = keys in self._reader._channels_first and keras.config.image_data_format() == "channels_last"
        if not is_moved:
            return batch[keys]
        moved = self._output.transpose(batch[keys], (0, *range(2, len(batch[keys].shape)), 1))
        return np.ascontiguousarray(moved) if isinstance(moved, np.ndarray) else moved


def _listed(keys: Keys) -> Sequence[str]:
    return [keys] if isinstance(keys, str) else keys


def _caller() -> tuple[str, dict[str, Any]]:
    """The model's method that is reading, and its variables. Keras tells a dataset neither that nor the epoch."""
    methods = ("fit", "evaluate", "predict", "_symbolic_build")
    frame = next((each for each in frames_of("keras") if each.f_code.co_name in methods), None)
    return (frame.f_code.co_name, frame.f_locals) if frame else ("", {})


def _keras_shards() -> int:
    """Under a distribution, Keras takes every n-th batch for its process. Ours are shared out already."""
    distribution = keras.distribution.distribution()
    is_sharding = getattr(distribution, "auto_shard_dataset", False)
    return int(getattr(distribution, "num_data_shards", 1)) if is_sharding else 1
