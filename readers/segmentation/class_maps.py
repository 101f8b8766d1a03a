"""A tile's class ids as a file."""

import io
import os
from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np

from dataprep.core.errors import DataError
from dataprep.core.imaging.geotiff import Georeference, georeference_tags, nodata_tag
from dataprep.core.imaging.png_chunks import png_chunk
from dataprep.core.model.arrays import Array
from dataprep.core.model.manifest import is_safe_path
from dataprep.core.storage.files import write_atomically, writing_to
from dataprep.core.storage.paths import AnyPath, StrPath, as_path, read_range
from dataprep.readers.replacing import MARK
from dataprep.readers.segmentation.windows import Size

FORMATS = ("tif", "png")
BLOCK = 256  # The side of a TIFF's blocks.

_CLASSIC_TIFF_BYTES = 2**32 - 2**25
_MARK_WITHIN = 1024
_PNG_HEADER_BYTES = 33


def path_for(folder: StrPath, tile: str, format: str) -> AnyPath:
    if not is_safe_path(tile if os.name == "nt" else tile.replace(":", "_")):  # Only there does a colon name a drive.
        raise DataError(f"The tile name {tile!r} cannot be a file name.", remedy="Use stitch_tiles.")
    return as_path(folder) / f"{tile}.{format}"


def is_prediction(path: AnyPath) -> bool:
    return MARK.encode() in read_range(path, 0, _MARK_WITHIN)


def joined(strips: Iterator[Array], size: Size, dtype: str) -> Array:
    ids, top = np.empty(size, dtype), 0
    for strip in strips:
        ids[top : top + len(strip)] = strip
        top += len(strip)
    return ids


def write_png(path: AnyPath, ids: Array) -> None:
    """Gray, since a palette's indexes do not survive every decoder."""
    png = bytes(imagecodecs.png_encode(ids, filter=imagecodecs.PNG.FILTER.NONE))
    chunk = png_chunk(f"tEXtComment\0{MARK}".encode())
    _store(path, png[:_PNG_HEADER_BYTES] + chunk + png[_PNG_HEADER_BYTES:])


def write_tiff(path: AnyPath, ids: Array, georeference: Georeference) -> None:
    _write_tiff(path, ids, extratags=georeference_tags(georeference))


def write_tiled_tiff(
    path: AnyPath, strips: Iterator[Array], size: Size, dtype: str, georeference: Georeference, nodata: int
) -> None:
    """It holds only a row of blocks uncompressed."""
    _write_tiff(
        path,
        _blocks(strips),
        description=MARK,
        shape=size,
        dtype=dtype,
        tile=(BLOCK, BLOCK),
        bigtiff=size[0] * size[1] * np.dtype(dtype).itemsize > _CLASSIC_TIFF_BYTES,
        maxworkers=1,  # With more, it gathers hundreds of megabytes of blocks first.
        extratags=[*georeference_tags(georeference), nodata_tag(nodata)],
    )


def _write_tiff(path: AnyPath, data: Array | Iterator[Array], **options: Any) -> None:
    # Only this function needs tifffile, which would add a third to the time that `open_split` takes to import.
    import tifffile

    buffer = io.BytesIO()
    tifffile.imwrite(buffer, data, photometric="minisblack", compression="zlib", metadata=None, **options)
    _store(path, buffer.getvalue())


def _store(path: AnyPath, data: bytes) -> None:
    with writing_to(path.parent):
        write_atomically(path, data)


def _blocks(strips: Iterator[Array]) -> Iterator[Array]:
    """Row by row. No strip is higher than a block."""
    rows: list[Array] = []
    for strip in strips:
        rows.append(strip)
        if sum(map(len, rows)) >= BLOCK:
            full, rest = np.split(np.concatenate(rows), [BLOCK])
            yield from _side_by_side(full)
            rows = [rest] if len(rest) else []
    if rows:
        yield from _side_by_side(np.concatenate(rows))


def _side_by_side(strip: Array) -> list[Array]:
    return np.split(strip, range(BLOCK, strip.shape[1], BLOCK), axis=1)
