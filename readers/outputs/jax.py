"""JAX, which orders its own copies."""

from types import ModuleType
from typing import Any

import numpy as np

from dataprep.core.errors import DataError
from dataprep.core.extras import import_extra
from dataprep.core.model.arrays import Array
from dataprep.readers.outputs.base import Output, Tensor


class TooWideForJaxError(DataError):
    """JAX has no 64-bit numbers unless it is asked for them."""


def _jax() -> ModuleType:
    return import_extra("jax", "jax", 'output="jax"')


def _cards() -> dict[int, Any]:
    return {device.local_hardware_id: device for device in _jax().local_devices() if device.platform == "gpu"}


class JaxOutput(Output):
    """Arrays are not committed to their device, so a jitted step may shard them as it likes."""

    name = "jax"

    def __init__(self, gpu: int | None = None) -> None:
        super().__init__(gpu)
        self._jax = _jax()
        self._numpy = self._jax.numpy

    @classmethod
    def gpus(cls) -> list[int]:
        return list(_cards())

    def card(self) -> str:
        return super().card() if self.gpu is None else str(_cards()[self.gpu].device_kind)

    def wait(self, batch: Any) -> None:
        self._jax.block_until_ready(batch)

    def upload(self, array: Array) -> Tensor:
        held = self._jax.dtypes.canonicalize_dtype(array.dtype)
        if held != array.dtype:
            with np.errstate(over="ignore"):
                narrow = array.astype(held)
            lost = narrow != array if held.kind in "iu" else np.isinf(narrow) != np.isinf(array)
            if lost.any():
                raise TooWideForJaxError(
                    f"A batch has the {array.dtype} value {array[lost][0]}, which JAX would cut to {held}.",
                    remedy='Set jax_enable_x64, or give output="numpy".',
                )
            array = narrow
        return self._numpy.asarray(array)

    def send(self, batch: Any) -> Any:
        device = self._jax.local_devices(backend="cpu")[0] if self.gpu is None else _cards()[self.gpu]
        with self._jax.default_device(device):
            return super().send(batch)

    def adopt(self, foreign: Any) -> Tensor:
        return self._numpy.from_dlpack(foreign)

    def cast(self, values: Tensor, dtype: str) -> Tensor:
        return values.astype(self._jax.dtypes.canonicalize_dtype(dtype))

    def scatter(self, size: int, positions: Tensor, values: Tensor) -> Tensor:
        return self._numpy.zeros(size, values.dtype).at[positions].add(values)
