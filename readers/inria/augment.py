"""From stored pixels to a finished batch. The same PyTorch code runs on the CPU and on a GPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.readers.draws import uniforms
from dataprep.readers.plan import Step

NORMALISATIONS = ("zero_centered", "zero_one", "standard_score", None)


@dataclass(frozen=True)
class Finisher:
    normalize: str | None
    brightness: float
    augment: bool
    seed: int
    dtype: str
    mask_dtype: str

    def __call__(self, torch: Any, step: Step, batch: dict[str, Any]) -> dict[str, Any]:
        # Draws 0 and 1 placed the crop.
        flips, turns, brighten = uniforms(self.seed, step.epoch, step.index, 5).T[2:]
        pixels = {key: batch[key] for key in ("image", "mask") if key in batch}
        stored = pixels["image"].dtype
        full_scale = 1 if stored.is_floating_point else torch.iinfo(stored).max
        finished = {}
        for key, values in pixels.items():
            values = values if values.dtype == torch.uint8 else values.float()
            dtype = torch.float32 if key == "image" else getattr(torch, self.mask_dtype)
            finished[key] = torch.empty(values.shape, dtype=dtype, device=values.device)
            for number, sample in enumerate(values):
                finished[key][number] = (
                    _symmetry(sample, flips[number] < 0.5, turns[number]) if self.augment else sample
                )
        images = self._normalised(torch, finished["image"], full_scale)
        for number in np.flatnonzero(brighten < 0.5).tolist() if self.augment and self.brightness else ():
            images[number] += self.brightness
        return batch | finished | {"image": images.to(getattr(torch, self.dtype))}

    def _normalised(self, torch: Any, images: Any, full_scale: int) -> Any:
        if self.normalize == "zero_one":
            return images.div_(full_scale)
        if self.normalize == "zero_centered":
            return images.div_(full_scale / 2).sub_(1)
        for image in images if self.normalize == "standard_score" else ():
            std, mean = torch.std_mean(image)
            image.sub_(mean).div_(torch.where(std > 0, std, 1))  # A blank patch would become NaN.
        return images


def _symmetry(sample: Any, flip: bool, turn_draw: float) -> Any:
    """A horizontal flip, then quarter turns counter-clockwise, done as one flip and a transpose.

    Oblongs get only half turns.
    """
    turns = int(turn_draw * 4) if sample.shape[1] == sample.shape[2] else 2 * int(turn_draw * 2)
    reversed_axes = [axis for axis, wanted in ((1, turns in (2, 3)), (2, (turns in (1, 2)) != flip)) if wanted]
    sample = sample.flip(reversed_axes) if reversed_axes else sample
    return sample.transpose(1, 2) if turns % 2 else sample
