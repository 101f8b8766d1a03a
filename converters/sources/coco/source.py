"""COCO as a Source."""

import posixpath
import re
from dataclasses import dataclass, replace
from typing import Annotated, cast

from dataprep.converters.pipeline.source import (
    Bits,
    Encoding,
    Exif,
    Flag,
    Listing,
    Request,
    Source,
    SplitListing,
    bits_option,
    encoding_option,
)
from dataprep.converters.sources.coco.builder import CocoBuilder
from dataprep.converters.sources.coco.classes import ClassTable, build_classes, ids_can_be_labels
from dataprep.converters.sources.coco.document import Document, load_document
from dataprep.converters.sources.coco.item import CocoItem
from dataprep.converters.sources.coco.join import Joiner, unannotated_document
from dataprep.converters.sources.coco.keypoints import find_skeletons
from dataprep.converters.sources.coco.layout import (
    KNOWN_LAYOUTS,
    OVERLAPPING_SPLITS,
    SplitFiles,
    find_annotation_files,
    group_by_split,
    owner_of_folder,
    refuse_clashes,
)
from dataprep.converters.sources.coco.locate import FileIndex, Locator
from dataprep.converters.sources.exif import labels_are_upright
from dataprep.core.errors import DataError, UnknownLayoutError, UsageError
from dataprep.core.imaging.images import ImagePolicy
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.raw.accounting import NOT_CHOSEN, Accountant, accounting, assume, leave
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.given import Paths, annotation_file, image_files, with_splits
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, counted, storable
from dataprep.kinds import detection

_TEST_FOLDER = re.compile(r"(images/)?test(\d{4})?", re.IGNORECASE)

_Documents = dict[str, Document]  # One split's, by kind. The main one comes first.


@dataclass(frozen=True)
class CocoSource(Source):
    """COCO boxes, masks, captions and keypoints, from folders or zips.

    Finds the official layouts, LVIS, and exports of Roboflow, CVAT, Datumaro, Label Studio and FiftyOne.
    """

    masks: Annotated[bool, Flag("Store a PNG mask for each object.")] = True
    renumber: Annotated[bool, Flag("Number the categories 1 to N.")] = False
    exif: Exif = "auto"
    annotations: Annotated[Paths, Flag("Use these JSON files only.", "[SPLIT=]FILE", repeats=True, stored=False)] = None
    images: Annotated[Paths, Flag("Look for images only here.", "[SPLIT=]DIR", repeats=True, stored=False)] = None
    encoding: Encoding = None
    bits: Bits = None

    def stored_options(self) -> dict[str, object]:
        options = {"masks": bool(self.masks), "renumber": bool(self.renumber), "exif": self.exif}
        return {**options, **encoding_option(self.encoding), **bits_option(self.bits)}

    def list_items(self, request: Request) -> Listing:
        tree = request.files()
        documents, mains, all_splits = self._load(request, tree)
        conventions = request.conventions
        classes = build_classes(mains, self.renumber, _label_bits(request))
        skeletons = find_skeletons(document for split in documents.values() for document in split.values())
        schema = detection.schema(self.masks, skeletons.count)
        policy = ImagePolicy(request.decode, self.exif == "apply", conventions.rgb_only, bits=self.bits)
        indexes = self._file_indexes(request, tree, list(documents))
        splits = []
        for name, by_kind in documents.items():
            joiner = _join(by_kind, classes, name, self.masks)
            items = _locate(joiner, indexes[name], name, all_splits, mains[name], request)
            builder = CocoBuilder(policy, self.masks, classes.by_split[name], skeletons)
            details: dict[str, object] = {
                "annotations": {kind: storable(document.name) for kind, document in by_kind.items()}
            }
            splits.append(SplitListing(name, schema, builder, items, dict(+joiner.found), joiner.rejected, details))
        if not self.images:
            _check_borrowed_images(splits, all_splits)
        _leave_unlisted(tree, splits, chosen=bool(request.splits or self.annotations or self.images))
        if self.exif == "auto":
            _settle_exif(splits, request)
        return Listing(classes.classes, splits)

    def _load(self, request: Request, tree: Tree) -> tuple[dict[str, _Documents], dict[str, Document], list[str]]:
        """The chosen splits' documents, the main one of each split that bears on the classes, and all splits."""
        given = [(split, annotation_file(path, request.raw, tree)) for split, path in with_splits(self.annotations)]
        files, clashes = group_by_split(given or [(None, blob) for blob in find_annotation_files(tree)])
        if not files:
            raise UnknownLayoutError(
                f"Found no COCO annotation file in {request.raw} or its zips.", remedy=KNOWN_LAYOUTS
            )
        bare_test = None if given or any(name.startswith("test") for name in files) else _bare_test_set(tree)
        chosen = request.choose([*files, *(["test"] if bare_test else [])])
        refuse_clashes(clashes, chosen)
        others = (blob.name for name in files.keys() - chosen for blob in files[name].by_kind.values())
        leave(others, NOT_CHOSEN, asked=True)
        if given:
            leave((name for name in tree if name.lower().endswith(".json")), "--annotations names others.", asked=True)

        wanted = [blob for name in chosen if name in files for blob in files[name].by_kind.values()]
        request.progress.start("Reading annotations", sum(blob.size for blob in wanted), "bytes")
        documents = {
            name: {"image_info": bare_test}
            if bare_test and name == "test"
            else _load_split(files[name], self.encoding, request)
            for name in chosen
        }
        mains = {name: next(iter(by_kind.values())) for name, by_kind in documents.items()}
        if self.renumber or not ids_can_be_labels(mains.values(), _label_bits(request)):
            # The numbers must not depend on which splits are converted this time.
            for name in sorted(files.keys() - mains.keys()):
                with accounting(Accountant()):  # Only its categories are used.
                    mains[name] = load_document(files[name].by_kind[files[name].main_kind], self.encoding)
        return documents, mains, list(files)

    def _file_indexes(self, request: Request, tree: Tree, splits: list[str]) -> dict[str, FileIndex]:
        folders = dict(with_splits(self.images))
        if len(folders) < len(with_splits(self.images)):
            raise UsageError("Several image folders need a split each: --images train=DIR --images val=DIR.")
        if unknown := [split for split in folders if split and split not in splits]:
            raise UsageError(f"Images are given for {', '.join(unknown)}, but the splits are {', '.join(splits)}.")
        given = {
            split: FileIndex(image_files(path, request.raw, tree, request.progress)) for split, path in folders.items()
        }
        default = given.get(None) or FileIndex(tree.values())
        return {split: given.get(split, default) for split in splits}


