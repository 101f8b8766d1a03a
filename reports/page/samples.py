"""A card as markup: its pictures, with boxes and points placed over them."""

import base64
from collections.abc import Iterator, Sequence

from dataprep.core.imaging.pixels import encode_jpeg
from dataprep.kinds.cards import Box, Card, Picture
from dataprep.reports.page.markup import Markup, css_colour, tag

_CROWDED = 6


def card_markup(card: Card) -> Markup:
    pictures = [_picture(picture) for picture in card.pictures]
    caption = tag("figcaption", tag("b", card.title, title=card.title), [tag("span", line) for line in card.lines])
    return tag("figure", tag("div", pictures, class_="slices") if len(pictures) > 1 else pictures, caption)


def _picture(picture: Picture) -> Markup:
    """Marks are placed in percent of the picture, which keeps its proportions inside a frame of one shape."""
    height, width = picture.pixels.shape[:2]
    encoded = base64.b64encode(encode_jpeg(picture.pixels, 95 if picture.pixelated else 85, "444")).decode()
    image = tag("img", src=f"data:image/jpeg;base64,{encoded}", alt="", class_="pixelated" if picture.pixelated else "")
    points = [
        tag("i", class_="point", title=name, style=f"left:{100 * x:.2f}%;top:{100 * y:.2f}%")
        for x, y, name in picture.points
    ]
    style = f"--ratio:{picture.ratio or width / height:.4f}"
    inner = tag("div", image, _boxes(picture.boxes), points, class_="picture", style=style)
    return tag("div", inner, class_="frame")


def _boxes(boxes: Sequence[Box]) -> Iterator[Markup]:
    """In a crowded picture, only the first box of each class is named until the pointer is on another."""
    named = set[str]()
    for corners, label, text in boxes:
        left, top, right, bottom = (100 * float(side) for side in corners)
        place = f"left:{left:.2f}%;top:{top:.2f}%;width:{right - left:.2f}%;height:{bottom - top:.2f}%"
        styles = {"inside": top < 7, "quiet": len(boxes) > _CROWDED and text in named}
        named.add(text)
        name = tag("span", text, class_=" ".join(filter(styles.get, styles))) if text else ""
        yield tag("div", name, class_="box", title=text, style=f"{place};--colour:{css_colour(label)}")
