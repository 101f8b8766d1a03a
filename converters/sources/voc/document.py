"""One image's XML file."""

import struct
import unicodedata
from array import array
from xml.etree.ElementTree import Element

from dataprep.converters.sources.coco.document import Annotation
from dataprep.converters.sources.coco.values import flag, number
from dataprep.converters.sources.sidecars.reading import LabelFile, Lost
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import Note
from dataprep.core.raw.textfiles import PADDING
from dataprep.core.raw.xmlfiles import lines_of_children, parse_xml, xml_text

CORNERS = struct.Struct("4d")

_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
_FARTHEST = 1e9
_AROUND = PADDING.replace('"', "") + "\t\r\n"
_FLAGS = {"0": 0, "1": 1, None: 0, "": 0, "Unspecified": 0}
# These are read, or are no labels.
_KNOWN = frozenset(("object", "size", "folder", "filename", "path", "source", "owner", "segmented"))
_KNOWN_IN_OBJECT = frozenset(("name", "bndbox", "polygon", "pose", "truncated", "difficult"))


class VocObject(Annotation, gc=False):
    """`id` counts the file's objects from 1. `category_id` is the name until the classes are known.

    `corners` are packed as they were written, and `polygons` as float64.
    """

    corners: bytes = b""
    polygons: tuple[bytes, ...] = ()
    difficult: int = 0
    truncated: int = 0
    view: str = ""


class Document(LabelFile, gc=False):
    """`is_official` says that it names the challenge as its source. `unread` has the tags that no record holds."""

    is_official: bool = False
    unread: tuple[str, ...] = ()


def parse_document(encoding: str | None, classes: frozenset[str] | None, data: bytes, name: str) -> Document:
    """`classes` are the allowed names, where a file lists them."""
    text = xml_text(data, name, encoding)
    if not text.strip(_AROUND):
        return Document([], 0)
    root = parse_xml(text, name)
    if root.tag.lower() != "annotation":
        raise DataError(f"{name} starts with <{root.tag:.40}>, and not <annotation>.", remedy="Export it as VOC.")
    unread = {child.tag for child in root if child.tag not in _KNOWN and _has_value(child)}
    objects, problems, elements, texts = list[Annotation](), {}, root.findall("object"), dict[str, str]()
    for position, element in enumerate(elements, 1):
        try:
            objects.append(_object(position, element, classes, unread, texts))
        except ValueError as error:
            problems[position] = error
    lines = lines_of_children(text, "object") if problems else []
    faults = tuple(
        Lost(at, Note("bad-annotation", f"line {lines[at - 1]:,}: object {at:,} {problem}; a skip costs that object"))
        for at, problem in problems.items()
    )
    size, source = root.find("size"), root.find("source")
    width, height = (0 if size is None else number(size.findtext(side)) or 0 for side in ("width", "height"))
    is_official = source is not None and source.findtext("annotation", "").startswith("PASCAL VOC20")
    return Document(objects, len(elements), faults, (), (width, height), is_official, tuple(sorted(unread)))


def class_name(text: str) -> str:
    """A name is all that identifies a class, so its accents have one form whichever system typed them."""
    return unicodedata.normalize("NFC", text.strip(_AROUND))


def _object(
    position: int, element: Element, classes: frozenset[str] | None, unread: set[str], texts: dict[str, str]
) -> VocObject:
    """Only direct children count: a `part` has a name and a box of its own. `texts` lets equal ones share memory."""
    given = {child.tag: child.text for child in element}
    if not _KNOWN_IN_OBJECT.issuperset(given):
        unread.update(f"object/{each.tag}" for each in element if each.tag not in _KNOWN_IN_OBJECT and _has_value(each))
    if len(given) < len(element) and (twice := [tag for tag in ("name", "bndbox") if len(element.findall(tag)) > 1]):
        raise ValueError(f"has more than one <{twice[0]}>")
    if not (name := class_name(given.get("name") or "")):
        raise ValueError("has no <name>")
    if classes is not None and name not in classes:
        raise ValueError(f"is a {name!r:.80}, which is not in the list of classes")
    if (box := element.find("bndbox")) is None:
        raise ValueError("has no <bndbox>")
    view = (given.get("pose") or "").strip(_AROUND)
    return VocObject(
        position,
        None,
        texts.setdefault(name, name),
        corners=CORNERS.pack(*_corners(box)),
        polygons=tuple(map(_polygon, element.findall("polygon"))) if "polygon" in given else (),
        difficult=_flag("difficult", given.get("difficult")),
        truncated=_flag("truncated", given.get("truncated")),
        view=texts.setdefault(view, view),
    )


def _corners(box: Element) -> list[float]:
    if len(box) > 4 and any(len(box.findall(tag)) > 1 for tag in _CORNER_TAGS):
        raise ValueError("has a corner twice in its <bndbox>")
    return [_number(tag, box.findtext(tag)) for tag in _CORNER_TAGS]


def _polygon(element: Element) -> bytes:
    """As Roboflow and supervision write one: x1, y1, x2, y2 and so on."""
    given = {child.tag: child.text for child in element}
    tags = [f"{axis}{point}" for point in range(1, (len(element) + 1) // 2 + 1) for axis in "xy"]
    return array("d", [_number(tag, given.get(tag)) for tag in tags]).tobytes()


def _number(tag: str, text: str | None) -> float:
    try:
        if -_FARTHEST < (value := float(text or "")) < _FARTHEST:
            return value
    except ValueError:
        pass
    raise ValueError(f"has {text.strip()!r:.40} for <{tag}>, which is not a number" if text else f"has no <{tag}>")


def _flag(tag: str, text: str | None) -> int:
    if (value := _FLAGS.get(text)) is None and (value := flag((text or "").strip() or 0)) is None:
        raise ValueError(f"has {text!r:.40} for <{tag}>, which is neither 0 nor 1")
    return value


def _has_value(element: Element) -> bool:
    return bool(len(element)) or (element.text or "").strip() not in ("", "0")
