"""Mask R-CNN's batches on their way to a device: bytes of the images' own size, and no padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.readers.detection.params import MAX_INSTANCES
from dataprep.readers.outputs.base import Output, Packed, Tensor
from dataprep.readers.outputs.packed import Narrowed, Sparse, few_sizes, floats
from dataprep.readers.reader import Batch

_SIDE_STEP = 64  # Sides are rounded up to this, since JAX compiles anew for each shape.


class Unscaled(NamedTuple):
    """The normalised image is `levels * gain + offset`, resized to `fitted`. One that shrinks is resized already."""

    levels: Array
    size: tuple[int, ...]
    gain: Array
    offset: Array
    fitted: tuple[int, int]

    @classmethod
    def of_bytes(cls, pixels: Array, gain: Array, offset: Array, fitted: tuple[int, int]) -> Self:
        pixels = _no_larger(pixels, fitted)
        spare = [-side % _SIDE_STEP for side in pixels.shape[:2]]
        levels = cv2.copyMakeBorder(pixels, 0, spare[0], 0, spare[1], cv2.BORDER_CONSTANT)
        return cls(levels, pixels.shape[:2], gain, offset, fitted)

    @classmethod
    def of_floats(cls, pixels: Array, fitted: tuple[int, int]) -> Self:
        """For an image with noise, which is rounded to 256 levels between its least and its greatest value."""
        pixels = _no_larger(pixels, fitted)
        low, high, _, _ = cv2.minMaxLoc(pixels.reshape(len(pixels), -1))
        gain = (high - low) / 255 or 1
        levels = cv2.convertScaleAbs(pixels, None, 1 / gain, -low / gain)
        return cls.of_bytes(levels, np.full(3, gain), np.full(3, low), fitted)


@dataclass(frozen=True)
class Images(Packed):
    images: Sequence[Unscaled]
    padded: tuple[int, int]
    dtype: str

    def unpack(self, output: Output) -> Tensor:
        finished = []
        for image in self.images:
            gain, offset = floats(output, image.gain), floats(output, image.offset)
            pixels = output.cast(output.upload(image.levels), "float32") * gain + offset
            for axis in (1, 0):
                places, weights = map(output.upload, _taps(image.size[axis], image.fitted[axis], self.padded[axis]))
                before, after = (
                    output.take(pixels, places[side], axis) * output.reshape(weights[side], (-1, 1, 1)[: 3 - axis])
                    for side in (0, 1)
                )
                pixels = before + after
            finished.append(output.cast(pixels, self.dtype))
        return output.stack(finished)


@dataclass(frozen=True)
class _Masks(Packed):
    """`listed` has the batch's real masks and then fillers of -1. `places` says which goes where."""

    listed: Array
    places: Array

    def unpack(self, output: Output) -> Tensor:
        masks = output.take(output.upload(self.listed), output.upload(self.places), 0)
        return output.reshape(masks, (-1, MAX_INSTANCES, *self.listed.shape[1:]))


def packed_targets(batch: Batch) -> Batch:
    packed: Batch = {}
    for key, values in batch.items():
        if key.startswith("score_targets"):
            packed[key] = Narrowed(values.astype(np.int8), "int32")
        elif key.startswith("box_targets"):
            packed[key] = Sparse.of(values)
        elif key == "cropped_gt_masks":
            masks = values.reshape(-1, *values.shape[2:])
            is_real = masks[:, 0, 0] == 0  # A real one has a border of zeros.
            count = int(is_real.sum())
            listed = np.full((few_sizes(count + 1), *masks.shape[1:]), -1, np.float32)
            listed[:count] = masks[is_real]
            packed[key] = _Masks(listed, np.where(is_real, is_real.cumsum() - 1, count))
    return batch | packed


def _no_larger(pixels: Any, fitted: tuple[int, int]) -> Any:
    return cv2.resize(pixels, fitted[::-1]) if pixels.shape[0] > fitted[0] or pixels.shape[1] > fitted[1] else pixels


def _taps(length: int, fitted: int, padded: int) -> tuple[Array, Array]:
    """For each pixel of the result, the two that it lies between and their weights. Padding has no weight."""
    at = np.clip((np.arange(padded) + 0.5) * (length / fitted) - 0.5, 0, length - 1)
    before = np.floor(at)
    weights = np.stack([1 - (at - before), at - before]) * (np.arange(padded) < fitted)
    return np.stack([before, np.ceil(at)]).astype(np.int64), weights.astype(np.float32)
