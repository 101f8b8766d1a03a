"""What a kind gives the preview page to draw. All of its text is shown as text."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dataprep.core.model.schema import Record
from dataprep.core.text import shown

if TYPE_CHECKING:
    from dataprep.core.imaging.pixels import Pixels

Names = Mapping[int, str]  # Of the classes, by label.


class Box(NamedTuple):
    """`corners` is left, top, right and bottom, as fractions of the picture. `label` decides the colour."""

    corners: Sequence[float]
    label: int
    text: str = ""


class Point(NamedTuple):
    """`x` and `y` are fractions of the picture."""

    x: float
    y: float
    name: str = ""


class Picture(NamedTuple):
    """`pixels` is uint8 H, W, 3. A `pixelated` picture is enlarged without smoothing.

    `ratio` is its width over its height, where its pixels are not square.
    """

    pixels: "Pixels"
    boxes: Sequence[Box] = ()
    points: Sequence[Point] = ()
    pixelated: bool = False
    ratio: float | None = None


class Card(NamedTuple):
    """One record: its pictures, with a title and lines of text below them."""

    title: str
    lines: Sequence[str] = ()
    pictures: Sequence[Picture] = ()


class Bars(NamedTuple):
    """A chart of counts by label."""

    title: str
    counts: Mapping[int, int]
    names: Names


class Sizes(NamedTuple):
    """A histogram of sizes."""

    title: str
    values: Sequence[float]
    unit: str


class Legend(NamedTuple):
    """Every class with its colour and its share of the pixels. `ignored` counts those of no class."""

    title: str
    counts: Mapping[int, int]
    names: Names
    ignored: int = 0


Chart = Bars | Sizes | Legend


def listing_card(record: Record, names: Names) -> Card:
    title, *lines = [f"{key}: {shown(value)}" for key, value in record.items()] or [""]
    return Card(title, lines)


def spread(total: int, most: int) -> list[int]:
    """Positions, evenly apart."""
    count = min(total, most)
    return [number * total // count for number in range(count)]
