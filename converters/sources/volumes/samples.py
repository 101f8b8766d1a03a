"""`--sample-axis`: an array of many samples, seen one sample at a time.

A shuffled shard draws on all parts of the array, and a chunk may hold pieces of a thousand samples. So unless samples
lie one after another in a plain file, the array is first copied into the scratch folder, in runs of whole samples.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dataprep.converters.sources.volumes.arrays import BoxReader, FlatArray, StoredArray, reading
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.raw_array import read_box
from dataprep.core.errors import BadItemError
from dataprep.core.execution.crashes import guarded
from dataprep.core.hashing import hexdigest
from dataprep.core.model.arrays import bytes_of
from dataprep.core.storage.files import scratch_file
from dataprep.core.storage.paths import AnyPath

Part = TypeVar("Part")

_RUN_BYTES = 32 << 20
_LARGEST_RUN_BYTES = 256 << 20  # Past this, long chunks are read more than once to save memory.


@dataclass(frozen=True)
class SampleArray(StoredArray):
    """Sample `number` along `axis` of `whole`."""

    whole: StoredArray
    axis: int
    number: int = 0

    @property
    def title(self) -> str:
        return self.whole.title

    @property
    def count(self) -> int:
        return self.whole.shape[self.axis]

    @property
    def scaling_error(self) -> float:
        return self.whole.scaling_error

    @property
    def is_contiguous(self) -> bool:
        """Whether each sample is one stretch of a file, at least once that is unpacked."""
        whole = self.whole
        return isinstance(whole, FlatArray) and self.axis == (len(whole.shape) - 1 if whole.fortran else 0)

    @property
    def run(self) -> int:
        """How many samples are copied at once: whole chunks where memory allows."""
        size, grain = math.prod(self.shape) * self.dtype.itemsize, self.whole.grain[self.axis]
        return max(1, min(max(1, _RUN_BYTES // size // grain) * grain, _LARGEST_RUN_BYTES // size))

    def require_codecs(self) -> None:
        self.whole.require_codecs()

    def run_path(self, scratch: AnyPath, first: int) -> AnyPath:
        return scratch / f"{hexdigest(self.title.encode())}-{first}.samples"

    @contextmanager
    def reader(self, scratch: AnyPath) -> Iterator[BoxReader]:
        if self.is_contiguous:
            with self.whole.reader(scratch) as read:
                own = slice(self.number, self.number + 1)
                yield lambda box: read(_inserted(box, self.axis, own)).squeeze(self.axis)
            return
        place = self.number % self.run
        path = self.run_path(scratch, self.number - place)
        if (fault := path.with_suffix(".fault")).exists():
            raise BadItemError("damaged-file", fault.read_bytes().decode())
        with path.open("rb") as file:
            offset = place * math.prod(self.shape) * self.dtype.itemsize
            yield partial(read_box, file, offset, self.shape, self.dtype)


@dataclass(frozen=True)
class SampleStage:
    """Makes the runs that start at `firsts` readable. A fault of the source is left for the reader to raise."""

    array: SampleArray
    firsts: Sequence[int]
    scratch: AnyPath
    size: int

    def __str__(self) -> str:
        return self.array.title

    def __call__(self, hash_only: bool) -> None:
        if self.array.whole.is_packed:
            self.array.whole.unpack(self.scratch)
        for first in self.firsts:
            try:
                guarded(partial(self._copy, first))
            except BadItemError as error:
                self.array.run_path(self.scratch, first).with_suffix(".fault").write_bytes(error.detail.encode())

    def _copy(self, first: int) -> None:
        array, run = self.array, slice(first, min(first + self.array.run, self.array.count))
        with reading(array.title, array.path), array.whole.reader(self.scratch) as read:
            values = read(_inserted([slice(0, side) for side in array.shape], array.axis, run))
        with scratch_file(array.run_path(self.scratch, first)) as file:
            file.write(bytes_of(np.ascontiguousarray(np.moveaxis(values, array.axis, 0), array.dtype)))


def sample_view(array: StoredArray, sample_axis: int, key: str) -> SampleArray:
    """The first sample of an array of at least four axes, under the name `key`."""
    if array.lone_moment:
        names = array.axis_names and f"T{array.axis_names}"
        array = replace(array, shape=(1, *array.shape), grain=(1, *array.grain), axis_names=names, lone_moment=False)
    described = f"{array.title} has the shape {array.shape}"
    if not -len(array.shape) <= sample_axis < len(array.shape):
        raise BadItemError("not-a-volume", f"{described}, and so no axis {sample_axis}; --sample-axis counts from 0")
    axis = sample_axis % len(array.shape)
    if array.channels_last and axis < 3:
        raise BadItemError("not-a-volume", f"{described}, whose first three axes are space; give --sample-axis 3")
    if not array.shape[axis]:
        raise BadItemError("not-a-volume", f"{described}, and so no samples")
    shape = array.shape[:axis] + array.shape[axis + 1 :]
    kept = {name: value for name, value in vars(array).items() if name in StoredArray.__dataclass_fields__}
    kept["axis_names"] = array.axis_names[:axis] + array.axis_names[axis + 1 :]
    kept.update(key=key, shape=shape, grain=(1,) * len(shape))
    return SampleArray(**kept, whole=array, axis=axis)


def views_of(field: Oriented) -> list[SampleArray]:
    return [part for part in field.array.parts if isinstance(part, SampleArray)]


def whole_of(view: SampleArray, axes: str) -> Oriented:
    """`axes` are those of the field that the view belongs to."""
    own = axes if len(axes) == len(view.shape) else axes.replace("C", "")
    return Oriented(view.whole, "".join(_inserted(own, view.axis, "N")), view.dtype.name)


def at_sample(field: Oriented, number: int) -> Oriented:
    """Only the first sample owns up to absent chunks, so that they are counted once."""
    return replace(field, array=_with_views(field.array, number=number, absent_chunks=0))


def with_own_keys(field: Oriented) -> Oriented:
    """Once the arrays are chosen, their keys must be those in the file again."""
    return replace(field, array=_with_views(field.array))


def _with_views(array: StoredArray, **changes: Any) -> StoredArray:
    """An array may be made of others, as a stack of channels is."""
    if isinstance(array, SampleArray):
        return replace(array, key=array.whole.key, **changes)
    inner: dict[str, Any] = {}
    for name, value in vars(array).items():
        if isinstance(value, StoredArray):
            inner[name] = _with_views(value, **changes)
        elif isinstance(value, tuple) and value and isinstance(value[0], StoredArray):
            inner[name] = tuple(_with_views(part, **changes) for part in value)
    return replace(array, **inner)


def stages_of(view: SampleArray, scratch: AnyPath) -> list[SampleStage]:
    size = math.prod(view.shape) * view.dtype.itemsize
    firsts = range(0, 0 if view.is_contiguous else view.count, view.run)
    if view.whole.is_packed:  # Stages run in any order, so the runs wait for the unpacking within one.
        return [SampleStage(view, firsts, scratch, size * view.count)]
    return [SampleStage(view, [first], scratch, size * min(view.run, view.count - first)) for first in firsts]


def _inserted(parts: Sequence[Part], at: int, part: Part) -> list[Part]:
    return [*parts[:at], part, *parts[at:]]
