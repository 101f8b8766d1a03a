"""Several annotation files as one split. Images are joined by their file, and categories by their class."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

from dataprep.converters.sources.coco.document import Document
from dataprep.converters.sources.coco.item import CocoItem
from dataprep.converters.sources.coco.join import Joiner
from dataprep.converters.sources.coco.values import Key, meaning
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import LedgerEntry, Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged, storable


class Part(NamedTuple):
    """One file, joined and located by itself."""

    document: Document
    classes: Mapping[Key, ClassEntry]
    joiner: Joiner
    items: list[CocoItem]


class Whole(NamedTuple):
    classes: dict[Key, ClassEntry]
    items: list[CocoItem]
    found: Counter[str]
    rejected: list[LedgerEntry]


def join_parts(parts: list[Part], are_placed: bool) -> Whole:
    """An image keeps its id unless an earlier file has used that. Each category id becomes its class's label.

    With `are_placed`, the user has said where the images are.
    """
    if len(parts) == 1:
        return Whole(dict(parts[0].classes), parts[0].items, parts[0].joiner.found, parts[0].joiner.rejected)
    whole, by_file, taken = Whole({}, [], Counter(), []), dict[str, CocoItem](), set[Key | None]()
    _compare_keypoints(parts)
    if not are_placed:
        _refuse_borrowing(parts)
    fresh, problems, doubled = _fresh_ids(parts), list[str](), list[str]()
    for part in parts:
        _use_labels_as_ids(part, whole.classes)
        whole.found.update(part.joiner.found)
        earlier, name = dict(by_file), storable(part.document.name)
        for item in part.items:
            origin = f"image {item.id} of {name}"
            if known := earlier.get(item.source):
                whole.found["images"] -= 1
                problems += _add(item, known, origin)
                doubled += [item.source] if _repeats(item, known) else []
                known.objects += item.objects
                continue
            if meaning(item.id) in taken:
                item.id = next(fresh)
                item.repairs.append(Note("id-changed", origin))
            taken.add(meaning(item.id))
            by_file.setdefault(item.source, item)
            whole.items.append(item)
        for entry in part.joiner.rejected:
            if "images" in entry.skipped and entry.source != part.document.name:
                if meaning(entry.id) in taken:
                    entry.id, entry.repairs = next(fresh), (Note("id-changed", f"image {entry.id} of {name}"),)
                taken.add(meaning(entry.id))
            whole.rejected.append(entry)
    if problems:
        raise DataError(
            "The files disagree about images:", problems, "Correct the sizes, or give --images for each file."
        )
    if doubled:
        warn(f"Several files have the same object in {abridged(doubled, 3)}, and each is kept. Remove the repeats.")
    return whole


def _refuse_borrowing(parts: list[Part]) -> None:
    """An export without its images would find another export's namesakes."""
    owners: dict[str, tuple[int, str]] = {}
    for part in parts:
        for item in part.items:
            own = len(posixpath.commonpath([item.blob.name, part.document.name])), part.document.name
            if (known := owners.setdefault(item.source, own))[0] != own[0]:
                (_, far), (_, near) = sorted((known, own))
                raise DataError(
                    f"{far} has no images of its own, and its names fit those of {near}, such as {item.source}.",
                    remedy="Add its images. If these are the right ones, say so with --images.",
                )


def _compare_keypoints(parts: list[Part]) -> None:
    names: dict[int, tuple[object, str]] = {}
    for part in parts:
        for category in part.document.categories:
            if category.keypoints and (key := meaning(category.id)) is not None:
                entry = part.classes[key]
                known, file = names.setdefault(entry.label, (category.keypoints, part.document.name))
                if known != category.keypoints:
                    raise DataError(
                        f"{file} and {part.document.name} list different keypoints for {entry.name!r}.",
                        remedy="Export both with the same keypoints, in the same order.",
                    )


def _fresh_ids(parts: list[Part]) -> Iterator[str]:
    """Numbers, since scoring tools want those."""
    ids = (meaning(image.id) for part in parts for image in part.document.images)
    return map(str, count(max((each for each in ids if isinstance(each, int)), default=0) + 1))


def _use_labels_as_ids(part: Part, classes: dict[Key, ClassEntry]) -> None:
    labels: dict[Key | None, int] = {key: entry.label for key, entry in part.classes.items()}
    classes |= {entry.label: entry for entry in part.classes.values()}
    for category in part.document.categories:
        category.id = labels[meaning(category.id)]
    for item in part.items:
        for annotation in item.objects:
            annotation.category_id = labels[meaning(annotation.category_id)]


def _add(item: CocoItem, known: CocoItem, origin: str) -> Iterator[str]:
    if not all(known.declared_size):
        known.width, known.height = item.width, item.height
    elif all(item.declared_size) and item.declared_size != known.declared_size:
        yield "{} is {} x {}, and as {} it is {} x {}".format(
            item.source, *known.declared_size, origin, *item.declared_size
        )
    known.captions += item.captions
    known.repairs += [Note("image-joined", origin), *(note for note in item.repairs if note not in known.repairs)]


def _repeats(item: CocoItem, known: CocoItem) -> bool:
    own, others = (
        {(each.category_id, b"".join(bytes(each.bbox).split())) for each in one.objects if bytes(each.bbox) != b"null"}
        for one in (item, known)
    )
    return bool(own & others)
