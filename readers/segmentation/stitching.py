"""Putting per-patch predictions back into whole tiles, with no reader at hand."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from dataprep.core.errors import DataError
from dataprep.core.model.arrays import Array
from dataprep.core.storage.paths import AnyPath, StrPath
from dataprep.readers.segmentation.class_maps import BLOCK, joined, path_for, write_tiff
from dataprep.readers.segmentation.mosaic import mosaics
from dataprep.readers.segmentation.places import Places
from dataprep.readers.segmentation.predictions import write_class_maps
from dataprep.readers.segmentation.windows import Size

_USUAL_THRESHOLD = 0.5
_BUILDING = 255


def stitch_tiles(path: StrPath, split: str, predictions: Iterable[Any]) -> Iterator[tuple[str, Array]]:
    """Yield each tile's name and its prediction at the tile's own size, averaged where patches overlap.

    `predictions` has an array per record of the split: H, W or 1, H, W, or H, W, C. They come in the
    records' order, or in any order as `(index, array)` pairs; a repeated index counts once. A tile is
    yielded, and its memory freed, as soon as it is complete. Raises DataError if any is left incomplete,
    and UsageError for predictions from a training reader.
    """
    places, canvases = Places(path, split), dict[str, _Canvas]()
    has_many_classes = len(places.manifest.classes) > 2
    for index, values, is_last in places.each_once(predictions, range(len(places.records))):
        name, y, x = places.records[index]
        patch = _on_tile(places, index, values)
        if has_many_classes and patch.ndim == 2 and patch.dtype.kind in "iu":
            raise DataError(
                f"The prediction for record {index:,} has class ids, whose average would be another class.",
                remedy="Give scores, or use write_predictions.",
            )
        if name not in canvases:
            canvases[name] = _Canvas(places.tile_size(name), patch)
        canvases[name].add(patch, y, x)
        if is_last:
            yield name, canvases.pop(name).mean()


def write_predictions(
    path: StrPath, split: str, predictions: Iterable[Any], folder: StrPath, threshold: float = _USUAL_THRESHOLD
) -> list[AnyPath]:
    """Stitch building scores, and write `folder/TILE.tif` for each tile as Inria's benchmark takes it.

    Each file has the tile's size and georeference, and is 255 where the mean score is at least
    `threshold`, else 0. `predictions` are as for `stitch_tiles`, with one channel. For the output of
    `convert segmentation` it writes class ids, as `SegmentationReader.write_predictions` does.
    """
    places = Places(path, split)
    everything = range(len(places.records))
    if places.manifest.dataset != "inria":
        chosen = None if threshold == _USUAL_THRESHOLD else threshold
        return write_class_maps(places, predictions, everything, folder, threshold=chosen)
    written, pairs = [], _no_class_ids(places.each_once(predictions, everything), threshold)
    patches = ((index, _building_scores(places, index, values), is_last) for index, values, is_last in pairs)
    for name, mosaic in mosaics(places, patches, lambda scores: (scores[0] >= threshold) * np.uint8(_BUILDING)):
        written.append(path_for(folder, name, "tif"))
        mask = joined(mosaic.strips(0, "uint8", BLOCK), mosaic.size, "uint8")
        write_tiff(written[-1], mask, places.tiles[name]["georeference"])
    return written


def _building_scores(places: Places, index: int, values: Array) -> Array:
    """1, H, W."""
    name = places.records[index].tile
    scores = _on_tile(places, index, values)[tuple(map(slice, places.tile_size(name)))]
    if scores.size != scores.shape[0] * scores.shape[1] or np.isnan(scores).any():
        raise DataError(f"The predictions for {name} must be one number per pixel, and none of them NaN.")
    return scores.reshape(1, *scores.shape[:2]).astype(_sum_type(scores))


def _no_class_ids(pairs: Iterator[tuple[int, Array, bool]], threshold: float) -> Iterator[tuple[int, Array, bool]]:
    """Under a threshold for probabilities, every class but 0 would become a building."""
    levels = set[float]()
    for index, values, is_last in pairs:
        if 0 < threshold <= 1 and values.max(initial=0) > 1 and values.min() >= 0 and not (values % 1).any():
            levels |= set(np.unique(values).tolist()) - {0, _BUILDING}
            if len(levels) > 1 or (levels - {1} and values.dtype.kind != "f"):
                raise DataError(
                    f"The prediction for record {index:,} has class ids such as {max(levels):g}, and this function "
                    "writes only buildings, as 0 and 255.",
                    remedy="For classes, use dataprep convert segmentation and SegmentationReader.write_predictions. "
                    "For scores in whole numbers, give a threshold on their scale.",
                )
        yield index, values, is_last


def _on_tile(places: Places, index: int, values: Array) -> Array:
    """H, W or H, W, C, at the tile's own scale."""
    stored, size = places.record_size(index), places.tile_size(places.records[index].tile)
    if values.shape == (1, *stored):
        values = values[0]
    if values.shape[:2] != stored or values.ndim > 3:
        raise DataError(
            f"The prediction for record {index:,} has the shape {values.shape}, and the record {stored}.",
            remedy="A reader's write_predictions takes scores with channels first."
            if values.shape[1:] == stored
            else "",
        )
    if not places.are_resized:
        return values
    bands = [
        np.asarray(Image.fromarray(band.astype(np.float32)).resize(size[::-1], Image.Resampling.BILINEAR))
        for band in np.moveaxis(np.atleast_3d(values), 2, 0)
    ]
    return np.dstack(bands) if values.ndim == 3 else bands[0]


def _sum_type(values: Array) -> str:
    """Wide enough that the mean of equal values is that value."""
    return "float32" if values.dtype.itemsize == 1 else "float64"


class _Canvas:
    def __init__(self, size: Size, patch: Array) -> None:
        self._sums = np.zeros(size + patch.shape[2:], _sum_type(patch))
        self._counts = np.zeros(size + (1,) * (patch.ndim - 2), np.uint32)

    def add(self, patch: Array, y: int, x: int) -> None:
        window = np.s_[y : y + patch.shape[0], x : x + patch.shape[1]]
        height, width = self._sums[window].shape[:2]  # Less than the patch, where that was padded.
        self._sums[window] += patch[:height, :width]
        self._counts[window] += 1

    def mean(self) -> Array:
        """NaN where patches were left out."""
        with np.errstate(invalid="ignore"):
            self._sums /= self._counts
        return self._sums
