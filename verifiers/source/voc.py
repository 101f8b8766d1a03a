"""Every image, object and instance mask of a Pascal VOC dataset, through expat's own events."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import opened_image
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.textfiles import PADDING, read_utf8
from dataprep.core.raw.tree import Tree
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, reasons
from dataprep.verifiers.source.sidecars import (
    Class,
    Comparer,
    Expected,
    Labelled,
    by_source,
    check_images,
    check_left_out,
    find_labels,
    fold,
    lines_of,
    sources_of,
)

_OFFSETS = {"pixels-from-1": (1, 1, 0, 0), "edges-from-0": (0, 0, 0, 0), "edges-from-1": (1, 1, 1, 1)}
_SPACE = PADDING.replace('"', "") + "\t\r\n"


def check(audit: Audit) -> Iterator[Finding]:
    files, options = audit.files(), audit.manifest.options
    photos = {name: blob for name, blob in files.items() if not re.search(r"(?i)(^|/)segmentation(object|class)", name)}
    labels = find_labels(photos, ".xml", "JPEGImages", "Annotations")
    masks = (
        {fold(name.rpartition(".")[0]): name for name in sorted(files.keys() - photos.keys())}
        if options["masks"]
        else {}
    )
    lists = [name for name in files if re.search(r"(?i)(^|/)(imagesets/.*|trainval|train|val|test)\.txt$", name)]
    audit.use(lists)  # Those of classes and of trainval repeat the others.
    classes = _stored_classes(audit)
    for split, entry in audit.manifest.splits.items():
        sources = sources_of(audit, split, files, labels)
        for position, (source, line) in enumerate(zip(sources, audit.written(split), strict=True)):
            if source and (mask := masks.get(_mask_of(line.source))):
                sources[position] = source._replace(instances=files[mask])
        audit.use(masks[key] for line in audit.ledgers[split] if (key := _mask_of(line.source)) in masks)
        comparer = _VocComparer(
            options.get("encoding"),
            options.get("bits"),
            classes,
            entry.details["corners"],
            options["difficult"] == "crowd",
        )
        held_out = _held_out(audit, split, files)
        yield from check_images(audit, split, files, _stems, held_out)
        yield from check_left_out(audit, split, files, labels, comparer)
        yield from audit.compare_records(split, comparer, sources)
    mask = ", mask" if options["masks"] else ""
    audit.claim(f"every image, box{mask} and flag of the XML files of {', '.join(audit.splits)}")


def _stored_classes(audit: Audit) -> dict[str, Class | None]:
    """By the name in the XML files. They hold no numbers, so the manifest's table gives those."""
    if (chosen := audit.chosen_sources()) is not None:
        return by_source(chosen, True)
    return by_source({entry.source_id: (entry.label, entry.source_id) for entry in audit.manifest.classes}, False)


def _stems(line: str) -> list[str]:
    bases = [re.split(r"[/\\]", text)[-1] for text in (line, line.split()[0])]
    return [*bases, *(base.rpartition(".")[0] for base in bases if "." in base)]


def _held_out(audit: Audit, split: str, files: Tree) -> set[str]:
    """Where trainval stands for train, the stems that the list of val takes from it."""
    folders = [
        name[: -len("trainval.txt")]
        for name in audit.manifest.splits[split].details["lists"]
        if name.lower().endswith("trainval.txt")
    ]
    lists = [
        name
        for name in files
        for folder in folders
        if re.fullmatch(rf"(?i){re.escape(folder)}val(id(ation)?)?\.txt", name)
    ]
    lines = (line for name in lists for _, line in lines_of(files[name], audit.manifest.options.get("encoding")))
    return {fold(stem) for line in lines for stem in _stems(line)} if split == "train" else set()


def _mask_of(image: str) -> str:
    path = fold(image.rpartition(".")[0])
    inside = re.fullmatch(r"((?:.*/)?)(?:jpeg)?images/(.*)", path) or re.fullmatch(r"((?:.*/)?)(.*)", path)
    assert inside
    return f"{inside[1]}segmentationobject/{inside[2]}"


