"""One sample's features and labels, as SageMakerCV's parser makes them."""

import logging
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from dataprep.readers.detection.anchors import Anchors, Floats
from dataprep.readers.detection.packing import Unscaled
from dataprep.readers.detection.params import MASK_BORDER, MAX_INSTANCES, Params
from dataprep.readers.detection.samples import Sample
from dataprep.readers.filling import Slots
from dataprep.readers.reader import Shapes

FEATURES = ("source_ids", "images", "image_info", "orig_images", "index", "valid")

_log = logging.getLogger("dataprep")
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_NORMALISED = (np.arange(256, dtype=np.float32)[:, None, None] / 255 - _MEAN) / _STD
_NOISE = 0.2


class Parser:
    def __init__(self, params: Params, training: bool, masks: bool, dtype: str) -> None:
        self._params, self._training, self._masks, self._dtype = params, training, masks, dtype
        self._anchors = Anchors(params) if training else None
        self._warned = False

    def shapes(self) -> Shapes:
        params, column = self._params, ((MAX_INSTANCES, 1), "float32")
        boxes = ((MAX_INSTANCES, 4), "float32")
        shapes: Shapes = {
            "source_ids": ((), "int64"),
            "images": ((*params.padded_size, 3), self._dtype),
            "image_info": ((5,), "float32"),
        }
        if self._anchors:
            shapes |= {"gt_boxes": boxes, "gt_classes": column}
            if self._masks:
                shapes["cropped_gt_masks"] = ((MAX_INSTANCES, *[params.gt_mask_size + 2 * MASK_BORDER] * 2), "float32")
            for level in params.levels:
                grid = [side >> level for side in params.padded_size]
                shapes[f"score_targets_{level}"] = ((*grid, self._anchors.per_place), "int32")
                shapes[f"box_targets_{level}"] = ((*grid, 4 * self._anchors.per_place), "float32")
            return shapes
        if params.visualize_images_summary:
            shapes["orig_images"] = ((*params.image_size, 3), "float32")
        if params.include_groundtruth_in_features:
            shapes |= {"groundtruth_boxes": boxes, "groundtruth_classes": column, "groundtruth_is_crowd": column}
            shapes |= dict.fromkeys(("height", "width", "num_groundtruth_labels"), ((), "int32"))
        return shapes

    def write(self, sample: Sample, noisy: bool, rng: np.random.Generator, slots: Slots) -> Unscaled | None:
        """It sets every value of the slots. With no slot for the image, it is returned for the device to finish."""
        slots["source_ids"][...], slots["image_info"][:] = (
            sample.source_id,
            self._params.image_info(*sample.image.shape[:2]),
        )
        scaled, size = slots["image_info"][:2], slots["image_info"][3:]
        scale, fitted, unscaled = self._params.scale_of(size), (int(scaled[0]), int(scaled[1])), None
        if noisy or "images" in slots:
            pixels: Any = cv2.LUT(sample.image, _NORMALISED)
        if noisy:
            pixels *= _noise(pixels.shape, rng)
        if "images" in slots:
            _resize_into(pixels, slots["images"][: fitted[0], : fitted[1]])
            slots["images"][fitted[0] :] = slots["images"][: fitted[0], fitted[1] :] = 0
        elif noisy:
            unscaled = Unscaled.of_floats(pixels, fitted)
        else:
            unscaled = Unscaled.of_bytes(sample.image, 1 / (255 * _STD), -_MEAN / _STD, fitted)

        count = self._count(sample)
        if self._anchors:
            boxes = sample.boxes * np.tile(scaled, 2)
            _padded(slots["gt_boxes"], boxes, -1)
            _padded(slots["gt_classes"], sample.labels[:, None], -1)
            self._anchors.write_targets(boxes, rng, slots)
            if self._masks:
                inner = slots["cropped_gt_masks"][:, MASK_BORDER:-MASK_BORDER, MASK_BORDER:-MASK_BORDER]
                slots["cropped_gt_masks"][:count] = 0
                _crop_masks(sample, boxes[:count] / scale / np.tile(size, 2), inner[:count])
                slots["cropped_gt_masks"][count:] = -1
        if "orig_images" in slots:
            _resize_into(sample.image.astype(np.float32) / 255, slots["orig_images"])
        if "groundtruth_boxes" in slots:
            _padded(slots["groundtruth_boxes"], sample.boxes, -1)
            _padded(slots["groundtruth_classes"], sample.labels[:, None], -1)
            _padded(slots["groundtruth_is_crowd"], sample.crowds[:, None], 0)
            slots["height"][...], slots["width"][...], slots["num_groundtruth_labels"][...] = (*size, count)
        return unscaled

    def _count(self, sample: Sample) -> int:
        if len(sample.boxes) > MAX_INSTANCES and not self._warned:
            self._warned = True
            _log.warning(
                "Image %d has %d objects. Only the first %d of any image are listed.",
                sample.source_id,
                len(sample.boxes),
                MAX_INSTANCES,
            )
        return min(len(sample.boxes), MAX_INSTANCES)


def _noise(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """1 + N(0, 0.2). OpenCV's generator is per thread, and three times as fast as NumPy's."""
    cv2.setRNGSeed(int(rng.integers(1, 2**31)))
    noise = np.empty(shape, np.float32)
    cv2.randn(noise.reshape(shape[0], -1), 1, _NOISE)  # type: ignore[call-overload]
    return noise


def _resize_into(pixels: Any, target: Any) -> None:
    """Bilinear, with half-pixel centres and no antialiasing."""
    resized = cv2.resize(pixels, target.shape[1::-1], target if target.dtype == np.float32 else None)
    if resized is not target:
        target[...] = resized


def _padded(slot: Any, values: Any, fill: int) -> None:
    slot[: len(values)], slot[len(values) :] = values[: len(slot)], fill


def _crop_masks(sample: Sample, boxes: Floats, out: Floats) -> None:
    """TensorFlow's crop_and_resize: bilinear from corner to corner, and 0 outside the image.

    All masks go through each step together, since threads queue for the interpreter after every NumPy call.
    """
    size = out.shape[1]
    (rows, row_weights), (columns, column_weights) = (
        _taps(boxes[:, axis::2], sample.image.shape[axis], size) for axis in (0, 1)
    )
    corners = np.empty((len(boxes), 2 * size, 2 * size), np.uint8)
    for number, slot in enumerate(corners):
        slot[...] = sample.mask(number)[rows[number]].take(columns[number], 1)
    inside = (corners != 0).reshape(-1, 2, size, 2, size)
    np.einsum("nayx,nay->nyx", np.einsum("naybx,nbx->nayx", inside, column_weights), row_weights, out=out)


def _taps(spans: Floats, length: int, size: int) -> tuple[NDArray[np.intp], Floats]:
    """For `size` points along each span: the pixels before them and then those after, and the weights of both."""
    last, starts, ends = np.float32(length - 1), spans[:, :1], spans[:, 1:]
    at = starts * last + np.arange(size, dtype=np.float32) * ((ends - starts) * last / np.float32(size - 1))
    inside, at = (at >= 0) & (at <= last), np.clip(at, 0, last)
    before = np.floor(at)
    weights = np.stack([1 - (at - before), at - before], 1) * inside[:, None]
    return np.hstack([before, np.ceil(at)]).astype(np.intp), weights
