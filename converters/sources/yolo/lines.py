"""The lines of one label file."""

import math
from array import array
from collections.abc import Container
from dataclasses import dataclass

from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.sidecars.members import numbered_lines
from dataprep.converters.sources.sidecars.reading import LabelFile, Lost
from dataprep.core.limits import MAX_CLASS_NUMBER
from dataprep.core.model.ledger import Note
from dataprep.core.raw.textfiles import decode_text

BOX_VALUES, ORIENTED_VALUES = 4, 8

_LEAST, _MOST = -0.5, 1.5  # A shape may pass the edge. A value beyond these is no fraction.
_POSE_HINT = "; if these are poses, give kpt_shape in the YAML or --kpt-shape"


class Line(Annotation, gc=False):
    """`id` is the line's number. `packed` has the values after the class, as float32 as Ultralytics holds them."""

    packed: bytes = b""

    @property
    def length(self) -> int:
        return len(self.packed) // 4


@dataclass(frozen=True)
class LineParser:
    """`classes` is None where nothing names them. With `oriented`, every line must have four corners."""

    classes: Container[int] | None
    kpt_shape: tuple[int, int] | None
    oriented: bool
    encoding: str | None

    def __call__(self, data: bytes, name: str) -> LabelFile:
        objects, faults, repeats = list[Annotation](), [], []
        first_lines: dict[tuple[int, bytes], int] = {}
        count = 0
        for count, (number, text) in enumerate(numbered_lines(decode_text(data, name, self.encoding)), 1):  # noqa: B007
            try:
                category, packed = content = self._parse(text)
            except ValueError as error:
                faults.append(Lost(number, Note("bad-annotation", f"line {number:,}: {error}; a skip costs that line")))
                continue
            if (first := first_lines.setdefault(content, number)) == number:
                objects.append(Line(number, None, category, packed=packed))
            else:
                repeats.append(Lost(number, Note("repeated-line", f"line {number:,} repeats line {first:,}")))
        return LabelFile(objects, count, tuple(faults), tuple(repeats))

    def _parse(self, text: str) -> tuple[int, bytes]:
        try:
            category, *values = map(float, text.split())
        except ValueError:
            raise ValueError(f"{text!r:.60} is not numbers with spaces between them and points for decimals") from None
        if not math.isfinite(sum(values)):
            raise ValueError("a value is not a finite number")
        if not category.is_integer() or not 0 <= category < MAX_CLASS_NUMBER:
            raise ValueError(f"its class {category:g} is not a whole number from 0 to {MAX_CLASS_NUMBER - 1:,}")
        if self.classes is not None and int(category) not in self.classes:
            raise ValueError(f"its class {category:g} has no name; classes count from 0")
        self._check_shape(values)
        return int(category), array("f", values).tobytes()

    def _check_shape(self, values: list[float]) -> None:
        count, fractions = len(values), values
        if self.oriented and count != ORIENTED_VALUES:
            raise ValueError(f"it has {count + 1} columns, and an oriented box has 9")
        if self.kpt_shape and count != BOX_VALUES:
            points, dims = self.kpt_shape
            if count != BOX_VALUES + points * dims:
                raise ValueError(f"it has {count + 1} columns, and a pose of {points} x {dims} has {5 + points * dims}")
            # A negative coordinate marks a point that is not labelled.
            fractions = [*values[:4], *(max(0, value) for value in (*values[4::dims], *values[5::dims]))]
        elif count < BOX_VALUES or count % 2:
            hint = _POSE_HINT if count > 5 else "; if the last is a score or a track, remove it" if count == 5 else ""
            raise ValueError(f"it has {count + 1} columns, where a box has 5 and a polygon 7, 9, 11 and so on{hint}")
        if min(fractions) < _LEAST or max(fractions) > _MOST:
            value = next(each for each in fractions if not _LEAST <= each <= _MOST)
            hint = _POSE_HINT if value == 2 and count > BOX_VALUES and not self.kpt_shape else ""
            raise ValueError(f"{value:g} is not a fraction of the image's width or height{hint}")
        if (count == BOX_VALUES or self.kpt_shape) and (values[2] < 0 or values[3] < 0):
            raise ValueError("its width or height is negative")
