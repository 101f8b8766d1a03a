"""Putting per-patch predictions back into whole tiles."""

import io
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import read_ledger
from dataprep.core.model.manifest import Manifest, is_safe_path, read_manifest
from dataprep.core.storage.files import write_atomically, writing_to
from dataprep.core.storage.paths import AnyPath, StrPath, as_path
from dataprep.core.text import abridged
from dataprep.kinds.registry import kind_of
from dataprep.kinds.segmentation_records import options_of, tiles_in
from dataprep.readers.outputs.base import as_array

_log = logging.getLogger("dataprep")


def stitch_tiles(path: StrPath, split: str, predictions: Iterable[Any]) -> Iterator[tuple[str, Array]]:
    """Yield each tile's name and its prediction at the tile's own size, averaged where patches overlap.

    `predictions` has an array per record of the split: H, W or 1, H, W, or H, W, C. They come in the
    records' order, or in any order as `(index, array)` pairs; a repeated index counts once. A tile is
    yielded, and its memory freed, as soon as it is complete. Raises DataError if any is left incomplete.
    """
    manifest = _inria_manifest(path)
    tiles = tiles_in(manifest.splits[manifest.split_name(split)].details)
    if skipped := manifest.splits[manifest.split_name(split)].tally.skipped.get("tiles"):
        _log.warning("%d of the tiles of %s were skipped when converting, and get no prediction.", skipped, split)
    places = [entry.id.rsplit("/", 2) for entry in read_ledger(path, split) if entry.status != "skipped"]
    waiting, seen = Counter(name for name, _, _ in places), set[int]()
    canvases: dict[str, _Canvas] = {}
    for position, prediction in enumerate(predictions):
        index, values = prediction if _is_pair(prediction) else (position, prediction)
        if not 0 <= (index := int(index)) < len(places):
            raise DataError(f"There is a prediction for record {index:,}, but {split} has {len(places):,} records.")
        if index in seen:
            continue
        seen.add(index)
        name, y, x = places[index]
        size = (tiles[name]["height"], tiles[name]["width"])
        patch = _checked(as_array(values), index, size, manifest)
        if name not in canvases:
            canvases[name] = _Canvas(size, patch)
        canvases[name].add(patch, int(y), int(x))
        waiting[name] -= 1
        if not waiting[name]:
            yield name, canvases.pop(name).mean()
    if +waiting:
        raise DataError(
            f"{len(places) - len(seen):,} of the {len(places):,} records of {split} have no prediction, "
            f"so these tiles are incomplete: {abridged(+waiting)}."
        )


def write_predictions(
    path: StrPath, split: str, predictions: Iterable[Any], folder: StrPath, threshold: float = 0.5
) -> list[AnyPath]:
    """Stitch building scores, and write `folder/TILE.tif` for each tile as Inria's benchmark takes it.

    Each file has the tile's size and georeference, and is 255 where the mean score is at least
    `threshold`, else 0. `predictions` are as for `stitch_tiles`, with one channel.
    """
    # Only this function needs tifffile, which would add a third to the time that `open_split` takes to import.
    import tifffile

    from dataprep.core.imaging.geotiff import georeference_tags

    manifest = _inria_manifest(path)
    tiles = tiles_in(manifest.splits[manifest.split_name(split)].details)
    written = []
    for name, scores in stitch_tiles(path, split, predictions):
        if scores.size != scores.shape[0] * scores.shape[1] or np.isnan(scores).any():
            raise DataError(f"The predictions for {name} must be one number per pixel, and none of them NaN.")
        if "/" in name or not is_safe_path(name):
            raise DataError(f"The tile name {name!r} cannot be a file name.", remedy="Use stitch_tiles.")
        mask, buffer = (scores.reshape(scores.shape[:2]) >= threshold) * np.uint8(255), io.BytesIO()
        tags = georeference_tags(tiles[name]["georeference"])
        tifffile.imwrite(buffer, mask, photometric="minisblack", compression="zlib", extratags=tags, metadata=None)
        written.append(as_path(folder) / f"{name}.tif")
        with writing_to(written[-1].parent):
            write_atomically(written[-1], buffer.getvalue())
    return written


def _is_pair(prediction: Any) -> bool:
    return (
        isinstance(prediction, tuple | list)
        and len(prediction) == 2
        and not getattr(prediction[0], "ndim", isinstance(prediction[0], list))
    )


def _inria_manifest(path: StrPath) -> Manifest:
    manifest = read_manifest(path)
    if kind_of(manifest).name != "segmentation":
        raise UsageError(f"{path} holds {manifest.dataset}, and only Inria's patches can be stitched.")
    if options_of(manifest)["crop"]:
        raise UsageError(f"{path} holds only the centre of each tile, so whole tiles cannot be made from it.")
    return manifest


def _checked(values: Array, index: int, tile_size: tuple[int, int], manifest: Manifest) -> Array:
    patch, resize = options_of(manifest)["patch"], options_of(manifest)["resize"]
    stored = (patch, patch) if patch else tuple(resize[::-1]) if resize else tile_size
    if values.shape == (1, *stored):
        values = values[0]
    if values.shape[:2] != stored or values.ndim > 3:
        raise DataError(f"The prediction for record {index:,} has the shape {values.shape}, and the record {stored}.")
    if not resize:
        return values
    bands = [
        np.asarray(Image.fromarray(band.astype(np.float32)).resize(tile_size[::-1], Image.Resampling.BILINEAR))
        for band in np.moveaxis(np.atleast_3d(values), 2, 0)
    ]
    return np.dstack(bands) if values.ndim == 3 else bands[0]


class _Canvas:
    def __init__(self, size: tuple[int, int], patch: Array) -> None:
        # Wide enough that the mean of equal values is that value.
        self._sums = np.zeros(size + patch.shape[2:], np.float32 if patch.dtype.itemsize == 1 else np.float64)
        self._counts = np.zeros(size + (1,) * (patch.ndim - 2), np.uint32)

    def add(self, patch: Array, y: int, x: int) -> None:
        window = np.s_[y : y + patch.shape[0], x : x + patch.shape[1]]
        height, width = self._sums[window].shape[:2]  # Less than the patch, where that was padded.
        self._sums[window] += patch[:height, :width]
        self._counts[window] += 1

    def mean(self) -> Array:
        self._sums /= self._counts
        return self._sums
