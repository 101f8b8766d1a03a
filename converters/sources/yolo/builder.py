"""From an image and its lines to a detection record."""

from array import array
from dataclasses import dataclass
from functools import partial
from typing import cast

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.coco.builder import CocoBuilder
from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.coco.item import CocoItem
from dataprep.converters.sources.sidecars.cleaner import SidecarCleaner, in_pixels
from dataprep.converters.sources.sidecars.item import SidecarItem
from dataprep.converters.sources.yolo.lines import BOX_VALUES, Line
from dataprep.core.imaging.images import prepare_image
from dataprep.core.model.schema import Field, Record

CORNER_FIELDS = (
    Field("object/oriented/x", "float32", (None,), "4 corners per object, fraction of the width, not clipped"),
    Field("object/oriented/y", "float32", (None,), "4 corners per object, fraction of the height, not clipped"),
)

_ROUNDING = 2e-5  # Written with five or six decimals, a box on the edge passes it by this. That is no repair.


@dataclass(frozen=True)
class YoloBuilder(CocoBuilder):
    """`dims` is the number of values per keypoint, or 0 where lines are no poses."""

    dims: int
    oriented: bool

    def build(self, item: CocoItem) -> Built:
        data = item.blob.read()
        image = prepare_image(data, self.policy)
        size, noun = (image.width, image.height), f"{cast(SidecarItem, item).label_file}, line"
        cleaner = SidecarCleaner(size, self.masks, self.skeletons.count, noun, partial(self._place, size))
        built = self._assemble(item, data, image, [], cleaner)
        if self.oriented:
            corners = array("f", b"".join(line.packed for line in cleaner.kept)).tolist()
            cast(Record, built.record).update({each.name: corners[axis::2] for axis, each in enumerate(CORNER_FIELDS)})
        return built

    def _place(self, size: tuple[int, int], line: Line) -> Annotation:
        (width, height), values = size, array("f", line.packed).tolist()
        polygons, keypoints = None, list[float]()
        if len(values) == BOX_VALUES or self.dims:
            x, y, wide, high, *points = values
            left, top, right, bottom = x - wide / 2, y - high / 2, x + wide / 2, y + high / 2
            for at in range(0, len(points), self.dims or 1):
                x, y = points[at : at + 2]
                if self.dims == 3:
                    keypoints += x * width, y * height, points[at + 2]
                else:
                    keypoints += (0, 0, 0) if min(x, y) < 0 else (x * width, y * height, 1)
        else:
            xs, ys = values[::2], values[1::2]
            left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
            values[::2], values[1::2] = [x * width for x in xs], [y * height for y in ys]
            polygons = [values]
        left, top = 0 if -_ROUNDING < left < 0 else left, 0 if -_ROUNDING < top < 0 else top
        right, bottom = 1 if 1 < right < 1 + _ROUNDING else right, 1 if 1 < bottom < 1 + _ROUNDING else bottom
        box = (left * width, top * height, (right - left) * width, (bottom - top) * height)
        return in_pixels(line, box, size, polygons, keypoints)
