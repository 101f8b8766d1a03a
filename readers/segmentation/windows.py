"""Which part of a record becomes a sample, and at what size."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import cv2
import numpy as np

from dataprep.core.errors import UsageError, require_whole
from dataprep.core.model.arrays import Array
from dataprep.readers.draws import uniforms
from dataprep.readers.resizing import resized

Size = tuple[int, int]

_TRIES = 10
_SCALE_DRAW = 5  # Draws 0 and 1 are the first try's corner, and 2 to 4 turn and brighten. Further tries follow.
_JUDGED_SIDE = 64  # A crop's classes are counted on a grid of at least so many rows and columns.
_SCALES = (1 / 64, 64)
_OPENCV_TYPES = ("uint8", "uint16", "int16", "float32", "float64")
_OPENCV_BANDS = 4


class Window(NamedTuple):
    """A rectangle of a record, and the `size` that it is resized to."""

    top: int
    left: int
    height: int
    width: int
    size: Size

    def of(self, pixels: Array) -> Array:
        return pixels[self.top : self.top + self.height, self.left : self.left + self.width]


@dataclass(frozen=True)
class Windows:
    """With no `crop`, a window is its whole record."""

    crop: Size | None
    scale: tuple[float, float] | None
    max_class_share: float | None
    ignore: int
    seed: int

    def __post_init__(self) -> None:
        scale, share = self.scale, self.max_class_share
        if scale is not None and not (_is_pair(scale) and _SCALES[0] <= scale[0] <= scale[1] <= _SCALES[1]):
            raise UsageError(f"scale must be a least and a most factor, such as (0.5, 2.0), not {scale!r}.")
        if share is not None and not (isinstance(share, Real) and 0 < share <= 1):
            raise UsageError(f"max_class_share must be above 0 and at most 1, not {share!r}.")
        if self.crop is None and (scale or share):
            raise UsageError(
                f"{'scale' if scale else 'max_class_share'} needs a crop.", remedy="Give one, as crop=512."
            )

    def central(self, size: Size) -> Window:
        height, width = map(min, size, self.crop or size)
        return Window((size[0] - height) // 2, (size[1] - width) // 2, height, width, (height, width))

    def random(self, size: Size, mask: Array | None, epoch: int, key: int) -> Window:
        """As if the record were scaled and then cropped, but only what the crop shows is ever resized."""
        if self.crop is None:
            return self.central(size)
        draws = uniforms(self.seed, epoch, np.array([key]), _SCALE_DRAW + 2 * _TRIES - 1)[0].tolist()
        least, most = self.scale or (1, 1)
        factor = least + draws[_SCALE_DRAW] * (most - least)
        (height, new_height), (width, new_width) = (
            _span(side, crop, factor) for side, crop in zip(size, self.crop, strict=True)
        )
        corners = draws[:2] + draws[_SCALE_DRAW + 1 :]
        rows, columns = size[0] - height + 1, size[1] - width + 1
        tries = (
            Window(int(y * rows), int(x * columns), height, width, (new_height, new_width))
            for y, x in zip(corners[::2], corners[1::2], strict=True)
        )
        if self.max_class_share is None or mask is None or rows == columns == 1:
            return next(tries)
        shares = {}
        for window in tries:
            shares[window] = _largest_share(window.of(mask), self.ignore)
            if shares[window] < self.max_class_share:
                return window
        return min(shares, key=shares.__getitem__)


def crop_size(crop: int | Sequence[int] | None) -> Size | None:
    if crop is None:
        return None
    height, width = crop if isinstance(crop, Sequence) and len(crop) == 2 else (crop, crop)
    return require_whole("crop", height, 1), require_whole("crop", width, 1)


def scaled_image(image: Array, size: Size) -> Array:
    """H, W, C of any type, with any number of bands."""
    if image.shape[:2] == size:
        return image
    if image.dtype.name not in _OPENCV_TYPES:
        exact = scaled_image(image.astype(np.float64), size)
        return (exact if image.dtype.kind == "f" else exact.round()).astype(image.dtype)
    groups = [resized(image[..., at : at + _OPENCV_BANDS], *size) for at in range(0, image.shape[2], _OPENCV_BANDS)]
    return np.dstack(groups) if len(groups) > 1 else np.atleast_3d(groups[0])


def scaled_mask(mask: Array, size: Size) -> Array:
    """The nearest pixel by centres, as for the image. Only whole rows are copied, which is four times as fast."""
    if mask.shape == size:
        return mask
    rows, columns = (np.arange(1, 2 * new, 2) * old // (2 * new) for old, new in zip(mask.shape, size, strict=True))
    return np.asarray(cv2.transpose(cv2.transpose(mask).take(columns, 0)).take(rows, 0))


def _span(side: int, crop: int, factor: float) -> Size:
    """How much of a side the crop shows, and how long that becomes."""
    if round(side * factor) < crop:
        return side, max(1, round(side * factor))
    return min(side, max(1, round(crop / factor))), crop


def _largest_share(mask: Array, ignore: int) -> float:
    """Of the pixels that are not ignored. A crop with none of those is the worst of all."""
    rows, columns = (max(1, side // _JUDGED_SIDE) for side in mask.shape)
    counts = np.bincount(mask[rows // 2 :: rows, columns // 2 :: columns].ravel())
    counts[ignore : ignore + 1] = 0
    return float(counts.max() / total) if (total := counts.sum()) else np.inf


def _is_pair(value: object) -> bool:
    return isinstance(value, Sequence) and len(value) == 2 and all(isinstance(each, Real) for each in value)
