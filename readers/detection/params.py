"""The parameters of SageMakerCV's Mask R-CNN parser that have an effect, under its names and with its defaults."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dataprep.core.errors import UsageError, require_whole

MAX_INSTANCES = 100
MASK_BORDER = 2


@dataclass(frozen=True)
class Params:
    image_size: tuple[int, int] = (832, 1344)
    min_level: int = 2
    max_level: int = 6
    num_scales: int = 1
    anchor_scale: float = 8.0
    aspect_ratios: tuple[tuple[float, float], ...] = ((1, 1), (1.4, 0.7), (0.7, 1.4))
    rpn_positive_overlap: float = 0.7
    rpn_negative_overlap: float = 0.3
    rpn_batch_size_per_im: int = 256
    rpn_fg_fraction: float = 0.5
    gt_mask_size: int = 112
    augment_input_data: bool = True
    skip_crowd_during_training: bool = True
    use_category: bool = True
    include_groundtruth_in_features: bool = False
    visualize_images_summary: bool = False
    regenerate_source_id: bool = False

    def __post_init__(self) -> None:
        if np.shape(self.image_size) != (2,):
            raise UsageError(f"image_size must be (height, width), not {self.image_size!r}.")
        for side in self.image_size:
            require_whole("image_size", side, 1)
        require_whole("min_level", self.min_level, 0)
        require_whole("max_level", self.max_level, self.min_level, 12)
        for name, least in (("num_scales", 1), ("rpn_batch_size_per_im", 1), ("gt_mask_size", 2)):
            require_whole(name, getattr(self, name), least)
        if np.shape(self.aspect_ratios)[1:] != (2,) or min(np.min(self.aspect_ratios), self.anchor_scale) <= 0:
            raise UsageError("aspect_ratios must be pairs of width and height factors; they and anchor_scale above 0.")
        if not (0 <= self.rpn_negative_overlap <= self.rpn_positive_overlap <= 1 and 0 <= self.rpn_fg_fraction <= 1):
            raise UsageError(
                "The RPN overlaps and fraction must lie in 0 to 1, the negative overlap at most the positive."
            )

    @property
    def padded_size(self) -> tuple[int, int]:
        stride = 1 << self.max_level
        return -(-self.image_size[0] // stride) * stride, -(-self.image_size[1] // stride) * stride

    def image_info(self, height: int, width: int) -> NDArray[np.float32]:
        """The height and width once fitted into `image_size`, the factor back to the original, and its own size."""
        size = np.array((height, width), np.float32)
        scale = self.scale_of(size)
        return np.array((*np.maximum(1, np.trunc(scale * size)), 1 / scale, *size), np.float32)

    def scale_of(self, size: NDArray[np.float32]) -> np.float32:
        scale: np.float32 = (np.array(self.image_size, np.float32) / size).min()
        return scale

    @property
    def levels(self) -> range:
        return range(self.min_level, self.max_level + 1)
