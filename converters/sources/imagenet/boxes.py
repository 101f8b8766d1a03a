"""Boxes from PASCAL-style XML files."""

import math
from collections.abc import Collection
from typing import NamedTuple
from xml.etree import ElementTree

from dataprep.converters.sources.imagenet.layout import split_of_path
from dataprep.converters.sources.imagenet.tables import WNID
from dataprep.core.errors import BadItemError
from dataprep.core.model.ledger import Note
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree

Box = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax


class BoxFiles:
    """An XML belongs to the image of the same stem, unless its folders name another split or class."""

    def __init__(self, tree: Tree, classes: Collection[str]) -> None:
        self._classes = classes
        self._by_stem: dict[str, list[Blob]] = {}
        for name in sorted(name for name in tree if name.lower().endswith(".xml")):
            self._by_stem.setdefault(name.rpartition("/")[2][: -len(".xml")], []).append(tree[name])

    def find(self, image: str, split: str, synset: str) -> Blob | None:
        """`image` is the path below its class folder, without the extension."""
        *inside, stem = image.split("/")
        for blob in self._by_stem.get(stem, ()):
            folders = blob.name.split("/")[:-1]
            if inside and folders[-len(inside) :] == inside:
                del folders[-len(inside) :]
            if any(folder in self._classes for folder in folders[:-1] if not split_of_path([folder, ""])):
                continue  # A namesake in another subfolder of some class.
            if folders and folders[-1] in self._classes and folders.pop() != synset:
                continue
            if (place := split_of_path([*folders, ""])) is None or place[0] == split:
                return blob
        return None


class Annotation(NamedTuple):
    """`size` is the XML's own width and height, which can differ from the image's.

    Each object has its name, and its box or what is wrong with it.
    """

    size: tuple[int, int]
    objects: list[tuple[str, Box | str]]
    file: str


def parse_annotation(data: bytes, name: str) -> Annotation:
    try:
        root = ElementTree.fromstring(data.lstrip(b" \t\r\n"))
        width, height = (round(_number(root, f".//{side}")) for side in ("width", "height"))
        objects = [(element.findtext("name", "").strip(), _box(element)) for element in root.iter("object")]
        if objects and min(width, height) <= 0:
            raise ValueError(f"its size is {width} x {height}")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadItemError(
            "bad-annotation", f"its boxes in {name} cannot be read: {error}; a skip costs only them"
        ) from None
    return Annotation((width, height), objects, name)


def clean_boxes(
    annotation: Annotation, synset: str, classes: Collection[str]
) -> tuple[list[Box], list[Note], list[Note]]:
    """The boxes of the image's class as fractions, then the repairs, then the skips."""
    boxes, repairs, skips = [], [], []
    width, height = annotation.size
    own_is_named = any(is_named(name, synset) for name, _ in annotation.objects)
    for number, (name, box) in enumerate(annotation.objects):
        if isinstance(box, str):
            skips.append(
                Note("bad-annotation", f"its boxes in {annotation.file}: object {number}: {box}; a skip costs that box")
            )
            continue
        x0, y0, x1, y1 = box
        left, right = (min(max(0.0, x / width), 1.0) for x in sorted((x0, x1)))
        top, bottom = (min(max(0.0, y / height), 1.0) for y in sorted((y0, y1)))
        if name != synset and (name in classes or (own_is_named and not is_named(name, synset))):
            skips.append(Note("box-of-other-class", f"object {number} is a {name}"))
        elif left == right or top == bottom:
            skips.append(Note("box-dropped", f"object {number} has no area inside the image"))
        else:
            boxes.append((left, top, right, bottom))
            if x0 > x1 or y0 > y1:
                repairs.append(Note("box-swapped", f"object {number} had its corners reversed"))
            if min(x0, x1, y0, y1) < 0 or max(x0, x1) > width or max(y0, y1) > height:
                repairs.append(Note("box-clipped", f"object {number} reached outside the image"))
    return boxes, repairs, skips


def is_named(name: str, synset: str) -> bool:
    """Whether an object's name can stand for its image's class. The official files also spell a synset in words."""
    return name.casefold() in ("", synset.casefold()) or bool(WNID.fullmatch(synset))


def turn_box(box: Box, orientation: int) -> Box:
    """Follow the pixels through an EXIF orientation."""
    left, top, right, bottom = box
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom


def _box(element: ElementTree.Element) -> Box | str:
    holder = box if (box := element.find("bndbox")) is not None else element
    try:
        xmin, ymin, xmax, ymax = (_number(holder, tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
    except ValueError as error:
        return str(error)
    return xmin, ymin, xmax, ymax


def _number(element: ElementTree.Element, path: str) -> float:
    text = element.findtext(path)
    if text is None or not math.isfinite(value := float(text)):
        raise ValueError(f"it has no number for {path.removeprefix('.//')}")
    return value