def _label_bits(request: Request) -> int:
    return int(request.conventions.integer.removeprefix("int"))


def _load_split(files: SplitFiles, encoding: str | None, request: Request) -> _Documents:
    documents = {}
    for kind in dict.fromkeys([files.main_kind, *sorted(files.by_kind)]):
        documents[kind] = load_document(files.by_kind[kind], encoding)
        request.progress.advance(files.by_kind[kind].size)
    return documents


def _bare_test_set(tree: Tree) -> Document | None:
    folders: dict[str, list[Blob]] = {}
    for name, blob in tree.items():
        if _TEST_FOLDER.fullmatch(folder := posixpath.dirname(name)) and is_image_name(name):
            folders.setdefault(folder, []).append(blob)
    return unannotated_document(*folders.popitem()) if len(folders) == 1 else None


def _join(documents: _Documents, classes: ClassTable, split: str, masks: bool) -> Joiner:
    (_, main), *others = documents.items()
    joiner = Joiner(main, classes.by_split[split], masks)
    joiner.add_images(main)
    if (extra := dict(others).get("image_info")) is not None:
        joiner.add_images(extra)
    joiner.add_annotations(main)
    for kind, document in others:
        if kind == "captions":
            joiner.add_annotations(document)
        elif kind == "keypoints":
            joiner.add_keypoints(document)
        elif any(annotation.has_shape for annotation in document.annotations):
            raise DataError(f"{main.name} and {document.name} both hold objects.", remedy="Choose with --annotations.")
        elif document.annotations:
            leave([document.name], "Whole-image labels are not converted.", "label sets")
    return joiner


def _locate(
    joiner: Joiner, index: FileIndex, split: str, splits: list[str], main: Document, request: Request
) -> list[CocoItem]:
    names = joiner.file_names()
    if not names:
        raise DataError(f"{main.name} lists no images.", remedy=f"Choose other splits with --split. {KNOWN_LAYOUTS}")
    items = joiner.locate(Locator(index, names, split, splits, main.name))
    if not items and all(entry.skips[0].reason != "ambiguous-image" for entry in joiner.rejected):
        raise DataError(
            f"None of the {counted(len(names), 'images')} that {main.name} lists is in {request.raw}: "
            f"{abridged(names, 3)}.",
            remedy=f"Add them, point to them with --images, or leave {split} out with --split. {KNOWN_LAYOUTS}",
        )
    return items


def _check_borrowed_images(splits: list[SplitListing], all_splits: list[str]) -> None:
    """A split may be cut from another's folder. But if its own is absent, namesakes must not stand in."""
    separate = {split.name: split.items for split in splits if split.name not in OVERLAPPING_SPLITS and split.items}
    for name, items in separate.items():
        folders = {posixpath.dirname(item.source) for item in items}
        owners = {owner_of_folder(folder, all_splits) for folder in folders}
        if len(owners) > 1 or (owner := owners.pop()) in (None, name):
            continue
        if shared := sorted({item.source for item in items} & {item.source for item in separate.get(owner or "", ())}):
            raise DataError(
                f"{name} has no image folder of its own, and its file names fit images of {owner}: {abridged(shared)}.",
                remedy=f"Add the images of {name}. If these really are they, say so with --images.",
            )
        assume("images", f"The images of {name} are those in {min(folders)}/", "--images")


def _leave_unlisted(tree: Tree, splits: list[SplitListing], chosen: bool) -> None:
    """Where options have `chosen` what to convert, a folder with no listed image is likely to be another split's."""
    used = {item.source for split in splits for item in split.items}
    unlisted = [name for name in tree if name not in used and is_image_name(name)]
    if chosen:
        folders = set(map(posixpath.dirname, used))
        elsewhere = (name for name in unlisted if posixpath.dirname(name) not in folders)
        leave(elsewhere, "The chosen annotation files list no image there.", asked=True)
    leave(unlisted, "No annotation file lists these images.")


def _settle_exif(splits: list[SplitListing], request: Request) -> None:
    items = [item for split in splits for item in cast(list[CocoItem], split.items)]
    if labels_are_upright(request, [item.blob for item in items], lambda position: items[position].declared_size):
        for split in splits:
            builder = cast(CocoBuilder, split.builder)
            split.builder = replace(builder, policy=replace(builder.policy, apply_exif=True))
            split.details["exif"] = "apply"


SOURCE = CocoSource
