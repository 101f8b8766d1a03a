"""What a TIFF holds besides its first page, which alone is ever decoded."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tifffile import FILETYPE, TiffPage

from dataprep.core.errors import BadItemError, StorageError
from dataprep.core.imaging.tiffs import first_page

_MOST_PAGES = 64  # More than the overviews and masks of any picture.


def has_more_pictures(first: TiffPage) -> bool:
    """Overviews, thumbnails and masks are none. Raises BadItemError if the first page is one of those itself."""
    others = [page for page in _other_pages(first) if not page.subfiletype & FILETYPE.MASK]
    if main := next((page for page in others if _is_overview(first, page)), None):
        sizes = f"{first.imagewidth} x {first.imagelength}, before one of {main.imagewidth} x {main.imagelength}"
        raise BadItemError("several-pages", f"its first page is a thumbnail of {sizes}; save the picture by itself")
    return _is_whole_stack(first) or not all(_is_overview(page, first) for page in others)


def loses_pages(data: bytes) -> bool:
    """For a photo. Raises BadItemError where its first page is known to be no picture by itself."""
    with first_page(io.BytesIO(data)) as first:
        if not has_more_pictures(first):
            return False
        if (channels := _channel_pages(first)) > 1:
            raise BadItemError("several-pages", f"each of its {channels} channels is a page; save it as RGB or gray")
        return True


def _other_pages(first: TiffPage) -> Iterator[TiffPage]:
    """Those that follow it, and those below it, where cameras put the picture."""
    for is_below in (False, True):
        try:
            pages = (first.pages or ()) if is_below else islice(first.parent.pages, 1, None)
            yield from (page.aspage() for page in islice(pages, _MOST_PAGES))
        except (StorageError, MemoryError):
            raise
        except Exception:  # Some writers leave a stray pointer after the last page.
            continue


def _is_overview(page: TiffPage, of: TiffPage) -> bool:
    """Not every writer marks them, so a page of at most half the size counts too."""
    sides = ((page.imagewidth, of.imagewidth), (page.imagelength, of.imagelength))
    is_smaller = page.imagewidth * page.imagelength < of.imagewidth * of.imagelength
    return is_smaller and (page.is_reduced or all(own <= -(-other // 2) for own, other in sides))


def _is_whole_stack(first: TiffPage) -> bool:
    """ImageJ and tifffile may describe only a stack's first plane, and put the others behind it."""
    images = (first.parent.imagej_metadata or {}).get("images", 1)
    return (isinstance(images, int) and images > first.samplesperpixel) or '"truncated": true' in first.description


def _channel_pages(first: TiffPage) -> int:
    """As the metadata of ImageJ, OME and the like declares."""
    with suppress(LookupError, ValueError, RuntimeError):
        series = first.parent.series[0]
        if first.samplesperpixel == 1:
            return int(series.shape[series.axes.index("C")])
    return 1
