"""Several arrays on one grid, as the channels of one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.converters.sources.volumes.arrays import BoxReader, StoredArray, reading
from dataprep.core.errors import BadItemError
from dataprep.core.model.arrays import Array
from dataprep.core.storage.paths import AnyPath


@dataclass(frozen=True)
class Stack(StoredArray):
    """Space in its members' own order, and then all their channels."""

    members: tuple[StoredArray, ...]

    @property
    def title(self) -> str:
        return " + ".join(member.title for member in self.members)

    @property
    def parts(self) -> tuple[StoredArray, ...]:
        return tuple(part for member in self.members for part in member.parts)

    @property
    def declared_axes(self) -> str:
        return "DHWC"

    def origin(self, axes: str) -> dict[str, object]:
        return super().origin(axes) | {"stack": [member.origin(_axes_of(member)) for member in self.members]}

    @contextmanager
    def reader(self, scratch: AnyPath) -> Iterator[BoxReader]:
        with ExitStack() as stack:
            readers = []
            for member in self.members:
                with reading(member.title, member.path):
                    readers.append(stack.enter_context(member.reader(scratch)))
            yield lambda box: self._read(readers, box)

    def _read(self, readers: list[BoxReader], box: Sequence[slice]) -> Array:
        planes: list[Array] = []
        for member, read in zip(self.members, readers, strict=True):
            axes, own = _axes_of(member), dict(zip("DHWC", [*box[:3], slice(0, _channels(member))], strict=True))
            with reading(member.title, member.path):
                values = read([own[axis] for axis in axes])
            planes += list(np.moveaxis(values, axes.index("C"), 0)) if "C" in axes else [values]
        planes = planes[box[3]]
        # In the members' own memory order, so that the values are transposed once, by whoever needs that.
        order = sorted(range(3), key=lambda axis: -abs(planes[0].strides[axis]))
        stacked = np.stack([plane.transpose(order) for plane in planes], dtype=self.dtype)
        return stacked.transpose(*(1 + order.index(axis) for axis in range(3)), 0)


def stacked(members: Sequence[StoredArray], names: Sequence[str]) -> Stack:
    """`names` has one for each member. Their grids are for the caller to compare."""
    first = members[0]
    for member in members:
        if len(member.shape) == 4 and not member.declared_axes:
            problem = f"{member.title} has the shape {member.shape}, and does not say which axis is the channels'"
            raise BadItemError("not-a-volume", f"{problem}; save each channel as an array of its own")
        if _space(member) != _space(first):
            problem = f"its channel {first.title} covers {_space(first)}, and {member.title} covers {_space(member)}"
            raise BadItemError("size-mismatch", f"{problem}; resample one to the other, or choose with --channels")
    channel_names = tuple(
        name if _channels(member) == 1 else f"{name} {number}"
        for member, name in zip(members, names, strict=True)
        for number in range(_channels(member))
    )
    shape = (*_space(first), len(channel_names))
    grain = [max(member.grain[_axes_of(member).index(axis)] for member in members) for axis in "DHW"]
    placed = next((member for member in members if member.grid), first)
    shared: dict[str, Any] = {
        total: sum(getattr(member, total) for member in members)
        for total in ("stored_bytes", "chunks", "absent_chunks")
    }
    return Stack(
        *(first.path, first.name, first.key, shape, np.result_type(*(member.dtype for member in members))),
        (*grain, shape[3]),
        tuple(members),
        grid=placed.grid,
        affine=first.affine,
        declared_origin=first.declared_origin,
        unapplied=next(filter(None, (member.unapplied for member in members)), ()),
        channel_names=channel_names,
        **shared,
    )


def _axes_of(member: StoredArray) -> str:
    return "DHW" if len(member.shape) == 3 else member.declared_axes or ""


def _space(member: StoredArray) -> tuple[int, ...]:
    return tuple(side for side, axis in zip(member.shape, _axes_of(member), strict=True) if axis != "C")


def _channels(member: StoredArray) -> int:
    return member.shape[_axes_of(member).index("C")] if len(member.shape) == 4 else 1
