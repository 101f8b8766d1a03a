"""HTML in which text cannot become markup: only `tag` makes markup, and it escapes whatever else it is given."""

from collections.abc import Iterable
from html import escape

from dataprep.core.text import printable
from dataprep.kinds.painting import colour_of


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


def css_colour(label: int) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour_of(label))
