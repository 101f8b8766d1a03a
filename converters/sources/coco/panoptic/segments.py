"""Giving each image its segments and its PNG."""

import posixpath

import msgspec

from dataprep.converters.sources.coco.document import Annotation, Document, ExtendedAnnotation, PanopticAnnotation
from dataprep.converters.sources.coco.item import CocoItem, Segments
from dataprep.converters.sources.coco.join import Joiner
from dataprep.converters.sources.coco.locate import FileIndex, path_parts
from dataprep.converters.sources.coco.unread import keys_of, leave_unread_keys
from dataprep.converters.sources.coco.values import Key, flag, meaning
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import Note, skipped_entry
from dataprep.core.raw.accounting import use
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, folded

_OFFICIAL = msgspec.json.Decoder(list[Annotation])
_EXTENDED = msgspec.json.Decoder(list[ExtendedAnnotation])
_ENTRIES = msgspec.json.Decoder(list[msgspec.Raw])
_READ = ("id", "category_id", "iscrowd", "area", "bbox")


def segments_in(info: msgspec.Raw) -> list[Annotation]:
    return [*_EXTENDED.decode(info)]


def things_of(document: Document) -> dict[Key, bool]:
    """Whether each category is a thing, and not stuff."""
    flags = {key: flag(each.isthing) for each in document.categories if (key := meaning(each.id)) is not None}
    unclear = [str(key) for key, value in flags.items() if value is None]
    if unclear or not flags:
        raise DataError(
            f"{document.name} does not say which categories are things: "
            + (f"no isthing of 0 or 1 for the id {abridged(unclear)}." if flags else "it has no categories."),
            remedy="Give each category isthing: 1 if its objects are counted, and 0 for stuff such as sky.",
        )
    return {key: bool(value) for key, value in flags.items()}


def png_folder(document: Document) -> str:
    """Its name alone. It lies beside the JSON in the download, and many trainers move it up a level."""
    return posixpath.splitext(posixpath.basename(document.name))[0]


def is_in_folder(name: str, folder: str) -> bool:
    return f"/{folded(folder)}/" in folded(f"/{name}")


def add_segments(joiner: Joiner, document: Document, main: Document) -> None:
    """Where the panoptic file is the `main` one, its things become the objects too."""
    thing_ids = {key for key, is_thing in things_of(document).items() if is_thing}
    if document is not main:
        _compare_images(joiner, document, main)
    for entry in document.panoptic:
        segments = _checked(entry, document)
        joiner.found["segments"] += len(segments)
        item = joiner.items.get(key) if (key := meaning(entry.image_id)) is not None else None
        if item is None:
            problem = f"its image_id {entry.image_id!r} is not among the images of {main.name}"
            name, lost = f"segments of {entry.file_name}", {"segments": len(segments)} if segments else {}
            joiner.rejected.append(skipped_entry(name, document.name, lost, Note("unlisted-image", problem)))
            continue
        if item.segments:
            raise DataError(
                f"{document.name} has two annotations for the image {entry.image_id}.",
                remedy="Keep one for each image.",
            )
        item.segments = Segments(entry.segments_info, len(segments))
        if document is main:
            item.objects += (objects := [each for each in segments if meaning(each.category_id) in thing_ids])
            joiner.found["annotations"] += len(objects)


def with_pngs(joiner: Joiner, items: list[CocoItem], document: Document, tree: Tree) -> list[CocoItem]:
    """The items that have segments and a PNG. The others are rejected."""
    folder = png_folder(document)
    index = FileIndex(blob for name, blob in tree.items() if is_in_folder(name, folder))
    names = {meaning(entry.image_id): str(entry.file_name) for entry in document.panoptic}
    if not any(map(index.fits, names.values())):
        raise DataError(
            f"None of the PNGs that {document.name} lists is in a folder {folder}/: {abridged(names.values(), 3)}.",
            remedy=f"Put them in a folder of that name. If {folder}.zip is inside another zip, unpack the outer one.",
        )
    kept = []
    for item in items:
        name = names.get(meaning(item.id))
        fits = _nearest([fit.blob for fit in index.fits(name)] if name else [], document)
        if item.segments and len(fits) == 1:
            item.segments.png = fits[0]
            kept.append(item)
            continue
        if not item.segments:
            note = Note("missing-segments", f"{document.name} has no annotation for the image {item.id}")
        elif fits:
            note = Note(
                "ambiguous-mask", f"its PNG could be {abridged(blob.name for blob in fits)}; remove all but one"
            )
        else:
            note = Note("missing-mask", f"{document.name} lists {name} for it, and there is no such file in {folder}/")
        joiner.rejected.append(skipped_entry(item.id, item.source, item.contents(), note))
    use(item.segments.png.name for item in kept if item.segments and item.segments.png)
    return kept


def _nearest(blobs: list[Blob], document: Document) -> list[Blob]:
    beside = f"{posixpath.splitext(document.name)[0]}/"
    return [blob for blob in blobs if blob.name.startswith(beside)] or blobs


def _checked(entry: PanopticAnnotation, document: Document) -> list[Annotation]:
    try:
        try:
            return _OFFICIAL.decode(entry.segments_info)
        except msgspec.ValidationError:
            segments = segments_in(entry.segments_info)
    except msgspec.ValidationError as error:
        raise DataError(
            f"{document.name}: the segments_info of the image {entry.image_id} is not a list of segments ({error}).",
            remedy="Correct it. An image with no segment has an empty list.",
        ) from None
    leave_unread_keys("segments_info", keys_of(_ENTRIES.decode(entry.segments_info)), _READ)
    return segments


def _compare_images(joiner: Joiner, document: Document, main: Document) -> None:
    """The two files are joined by id alone, so exports that were numbered apart would swap their masks."""

    def stem(name: str) -> str:
        return folded(posixpath.splitext("".join(path_parts(name)[-1:]))[0])

    problems = [
        f"the id {entry.id} is {item.file_name} in one and {entry.file_name} in the other"
        for entry in document.images
        if (key := meaning(entry.id)) is not None
        and (item := joiner.items.get(key))
        and isinstance(entry.file_name, str)
        if stem(item.file_name) != stem(entry.file_name)
    ]
    if problems:
        raise DataError(
            f"{main.name} and {document.name} number their images differently:",
            problems,
            "Give both the same ids, or name the panoptic file alone with --annotations.",
        )
