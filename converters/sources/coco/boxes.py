"""A box in any of its spellings, and from the rest of its object where it has none."""

import math

import msgspec

from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.coco.values import is_absent, meaning, numbers

Box = tuple[float, float, float, float]  # Left, top, width and height, or two corners.

_PLAIN_BOX = msgspec.json.Decoder(Box)


def given_box(annotation: Annotation) -> Box | None:
    """As left, top, width and height. None is a placeholder. Raises ValueError for what is no box."""
    try:
        x, y, width, height = _PLAIN_BOX.decode(annotation.bbox)
    except msgspec.ValidationError:
        if is_absent(bbox := msgspec.json.decode(annotation.bbox)):  # Infinity was read as null.
            return None
        if (values := numbers(bbox)) is None or len(values) != 4:
            raise ValueError(f"bbox {bbox!r:.80} is not four numbers") from None
        x, y, width, height = values
    if annotation.bbox_mode is None or meaning(annotation.bbox_mode) == 1:  # Detectron2's way to say how it is written.
        return x, y, width, height
    if meaning(annotation.bbox_mode) != 0:
        raise ValueError(f"bbox_mode {annotation.bbox_mode!r} is neither 0 (corners) nor 1 (corner and size)")
    return x, y, width - x, height - y


def around_turned(box: Box, degrees: float) -> Box:
    """The upright box around one that is turned about its centre."""
    x, y, width, height = box
    cos, sin = (abs(round(each(math.radians(degrees)), 12)) for each in (math.cos, math.sin))
    wide, high = width * cos + height * sin, width * sin + height * cos
    return x + (width - wide) / 2, y + (height - high) / 2, wide, high


def around_keypoints(keypoints: list[float]) -> Box | None:
    labelled = [keypoints[at : at + 2] for at in range(0, len(keypoints), 3) if keypoints[at + 2]]
    if not labelled:
        return None
    xs, ys = zip(*labelled, strict=True)
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)


def clipped(box: Box, width: int, height: int) -> Box | None:
    """As two corners, or None if nothing of it lies in the image."""
    x, y, w, h = box
    corners = (max(0.0, x), max(0.0, y), min(x + w, width), min(y + h, height))
    return corners if corners[2] > corners[0] and corners[3] > corners[1] else None