@dataclass
class _Node:
    text: str = ""
    children: dict[str, list["_Node"]] = field(default_factory=dict)

    def value(self, tag: str) -> str:
        return self.children[tag][-1].text.strip(_SPACE) if tag in self.children else ""


def _parse(blob: Blob, encoding: str | None) -> _Node:
    data = blob.read()
    declared = re.match(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", data)
    if declared and not encoding and not re.match(rb"(?i)utf|ucs|us-ascii", declared[1]):
        encoding = declared[1].decode()
    text = (data if data.isascii() and b"\0" not in data else read_utf8(blob, encoding)).decode().strip(_SPACE)
    parser, path = expat.ParserCreate(), [_Node()]

    def start(tag: str, _: object) -> None:
        path[-1].children.setdefault(tag, []).append(node := _Node())
        path.append(node)

    def add_text(more: str) -> None:
        path[-1].text += more

    def refuse(*_: object) -> None:
        raise ValueError("it defines an entity or an attribute")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: path.pop()
    parser.CharacterDataHandler, parser.buffer_text = add_text, True
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    try:
        parser.Parse(text or "<annotation/>", True)
    except expat.ExpatError as error:
        raise ValueError(str(error)) from None
    [[root]] = path[0].children.values()
    return root


def _indexes(blob: Blob) -> Array | None:
    """None for a file that is no picture."""
    try:
        with opened_image(blob.read()) as image:
            pixels = np.asarray(image if image.mode in ("P", "L") else image.convert("RGB"))
    except BadItemError:
        return None
    if pixels.ndim == 3:  # The top bits of red, green and blue are an index's lowest, and so on.
        return np.sum([(pixels[..., bit % 3] >> (7 - bit // 3) & 1) << bit for bit in range(8)], 0)  # type: ignore[no-any-return]
    return pixels


@dataclass(frozen=True)
class _VocComparer(Comparer):
    classes: dict[str, Class | None]
    convention: str
    difficult_is_crowd: bool

    def objects(self, source: Labelled, entry: LedgerEntry, width: int, height: int) -> Iterator[Expected]:
        assert source.labels
        root, offsets, scale = _parse(source.labels, self.encoding), np.array(_OFFSETS[self.convention]), np.ones(2)
        if "boxes-scaled" in reasons(entry):
            size = root.children["size"][0]
            scale = np.divide((width, height), [round(float(size.value(side))) for side in ("width", "height")])
        indexes = _indexes(source.instances) if source.instances else None
        for number, node in enumerate(root.children.get("object", ()), 1):
            if number in source.excused:
                continue
            [box] = node.children["bndbox"]
            ends = np.sort([[float(box.value(f"{axis}{end}")) for axis in "xy"] for end in ("min", "max")], 0)
            corners = (ends.ravel() - offsets) * np.tile(scale, 2) if (ends[0] != ends[1]).any() else np.zeros(4)
            mask: Any = [
                ((_points(each) - offsets[0]) * scale).ravel().tolist() for each in node.children.get("polygon", ())
            ]
            if indexes is not None and indexes.shape == (height, width):
                mask = (indexes == number if number < 255 else indexes < 0).astype(np.uint8)
            flags = {tag: node.value(tag).lower() in ("1", "1.0", "true") for tag in ("difficult", "truncated")}
            fields: dict[str, Any] = {f"object/{tag}": value for tag, value in flags.items()}
            fields |= {
                "object/view": node.value("pose"),
                "object/is_crowd": self.difficult_is_crowd and flags["difficult"],
            }
            name = f"{source.labels.name}, object {number:,}"
            yield Expected(name, self.classes[unicodedata.normalize("NFC", node.value("name"))], corners, mask, fields)


def _points(polygon: _Node) -> Array:
    count = len(polygon.children) // 2
    return np.reshape([float(polygon.value(f"{axis}{point + 1}")) for point in range(count) for axis in "xy"], (-1, 2))
