"""Plain records, which a user's function made. Only their schema is known, and that some values are images."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.hashing import digest
from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.model.schema import Record
from dataprep.kinds.cards import Card, Names, Picture, listing_card
from dataprep.kinds.kind import Check, Context, Kind, Problems
from dataprep.kinds.painting import shrunk
from dataprep.kinds.photos import require_whole_image

__all__ = ["KIND"]

_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")
_MOST_PICTURES = 6
_SMALLEST_PICTURE = 8


def _images(record: Record) -> Iterator[tuple[str, bytes]]:
    for key, value in record.items():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, bytes) and each.startswith(_IMAGE_STARTS):
                yield key, each


def _image_problems(record: Record, context: Context) -> Problems:
    for key, data in _images(record):
        try:
            require_whole_image(data)
        except BadItemError as error:
            yield f"its {key} starts as an image does, but {error}"


def _picture_hash(record: Record) -> bytes | None:
    hashes = [digest(data) for _, data in _images(record)]
    return digest(b"".join(hashes)) if hashes else None


def _draw(record: Record, names: Names) -> Card:
    """Encoded images are drawn, and so are arrays that could be RGB pictures."""
    pictures = []
    for _, data in list(_images(record))[:_MOST_PICTURES]:
        with suppress(BadItemError):  # The card still lists the value, and verify --deep names the fault.
            pictures.append(decode_strictly(data)[0])
    for value in record.values():
        is_rgb = isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.shape[2:] == (3,)
        if is_rgb and min(value.shape[:2]) >= _SMALLEST_PICTURE:
            pictures.append(value)
    return listing_card(record, names)._replace(pictures=[Picture(shrunk(each)) for each in pictures[:_MOST_PICTURES]])


KIND = Kind(
    "records",
    checks=(Check("every JPEG and PNG value decodes", _image_problems, lambda record, _: any(_images(record))),),
    draw=_draw,
    fits=lambda _: True,
    picture_hash=_picture_hash,
)
