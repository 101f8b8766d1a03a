"""What a framework must offer to take batches. This class is NumPy's, and so the meaning of each operation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from dataprep.core.model.arrays import Array

Tensor = Any  # The framework's own.
ALIGNMENT = 64


def aligned_zeros(shape: tuple[int, ...], dtype: str) -> Array:
    """An array that TensorFlow can take without a copy."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % ALIGNMENT)


def as_array(values: Any) -> Array:
    """From any framework. A PyTorch tensor may need gradients, lie on a GPU or be bfloat16."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if str(values.dtype).endswith("bfloat16") else values
    return np.asarray(values)


class Packed(ABC):
    """A batch's value in the small form in which it crosses to a device."""

    @abstractmethod
    def unpack(self, output: "Output") -> Tensor:
        """Upload it, and finish it there. Nothing may read a tensor back, since that would wait for the card."""


def is_foreign(value: object) -> bool:
    """Whether it is another library's tensor, as DALI's on a card."""
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | np.generic)


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(change, each) for key, each in value.items()}
    if isinstance(value, list):
        return [map_leaves(change, each) for each in value]
    return change(value)


class Output:
    """`gpu` is CUDA's number of the card that batches live on, or None for the host."""

    name: ClassVar[str] = "numpy"

    def __init__(self, gpu: int | None = None) -> None:
        self.gpu = gpu
        self.is_staged = gpu is not None  # Whether batches go through the device stage, and so are loaded packed.
        self._numpy: Any = np

    @classmethod
    def gpus(cls) -> list[int]:
        """Those that the framework may use."""
        return []

    @classmethod
    def gpu_in_use(cls, usual: int) -> int:
        """The card that this process has chosen, or else the `usual` one for its rank."""
        return usual

    def card(self) -> str:
        return "the CPU"

    def wait(self, batch: Any) -> None:
        """Until the device has finished a batch. Only timings need this."""

    def upload(self, array: Array) -> Tensor:
        """On the host, with no copy where the framework allows that."""
        return array

    def adopt(self, foreign: Any) -> Tensor:
        """From a tensor that speaks DLPack, and as a rule is on the device already."""
        return foreign

    def send(self, batch: Any) -> Any:
        """On the stage's thread: upload and unpack every array. Text and plain numbers stay as they are."""
        return map_leaves(self._sent, batch)

    def receive(self, sent: Any) -> Any:
        """On the consumer's thread: what `send` returned, as a batch that the consumer's stream may use."""
        return sent

    def _sent(self, value: Any) -> Any:
        if isinstance(value, Packed):
            return value.unpack(self)
        if isinstance(value, np.ndarray):
            return self.upload(value) if value.dtype.kind in "biufc" else value
        return self._passed_on(value) if is_foreign(value) else value

    def _passed_on(self, foreign: Any) -> Any:
        """What `receive` gets for a foreign tensor that is finished already."""
        return self.adopt(foreign)

    def cast(self, values: Tensor, dtype: str) -> Tensor:
        return values.astype(dtype, copy=False)

    def reshape(self, values: Tensor, shape: Sequence[int]) -> Tensor:
        return values.reshape(tuple(shape))

    def transpose(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return self._numpy.transpose(values, axes)

    def flip(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return self._numpy.flip(values, tuple(axes))

    def stack(self, parts: Sequence[Tensor]) -> Tensor:
        return self._numpy.stack(parts)

    def take(self, values: Tensor, positions: Tensor, axis: int) -> Tensor:
        return self._numpy.take(values, positions, axis)

    def scatter(self, size: int, positions: Tensor, values: Tensor) -> Tensor:
        """`size` zeros, with `values` added at their `positions`."""
        dense = np.zeros(size, values.dtype)
        np.add.at(dense, positions, values)
        return dense

    def standardised(self, values: Tensor) -> Tensor:
        """Less its mean and over its sample deviation. What is blank stays 0."""
        deviation = values.std(ddof=1)
        return (values - values.mean()) / self._numpy.where(deviation > 0, deviation, 1)
