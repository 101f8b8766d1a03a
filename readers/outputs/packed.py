"""The packed forms that several readers use. Each says what crosses to the device, and what is done with it there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.readers.outputs.base import Output, Packed, Tensor, is_foreign


def floats(output: Output, values: object) -> Tensor:
    return output.upload(np.array(values, np.float32))


@dataclass(frozen=True)
class Pixels(Packed):
    """Bytes with channels last become `(values - mean) / std`, unless `dtype` is uint8, and get the order `axes`."""

    values: Array
    mean: Sequence[float]
    std: Sequence[float]
    dtype: str
    axes: Sequence[int] | None

    def unpack(self, output: Output) -> Tensor:
        pixels = output.upload(self.values)
        if self.dtype != "uint8":
            mean, std = floats(output, self.mean), floats(output, self.std)
            pixels = output.cast((output.cast(pixels, "float32") - mean) / std, self.dtype)
        return pixels if self.axes is None else output.transpose(pixels, self.axes)


@dataclass(frozen=True)
class Narrowed(Packed):
    """Values that a smaller type holds exactly."""

    values: Array
    dtype: str

    def unpack(self, output: Output) -> Tensor:
        return output.cast(output.upload(self.values), self.dtype)


@dataclass(frozen=True)
class Rounded(Packed):
    """DALI's floats, on the host or on the card, for the framework to round to `dtype`."""

    values: Any
    dtype: str

    def unpack(self, output: Output) -> Tensor:
        take = output.adopt if is_foreign(self.values) else output.upload
        return output.cast(take(self.values), self.dtype)


@dataclass(frozen=True)
class Sparse(Packed):
    """An array that is nearly all zeros."""

    shape: tuple[int, ...]
    positions: Array
    values: Array

    @classmethod
    def of(cls, dense: Array) -> "Sparse":
        positions = np.flatnonzero(dense.reshape(-1) != 0)
        spare = (0, few_sizes(len(positions)) - len(positions))
        return cls(dense.shape, np.pad(positions, spare), np.pad(dense.reshape(-1)[positions], spare))

    def unpack(self, output: Output) -> Tensor:
        dense = output.scatter(math.prod(self.shape), output.upload(self.positions), output.upload(self.values))
        return output.reshape(dense, self.shape)


class Turn(NamedTuple):
    """A sample's axes get the order `axes`, and then those in `flips` are reversed."""

    axes: Sequence[int]
    flips: Sequence[int]

    def apply(self, output: Output, sample: Tensor) -> Tensor:
        sample = sample if list(self.axes) == sorted(self.axes) else output.transpose(sample, self.axes)
        return output.flip(sample, self.flips) if self.flips else sample


def few_sizes(count: int) -> int:
    """The next power of two. JAX compiles anew for each shape, and allocators keep blocks by size."""
    return 1 << max(0, count - 1).bit_length()
