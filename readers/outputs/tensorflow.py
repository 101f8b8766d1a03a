"""TensorFlow, which orders its own copies. It needs no PyTorch."""

import ctypes
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from dataprep.core.extras import import_extra
from dataprep.core.model.arrays import Array
from dataprep.readers.outputs.base import ALIGNMENT, Output, Tensor

_WORTH_SHARING_BYTES = 1 << 16
_DLPACK_CUDA = 2
_DEVICE_ID_AT = ctypes.sizeof(ctypes.c_void_p) + 4  # A DLTensor starts with its data, then an int32 device type.


def _tensorflow() -> ModuleType:
    return import_extra("tensorflow", "tensorflow", 'output="tf"')


def shared_with_tensorflow(tf: Any, array: Any) -> Any:
    """A tensor on a large array's own memory, or else the array. TensorFlow's conversion would copy it twice."""
    if (
        isinstance(array, np.ndarray)
        and array.nbytes >= _WORTH_SHARING_BYTES
        and array.dtype.kind in "iuf"
        and array.flags.carray
        and array.ctypes.data % ALIGNMENT == 0
    ):
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return array


def renumbered(capsule: object, device: int) -> object:
    """DLPack has CUDA's number of a card, and TensorFlow takes it for a place among its visible devices."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_int32.from_address(address + _DEVICE_ID_AT).value = device
    return capsule


class TensorFlowOutput(Output):
    name = "tf"

    def __init__(self, gpu: int | None = None) -> None:
        super().__init__(gpu)
        self._tf = _tensorflow()
        self._visible_as = 0 if gpu is None else self.gpus().index(gpu)

    @classmethod
    def gpus(cls) -> list[int]:
        config = _tensorflow().config
        return [config.list_physical_devices("GPU").index(each) for each in config.get_visible_devices("GPU")]

    def card(self) -> str:
        if self.gpu is None:
            return super().card()
        physical = self._tf.config.list_physical_devices("GPU")[self.gpu]
        return str(self._tf.config.experimental.get_device_details(physical).get("device_name", physical.name))

    def wait(self, batch: Any) -> None:
        self._tf.test.experimental.sync_devices()

    def upload(self, array: Array) -> Tensor:
        with self._tf.device("CPU"):
            tensor = self._tf.convert_to_tensor(shared_with_tensorflow(self._tf, array))
        return tensor if self.gpu is None else self._tf.identity(tensor)

    def send(self, batch: Any) -> Any:
        with self._tf.device("CPU" if self.gpu is None else f"GPU:{self._visible_as}"):
            return super().send(batch)

    def adopt(self, foreign: Any) -> Tensor:
        if self._tf.is_tensor(foreign):
            return foreign
        if foreign.__dlpack_device__()[0] != _DLPACK_CUDA:  # TensorFlow aborts on lent memory that is not aligned.
            return self.upload(np.from_dlpack(foreign))
        # With no stream named, the owner waits until the values are there.
        lent = self._tf.experimental.dlpack.from_dlpack(renumbered(foreign.__dlpack__(), self._visible_as))
        # TensorFlow gives memory back while its kernels may still read it. So copy, and wait here for the copy.
        own = self._tf.raw_ops.DeepCopy(x=lent)
        self._tf.reshape(own, [-1])[:1].numpy()
        return own

    def cast(self, values: Tensor, dtype: str) -> Tensor:
        return self._tf.cast(values, dtype)

    def reshape(self, values: Tensor, shape: Sequence[int]) -> Tensor:
        return self._tf.reshape(values, list(shape))

    def transpose(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return self._tf.transpose(values, list(axes))

    def flip(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return self._tf.reverse(values, list(axes))

    def stack(self, parts: Sequence[Tensor]) -> Tensor:
        return self._tf.stack(list(parts))

    def take(self, values: Tensor, positions: Tensor, axis: int) -> Tensor:
        return self._tf.gather(values, positions, axis=axis)

    def scatter(self, size: int, positions: Tensor, values: Tensor) -> Tensor:
        return self._tf.scatter_nd(positions[:, None], values, [size])

    def standardised(self, values: Tensor) -> Tensor:
        centred = values - self._tf.reduce_mean(values)
        variance = self._tf.reduce_sum(centred * centred) / max(1, values.shape.num_elements() - 1)
        return self._tf.math.divide_no_nan(centred, self._tf.sqrt(variance))
