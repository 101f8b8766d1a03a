"""What is read of `data` and `label`, how they are padded, and how their vectors follow a symmetry."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.schema import Schema
from dataprep.readers.volumes.symmetries import PERMUTATIONS

Vectors = Mapping[str, Sequence[int] | Sequence[Sequence[int]]]
PadValue = float | Mapping[str, float]


class VolumeField(NamedTuple):
    """Each of `vectors` is the channels of its components along D, H and W."""

    name: str
    channels: int
    dtype: str
    vectors: list[list[int]]
    stored: str
    pad_value: float

    @property
    def pad_values(self) -> list[float]:
        """By channel. A vector's components are zero, the one value that no symmetry changes."""
        components = {channel for vector in self.vectors for channel in vector}
        return [0 if channel in components else self.pad_value for channel in range(self.channels)]

    @property
    def padded_type(self) -> str:
        """The stored type, unless it cannot hold the padding."""
        return self.stored if _holds(self.stored, self.pad_value) else self.dtype

    def sources(self, turn: int) -> list[int]:
        """The stored channel that each channel of the result comes from."""
        order = list(range(self.channels))
        for vector in self.vectors:
            for channel, axis in zip(vector, PERMUTATIONS[turn], strict=True):
                order[channel] = vector[axis]
        return order

    def negated(self, flips: Sequence[int]) -> set[int]:
        return {channel for vector in self.vectors for channel, flip in zip(vector, flips, strict=True) if flip}


def volume_fields(schema: Schema, dtype: str, vectors: Vectors, pad_value: PadValue = 0) -> list[VolumeField]:
    """Whole-number labels keep their type."""
    pad_values = pad_value if isinstance(pad_value, Mapping) else {"data": pad_value}
    names = [name for name in schema.names if name in ("data", "label")]
    # A value for the label may be given for a split with none, so that all splits take the same keywords.
    for keyword, given_for in (("vectors", set(vectors)), ("pad_value", set(pad_values) - {"label"})):
        if unknown := sorted(given_for - set(names)):
            raise UsageError(f"{keyword} names {', '.join(unknown)}, and the split has {', '.join(names)}.")
    fields = []
    for field in (each for each in schema.fields if each.name in names):
        channels, given = field.shape[-1], np.array(vectors.get(field.name, ()), np.int64)
        if channels is None:
            raise UsageError(
                f"The volumes differ in their {field.name}'s channels, so they cannot share a batch.",
                remedy="Convert each kind into a folder of its own; convert's warning names them.",
            )
        own = field.dtype if field.name == "label" and "int" in field.dtype else dtype
        if given.size and (
            given.shape[-1] != 3 or "int" in own or len(set(given.flat) & set(range(channels))) != given.size
        ):
            raise UsageError(f"A vector of {field.name} must be three different float channels below {channels}.")
        padding = _padding(field.name, pad_values.get(field.name, 0), own)
        fields.append(VolumeField(field.name, channels, own, given.reshape(-1, 3).tolist(), field.dtype, padding))
    return fields


def _padding(name: str, value: object, dtype: str) -> float:
    """Floats are rounded here, once. Whole numbers must fit float32 too, in which DALI takes them."""
    if isinstance(value, Real):
        with np.errstate(all="ignore"):
            rounded = float(np.array(float(value)).astype(dtype))
        if (
            np.isinf(rounded) == np.isinf(float(value))
            if "float" in dtype
            else rounded == value and _holds("float32", rounded)
        ):
            return rounded
    raise UsageError(f"{name} is {dtype}, which cannot be padded with {value!r}.", remedy="Give another pad_value.")


def _holds(dtype: str, value: float) -> bool:
    with np.errstate(all="ignore"):
        return float(np.array(value).astype(dtype)) == value
