"""A large TIFF as blocks of whole rows, so that memory does not grow with its height."""

from collections.abc import Iterator

import numpy as np
from tifffile import TiffPage

from dataprep.core.imaging import tiffs
from dataprep.core.model.arrays import Array

WHOLE_BYTES = 192 << 20  # A smaller raster is decoded in one piece.
BLOCK_BYTES = 16 << 20
_MOST_BAND_BYTES = 384 << 20  # Of one strip, or one row of the file's own tiles.
_FAX = (2, 3, 4)


def can_stream(page: TiffPage) -> bool:
    if page.dtype is None or page.nbytes <= WHOLE_BYTES or page.imagedepth != 1 or page.compression in _FAX:
        return False
    band_bytes = page.nbytes // page.imagelength * _band_height(page)
    return tiffs.foreign_model(page) is None and band_bytes <= _MOST_BAND_BYTES


def row_blocks(page: TiffPage) -> Iterator[Array]:
    """Rows, W, C, from the top down, with the values of `tiffs.stored_values`."""
    tiffs.require_within(page, page.parent.filehandle.size)
    planes, _, height, width, samples = page.shaped
    dtype = np.dtype(np.uint8 if page.dtype == np.bool_ else page.dtype).newbyteorder("=")
    band = _band_height(page)
    step = band * max(1, BLOCK_BYTES // (page.nbytes // height * band))
    for top in range(0, height, step):
        block = np.empty((min(step, height - top), width, planes, samples), dtype)
        for plane in range(planes):
            (_read_rows if page.is_final else _decode_rows)(page, plane, top, block[:, :, plane])
        yield block.reshape(len(block), width, -1)


def _band_height(page: TiffPage) -> int:
    """The fewest rows that can be read by themselves."""
    return 1 if page.is_final else page.tilelength if page.is_tiled else min(page.rowsperstrip, page.imagelength)


def _read_rows(page: TiffPage, plane: int, top: int, into: Array) -> None:
    file = page.parent.filehandle
    file.seek(page.dataoffsets[0] + (plane * page.imagelength + top) * into[0].nbytes)
    into[:] = np.frombuffer(file.read(into.nbytes), into.dtype.newbyteorder(page.parent.byteorder)).reshape(into.shape)


def _decode_rows(page: TiffPage, plane: int, top: int, into: Array) -> None:
    """Segments are numbered by plane, then by row, then by column. Those that a sparse file lacks are nodata."""
    file, band, side = page.parent.filehandle, _band_height(page), page.tilewidth or page.imagewidth
    down, across = -(-page.imagelength // band), -(-page.imagewidth // side)
    for y in range(0, len(into), band):
        for column in range(across):
            index = (plane * down + (top + y) // band) * across + column
            window = into[y : y + band, column * side : (column + 1) * side]
            if not (page.dataoffsets[index] and page.databytecounts[index]):
                window[:] = page.nodata
                continue
            file.seek(page.dataoffsets[index])
            data = file.read(page.databytecounts[index])
            values = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
            assert values is not None
            window[:] = values[0, : window.shape[0], : window.shape[1]]
