"""A segmentation in any of its spellings, as run lengths. The data's shape decides, never `iscrowd`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from dataprep.converters.sources.coco.runs import decode_counts
from dataprep.converters.sources.coco.values import is_absent, meaning, numbers
from dataprep.core.limits import MAX_OUTLINE_PIXELS

_FARTHEST = 1e6  # pycocotools counts in 32 bits.
_PLAIN_POLYGONS = msgspec.json.Decoder(list[Annotated[list[float], msgspec.Meta(min_length=6)]])
_COUNTS_TEXT = re.compile(r"([P-o]{0,6}[0-O])+")


class BadSegmentationError(Exception):
    pass


class Mask(NamedTuple):
    """`rle` is pycocotools's compressed form. `repair` is the reason for one, if one was made.

    `is_drawn` is false if it stands in for a segmentation that is absent or unusable, as the ledger then says.
    """

    rle: Any
    repair: str | None = None
    is_drawn: bool = True

    def area(self) -> float:
        return float(coco_mask.area(self.rle))

    def box(self) -> tuple[float, float, float, float]:
        x, y, width, height = coco_mask.toBbox(self.rle).tolist()
        return x, y, width, height


def rasterise(raw: msgspec.Raw, height: int, width: int) -> Mask:
    try:
        polygons = _PLAIN_POLYGONS.decode(raw)
        if polygons and not any(len(polygon) % 2 for polygon in polygons):
            return Mask(_unite(_fill(polygons, height, width)))
    except msgspec.ValidationError:
        pass
    segmentation = msgspec.json.decode(raw)
    if is_absent(segmentation.get("counts", segmentation) if isinstance(segmentation, dict) else segmentation):
        return Mask(empty_rle(height, width), "no-segmentation", is_drawn=False)
    if isinstance(segmentation, dict):
        return Mask(_from_runs(segmentation, height, width))
    if not isinstance(segmentation, list):
        raise BadSegmentationError("is neither polygons nor run lengths")
    if all(isinstance(part, dict) for part in segmentation):
        return Mask(_unite([_from_runs(part, height, width) for part in segmentation]))

    polygons = list(_polygons_in(segmentation))
    usable = [polygon[: len(polygon) & ~1] for polygon in polygons if len(polygon) >= 6]
    if not usable:
        return Mask(empty_rle(height, width), "polygon-unusable", is_drawn=False)
    as_given = [numbers(part) for part in segmentation] == usable
    return Mask(_unite(_fill(usable, height, width)), None if as_given else "polygon-mended")


def _polygons_in(nested: list[Any]) -> Iterator[list[float]]:
    """A flat list is one polygon, and so is a list of points. Any other list holds polygons."""
    if nested and all(isinstance(part, list) and len(part) == 2 and numbers(part) for part in nested):
        nested = [value for point in nested for value in point]
    if nested and all(isinstance(part, list | None) for part in nested):
        for part in nested:
            yield from _polygons_in(part or [])
    elif (polygon := numbers(nested)) is not None:
        yield polygon
    else:
        raise BadSegmentationError("has a polygon with something other than numbers in it")


def _fill(polygons: list[list[Any]], height: int, width: int) -> list[Any]:
    low, high = min(map(min, polygons)), max(map(max, polygons))
    if max(-low, high) > _FARTHEST:
        raise BadSegmentationError(f"has a point more than {_FARTHEST:,.0f} pixels away")
    could_be_long = sum(map(len, polygons)) * (high - low + 1) > MAX_OUTLINE_PIXELS
    if could_be_long and sum(map(_outline, polygons)) > MAX_OUTLINE_PIXELS:
        raise BadSegmentationError(f"has an outline over the limit of {MAX_OUTLINE_PIXELS:,} pixels")
    return list(coco_mask.frPyObjects(polygons, height, width))


def _outline(polygon: list[float]) -> float:
    """The steps that pycocotools takes along it."""
    points = np.reshape(polygon, (-1, 2))
    return float(np.abs(points - np.roll(points, 1, 0)).max(1).clip(1).sum())


def _unite(rles: list[Any]) -> Any:
    return rles[0] if len(rles) == 1 else coco_mask.merge(rles)


def empty_rle(height: int, width: int) -> Any:
    return _from_runs({"counts": [height * width]}, height, width)


def _from_runs(rle: dict[str, Any], height: int, width: int) -> Any:
    """Checked here, because pycocotools trusts run lengths and writes past its buffer."""
    size, counts = rle.get("size"), rle.get("counts")
    if not is_absent(size) and numbers(size) != [height, width]:
        raise BadSegmentationError(f"has run lengths for size {size}, and the image's is [{height}, {width}]")
    runs: list[Any] = []
    if isinstance(counts, str) and _COUNTS_TEXT.fullmatch(counts):
        runs = decode_counts([counts.encode()])[0].tolist()
    elif isinstance(counts, list):
        runs = [meaning(count) for count in counts]
    if not all(isinstance(run, int) and run >= 0 for run in runs) or sum(runs) != height * width:
        raise BadSegmentationError(f"has run lengths that do not add up to {height} x {width} pixels")
    uncompressed: Any = {"size": [height, width], "counts": runs}
    return coco_mask.frPyObjects(uncompressed, height, width)
