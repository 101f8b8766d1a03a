"""From a model's output for each sample to a file of class ids for each picture or tile."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dataprep.core.errors import DataError, UsageError, require_choice
from dataprep.core.model.arrays import Array
from dataprep.core.storage.paths import AnyPath, StrPath
from dataprep.kinds.segmentation_records import mask_dtype
from dataprep.readers.replacing import require_replaceable
from dataprep.readers.segmentation.class_maps import (
    BLOCK,
    FORMATS,
    is_prediction,
    joined,
    path_for,
    write_png,
    write_tiled_tiff,
)
from dataprep.readers.segmentation.mosaic import mosaics
from dataprep.readers.segmentation.places import Places
from dataprep.readers.segmentation.windows import Size, scaled_image, scaled_mask


def write_class_maps(
    places: Places,
    predictions: Iterable[Any],
    wanted: Iterable[int],
    folder: StrPath,
    format: str | None = None,
    threshold: float | None = None,
    crop: Size | None = None,
) -> list[AnyPath]:
    """`crop` is the reader's. A tile is written as soon as it is complete."""
    require_choice("format", format, (*FORMATS, None))
    meaning, shapes, written = _Meaning(places, threshold), _Shapes(places, crop), []
    patches = (
        (index, shapes.on_tile(meaning.checked(shapes.unpadded(values, index), index), index), is_last)
        for index, values, is_last in places.each_once(predictions, wanted)
    )
    for name, mosaic in mosaics(places, patches, meaning.decide):
        strips, georeference = mosaic.strips(places.ignore, meaning.dtype, BLOCK), places.tiles[name]["georeference"]
        written.append(path := path_for(folder, name, format or ("tif" if georeference else "png")))
        require_replaceable(path, is_prediction)
        if path.suffix == ".png":
            write_png(path, joined(strips, mosaic.size, meaning.dtype))
        else:
            write_tiled_tiff(path, strips, mosaic.size, meaning.dtype, georeference, places.ignore)
    return written


class _Shapes:
    """A prediction has its record's size, or the one to which the reader padded that."""

    def __init__(self, places: Places, crop: Size | None) -> None:
        self._places, self._crop = places, crop
        sizes = {places.record_size(index) for index in range(len(places.records))}
        self._heights, self._widths = map(set, zip(*([crop] if crop else sizes), strict=True))
        if crop and (cut := [size for size in sizes if size[0] > crop[0] or size[1] > crop[1]]):
            raise UsageError(
                f"This reader gives only the central {crop} of records as large as {max(cut)}, so whole pictures "
                "cannot be made from its samples.",
                remedy="Predict with a reader that has no crop.",
            )

    def unpadded(self, values: Array, index: int) -> Array:
        height, width = self._shown(index)
        if values.ndim in (2, 3):
            rows, columns = values.shape[-2:]
            is_padded = rows in self._heights and columns in self._widths and rows >= height and columns >= width
            if is_padded or (rows, columns) == (height, width):
                return values[..., :height, :width]
        stored = self._crop or self._places.record_size(index)
        is_channels_last = values.ndim == 3 and values.shape[:2] == stored
        raise DataError(
            f"The prediction for record {index:,} has the shape {values.shape}, and the record {stored}.",
            remedy="Move its channels to the front."
            if is_channels_last
            else "Give class ids H, W or scores C, H, W for one sample, resized to the size of its image.",
        )

    def on_tile(self, patch: Array, index: int) -> Array:
        """At the tile's own scale."""
        if not self._places.are_resized:
            return patch
        size = self._places.tile_size(self._places.records[index].tile)
        if patch.ndim == 2:
            return scaled_mask(patch, size)
        return scaled_image(patch.transpose(1, 2, 0), size).transpose(2, 0, 1)

    def _shown(self, index: int) -> Size:
        """Less than a stored patch, where its tile is smaller."""
        size, tile = self._places.record_size(index), self._places.tile_size(self._places.records[index].tile)
        return size if self._places.are_resized else (min(size[0], tile[0]), min(size[1], tile[1]))


class _Meaning:
    """Whether predictions are class ids or scores. The first one decides, and the rest must be like it."""

    def __init__(self, places: Places, threshold: float | None) -> None:
        manifest = places.manifest
        self.ignore, self.dtype = places.ignore, mask_dtype(places.ignore)
        # A dataset with no masks knows nothing of the classes that a model has learnt elsewhere.
        is_labelled = manifest.classes and any("mask" in split.statistics for split in manifest.splits.values())
        self._classes = max(each.label for each in manifest.classes) + 1 if is_labelled else None
        self._threshold, self._form = threshold, ""

    def checked(self, values: Array, index: int) -> Array:
        """Class ids H, W in the file's type, or scores C, H, W in float32."""
        subject = f"The prediction for record {index:,}"
        if values.dtype.kind not in "biu" and np.isnan(values := values.astype(np.float32, copy=False)).any():
            raise DataError(f"{subject} has NaN.", remedy="Check the model, and that its input has none.")
        values = values[None] if values.ndim == 2 else values
        is_binary = (self._classes or 2) <= 2 and values.dtype.kind == "f"
        are_ids = len(values) == 1 and not is_binary and self._threshold is None
        form = "class ids" if are_ids else f"scores in {len(values)} channels"
        if form != (first := self._form or form):
            raise DataError(f"{subject} has {form}, and an earlier one had {first}.", remedy="Give them all alike.")
        self._form = form
        return self._ids(values[0], subject) if are_ids else self._scores(values, subject)

    def decide(self, scores: Array) -> Array:
        least = 0.5 if self._threshold is None else self._threshold
        ids: Array = scores.argmax(0) if len(scores) > 1 else scores[0] >= least
        return ids.astype(self.dtype)

    def _ids(self, values: Array, subject: str) -> Array:
        limit = self._classes or self.ignore
        is_wrong = (values < 0) | ((values >= limit) & (values != self.ignore))
        if (is_wrong := is_wrong | (values != values.round()) if values.dtype.kind == "f" else is_wrong).any():
            raise DataError(
                f"{subject} has the value {values[is_wrong][0]:g}, and class ids go from 0 to {limit - 1}.",
                remedy="Give the ids as the reader's masks have them, or scores with a channel for each class.",
            )
        return values.astype(self.dtype)

    def _scores(self, values: Array, subject: str) -> Array:
        channels, classes = len(values), self._classes or min(max(2, len(values)), self.ignore)
        if channels != classes and not (channels == 1 and classes <= 2):
            raise DataError(
                f"{subject} has scores in {channels} channels, and there are {classes} classes.",
                remedy="Give a channel for each class, or the class ids with no threshold.",
            )
        if channels > 1 and self._threshold is not None:
            raise UsageError("threshold is for one channel of scores. Of several, the highest wins.")
        if channels == 1 and self._threshold is None and not 0 <= values.min() <= values.max() <= 1:
            raise DataError(
                f"{subject} has scores from {values.min():g} to {values.max():g}, which are no probabilities.",
                remedy="For logits give threshold=0, and give class ids in an integer type.",
            )
        return values.astype(np.float32, copy=False)
