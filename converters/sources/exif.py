"""Deciding once, for a whole dataset, whether its labels were made on photos turned by their EXIF tags.

A tag that swaps a photo's sides shows it, since the labels declare one size or the other. A tag that turns it upside
down or mirrors it shows nothing, and neither does a square photo. Those follow the others.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from dataprep.converters.pipeline.source import Request
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.execution.crashes import guarded
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.decoding import outline
from dataprep.core.imaging.images import Size
from dataprep.core.raw.accounting import assume
from dataprep.core.raw.blobs import Blob
from dataprep.core.storage.paths import AnyPath, for_each
from dataprep.core.text import abridged, storable

_HEAD_BYTES = 16 << 10
_FILES_PER_TASK = 256


class _Tagged(NamedTuple):
    """`size` is that of the pixels as they are stored."""

    position: int
    orientation: int
    size: Size


def labels_are_upright(request: Request, images: Sequence[Blob], declared: Callable[[int], Size | None]) -> bool:
    """Whether photos must be turned whose own size does not ask for it. `declared` takes a position in `images`."""
    upright, stored, silent = list[str](), list[str](), list[str]()
    for position, orientation, size in tagged_images(request, images):
        sides = declared(position) if orientation >= 5 and size[0] != size[1] else None
        evidence = upright if sides == size[::-1] else stored if sides == size else silent
        evidence.append(storable(images[position].name))
    if silent and upright and stored:
        raise DataError(
            f"It is unclear whether the labels of {abridged(silent, 3)} were made on the photo rotated by its EXIF "
            f"tag. The declared sizes say so for {abridged(upright, 3)}, and not for {abridged(stored, 3)}.",
            remedy="Give --exif apply to rotate them, or --exif ignore to leave them.",
        )
    if silent and upright:
        statement = f"The labels were made on turned photos, as the size of {upright[0]} shows, so these are turned too"
        assume("exif", statement, "--exif", silent)
    elif silent and not stored:
        assume("exif", "The labels were made with the EXIF rotation ignored, so these are not turned", "--exif", silent)
    return bool(silent and upright)


def tagged_images(request: Request, images: Sequence[Blob]) -> list[_Tagged]:
    """Those whose tag asks for a turn."""
    starts = range(0, len(images), _FILES_PER_TASK)
    tasks = [partial(_tagged, request.raw, start, images[start : start + _FILES_PER_TASK]) for start in starts]
    return [each for part in request.in_parallel(tasks, "Reading tags") for each in part]


def _tagged(raw: AnyPath, start: int, images: Sequence[Blob]) -> list[_Tagged]:
    tags = for_each(raw, _tag_or_none, images)
    return [_Tagged(position, *tag) for position, tag in enumerate(tags, start) if tag and tag[0] > 1]


def _tag_or_none(image: Blob) -> tuple[int, Size] | None:
    try:
        return guarded(partial(_tag, image))
    except BadItemError:  # Converting it will say what is wrong.
        return None


def _tag(image: Blob) -> tuple[int, Size] | None:
    if jpeg.is_jpeg(head := image.head(_HEAD_BYTES)):
        header = jpeg.read_header(head) or jpeg.read_header(image.read())
        return (header.exif_tags[0].value, (header.width, header.height)) if header and header.exif_tags else None
    size, orientation, *_ = outline(image.read())
    return orientation, size
