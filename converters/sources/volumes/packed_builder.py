"""A small volume as one record, read whole."""

import math
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.builder import _cast, _channels_last, _volume_notes
from dataprep.converters.sources.volumes.samples import at_sample
from dataprep.converters.sources.volumes.small_arrays import read_all
from dataprep.core.hashing import Hasher
from dataprep.core.model.arrays import Array, bytes_of
from dataprep.core.model.ledger import Note
from dataprep.core.model.measuring import measure_small
from dataprep.core.model.schema import Field, Record
from dataprep.core.model.statistics import Measurements
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import storable
from dataprep.kinds.volumes_judge import NO_MASK, mask_top, observe_field


class Case(msgspec.Struct, frozen=True, gc=False):
    """What the samples of one case share. `details` are for the ledger, and `size` is that of one record."""

    fields: dict[str, Oriented]
    details: dict[str, Any]
    size: int


class PackedItem(msgspec.Struct, frozen=True, gc=False):
    """`sample` is its number along the sample axis, if there is one. `target` has the bytes of its target."""

    id: str
    case: Case
    sample: int | None
    target: bytes

    @property
    def source(self) -> str:
        return storable(self.case.fields["data"].array.name)

    @property
    def size(self) -> int:
        return self.case.size

    def contents(self) -> dict[str, int]:
        return {"volumes": 1}

    def identity(self) -> bytes:
        return msgspec.msgpack.encode((self.id, self.case.details, self.sample, self.target))


@dataclass(frozen=True)
class PackedBuilder:
    target: Field | None
    has_spacing: bool
    scratch: AnyPath = field(repr=False)

    def source_hash(self, item: PackedItem) -> str:
        return _hash(item, [self._read(source) for source in _fields(item).values()])

    def build(self, item: PackedItem) -> Built:
        record, notes, measurements, observed = Record(), list[Note](), Measurements(), dict[str, int]()
        fields, read = _fields(item), []
        for name, source in fields.items():
            read.append(values := self._read(source, notes))
            record[name] = stored = _cast(values, source)
            measured = measurements[name] = measure_small(stored, name == "label" and stored.dtype.kind != "f")
            top = NO_MASK if name == "data" and stored.shape[3] > 1 else mask_top(stored, measured)
            observed |= observe_field(storable(source.array.name), name, {top})
            notes += _volume_notes(source)
            if source.rounding and (count := int(np.count_nonzero(stored != values))):
                notes.append(Note("rounded", f"voxels of {source.array.title}, saved with a slope", count))
            if count := measured.non_finite:
                notes.append(Note("non-finite-kept", f"NaN or infinity in {source.array.title}", count))
        if self.target:
            record["target"] = np.frombuffer(item.target, self.target.dtype).reshape(self.target.shape)
        if self.has_spacing:
            record["spacing"] = np.array(item.case.details.get("spacing", (0, 0, 0)), np.float64)
        record["volume"] = item.id.encode()
        details = item.case.details | ({} if item.sample is None else {"sample": item.sample})
        return Built(record, _hash(item, read), notes, measurements=measurements, observed=observed, details=details)

    def _read(self, source: Oriented, notes: list[Note] | None = None) -> Array:
        return _channels_last(read_all(source.array, self.scratch, notes), source.axes)


def record_bytes(fields: dict[str, Oriented]) -> int:
    return sum(math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in fields.values())


def _fields(item: PackedItem) -> dict[str, Oriented]:
    fields = item.case.fields
    return {name: at_sample(each, item.sample) for name, each in fields.items()} if item.sample else fields


def _hash(item: PackedItem, arrays: list[Array]) -> str:
    hasher = Hasher(item.target)
    for values in arrays:
        hasher.update(bytes_of(values))
    return hasher.hexdigest()
