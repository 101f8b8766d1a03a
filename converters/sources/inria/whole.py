"""Whole tiles, as they are, resized, or cut to their centre."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.inria.tiles import Tile, load, measure_tile
from dataprep.converters.sources.inria.windows import Window
from dataprep.core.errors import BadItemError
from dataprep.core.model.arrays import Array
from dataprep.kinds.segmentation import RecordForm

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class WholeTileBuilder:
    form: RecordForm
    resize: Size | None
    crop: Size | None

    def corners(self, tile: Tile) -> list[tuple[int, int]]:
        width, height = self.crop or (tile.header.width, tile.header.height)
        return [((tile.header.height - height) // 2, (tile.header.width - width) // 2)]

    def source_hash(self, item: Window) -> str:
        return item.tile.read()[2]

    def build(self, item: Window) -> Built:
        if min(item.y, item.x) < 0:
            header = item.tile.header
            raise BadItemError("too-small", f"the tile is {header.width} x {header.height}, smaller than the crop")
        arrays, source_hash, notes = load(item.tile)
        for name, array in arrays.items():
            if self.crop:
                arrays[name] = array[item.y : item.y + self.crop[1], item.x : item.x + self.crop[0]]
            elif self.resize:
                method = Image.Resampling.NEAREST if name == "mask" else Image.Resampling.BICUBIC
                arrays[name] = np.dstack([_resized(band, self.resize, method) for band in np.moveaxis(array, 2, 0)])
        return Built(
            self.form.record(item.tile.name, item.y, item.x, arrays),
            source_hash,
            notes,
            measurements=measure_tile(arrays),
        )


def _resized(band: Array, size: Size, method: Image.Resampling) -> Array:
    """Band by band, since Pillow would take a fourth for alpha."""
    if band.dtype == np.uint8:
        return np.asarray(Image.fromarray(band).resize(size, method))
    values = np.asarray(Image.fromarray(band.astype(np.float32)).resize(size, method))
    if band.dtype.kind != "f":
        values = np.clip(np.rint(values), np.iinfo(band.dtype).min, np.iinfo(band.dtype).max)
    return values.astype(band.dtype)
