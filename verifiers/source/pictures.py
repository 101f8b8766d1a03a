"""A stored image against what its source file shows."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps

from dataprep.core.imaging.pixels import Pixels
from dataprep.core.model.ledger import LedgerEntry
from dataprep.verifiers.source.audit import reasons
from dataprep.verifiers.source.decoders import decode, shown

_REENCODED = {"cmyk", "rare-jpeg", "grayscale", "not-jpeg", "exif-applied", "exif-neutralised", "shrunk"}
_THUMBNAIL = 16
_TOLERANCE = 12  # Mean difference of thumbnails, from 0 to 255. Another picture is 40 or more away.
_BLOCK, _BLOCK_TOLERANCE = 8, 32  # At full size no block's mean may be far off. Decoders spread chroma differently.


def picture_problems(stored: bytes | Pixels, source: bytes, entry: LedgerEntry, bits: int | None) -> Iterator[str]:
    """Bytes must be the source's unless the ledger names a repair. Pixels are the central square.

    `bits` is the conversion's option.
    """
    admitted = reasons(entry)
    if isinstance(stored, bytes):
        if stored == source:
            return
        if not _REENCODED & admitted.keys():
            yield "the stored image is not the file's bytes, and the ledger names no repair"
            return
    picture = Image.fromarray(shown(decode(stored)) if isinstance(stored, bytes) else stored)
    original = Image.fromarray(shown(decoded := decode(source), bits))
    if "exif-applied" in admitted:
        original.getexif()[0x0112] = decoded.orientation
        original = ImageOps.exif_transpose(original)
    is_full_size = isinstance(stored, bytes) and "shrunk" not in admitted
    if not isinstance(stored, bytes):
        original = ImageOps.fit(original, picture.size, Image.Resampling.BILINEAR)
    if is_full_size and picture.size != original.size:
        yield f"the stored image is {picture.size}, and the file's {original.size}"
    elif _differences(picture, original, _THUMBNAIL).mean() > _TOLERANCE or (
        is_full_size and _differences(picture, original, max(picture.size)).max() > _BLOCK_TOLERANCE
    ):
        yield "the stored image does not look like the file"


def _differences(first: Image.Image, second: Image.Image, most_cells: int) -> Pixels:
    width, height = (max(1, min(most_cells, side // _BLOCK)) for side in first.size)
    one, other = (np.asarray(each.resize((width, height), Image.Resampling.BOX), np.int16) for each in (first, second))
    differences: Pixels = np.abs(one - other).astype(np.uint8)
    return differences
