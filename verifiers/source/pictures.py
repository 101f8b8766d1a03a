"""A stored image against its source file, by Pillow alone."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps

from dataprep.core.imaging.pixels import Pixels, opened_image
from dataprep.core.model.ledger import LedgerEntry
from dataprep.verifiers.source.audit import reasons

_REENCODED = {"cmyk", "rare-jpeg", "grayscale", "not-jpeg", "exif-applied", "exif-neutralised", "shrunk"}
_THUMBNAIL = 16
_TOLERANCE = 12  # Mean difference of thumbnails, from 0 to 255. Another picture is 40 or more away.


def picture_problems(stored: bytes | Pixels, source: bytes, entry: LedgerEntry) -> Iterator[str]:
    """Bytes must be the source's unless the ledger names a repair. Pixels are the central square."""
    if isinstance(stored, bytes):
        if stored == source:
            return
        if not _REENCODED & reasons(entry).keys():
            yield "the stored image is not the file's bytes, and the ledger names no repair"
            return
        picture = _decoded(stored, turn=False)
    else:
        picture = Image.fromarray(stored)
    original = _decoded(source, "exif-applied" in reasons(entry))
    if not isinstance(stored, bytes):
        original = ImageOps.fit(original, picture.size, Image.Resampling.BILINEAR)
    elif picture.size != original.size and "shrunk" not in reasons(entry):
        yield f"the stored image is {picture.size}, and the file's {original.size}"
    if not look_alike(picture, original):
        yield "the stored image does not look like the file"


def look_alike(first: Image.Image, second: Image.Image) -> bool:
    size = (max(1, min(_THUMBNAIL, first.width // 8)), max(1, min(_THUMBNAIL, first.height // 8)))
    one, other = (np.asarray(each.resize(size, Image.Resampling.BOX), np.float64) for each in (first, second))
    return bool(np.abs(one - other).mean() <= _TOLERANCE)


def _decoded(data: bytes, turn: bool) -> Image.Image:
    with opened_image(data) as image:
        # Pillow turns a TIFF while loading it, whether or not that is wanted.
        back = image.getexif().get(0x0112, 1) if image.format == "TIFF" and not turn else 1
        picture = ImageOps.exif_transpose(image) if turn else image
        if picture.mode.startswith("I"):
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        picture = picture.convert("RGB")
    picture.getexif()[0x0112] = {6: 8, 8: 6}.get(back, back)
    return ImageOps.exif_transpose(picture)
