"""Whether masks were drawn on photos as their rotation tags show them. One answer holds for the whole dataset."""

from collections.abc import Callable, Iterable

import msgspec

from dataprep.converters.sources.segmentation.class_maps import Contents
from dataprep.converters.sources.segmentation.tiles import Probed
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import Note
from dataprep.core.raw.accounting import assume
from dataprep.core.text import abridged, counted

Photo = Probed[Contents]


def decide_turning(photos: Iterable[Photo], exif: str) -> Callable[[Photo], Photo | Note]:
    """A mask's size shows it only for a photo that lies on its side, and is not square."""
    tagged = [photo for photo in photos if _is_tagged(photo)]
    upright, stored, open_cases = (
        [each.tile.name for each in tagged if _shown(each) is it] for it in (True, False, None)
    )
    if exif == "auto" and open_cases:
        if upright and stored:
            raise DataError(
                f"The masks of {abridged(upright, 3)} fit their photos as EXIF rotates them, and those of "
                f"{abridged(stored, 3)} as they are stored. So it is unclear for {abridged(open_cases, 3)}.",
                remedy="Give --exif ignore to rotate only where a mask's size requires it, or save the photos upright.",
            )
        reason = f", going by the sizes of {counted(len(upright or stored), 'masks')}" if upright or stored else ""
        assume("exif", f"Photos' rotation tags are {'applied' if upright else 'ignored'}{reason}", "--exif", open_cases)
    turns = exif == "apply" or (exif == "auto" and bool(upright))

    def turned(photo: Photo) -> Photo | Note:
        shown, header = _shown(photo), photo.tile.header
        if shown and not _is_tagged(photo):
            return Note("size-mismatch", "its mask has the size of the turned image, and a rotation tag of its own")
        if not _is_tagged(photo) or not (shown or turns) or (shown is False and exif == "auto"):
            return photo._replace(is_settled=_is_tagged(photo))
        if shown is False:
            return Note("size-mismatch", "its mask has the size of the image as it is stored; leave out --exif apply")
        if header.orientation >= 5:
            header = header._replace(height=header.width, width=header.height)
        tile = msgspec.structs.replace(photo.tile, header=header._replace(streams=False), turn=header.orientation)
        return photo._replace(tile=tile, place={}, is_settled=True)

    return turned


def _is_tagged(photo: Photo) -> bool:
    """A mask with a tag of its own is stored as its photo is."""
    return photo.tile.header.orientation > 1 and (photo.mask_header is None or photo.mask_header.orientation == 1)


def _shown(photo: Photo) -> bool | None:
    """Whether the mask's size is that of the turned photo. None where both are the same."""
    header = photo.tile.header
    if photo.mask_header is None or header.orientation < 5 or header.height == header.width:
        return None
    return photo.mask_header[:2] != header[:2]
