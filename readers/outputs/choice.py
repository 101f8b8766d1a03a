"""The framework and the card that a reader was asked for."""

import copy
import re

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.extras import is_installed
from dataprep.readers.outputs.base import Output
from dataprep.readers.outputs.jax import JaxOutput
from dataprep.readers.outputs.pytorch import TorchOutput
from dataprep.readers.outputs.tensorflow import TensorFlowOutput

OUTPUTS = {kind.name: kind for kind in (TorchOutput, TensorFlowOutput, JaxOutput, Output)}

_GPU = re.compile(r"(?:cuda|gpu)(?::(\d+))?|(\d+)")


class NoSuchDeviceError(UsageError):
    """The framework does not see the card that was asked for."""


class OutputChoice:
    """By default PyTorch if it is installed, on the rank's GPU if the framework sees one.

    The card is settled at each use, since a trainer may choose it after the reader was made.
    """

    def __init__(self, name: str | None, device: object) -> None:
        self.name = name or ("torch" if is_installed("torch") else "numpy")
        require_choice("output", self.name, OUTPUTS)
        OUTPUTS[self.name]()  # A missing extra is reported now.
        self.rehearses = False  # Whether the host goes through the device stage too, to check its code.
        self.allows_fork = self.name in ("torch", "numpy")  # TensorFlow and JAX do not survive one.
        match = _GPU.fullmatch(str(device).lower())
        self._on_host = str(device).lower() == "cpu"
        if device is not None and match is None and not self._on_host:
            raise UsageError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}.')
        self._number = int(number) if match and (number := match[1] or match[2]) else None
        if match and not ((gpus := self.gpus()) and self._number in (None, *gpus)):
            raise NoSuchDeviceError(
                f'The device {device} was asked for, and output="{self.name}" sees {len(gpus)} GPUs.'
            )

    def in_framework(self, name: str) -> "OutputChoice":
        """The same device, for a trainer that has a framework of its own. The host, if that does not see the card."""
        other = copy.copy(self)
        other.name = name
        if self._number is not None and self._number not in other.gpus():
            other._number, other._on_host = None, True
        return other

    def gpus(self) -> list[int]:
        return [] if self._on_host else OUTPUTS[self.name].gpus()

    def settle(self, local_rank: int) -> Output:
        kind, gpu = OUTPUTS[self.name], self._number
        if gpu is None and (gpus := self.gpus()):
            gpu = kind.gpu_in_use(gpus[local_rank % len(gpus)])
        output = kind(gpu)
        output.is_staged |= self.rehearses
        return output
