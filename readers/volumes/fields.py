"""What is read of `data` and `label`, and how their vectors follow a symmetry."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.schema import Schema
from dataprep.readers.volumes.crops import PERMUTATIONS

Vectors = Mapping[str, Sequence[int] | Sequence[Sequence[int]]]


class VolumeField(NamedTuple):
    """Each of `vectors` is the channels of its components along D, H and W."""

    name: str
    channels: int
    dtype: str
    vectors: list[list[int]]

    def sources(self, turn: int) -> list[int]:
        """The stored channel that each channel of the result comes from."""
        order = list(range(self.channels))
        for vector in self.vectors:
            for channel, axis in zip(vector, PERMUTATIONS[turn], strict=True):
                order[channel] = vector[axis]
        return order

    def negated(self, flips: Sequence[int]) -> set[int]:
        return {channel for vector in self.vectors for channel, flip in zip(vector, flips, strict=True) if flip}


def volume_fields(schema: Schema, dtype: str, vectors: Vectors) -> list[VolumeField]:
    """Whole-number labels keep their type."""
    if unknown := sorted(set(vectors) - set(schema.names)):
        raise UsageError(f"vectors names {', '.join(unknown)}, and the split has {', '.join(schema.names)}.")
    fields = []
    for field in schema.fields:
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
        fields.append(VolumeField(field.name, channels, own, given.reshape(-1, 3).tolist()))
    return fields
