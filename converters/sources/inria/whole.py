"""Whole tiles, as they are, resized, or cut to their centre."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.inria.tiles import Reading, Tile, load, measure_tile
from dataprep.converters.sources.inria.windows import Window
from dataprep.core.errors import BadItemError
from dataprep.core.model.arrays import Array
from dataprep.kinds.segmentation_judge import observe_tile
from dataprep.kinds.segmentation_records import RecordForm

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class WholeTileBuilder:
    form: RecordForm
    resize: Size | None
    crop: Size | None
    reading: Reading

    def corners(self, tile: Tile) -> list[tuple[int, int]]:
        width, height = self.crop or (tile.header.width, tile.header.height)
        return [((tile.header.height - height) // 2, (tile.header.width - width) // 2)]

    def source_hash(self, item: Window) -> str:
        return item.tile.read()[2]

    def build(self, item: Window) -> Built:
        if min(item.y, item.x) < 0:
            header = item.tile.header
            raise BadItemError("too-small", f"the tile is {header.width} x {header.height}, smaller than the crop")
        arrays, source_hash, notes = load(item.tile, self.reading)
        for name, array in arrays.items():
            if self.crop:
                arrays[name] = array[item.y : item.y + self.crop[1], item.x : item.x + self.crop[0]]
            elif self.resize and name == "mask":
                arrays[name] = _resized(array[..., 0], self.resize, Image.Resampling.NEAREST)[..., None]
            elif self.resize:
                bands = np.moveaxis(array, 2, 0)
                arrays[name] = np.dstack([_resized_band(band, self.resize, item.tile.header.nodata) for band in bands])
        measurements, more = measure_tile(item.tile, arrays)
        return Built(
            self.form.record(item.tile.name, item.y, item.x, arrays),
            source_hash,
            notes + more,
            measurements=measurements,
            observed=observe_tile(item.tile.name, measurements),
        )


def _resized_band(band: Array, size: Size, nodata: float | None) -> Array:
    """Bicubic, but nearest wherever that would blend in nodata or NaN."""
    gaps = ~np.isfinite(band) | (nodata is not None and band == nodata)
    if not gaps.any():
        return _resized(band, size, Image.Resampling.BICUBIC)
    touched = np.isnan(_resized(np.where(gaps, np.float32("nan"), np.float32(0)), size, Image.Resampling.BICUBIC))
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(size[::-1], band.shape, strict=True)
    )
    smooth = _resized(np.where(gaps, 0, band), size, Image.Resampling.BICUBIC)
    return np.where(touched, band[rows][:, columns], smooth)


def _resized(band: Array, size: Size, method: Image.Resampling) -> Array:
    """Band by band, since Pillow would take a fourth for alpha."""
    if band.dtype == np.uint8:
        return np.asarray(Image.fromarray(band).resize(size, method))
    values = np.asarray(Image.fromarray(band.astype(np.float32)).resize(size, method))
    if band.dtype.kind != "f":
        values = np.clip(np.rint(values), np.iinfo(band.dtype).min, np.iinfo(band.dtype).max)
    return values.astype(band.dtype)
