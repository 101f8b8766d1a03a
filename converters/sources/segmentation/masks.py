"""Reading a mask as the values that its file holds. What they mean is decided elsewhere."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from dataprep.converters.sources.segmentation.rasters import decode_tile, only_page, png_nodata, tiff_pixels
from dataprep.converters.sources.segmentation.streaming import row_blocks
from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg, tiffs
from dataprep.core.imaging.decoding import decode_strictly, unusual_samples
from dataprep.core.imaging.depths import PNG_MAGIC
from dataprep.core.imaging.geotiff import held_as, read_nodata
from dataprep.core.imaging.pixels import TIFF_MAGIC, opened_image
from dataprep.core.imaging.samples import samples_to_rgb
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable


class RawMask(NamedTuple):
    """`values` is H, W, and indexes into `palette` if there is one. Those of a `bilevel` file are 0 and 1.

    Where the channels differ, it is H, W, C.
    """

    values: Array
    nodata: float | None = None
    bilevel: bool = False
    palette: Array | None = None
    zero_is_white: bool = False
    notes: tuple[Note, ...] = ()


def read_mask(data: bytes, nodata: float | None, is_binary: bool) -> RawMask:
    """A TIFF's stored values count, whatever colours it shows them in, as for GDAL. `nodata` is a sidecar's.

    Of a mask that `is_binary`, a gray palette's levels count, and not its indexes.
    """
    mask = _tiff_mask(data) if data.startswith(TIFF_MAGIC) else _other_mask(data, is_binary)
    return _merged(mask, nodata, is_binary)


def streamed_mask(blob: Blob, nodata: float | None, is_binary: bool) -> Iterator[RawMask]:
    with blob.open() as file, only_page(file, streams=True) as page:
        facts = read_nodata(page), page.bitspersample == 1, tiffs.palette_of(page)
        for block in row_blocks(page):
            yield _merged(RawMask(block, *facts), nodata, is_binary)


def value_text(value: float) -> str:
    """Values are kept as text, in which NaN equals itself."""
    return str(int(value)) if abs(value) < 2**53 and value == int(value) else repr(value).replace("e+", "e")


@contextmanager
def naming(blob: Blob) -> Iterator[None]:
    """A mask's faults are reported under its tile, so they must say that the mask is meant."""
    try:
        yield
    except BadItemError as error:
        raise BadItemError(error.reason, f"its mask {storable(blob.name)}: {error.detail}") from None


def _merged(mask: RawMask, nodata: float | None, is_binary: bool) -> RawMask:
    values = mask.values
    if nodata is not None:
        mask = mask._replace(nodata=held_as(nodata, values.dtype))
    if values.shape[2] == 1:
        return mask._replace(values=values[..., 0])
    least_alpha = 1 if is_binary or values.dtype != np.uint8 else 255
    if values.shape[2] in (2, 4) and values[..., -1].min() == values[..., -1].max() >= least_alpha:
        values = values[..., :-1]  # Opaque alpha.
    if not _is_gray(values) or (values.shape[2] in (2, 4) and not is_binary):
        return mask._replace(values=values)
    notes = (Note("mask-channels-merged", "the mask's channels were equal"),) if is_binary else ()
    return mask._replace(values=values[..., 0], notes=notes)


def _tiff_mask(data: bytes) -> RawMask:
    with only_page(io.BytesIO(data)) as page:
        if (model := tiffs.foreign_model(page)) not in (None, "MinIsWhite"):
            return RawMask(tiff_pixels(page, data)[0])
        values, palette = tiffs.stored_values(page, data), tiffs.palette_of(page)
        return RawMask(values, read_nodata(page), page.bitspersample == 1, palette, model is not None)


def _other_mask(data: bytes, is_binary: bool) -> RawMask:
    is_png = data.startswith(PNG_MAGIC)
    nodata = png_nodata(data) if is_png else None
    if samples := unusual_samples(data):  # Scaled to 8 bits, a 1 would become 0.
        return RawMask(samples.values if samples.mode in ("L", "RGB") else samples_to_rgb(samples)[0], nodata)
    if not jpeg.is_jpeg(data):
        with opened_image(data) as image:
            if image.mode == "1" or image.mode.startswith("I"):
                values = np.atleast_3d(np.asarray(image))
                return RawMask((values != 0).view(np.uint8), bilevel=True) if image.mode == "1" else RawMask(values)
            if image.mode == "P" and (is_png or not is_binary):
                indexes, palette = np.asarray(image), np.reshape(image.getpalette() or [0, 0, 0], (-1, 3))
                if not is_binary:
                    return RawMask(indexes[..., None], palette=palette)
                used = np.flatnonzero(np.bincount(indexes.ravel()))
                # In a coloured palette the indexes are the classes, even where this mask lacks the coloured one.
                if not _is_gray(palette[:2] if used[-1] <= 1 else palette[used]):
                    return RawMask(indexes[..., None], palette=palette)
    return RawMask((decode_tile if is_png else decode_strictly)(data)[0], nodata)


def _is_gray(values: Array) -> bool:
    return all((values[..., band] == values[..., 0]).all() for band in range(1, values.shape[-1]))
