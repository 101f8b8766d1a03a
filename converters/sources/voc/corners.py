"""What the numbers of a `bndbox` count. Tools disagree by a pixel, so it is decided once, from all files."""

from collections.abc import Mapping
from typing import Literal, cast

from dataprep.converters.sources.voc.document import CORNERS, Document, VocObject
from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import assume, warn
from dataprep.core.text import abridged

Convention = Literal["pixels-from-1", "edges-from-0", "edges-from-1"]

# What to take from the minima and from the maxima, to get edges that count from 0.
SHIFTS: dict[Convention, tuple[int, int]] = {"pixels-from-1": (1, 0), "edges-from-0": (0, 0), "edges-from-1": (1, 1)}

_FLAG = "--corners"


def settle_convention(documents: Mapping[str, Document], earlier: Convention | None) -> Convention:
    """A few appended files show less than the first ones did, so the `earlier` decision stands."""
    official, at_zero, at_size, past_size = [], [], [], []
    for name, document in documents.items():
        if document.is_official:
            official.append(name)
        elif document.objects:
            packed = b"".join([cast(VocObject, each).corners for each in document.objects])
            lefts, tops, rights, bottoms = zip(*CORNERS.iter_unpack(packed), strict=True)
            width, height = document.size
            if min(lefts + tops) < 1 and any(0 <= least < 1 for least in lefts + tops):
                at_zero.append(name)
            if width in rights or height in bottoms:
                at_size.append(name)
            if width and (width + 1 in rights or height + 1 in bottoms):
                past_size.append(name)
    if earlier:
        if against := official if earlier == "edges-from-0" else at_zero:
            warn(
                f"{abridged(against, 2)} seem to count pixels otherwise than the output, whose corners are {earlier}. "
                f"Their boxes may be off by a pixel. To change that, convert anew with --overwrite and {_FLAG}."
            )
        return earlier
    if official and at_zero:
        raise DataError(
            f"The files count pixels in two ways. {abridged(official, 2)} name the official VOC, which counts from 1, "
            f"and {abridged(at_zero, 2)} have a box that starts at 0.",
            remedy=f"Choose {_FLAG} pixels-from-1 or edges-from-0. They differ by a pixel at the left and the top.",
        )
    if at_zero:
        assume("corners", "Corners are edges-from-0, since a box starts at 0 in", _FLAG, at_zero)
        return "edges-from-0"
    if len(past_size) > len(at_size) + len(official):
        assume("corners", "Corners are edges-from-1, since a box ends one past the image's size in", _FLAG, past_size)
        return "edges-from-1"
    if any(document.objects and not document.is_official for document in documents.values()):
        assume("corners", "Corners are pixels-from-1, as in the official VOC, since no box starts at 0", _FLAG)
    return "pixels-from-1"
