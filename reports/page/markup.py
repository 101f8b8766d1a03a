"""HTML in which text cannot become markup: only `tag` makes markup, and it escapes whatever else it is given."""

import colorsys
from collections.abc import Iterable
from html import escape

from dataprep.core.text import printable


class Markup(str):
    __slots__ = ()


Content = str | Iterable["Content"]


def tag(name: str, *content: Content, **attributes: object) -> Markup:
    """`class_` stands for `class`, and `stroke_width` for `stroke-width`."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(str(value)))}"' for key, value in attributes.items()
    )
    return Markup(f"<{name}{pairs}>" if name in ("img", "meta") else f"<{name}{pairs}>{_joined(content)}</{name}>")


def _joined(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(printable(content))
    return "".join(map(_joined, content))


def colour_of(label: int) -> tuple[int, int, int]:
    """Steps of the golden angle keep neighbouring labels apart. All are light enough for black text."""
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb((0.58 + label * 0.381966) % 1, 0.68, 0.8))
    return red, green, blue


def css_colour(label: int) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour_of(label))
