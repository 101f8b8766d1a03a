"""Streaming a slab of a block: read a strip, put its channels last, cast, measure and hand it on."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep.converters.pipeline.source import Built, Sink
from dataprep.converters.sources.volumes.arrays import MOST_ROUNDING, StoredArray, reading
from dataprep.converters.sources.volumes.blocks import Block, Oriented, aligned_ranges
from dataprep.core.errors import BadItemError
from dataprep.core.hashing import Hasher, hash_sequence
from dataprep.core.model.arrays import bytes_of
from dataprep.core.model.foreground_picks import Sample
from dataprep.core.model.ledger import Note
from dataprep.core.model.measuring import measure
from dataprep.core.model.statistics import Measurements, merge_into
from dataprep.core.storage.paths import AnyPath
from dataprep.kinds.volumes_judge import NO_MASK, mask_top, observe_field

Array = NDArray[Any]

_STRIP_BYTES = 8 << 20
_LARGEST_STRIP_BYTES = 96 << 20  # Past this, large chunks are read more than once to save memory.
_SLOPE_ERROR = 1e-4  # A slope such as 0.99998 misses a label by more, the higher that is.


@dataclass(frozen=True)
class VolumeBuilder:
    scratch: AnyPath = field(repr=False)

    def slab_hash(self, item: Block, start: int, stop: int) -> str:
        hasher = Hasher()
        for source in item.fields.values():
            for _, _, values in self._strips(item, source, start, stop):
                hasher.update(bytes_of(values))
        return hasher.hexdigest()

    def source_hash(self, item: Block, slab_hashes: list[str]) -> str:
        return hash_sequence(each.encode() for each in slab_hashes)

    def build_slab(self, item: Block, start: int, stop: int, sinks: dict[str, Sink]) -> Built:
        hasher, measurements, notes = Hasher(), Measurements(), list[Note]()
        observed: dict[str, int] = {}
        sample = None
        for name, source in item.fields.items():
            rounded = 0
            tops = {NO_MASK} if name == "data" and source.shape[3] > 1 else set[int]()
            for plane, row, values in self._strips(item, source, start, stop):
                hasher.update(bytes_of(values))
                stored = _cast(values, source)
                sinks[name](plane, stored)
                own = np.s_[: max(0, item.owned[0] - plane), : max(0, item.owned[1] - row), : item.owned[2]]
                owned = stored[own]
                rounded += int(np.count_nonzero(owned != values[own])) if source.rounding else 0
                measured = measure(owned, name == "label" and stored.dtype.kind != "f")
                merge_into(measurements, {name: measured})
                if name == "label" and stored.dtype.kind != "f":
                    sample = sample or Sample(item.volume, math.prod(source.shape[:3]), {})
                    sample = sample.with_part(owned, np.add(item.origin, (plane, row, 0)).tolist())
                if NO_MASK not in tops:
                    tops.add(mask_top(owned, measured))
            observed |= observe_field(item.volume, name, tops)
            if start == 0 and not any(item.origin):
                notes += _volume_notes(source)
                notes += [note for part in source.array.parts for note in part.notes(self.scratch)]
            if rounded:
                notes.append(Note("rounded", f"voxels of {source.array.title}, saved with a slope", rounded))
            if count := measurements[name].non_finite:
                notes.append(Note("non-finite-kept", f"NaN or infinity in {source.array.title}", count))
        return Built({}, hasher.hexdigest(), notes, measurements=measurements, observed=observed, foreground=sample)

    def _strips(self, item: Block, source: Oriented, start: int, stop: int) -> Iterator[tuple[int, int, Array]]:
        """First plane, first row and values, as contiguous D, H, W, C of the source's type."""
        array, (depth, height, width) = source.array, item.origin
        planes, rows = _strip_extent(item, source, stop - start)
        with ExitStack() as stack:
            with reading(array.title, array.path):
                read = stack.enter_context(array.reader(self.scratch))
            for first, last in aligned_ranges(start, stop, planes, depth):
                for top, bottom in aligned_ranges(0, item.extent[1], rows, height if rows < item.extent[1] else 0):
                    box = {
                        "D": slice(depth + first, depth + last),
                        "H": slice(height + top, height + bottom),
                        "W": slice(width, width + item.extent[2]),
                        "C": slice(0, source.shape[3]),
                    }
                    with reading(array.title, array.path):
                        values = read([box[axis] for axis in source.axes])
                    yield first, top, _channels_last(values, source.axes)


@dataclass(frozen=True)
class UnpackStage:
    array: StoredArray
    scratch: AnyPath
    size: int

    def __call__(self, hash_only: bool) -> None:
        self.array.unpack(self.scratch)


def _strip_extent(item: Block, source: Oriented, slab_depth: int) -> tuple[int, int]:
    """Planes and rows to read at once: whole chunks where memory allows."""
    grain_depth, grain_rows, *_ = source.along(source.array.grain)
    itemsize = max(source.array.dtype.itemsize, np.dtype(source.dtype).itemsize)
    row_bytes = item.extent[2] * source.shape[3] * itemsize
    planes = max(1, _STRIP_BYTES // (row_bytes * item.extent[1]) // grain_depth) * grain_depth
    layer_bytes = row_bytes * min(planes, slab_depth)
    rows = max(1, _STRIP_BYTES // layer_bytes // grain_rows) * grain_rows
    return planes, min(rows, max(1, _LARGEST_STRIP_BYTES // layer_bytes))


def _channels_last(values: Array, axes: str) -> Array:
    if "C" not in axes:
        values, axes = values[..., None], axes + "C"
    view = values.transpose([axes.index(axis) for axis in "DHWC"])
    if view.flags.c_contiguous:
        return view.astype(view.dtype.newbyteorder("<"), copy=False)
    result = np.empty(view.shape, view.dtype.newbyteorder("<"))
    for channel in range(view.shape[3]):  # NumPy's own copy would loop over the few channels innermost.
        result[..., channel] = view[..., channel]
    return result


def _cast(values: Array, source: Oriented) -> Array:
    """Floats may be rounded to fewer digits, and scaled labels to whole numbers. Any other change is an error."""
    if values.dtype == source.dtype:
        return values
    with np.errstate(all="ignore"):
        if source.rounding:
            whole = np.rint(values)
            allowed = np.minimum(source.rounding + _SLOPE_ERROR * abs(whole), MOST_ROUNDING)
            values = np.where(abs(values - whole) <= allowed, whole, values)
        stored = values.real.astype(source.dtype)
        lost = np.isfinite(stored) != np.isfinite(values) if stored.dtype.kind == "f" else stored != values
        if values.dtype.kind in "iu" and stored.dtype.kind == "f":
            lost |= stored.astype(values.dtype) != values
    if values.dtype.kind == "c":
        lost |= values.imag != 0
    if lost.any():
        problem = f"{source.array.title} has values that {source.dtype} cannot hold; choose another --dtype"
        raise BadItemError("lossy-cast", problem)
    return stored


def _volume_notes(source: Oriented) -> Iterator[Note]:
    array = source.array
    if array.dtype != source.dtype and array.dtype.name != source.dtype:  # The name is slow to get.
        yield Note("cast", f"{array.title} from {array.dtype.name} to {source.dtype}")
    if array.absent_chunks:
        lack = "with no file" if array.is_stored_apart else "that were never written"
        yield Note(
            "absent-chunk-filled", f"{array.title} has chunks {lack}, read as its fill value", array.absent_chunks
        )
