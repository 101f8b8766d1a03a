"""Labels that are made while they are read: painted from masks, or with their classes numbered anew."""

import math
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import msgspec
import numpy as np

from dataprep.converters.sources.volumes.arrays import (
    MOST_ROUNDING,
    BoxReader,
    FlatArray,
    StoredArray,
    flat_grain,
    reading,
)
from dataprep.converters.sources.volumes.samples import SampleArray
from dataprep.core.errors import BadItemError, UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.storage.files import scratch_file
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import storable

_SLAB_VOXELS = 1 << 20
_NOT_A_MASK = "if it is a map of several classes, make it the only label with --label-files"


@dataclass(frozen=True)
class Painted(FlatArray):
    """Each voxel has the highest label among the `masks` that cover it. `labels` rises, and has one for each mask."""

    masks: tuple[StoredArray, ...] = field(default=(), repr=False)
    labels: tuple[int, ...] = ()

    @property
    def title(self) -> str:
        others = len(self.masks) - 1
        return f"{self.masks[0].title} and {others:,} more" if others else self.masks[0].title

    def origin(self, axes: str) -> dict[str, object]:
        masks = [[storable(mask.name), mask.key, label] for mask, label in zip(self.masks, self.labels, strict=True)]
        return super().origin(axes) | {"masks": masks}

    def notes(self, scratch: AnyPath) -> list[Note]:
        counts = msgspec.json.decode(self._unpacked(scratch).with_suffix(".overlaps").read_bytes(), type=list[int])
        return [
            Note("masks-overlap", f"voxels of {mask.title} replace those of a lower class", count)
            for mask, count in zip(self.masks, counts, strict=True)
            if count
        ]

    def _copy_to(self, target: AnyPath) -> None:
        """Masks are opened one at a time, since there may be hundreds, and the scratch folder may be remote."""
        with tempfile.TemporaryFile() as canvas:
            canvas.truncate(math.prod(self.shape) * self.dtype.itemsize)
            counts = [self._paint(canvas, *each, target.parent) for each in zip(self.masks, self.labels, strict=True)]
            canvas.seek(0)
            with scratch_file(target) as copy:
                while block := canvas.read(_SLAB_VOXELS):
                    copy.write(block)
        target.with_suffix(".overlaps").write_bytes(msgspec.json.encode(counts))

    def _paint(self, canvas: IO[bytes], mask: StoredArray, label: int, scratch: AnyPath) -> int:
        """Returns how many voxels had another label already."""
        replaced = 0
        for start, values in self._slabs(mask, scratch):
            if values.any() and (covered := _covered(values, mask)).any():
                canvas.seek(start * self.dtype.itemsize)
                old = np.frombuffer(canvas.read(values.size * self.dtype.itemsize), self.dtype).copy()
                under = old[covered]
                replaced += int(np.count_nonzero(under)) - int(np.count_nonzero(under == label)) if label else 0
                old[covered] = label
                canvas.seek(start * self.dtype.itemsize)
                canvas.write(old.data)
        return replaced

    def _slabs(self, mask: StoredArray, scratch: AnyPath) -> Generator[tuple[int, Array]]:
        """The mask's values in this array's own memory order, each run with the number of its first voxel."""
        axis, box = 2 if self.fortran else 0, [slice(0, side) for side in mask.shape]
        plane = math.prod(self.shape) // self.shape[axis]
        step = max(1, _SLAB_VOXELS // plane)
        with reading(mask.title, mask.path), mask.forward_reader(scratch) as read:
            for first in range(0, self.shape[axis], step):
                box[axis] = slice(first, min(first + step, self.shape[axis]))
                yield first * plane, read(box).ravel("F" if self.fortran else "C")


def _covered(values: Array, mask: StoredArray) -> Array:
    covered: Array = values != 0
    inside = values[covered].astype(np.float64)
    slack = min(mask.scaling_error + 1e-4, MOST_ROUNDING)
    is_set = (abs(inside - 1) <= slack) | (abs(inside - 255) <= slack)
    if (stray := ~(is_set | (abs(inside) <= slack))).any():
        problem = f"{mask.title} has the value {inside[stray][0]:g}, and an organ's mask has only 0 and 1 or 255"
        raise BadItemError("not-a-mask", f"{problem}; {_NOT_A_MASK}")
    covered[covered] = is_set
    return covered


def painted(masks: Sequence[tuple[StoredArray, int]], highest: int) -> Painted:
    """`highest` is the dataset's highest label, which decides the type."""
    arrays, labels = zip(*sorted(masks, key=lambda each: each[1]), strict=True)
    first = arrays[0]
    for mask in arrays:
        if isinstance(mask, SampleArray):
            raise UsageError("--sample-axis cannot split masks of organs.", remedy="Choose one with --label-files.")
        if mask.shape[3:] not in ((), (1,)):
            raise BadItemError("not-a-mask", f"{mask.title} has the shape {mask.shape}; {_NOT_A_MASK}")
        if mask.shape[:3] != first.shape[:3]:
            raise BadItemError("size-mismatch", f"{first.title} covers {first.shape}, and {mask.title} {mask.shape}")
    shape, dtype, fortran = first.shape[:3], label_type(highest), getattr(first, "fortran", False)
    header = (first.path, first.name, first.key, shape, dtype, flat_grain(shape, fortran), dtype, 0, fortran, "masks")
    size = sum(mask.stored_bytes for mask in arrays)
    return Painted(*header, masks=arrays, labels=labels, stored_bytes=size, grid=first.grid, affine=first.affine)


def label_type(highest: int) -> np.dtype[np.generic]:
    return np.min_scalar_type(highest)


@dataclass(frozen=True)
class Relabelled(StoredArray):
    """`table` has the new label of each value of `source`, or -1 for a value that is no class."""

    source: StoredArray
    table: Array = field(repr=False, compare=False)

    @property
    def title(self) -> str:
        return self.source.title

    @property
    def parts(self) -> tuple[StoredArray, ...]:
        return self.source.parts

    def origin(self, axes: str) -> dict[str, object]:
        kept = {str(value): int(self.table[value]) for value in np.flatnonzero(self.table > 0)}
        return self.source.origin(axes) | {"classes": kept}

    @contextmanager
    def reader(self, scratch: AnyPath) -> Iterator[BoxReader]:
        with self.source.reader(scratch) as read:
            yield lambda box: self._relabel(read(box))

    def _relabel(self, values: Array) -> Array:
        whole = values.view(np.uint8) if values.dtype == np.bool_ else values
        stray = np.zeros((), bool)
        if values.dtype.kind in "fc":
            whole = np.rint(values.real)
            slack = self.source.scaling_error
            stray = ~(abs(values - whole) <= (slack and np.minimum(slack + 1e-4 * abs(whole), MOST_ROUNDING)))
        if not stray.any() and not (whole.min() >= 0 and int(whole.max()) < len(self.table)):
            stray = (whole < 0) | (whole >= len(self.table))
        if not stray.any():
            labels: Array = self.table[whole.astype(np.int32)]
            if not (stray := labels < 0).any():
                return labels.astype(self.dtype)
        problem = f"{self.title} has the value {values[stray][0]:g}, which is none of the dataset's classes"
        raise BadItemError("unknown-class", f"{problem}; name it with the others, or leave out --classes")


def label_table(new_labels: Mapping[int, int]) -> Array:
    table = np.full(max(new_labels) + 1, -1, np.int32)
    table[list(new_labels)] = list(new_labels.values())
    return table


def relabelled(source: StoredArray, table: Array) -> Relabelled:
    kept: dict[str, Any] = {name: getattr(source, name) for name in StoredArray.__dataclass_fields__}
    kept["dtype"] = label_type(int(table.max()))
    return Relabelled(**kept, source=source, table=table)
