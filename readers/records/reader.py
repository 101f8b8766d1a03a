"""RecordReader."""

import copy
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from typing import Unpack

import msgspec
import numpy as np

from dataprep.core.errors import DataError, DataprepError, UsageError, require_choice
from dataprep.core.execution.threads import ahead, in_chunks, thread_pool
from dataprep.core.model.schema import Record
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.split import Split
from dataprep.kinds.key_maps import KeyMap
from dataprep.readers.draws import sample_rng
from dataprep.readers.foreign import stored_keys
from dataprep.readers.keywords import RecordKeywords
from dataprep.readers.outputs.base import Output
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Batches, Reader
from dataprep.readers.records.columns import column, dtype_of, surveyed_fields, with_typed_numbers

_BATCHES_AHEAD = 2
_MOST_PER_TASK = 16
_TAKEN = {"index": "record/index", "valid": "record/valid"}  # Every batch has keys of its own by these names.


class RecordReader(Reader):
    """Batches of any split's records, ours or another writer's, under their stored keys.

    Numbers and arrays of one shape are stacked. Text, bytes, and arrays whose shape varies come as lists, with None
    where a record lacks an optional key. A stored `index` or `valid` comes as `record/index` or `record/valid`.

    keys: read only these.
    key_map: new names for stored keys, as in `{"label": "cls"}`.
    label_base: the stored label of the first class. `label` and `labels` then count from 0.
    transform: `transform(record, rng)` decodes or augments one record and returns a dict, in evaluation too.
    dtype: if given, floats are cast to it. By default every value keeps its stored type.

    The other keywords are those of every reader.
    """

    _reads_whole_records = True

    @lists_keywords(Reader, dtype=None)
    def __init__(
        self,
        path: StrPath,
        split: str = "train",
        *,
        keys: Collection[str] | None = None,
        key_map: Mapping[str, str] | None = None,
        label_base: int | None = None,
        **common: Unpack[RecordKeywords],
    ) -> None:
        casts = common.get("dtype") is not None
        common["dtype"] = common["dtype"] if casts else "float32"
        self._key_map = key_map, label_base
        super().__init__(path, split, **common)
        require_choice("dtype", self.dtype, ("float64", "float32", "float16"))
        if self._split is None:
            raise UsageError("RecordReader needs a path, even for synthetic batches, to know their shapes.")
        self._records, self._float_type = self._split, self.dtype if casts else None
        stored = {field.name: field for field in self._split.schema.fields} if self._split.schema else {}
        if key_map:
            renamed = {
                name: msgspec.structs.replace(stored[key], name=name) for name, key in key_map.items() if key in stored
            }
            stored = {key: field for key, field in stored.items() if key not in key_map.values()} | renamed
        self._is_surveyed = self._split.manifest is None or self._split.manifest.is_adopted
        self._fields = stored | surveyed_fields(self._split) if self._is_surveyed else stored
        self._keys = None if keys is None else [keys] if isinstance(keys, str) else list(keys)
        if unknown := [key for key in self._keys or () if key not in self._fields]:
            raise UsageError(f"{split} has no key {', '.join(unknown)}. It has: {', '.join(self._fields)}.")
        self._kept: dict[int, Record] = {}
        self._template = self._example if self._synthetic else {}

    def _map_keys(self, split: Split) -> None:
        if self._key_map != (None, None):
            split._view = KeyMap.of_records(*self._key_map, stored_keys(split))

    def _is_kept(self, index: int) -> bool:
        return index in self._kept

    def _load(self, steps: Iterator[Step], output: Output) -> Batches:
        def make(step: Step) -> tuple[Step, Batch]:
            picks = step.picks()
            chunk = max(1, min(_MOST_PER_TASK, len(picks) // workers))
            samples = in_chunks(pool, lambda number: self._sample(*picks[number]), len(picks), chunk)
            return step, self._collated(samples)

        workers = self.workers
        with thread_pool(workers) as pool, closing(ahead(make, steps, _BATCHES_AHEAD)) as batches:
            yield from batches

    def _sample(self, epoch: int, index: int, key: int) -> Record:
        if (record := self._kept.get(index)) is None:
            record = self._records.read(index, self._keys)
            record = with_typed_numbers(record, self._fields)
            if self._keeps_in_memory:
                self._kept[index] = record
        if self._transform is None:
            return record
        try:
            given = copy.deepcopy(record) if self._keeps_in_memory else record  # It may be changed in place.
            sample = self._transform(given, sample_rng(*((self._plan.seed, epoch) if self.training else (0, 0)), key))
        except DataprepError:
            raise
        except Exception as error:
            error.add_note(f"While transforming {self._records.locate(index)}.")
            raise
        if not isinstance(sample, Mapping):
            raise UsageError(f"transform must return a dict, not {type(sample).__name__}.")
        return sample

    def _collated(self, samples: list[Record]) -> Batch:
        fields = {} if self._transform else self._fields
        expected = self._keys if fields and self._keys is not None else fields
        keys = dict.fromkeys([*expected, *(key for sample in samples for key in sample)])
        batch = {}
        for key in keys:
            try:
                with np.errstate(over="raise"):
                    values = column([sample.get(key) for sample in samples], fields.get(key), self._float_type)
            except FloatingPointError:
                raise DataError(
                    f"{key} has a value that {self._float_type} cannot hold.", remedy="Give a wider dtype, or none."
                ) from None
            batch[_TAKEN.get(key, key)] = values
        return batch

    def _keras_defaults(self) -> tuple[list[str], str | tuple[()]]:
        arrays = [key for key, (shape, dtype) in self._shapes().items() if dtype != "string" and None not in shape]
        return arrays, next((key for key in ("label", "labels") if key in arrays), ())

    @cached_property
    def _example(self) -> Batch:
        return self._collated([self._sample(0, 0, 0)])

    def _synthetic_batch(self) -> Batch:
        count = self._plan.batch_size
        return {
            key: np.zeros((count, *values.shape[1:]), values.dtype)
            if isinstance(values, np.ndarray)
            else values * count
            for key, values in self._template.items()
        }

    def _shapes(self) -> dict[str, tuple[tuple[int | None, ...], str]]:
        shapes: dict[str, tuple[tuple[int | None, ...], str]] = {}
        for key, [value] in self._example.items():
            field = None if self._transform else self._fields.get(key)
            if value is None or isinstance(value, dict) or (field and (field.optional or None in field.shape[1:])):
                raise UsageError(
                    f"tf.data cannot hold {key}, which may be absent or varies beyond its first axis.",
                    remedy="Leave it out with keys=, or give it one shape with transform=.",
                )
            shape = field.shape if field else (None,) if isinstance(value, list) else np.shape(value)
            shapes[key] = shape, "string" if dtype_of(value) in ("bytes", "str") else dtype_of(value)
        return shapes
