"""What one image shows of wrong boxes, masks and keypoints, as counts that `detection_judge` gets the sums of.

`observe` sees every detection record. A Source that clips boxes or draws masks knows what no record holds, and passes
it through `observe_given_boxes` and `observe_masks` into `Built.observed`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

from dataprep.core.model.schema import Record
from dataprep.core.text import text_of
from dataprep.kinds.keys import CORNERS

OBJECTS, CROWDS, TINY, FRACTIONS = "objects", "crowds", "tiny", "fractions"
LARGE_IMAGES, PERCENT = "large images", "percent"
GIVEN, OUTSIDE, NO_CENTRE, NO_CORNERS = "given", "outside", "no centre", "no corners"
DRAWN, EMPTY, MASKED, ASTRAY = "drawn", "empty", "masked", "astray"
POINTS, POINTS_OUTSIDE, POINT_FRACTIONS = "points", "points outside", "point fractions"

_EDGE = 2  # Pixels. Many tools pass the edge by one.
_SLACK = 3  # Pixels. A polygon is not drawn to its very corners.
_FAR = 0.1  # Of the image's side. A hidden joint may be placed a little past the edge.
_HUNDRED = 100.5  # Per cent, with room for rounding.


def observe(record: Record) -> dict[str, int]:
    """A class's own count is of the images that have it."""
    labels, width, height = record["object/class/label"], record["width"], record["height"]
    if not len(labels):
        return {}
    name, wide, high = text_of(record["filename"]), 1 / width, 1 / height
    seen = {OBJECTS: len(labels), CROWDS: sum(record["object/is_crowd"])} | dict.fromkeys(map(str, labels), 1)
    boxes = zip(*(record[corner] for corner in CORNERS), strict=True)
    tiny = [(left, top) for left, top, right, bottom in boxes if right - left <= wide and bottom - top <= high]
    if tiny:
        fractions = sum(left <= wide and top <= high for left, top in tiny)
        seen |= {TINY: len(tiny)} | _blame(name, FRACTIONS, fractions, len(labels))
    elif 8 * min(width, 100) * min(height, 100) <= width * height:  # In a smaller image, chance puts boxes there.
        seen[LARGE_IMAGES] = 1
        if max(record["object/bbox/xmax"]) * width < _HUNDRED and max(record["object/bbox/ymax"]) * height < _HUNDRED:
            seen |= _blame(name, PERCENT, len(labels), len(labels))
    if any(visible := record.get("object/keypoint/visibility", ())):
        xs, ys = (list(compress(record[f"object/keypoint/{axis}"], visible)) for axis in "xy")
        seen |= _observe_points(name, xs, ys, wide, high)
    return seen


def _observe_points(name: str, xs: list[float], ys: list[float], wide: float, high: float) -> dict[str, int]:
    seen, left, top = {POINTS: len(xs)}, min(xs), min(ys)
    if min(left, top) < -_FAR or max(*xs, *ys) > 1 + _FAR:
        outside = sum(min(point) < -_FAR or max(point) > 1 + _FAR for point in zip(xs, ys, strict=True))
        seen |= {POINTS_OUTSIDE: outside} | _blame(name, POINTS_OUTSIDE, outside, len(xs))
    if left <= wide and top <= high:
        fractions = sum(abs(x) <= wide and abs(y) <= high for x, y in zip(xs, ys, strict=True))
        seen |= {POINT_FRACTIONS: fractions} | _blame(name, POINT_FRACTIONS, fractions, len(xs))
    return seen


def observe_given_boxes(name: str, boxes: Sequence[Sequence[float]], width: int, height: int) -> dict[str, int]:
    """`boxes` are left, top, width and height in pixels, before any is clipped or dropped.

    It also counts those that would not fit the image if they were read as a centre and a size, or as two corners.
    """
    outside = mostly_outside = no_centre = no_corners = 0
    right, bottom = width + _EDGE, height + _EDGE
    for x, y, w, h in boxes:
        if x < -_EDGE or y < -_EDGE or x + w > right or y + h > bottom:
            outside += 1
            mostly_outside += not (0 <= x + w / 2 <= width and 0 <= y + h / 2 <= height)
        no_centre += not (w / 2 - _EDGE <= x <= right - w / 2 and h / 2 - _EDGE <= y <= bottom - h / 2)
        no_corners += not (-_EDGE <= x < w <= right and -_EDGE <= y < h <= bottom)
    seen = {GIVEN: len(boxes), OUTSIDE: outside, NO_CENTRE: no_centre, NO_CORNERS: no_corners}
    return seen | _blame(name, OUTSIDE, mostly_outside, len(boxes))


def observe_masks(name: str, boxes: Iterable[Sequence[float]], extents: Iterable[Sequence[float]]) -> dict[str, int]:
    """Of the objects that were given a shape. `boxes` are two corners, and `extents` are the masks' left, top, width
    and height, all in pixels."""
    drawn = empty = masked = astray = 0
    for (left, top, right, bottom), (x, y, width, height) in zip(boxes, extents, strict=True):
        drawn += 1
        if x + width <= 1 and y + height <= 1:  # A polygon in fractions may cover the first pixel.
            empty += min(right - left, bottom - top) > _SLACK  # A sliver may well cover none.
        elif right > 2 or bottom > 2:  # A box in fractions has a warning of its own.
            masked += 1
            across, down = max(abs(left - x), abs(right - x - width)), max(abs(top - y), abs(bottom - y - height))
            astray += across > _SLACK + width / 4 or down > _SLACK + height / 4
    seen = {DRAWN: drawn, EMPTY: empty, MASKED: masked, ASTRAY: astray}
    return seen | _blame(name, EMPTY, empty, drawn) | _blame(name, ASTRAY, astray, masked)


def _blame(name: str, sign: str, wrong: int, total: int) -> dict[str, int]:
    """An image is named if nearly all of its labels have the sign. A wrong convention leaves a few right by chance."""
    return {f"{sign}\n{name}": wrong} if wrong and 4 * wrong >= 3 * total else {}


def blamed(seen: Counter[str], sign: str) -> dict[str, int]:
    """The images that were named for a sign, each with the number of its labels that have it."""
    start = f"{sign}\n"
    return {key.removeprefix(start): count for key, count in seen.items() if key.startswith(start)}
