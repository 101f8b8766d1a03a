"""Opening a TIFF so that nothing missing passes for zeros or for a shorter stack."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import tifffile

from dataprep.converters.sources.volumes.arrays import reading
from dataprep.core.errors import BadItemError
from dataprep.core.imaging.tiffs import require_convertible
from dataprep.core.storage.paths import AnyPath


@contextmanager
def open_tiff(path: AnyPath) -> Iterator[tifffile.TiffFile]:
    """OME's metadata may name other files, which stay shut."""
    with path.open("rb") as file, tifffile.TiffFile(file, _multifile=False) as tiff:
        yield tiff


def require_all_pages(tiff: tifffile.TiffFile) -> None:
    """tifffile only logs that pages are missing, and goes on with the others."""
    handle = tiff.filehandle
    handle.seek(tiff.pages.next_page_offset or 0)
    is_last = handle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)
    planes = sum(math.prod(each.shape) // each.keyframe.size for each in tiff.series)
    declared = (tiff.imagej_metadata or {}).get("images", 0)
    # A slice that ImageJ cut from a stack does not count its stack's images.
    if not is_last or (isinstance(declared, int) and planes * tiff.pages.first.samplesperpixel < declared):
        raise EOFError("it ends before its pages do")


def decoded(page: Any) -> Any:
    require_convertible(page.keyframe)
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
        raise EOFError("it ends before its values do")  # tifffile would fill the rest with zeros.
    return page.asarray(maxworkers=1)


def is_one_picture(path: AnyPath) -> bool:
    """A damaged file is none, and is reported when it is listed."""
    with suppress(BadItemError), reading("", path), open_tiff(path) as tiff:
        return len(tiff.series) == 1 and (len(tiff.series[0].shape) == 2 or tiff.series[0].axes == "YXS")
    return False
