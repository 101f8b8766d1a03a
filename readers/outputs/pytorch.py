"""PyTorch: uploads from pinned memory on a stream of their own, which the consumer's stream waits for."""

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from dataprep.core.extras import import_extra
from dataprep.core.model.arrays import Array
from dataprep.readers.outputs.base import Output, Tensor, is_foreign, map_leaves


def _torch() -> ModuleType:
    return import_extra("torch", "torch", 'output="torch"')


@cache
def _stream_of(gpu: int) -> Any:
    """One for all passes and readers. The allocator keeps freed memory per stream, so each new one would hold more."""
    return _torch().cuda.Stream(gpu)


class TorchOutput(Output):
    name = "torch"

    def __init__(self, gpu: int | None = None) -> None:
        super().__init__(gpu)
        self._torch = _torch()

    @classmethod
    def gpus(cls) -> list[int]:
        return list(range(_torch().cuda.device_count()))

    @classmethod
    def gpu_in_use(cls, usual: int) -> int:
        torch = _torch()
        grouped = torch.distributed.is_available() and torch.distributed.is_initialized()
        bound = getattr(torch.distributed.group.WORLD, "bound_device_id", None) if grouped else None
        if bound is not None and bound.type == "cuda":
            return int(bound.index)
        if not torch.cuda.is_initialized():
            return usual
        # Card 0 is also current in a process that has chosen none, and only moved its model.
        current = int(torch.cuda.current_device())
        is_chosen = current > 0 or (torch.cuda.memory_allocated(0) and not torch.cuda.memory_allocated(usual))
        return current if is_chosen else usual

    def card(self) -> str:
        return super().card() if self.gpu is None else str(self._torch.cuda.get_device_name(self.gpu))

    def wait(self, batch: Any) -> None:
        if self.gpu is not None:
            self._torch.cuda.synchronize(self.gpu)

    def upload(self, array: Array) -> Tensor:
        # A transform may return what PyTorch cannot share: a mirrored view, or Pillow's read-only pixels.
        return self._moved(self._torch.from_numpy(np.require(array, requirements=("C", "W"))))

    def adopt(self, foreign: Any) -> Tensor:
        tensor = foreign if self._torch.is_tensor(foreign) else self._torch.from_dlpack(foreign)
        return tensor if tensor.is_cuda else self._moved(tensor)

    def _passed_on(self, foreign: Any) -> Any:
        """DALI frees its memory in the order of the stream that took it, which must be the one that reads it."""
        return self.adopt(foreign) if self._torch.is_tensor(foreign) or self.gpu is None else foreign

    def _moved(self, tensor: Tensor) -> Tensor:
        if self.gpu is None:
            return tensor
        # The allocator keeps pinned buffers, and lends one again only once its copy is done.
        return tensor.pin_memory().to(f"cuda:{self.gpu}", non_blocking=True)

    def send(self, batch: Any) -> Any:
        if self.gpu is None:
            return super().send(batch), None
        stream = _stream_of(self.gpu)
        with self._torch.cuda.device(self.gpu), self._torch.cuda.stream(stream):
            return super().send(batch), stream.record_event()

    def receive(self, sent: Any) -> Any:
        batch, done = sent
        if done is None:
            return batch
        stream = self._torch.cuda.current_stream(self.gpu)
        stream.wait_event(done)

        def handed_over(value: Any) -> Any:
            if isinstance(value, self._torch.Tensor):
                value.record_stream(stream)  # Or the allocator would give its memory to the next upload.
                return value
            return self.adopt(value) if is_foreign(value) else value

        return map_leaves(handed_over, batch)

    def cast(self, values: Tensor, dtype: str) -> Tensor:
        return values.to(getattr(self._torch, dtype))

    def transpose(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return values.permute(*axes).contiguous()

    def flip(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return values.flip(list(axes))

    def stack(self, parts: Sequence[Tensor]) -> Tensor:
        return self._torch.stack(list(parts))

    def take(self, values: Tensor, positions: Tensor, axis: int) -> Tensor:
        return values.index_select(axis, positions)

    def scatter(self, size: int, positions: Tensor, values: Tensor) -> Tensor:
        return values.new_zeros(size).index_add_(0, positions, values)

    def standardised(self, values: Tensor) -> Tensor:
        deviation, mean = self._torch.std_mean(values)
        return (values - mean) / self._torch.where(deviation > 0, deviation, 1)
