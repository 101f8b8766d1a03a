"""COCO as a Source."""

import posixpath
import re
from collections.abc import Iterable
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
    PANOPTIC,
    PART,
    SplitFiles,
    find_annotation_files,
    group_by_split,
    owner_of_folder,
    refuse_clashes,
)
from dataprep.converters.sources.coco.locate import FileIndex, Locator
from dataprep.converters.sources.coco.panoptic.builder import PanopticBuilder, check_numbering
from dataprep.converters.sources.coco.panoptic.files import settle_files
from dataprep.converters.sources.coco.panoptic.segments import (
    add_segments,
    is_in_folder,
    png_folder,
    things_of,
    with_pngs,
)
from dataprep.converters.sources.coco.parts import Part, join_parts
from dataprep.converters.sources.exif import labels_are_upright
from dataprep.core.errors import DataError, UnknownLayoutError, UsageError
from dataprep.core.imaging.images import ImagePolicy
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.schema import Schema
from dataprep.core.raw.accounting import NOT_CHOSEN, Accountant, accounting, assume, leave
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.given import Paths, annotation_file, image_files, with_splits
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, counted, storable
from dataprep.kinds import detection, panoptic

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
    annotations: Annotated[
        Paths,
        Flag(
            "Use these JSON files only. Several for one split are joined.", "[SPLIT=]FILE", repeats=True, stored=False
        ),
    ] = None
    images: Annotated[Paths, Flag("Look for images only here.", "[SPLIT=]DIR", repeats=True, stored=False)] = None
    encoding: Encoding = None
    bits: Bits = None
    panoptic: Annotated[bool, Flag("Also store panoptic maps, made from the panoptic JSON and its PNGs.")] = False

    def stored_options(self) -> dict[str, object]:
        options = {"masks": bool(self.masks), "renumber": bool(self.renumber), "exif": self.exif}
        options |= {"panoptic": True} if self.panoptic else {}
        return {**options, **encoding_option(self.encoding), **bits_option(self.bits)}

    def settled_options(self, listing: Listing) -> dict[str, object]:
        builders = [split.builder for split in listing.splits if isinstance(split.builder, PanopticBuilder)]
        return {"stuff_offset": check_numbering(builders)} if builders else {}

    def list_items(self, request: Request) -> Listing:
        tree = request.files()
        documents, mains, all_splits = self._load(request, tree)
        conventions = request.conventions
        joins = any(name.startswith(f"{PART} ") for name in mains)
        classes = build_classes(mains, self.renumber, _label_bits(request), joins)
        parts = {name: _parts(name, by_kind) for name, by_kind in documents.items()}
        folders = {png_folder(own[PANOPTIC]) for own in documents.values() if PANOPTIC in own}
        pictures = (
            [blob for name, blob in tree.items() if not any(is_in_folder(name, each) for each in folders)]
            if folders
            else tree.values()
        )
        indexes = self._file_indexes(request, tree, pictures, {name: len(own) for name, own in parts.items()})
        wholes = {}
        for name, own in parts.items():
            joined = []
            for (part, by_kind), index in zip(own.items(), indexes[name], strict=True):
                joiner = _join(by_kind, classes, part, self.masks)
                items = _locate(joiner, index, name, all_splits, mains[part], request)
                if PANOPTIC in by_kind:
                    items = with_pngs(joiner, items, by_kind[PANOPTIC], tree)
                joined.append(Part(mains[part], classes.by_split[part], joiner, items))
            wholes[name] = join_parts(joined, bool(self.images))
        skeletons = find_skeletons(document for split in documents.values() for document in split.values())
        schema = detection.schema(self.masks, skeletons.count)
        policy = ImagePolicy(request.decode, self.exif == "apply", conventions.rgb_only, bits=self.bits)
        splits = []
        for name, whole in wholes.items():
            builder, own_schema = CocoBuilder(policy, self.masks, whole.classes, skeletons), schema
            if document := documents[name].get(PANOPTIC):
                is_main, things = document is mains[name], things_of(document)
                table = classes.by_split[name if is_main else f"{PANOPTIC} of {name}"]
                categories = {key: table[key] for key in things}
                builder = PanopticBuilder(policy, self.masks, whole.classes, skeletons, categories, things, is_main)
                own_schema = Schema((*schema.fields, *panoptic.FIELDS), schema.id_fields)
            details: dict[str, object] = {
                "annotations": {kind: storable(document.name) for kind, document in documents[name].items()}
            }
            splits.append(
                SplitListing(name, own_schema, builder, whole.items, dict(+whole.found), whole.rejected, details)
            )
        if not self.images:
            _check_borrowed_images(splits, all_splits)
        _leave_unlisted(tree, splits, chosen=bool(request.splits or self.annotations or self.images))
        if self.exif == "auto":
            _settle_exif(splits, request)
        return Listing(classes.classes, splits)

    def _load(self, request: Request, tree: Tree) -> tuple[dict[str, _Documents], dict[str, Document], list[str]]:
        """The chosen splits' documents, the main one of each split that bears on the classes, and all splits."""
        given = [(split, annotation_file(path, request.raw, tree)) for split, path in with_splits(self.annotations)]
        found = given or [(None, blob) for blob in find_annotation_files(tree, self.panoptic)]
        files, clashes = group_by_split(found, self.panoptic)
        if not files:
            raise UnknownLayoutError(
                f"Found no COCO annotation file in {request.raw} or its zips.", remedy=KNOWN_LAYOUTS
            )
        bare_test = None if given or any(name.startswith("test") for name in files) else _bare_test_set(tree)
        chosen = request.choose([*files, *(["test"] if bare_test else [])])
        if not given:
            refuse_clashes(clashes, chosen)
        if self.panoptic:
            settle_files({name: files[name] for name in chosen if name in files})
        others = (blob.name for name in files.keys() - chosen for blob in files[name].every)
        leave(others, NOT_CHOSEN, asked=True)
        if given:
            leave((name for name in tree if name.lower().endswith(".json")), "--annotations names others.", asked=True)

        wanted = [blob for name in chosen if name in files for blob in files[name].every]
        request.progress.start("Reading annotations", sum(blob.size for blob in wanted), "bytes")
        documents = {
            name: {"image_info": bare_test}
            if bare_test and name == "test"
            else _load_split(files[name], self.encoding, request)
            for name in chosen
        }
        mains = {
            part: next(iter(own.values())) for name in documents for part, own in _parts(name, documents[name]).items()
        }
        mains |= {
            f"{PANOPTIC} of {name}": own[PANOPTIC] for name, own in documents.items() if PANOPTIC in list(own)[1:]
        }
        joins = bool(given) and any(own.are_parts for own in files.values())
        if joins or self.renumber or not ids_can_be_labels(mains.values(), _label_bits(request)):
            # The numbers must not depend on which splits are converted this time.
            for name in sorted(files.keys() - documents.keys()):
                own = files[name]
                blobs = own.to_load if joins and own.are_parts else {own.main_kind: own.by_kind[own.main_kind]}
                blobs |= {kind: blob for kind, blob in own.by_kind.items() if kind == PANOPTIC}
                with accounting(Accountant()):  # Only its categories are used.
                    for kind, blob in blobs.items():
                        mains[f"{kind} of {name}"] = load_document(blob, self.encoding, kind == PANOPTIC)
        return documents, mains, list(files)

    def _file_indexes(
        self, request: Request, tree: Tree, pictures: Iterable[Blob], parts: dict[str, int]
    ) -> dict[str, list[FileIndex]]:
        """For each part of each split."""
        given: dict[str | None, list[FileIndex]] = {}
        for split, path in (folders := with_splits(self.images)):
            files = image_files(path, request.raw, tree, request.progress)
            given.setdefault(split, []).append(FileIndex(files))
            if [each for each, _ in folders].count(split) > 1 and not all(
                tree.get(blob.name) is blob for blob in files
            ):
                raise UsageError(f"Several image folders of one split must be under {request.raw}, and {path} is not.")
        if unknown := [split for split in given if split and split not in parts]:
            raise UsageError(f"Images are given for {', '.join(unknown)}, but the splits are {', '.join(parts)}.")
        default = given.get(None) or [FileIndex(pictures)]
        indexes = {split: given.get(split, default) for split in parts}
        if len(default) > 1 < len(parts) or any(len(own) not in (1, parts[split]) for split, own in indexes.items()):
            raise UsageError(
                "Several image folders need a split each: --images train=DIR --images val=DIR. "
                "A split with several annotation files takes one folder for all, or one for each in their order."
            )
        return {split: own * (parts[split] // len(own)) for split, own in indexes.items()}


def _parts(split: str, documents: _Documents) -> dict[str, _Documents]:
    """The documents that share their ids, by a name that no other part has."""
    if not next(iter(documents)).startswith(f"{PART} "):
        return {split: documents}
    return {f"{name} of {split}": {name: document} for name, document in documents.items()}


def _label_bits(request: Request) -> int:
    return int(request.conventions.integer.removeprefix("int"))


def _load_split(files: SplitFiles, encoding: str | None, request: Request) -> _Documents:
    documents = {}
    for kind, blob in files.to_load.items():
        documents[kind] = load_document(blob, encoding, kind == PANOPTIC)
        request.progress.advance(blob.size)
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
        elif kind == PANOPTIC:
            joiner.add_annotations(document)  # For the entries that are no JSON objects.
        elif kind == "keypoints":
            joiner.add_keypoints(document)
        elif any(annotation.has_shape for annotation in document.annotations):
            raise DataError(f"{main.name} and {document.name} both hold objects.", remedy="Choose with --annotations.")
        elif document.annotations:
            leave([document.name], "Whole-image labels are not converted.", "label sets")
    if PANOPTIC in documents:
        add_segments(joiner, documents[PANOPTIC], main)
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
                remedy=f"Add the images of {name}. If these are the right ones, say so with --images.",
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
