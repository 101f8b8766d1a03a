"""Handing batches to a framework, on its device."""

import math
import re
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.extras import import_extra, is_installed
from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Value

_GPU = re.compile(r"(?:cuda|gpu)(?::(\d+))?|(\d+)")
_TENSORFLOW_ALIGNMENT = 64
_WORTH_SHARING_BYTES = 1 << 16


def aligned_zeros(shape: tuple[int, ...], dtype: str) -> Array:
    """An array that TensorFlow can take without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _TENSORFLOW_ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % _TENSORFLOW_ALIGNMENT)


def shared_with_tensorflow(tf: Any, array: Any) -> Any:
    """A tensor on a large array's own memory, or else the array. TensorFlow's conversion would copy it twice."""
    if (
        isinstance(array, np.ndarray)
        and array.nbytes >= _WORTH_SHARING_BYTES
        and array.dtype.kind in "iuf"
        and array.flags.carray
        and array.ctypes.data % _TENSORFLOW_ALIGNMENT == 0
    ):
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return array


def spec_of(tf: Any, batch_size: int, shape: tuple[int | None, ...], dtype: str) -> object:
    if shape[:1] == (None,):
        return tf.RaggedTensorSpec((batch_size, *shape), dtype, ragged_rank=1)
    return tf.TensorSpec((batch_size, *shape), dtype)


def as_element(tf: Any, values: Value, shape: tuple[int | None, ...], dtype: str) -> object:
    """One key of a batch, as `spec_of` describes it."""
    if shape[:1] != (None,):
        return shared_with_tensorflow(tf, values)
    flat = [text for row in values for text in row] if dtype == "string" else np.concatenate(values)
    return tf.RaggedTensor.from_row_lengths(tf.constant(flat, dtype), [len(row) for row in values], validate=False)


class Output(ABC):
    """`gpu` is the number of the GPU that batches live on, or None for the host."""

    name: str
    gpu: int | None = None

    def convert(self, value: Any) -> Any:
        """Every array in a batch. Text and plain numbers stay as they are."""
        if isinstance(value, dict):
            return {key: self.convert(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.convert(each) for each in value]
        is_array = isinstance(value, np.ndarray) or hasattr(value, "__dlpack__")
        return self.tensor(value) if is_array else value

    @abstractmethod
    def gpu_count(self) -> int: ...

    @abstractmethod
    def tensor(self, array: Any) -> Any:
        """From a NumPy array, or from anything on the GPU that speaks DLPack, which is not copied."""


class _NumPy(Output):
    def gpu_count(self) -> int:
        return 0

    def tensor(self, array: Any) -> Any:
        return array


class _Torch(Output):
    def __init__(self) -> None:
        self._torch = import_extra("torch", "torch", 'output="torch"')

    def gpu_count(self) -> int:
        return int(self._torch.cuda.device_count())

    def tensor(self, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            array = self._torch.from_numpy(array)
        tensor = array if isinstance(array, self._torch.Tensor) else self._torch.from_dlpack(array)
        if self.gpu is None or tensor.is_cuda:
            return tensor
        return tensor.pin_memory().to(f"cuda:{self.gpu}", non_blocking=True)


class _TensorFlow(Output):
    def __init__(self) -> None:
        self._tf = import_extra("tensorflow", "tensorflow", 'output="tf"')

    def gpu_count(self) -> int:
        return len(self._tf.config.list_physical_devices("GPU"))

    def tensor(self, array: Any) -> Any:
        if self._tf.is_tensor(array):
            return array
        if not isinstance(array, np.ndarray):
            return self._tf.experimental.dlpack.from_dlpack(array.__dlpack__())
        if self.gpu is not None:
            return self._tf.convert_to_tensor(array)
        with self._tf.device("CPU"):
            return self._tf.convert_to_tensor(shared_with_tensorflow(self._tf, array))


def make_output(name: str | None, device: object, local_rank: int) -> Output:
    """By default PyTorch if it is installed, on the rank's GPU if the framework sees one."""
    name = name or ("torch" if is_installed("torch") else "numpy")
    kinds: dict[str, type[_Torch | _TensorFlow | _NumPy]] = {"torch": _Torch, "tf": _TensorFlow, "numpy": _NumPy}
    require_choice("output", name, kinds)
    output, wanted = kinds[name](), str(device).lower()
    output.name = name
    if wanted == "cpu":
        return output
    count, match = output.gpu_count(), _GPU.fullmatch(wanted)
    if device is not None and match is None:
        raise UsageError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}.')
    number = match and (match[1] or match[2])
    output.gpu = int(number) if number else local_rank % count if count else None
    if match and (output.gpu is None or output.gpu >= count):
        raise UsageError(f'The device {device} was asked for, and output="{name}" sees {count} GPUs.')
    return output
