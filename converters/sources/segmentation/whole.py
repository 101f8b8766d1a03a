"""Whole tiles, as they are, resized, or cut to their centre."""

from contextlib import suppress
from dataclasses import dataclass

import imagecodecs
import numpy as np
from PIL import Image

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.segmentation.loading import Reading, blocks_of, measure_block, nodata_notes, read_files
from dataprep.converters.sources.segmentation.tiles import Tile
from dataprep.converters.sources.segmentation.windows import Corner, Window
from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.depths import PNG_MAGIC
from dataprep.core.imaging.images import ImagePolicy, prepare_image
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.kinds.segmentation_judge import observe_tile
from dataprep.kinds.segmentation_records import RecordForm

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class WholeTileBuilder:
    form: RecordForm
    resize: Size | None
    crop: Size | None
    reading: Reading

    def corners(self, tile: Tile) -> list[Corner]:
        width, height = self.crop or (tile.header.width, tile.header.height)
        return [((tile.header.height - height) // 2, (tile.header.width - width) // 2)]

    def source_hash(self, item: Window) -> str:
        return read_files(item.tile).hash

    def build(self, item: Window) -> Built:
        if min(item.y, item.x) < 0:
            header = item.tile.header
            raise BadItemError("too-small", f"the tile is {header.width} x {header.height}, smaller than the crop")
        files, notes, encoded = read_files(item.tile), list[Note](), None
        blocks = blocks_of(item.tile, files, self.reading, notes)
        if self.form.keeps_files and files.image and (pixels := _plain_png(item.tile, files.image)) is not None:
            blocks["image"], encoded = iter([pixels]), files.image
        arrays = {name: whole for name, each in blocks.items() for [whole] in [list(each)]}
        if self.form.keeps_files and files.image and jpeg.is_jpeg(files.image):
            policy = ImagePolicy(decode=False, apply_exif=item.tile.turn > 1, bits=self.reading.bits)
            encoded, _, _, repairs, *_ = prepare_image(files.image, policy)
            notes += [note for note in repairs if note not in notes]
        for name, array in arrays.items():
            if self.crop:
                arrays[name] = array[item.y : item.y + self.crop[1], item.x : item.x + self.crop[0]]
            elif self.resize and name == "mask":
                arrays[name] = _resized(array[..., 0], self.resize, Image.Resampling.NEAREST)[..., None]
            elif self.resize:
                bands = np.moveaxis(array, 2, 0)
                arrays[name] = np.dstack([_resized_band(band, self.resize, item.tile.header.nodata) for band in bands])
        measurements = {name: measure_block(item.tile, name, array, self.reading) for name, array in arrays.items()}
        return Built(
            self.form.record(item.tile.name, item.y, item.x, arrays, encoded),
            files.hash,
            notes + nodata_notes(item.tile, measurements),
            measurements=measurements,
            observed=observe_tile(item.tile.name, measurements),
        )


def _plain_png(tile: Tile, data: bytes) -> Array | None:
    """The pixels of a PNG that can be stored as it is, because libpng gives them with no repair and no turn."""
    if data.startswith(PNG_MAGIC) and tile.header.orientation == 1 and data[24] >= 8 and data[25] != 3:
        with suppress(RuntimeError, ValueError):
            pixels = np.atleast_3d(imagecodecs.png_decode(data))
            return pixels if pixels.shape == tile.header[:3] and not tile.header.to_rgb else None
    return None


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
