"""The CPU backend on a CUDA device: bytes go up from pinned memory ahead of time, and become floats there."""

from typing import Any

from dataprep.core.extras import import_extra
from dataprep.core.imaging.pixels import Pixels
from dataprep.readers.classification.recipes import Recipe


class Uploader:
    def __init__(self, recipe: Recipe, dtype: str, gpu: int) -> None:
        self._torch = import_extra("torch", "torch", 'backend="cpu" on a GPU')
        self._recipe, self._dtype, self._device = recipe, dtype, self._torch.device("cuda", gpu)
        self._stream = self._torch.cuda.Stream(self._device)

    def start(self, pixels: Pixels) -> Any:
        """On a loading thread, and on a stream that does not hold up the model's."""
        with self._torch.cuda.device(self._device), self._torch.cuda.stream(self._stream):
            uploaded = self._torch.from_numpy(pixels).pin_memory().to(self._device, non_blocking=True)
            images = normalise(self._torch, uploaded, self._recipe, self._dtype)
        self._stream.synchronize()  # So the batch is ready for any stream, TensorFlow's too.
        return images

    def finish(self, images: Any) -> Any:
        """On the consumer's thread. The allocator must not reuse the memory while that stream reads it."""
        images.record_stream(self._torch.cuda.current_stream(self._device))
        return images


def normalise(torch: Any, pixels: Any, recipe: Recipe, dtype: str) -> Any:
    """From uint8 N, H, W, 3, on whatever device that is."""
    if dtype != "uint8":
        mean, std = (
            torch.tensor(each, dtype=torch.float32, device=pixels.device) for each in (recipe.mean, recipe.std)
        )
        pixels = ((pixels - mean) / std).to(getattr(torch, dtype))
    return pixels.permute(0, 3, 1, 2).contiguous() if recipe.layout == "NCHW" else pixels
