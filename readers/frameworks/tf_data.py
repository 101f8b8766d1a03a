"""A reader as a `tf.data.Dataset`."""

import ctypes
import platform
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dataprep.core.errors import require_whole
from dataprep.core.extras import import_extra
from dataprep.core.model.schema import Value
from dataprep.readers.frameworks.exit_guard import guard_exit, guarded
from dataprep.readers.outputs.base import Output
from dataprep.readers.outputs.tensorflow import shared_with_tensorflow
from dataprep.readers.plan import EpochPlan

if TYPE_CHECKING:
    from dataprep.readers.reader import Reader

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED_BYTES = 32 << 20


def make_dataset(reader: "Reader", input_context: Any, step: int, options: Any, prefetch_to: str | None) -> Any:
    tf = import_extra("tensorflow", "tensorflow", "as_dataset")
    resumed_epoch, finished_epochs = reader._plan.epoch, set[int]()

    def placed() -> EpochPlan:
        if input_context is None or reader._replicate:
            return reader._placed(reader._plan)
        place = {"rank": input_context.input_pipeline_id, "world_size": input_context.num_input_pipelines}
        return replace(reader._plan, **place)

    def next_plan() -> EpochPlan:
        plan = placed()
        if plan.epoch in finished_epochs:
            plan.start = 0
        elif plan.epoch == resumed_epoch:
            plan.start = min(plan.samples, plan.start + step * plan.global_batch)
        return plan

    def generate() -> Generator[object, None, None]:
        _restore_malloc()
        plan = next_plan()
        if plan.epoch in finished_epochs and reader._set_epochs == settings[0]:
            reader._warn_of_repeat(plan.epoch)
        settings[0] = reader._set_epochs
        with closing(reader._batches(plan, output)) as batches:
            for _, batch in batches:
                yield reader._structured({key: _element(tf, batch[key], *form) for key, form in shapes.items()})
        finished_epochs.add(plan.epoch)

    def cardinality() -> Any:
        """Not asserted in the graph, since a state that is loaded later shortens a pass."""
        plan = next_plan()
        steps = tf.data.UNKNOWN_CARDINALITY if plan.start else len(plan)
        return tf.constant(tf.data.INFINITE_CARDINALITY if reader._repeat else steps, tf.int64)

    require_whole("step", step, 0, len(placed()))
    settings, output = [reader._set_epochs], Output()
    shapes = {**reader._shapes(), "index": ((), "int64"), "valid": ((), "bool")}
    count = None if reader._plan.last_batch == "short" else reader._plan.batch_size
    signature = {key: _spec(tf, count, *form) for key, form in shapes.items()}
    guard_exit()
    dataset = tf.data.Dataset.from_generator(
        lambda: guarded(generate()), output_signature=reader._structured(signature)
    ).prefetch(1)
    unsharded = tf.data.Options()  # The plan has shared out the records already.
    unsharded.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    dataset = dataset.with_options(unsharded.merge(options) if options else unsharded)
    if prefetch_to:
        dataset = dataset.apply(tf.data.experimental.prefetch_to_device(prefetch_to))
    dataset.cardinality = cardinality
    return dataset


def _restore_malloc() -> None:
    """TensorFlow's generator op has glibc take fresh pages for every block over 128 kB, in the whole process.

    Clearing those takes half as long again as making a batch. These are the values that glibc reaches by itself.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED_BYTES)


def _spec(tf: Any, batch_size: int | None, shape: tuple[int | None, ...], dtype: str) -> object:
    if shape[:1] == (None,):
        return tf.RaggedTensorSpec((batch_size, *shape), dtype, ragged_rank=1)
    return tf.TensorSpec((batch_size, *shape), dtype)


def _element(tf: Any, values: Value, shape: tuple[int | None, ...], dtype: str) -> object:
    if shape[:1] != (None,):
        return shared_with_tensorflow(tf, values)
    flat = [text for row in values for text in row] if dtype == "string" else np.concatenate(values)
    return tf.RaggedTensor.from_row_lengths(tf.constant(flat, dtype), [len(row) for row in values], validate=False)
