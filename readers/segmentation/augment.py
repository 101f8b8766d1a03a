"""From stored pixels to a finished batch. PyTorch does it on any device; bytes on the host take a short cut."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from dataprep.core.execution.threads import in_chunks, thread_pool
from dataprep.readers.draws import uniforms
from dataprep.readers.plan import Step

Symmetry = tuple[bool, list[int]]  # Whether to transpose, after reversing these axes of C, H, W.

NORMALISATIONS = ("zero_centered", "zero_one", "standard_score", None)
_OPENCV_FLIPS: dict[tuple[int, ...], int] = {(1,): 0, (2,): 1, (1, 2): -1}


@dataclass(frozen=True)
class Finisher:
    normalize: str | None
    brightness: float
    augment: bool
    seed: int
    dtype: str
    mask_dtype: str
    threads: int

    def __call__(self, torch: Any, step: Step, batch: dict[str, Any]) -> dict[str, Any]:
        cv2.setNumThreads(1)
        # Draws 0 and 1 placed the crop.
        flips, turns, brighten = uniforms(self.seed, step.epoch, step.index, 5).T[2:]
        shifts = ((brighten < 0.5) * self.brightness * self.augment).tolist()
        keys = [key for key in ("image", "mask") if key in batch]
        square = batch["image"].shape[2] == batch["image"].shape[3]
        symmetries = [
            _symmetry(flip < 0.5, turn, square) if self.augment else (False, [])
            for flip, turn in zip(flips, turns, strict=True)
        ]
        finished = {}
        for key in keys:
            by_table = batch[key].dtype == torch.uint8 and not batch[key].is_cuda and self.normalize != "standard_score"
            finished[key] = (self.by_table if by_table else self.by_arithmetic)(
                torch, key, batch[key], symmetries, shifts
            )
        return batch | finished

    def by_arithmetic(self, torch: Any, key: str, stored: Any, symmetries: list[Symmetry], shifts: list[float]) -> Any:
        values = stored if stored.dtype == torch.uint8 else stored.float()
        result = torch.empty(values.shape, dtype=torch.float32, device=values.device)
        for number, (transposed, reversed_axes) in enumerate(symmetries):
            sample = values[number].flip(reversed_axes) if reversed_axes else values[number]
            result[number] = sample.transpose(1, 2) if transposed else sample
        if key == "mask":
            return result.to(getattr(torch, self.mask_dtype))
        result = self._normalised(torch, result, 1 if stored.dtype.is_floating_point else torch.iinfo(stored.dtype).max)
        if any(shifts):
            result += torch.tensor(shifts, dtype=torch.float32).to(result.device).view(-1, 1, 1, 1)
        return result.to(getattr(torch, self.dtype))

    def by_table(self, torch: Any, key: str, stored: Any, symmetries: list[Symmetry], shifts: list[float]) -> Any:
        """The arithmetic is done for 256 values only. PyTorch's threads would fight the workers for the cores."""
        levels = torch.arange(256, dtype=torch.uint8).expand(len(stored), 1, 1, 256)
        tables = self.by_arithmetic(torch, key, levels, [(False, [])] * len(stored), shifts)
        if tables.element_size() > 4:
            return self.by_arithmetic(torch, key, stored, symmetries, shifts)
        bits = tables.view({1: torch.uint8, 2: torch.int16, 4: torch.int32}[tables.element_size()]).numpy()
        result = np.empty(stored.shape, bits.dtype)
        samples = stored.numpy()

        def fill(number: int) -> None:
            transposed, reversed_axes = symmetries[number]
            for plane, target in zip(samples[number], result[number], strict=True):
                turned = cv2.flip(plane, _OPENCV_FLIPS[tuple(reversed_axes)]) if reversed_axes else plane
                cv2.LUT(cv2.transpose(turned) if transposed else turned, bits[number, 0], target)

        # The threads end here, so none is running when DataLoader forks.
        with thread_pool(self.threads) as pool:
            in_chunks(pool, fill, len(samples), 1)
        return torch.from_numpy(result).view(tables.dtype)

    def _normalised(self, torch: Any, images: Any, full_scale: int) -> Any:
        if self.normalize == "zero_one":
            return images.div_(full_scale)
        if self.normalize == "zero_centered":
            return images.div_(full_scale / 2).sub_(1)
        for image in images if self.normalize == "standard_score" else ():
            std, mean = torch.std_mean(image)
            image.sub_(mean).div_(torch.where(std > 0, std, 1))  # A blank patch would become NaN.
        return images


def _symmetry(flip: bool, turn_draw: float, square: bool) -> Symmetry:
    """A horizontal flip, then quarter turns counter-clockwise. Oblongs get only half turns."""
    turns = int(turn_draw * 4) if square else 2 * int(turn_draw * 2)
    return turns % 2 == 1, [axis for axis, wanted in ((1, turns in (2, 3)), (2, (turns in (1, 2)) != flip)) if wanted]
