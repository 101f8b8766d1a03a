"""ImageNet as a Source."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Annotated

from dataprep.converters.pipeline.hints import other_command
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
from dataprep.converters.sources.exif import labels_are_upright
from dataprep.converters.sources.imagenet.boxes import BoxFiles
from dataprep.converters.sources.imagenet.builder import (
    UNLABELLED,
    ArrayBuilder,
    EncodedBuilder,
    ImageNetItem,
    declared_size,
)
from dataprep.converters.sources.imagenet.classes import OFFICIAL_CLASSES, ClassTables
from dataprep.converters.sources.imagenet.labelling import Labelled, label_split
from dataprep.converters.sources.imagenet.layout import (
    KNOWN_LAYOUTS,
    Folder,
    find_folders,
    folders_without_images,
    split_of_path,
)
from dataprep.converters.sources.imagenet.masks import masks_among
from dataprep.converters.sources.imagenet.tables import WNID
from dataprep.converters.sources.imagenet.validation import OFFICIAL_COUNT, stem_of
from dataprep.core.errors import DataError, UnknownLayoutError, UsageError, require_whole
from dataprep.core.imaging.images import ImagePolicy
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.splits import match_split, split_order
from dataprep.core.raw.accounting import leave, use, warn
from dataprep.core.raw.tars import mount_tars, unpack_small_files
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, counted, lookalikes

_OFFICIAL_RECORDS = {"train": 1_281_167, "validation": OFFICIAL_COUNT}
_LABEL_ARCHIVE = re.compile(r"(?i).*(devkit|bbox|annotation)[^/]*\.(tar\.gz|tgz)")
# The official downloads' tables, which are read only where nothing else says the same, and the devkit's own tools.
_OFFICIAL_EXTRAS = re.compile(
    r"(?i)devkit|(^|/)(ImageSets/CLS-LOC/\w+\.txt|meta\.mat|(LOC_\w+|map_clsloc|imagenet_metadata|words)\.(txt|csv))$"
)
_NO_CLASS_NAME = re.compile(
    r"(?i)(jpeg|train|val|test)?_?(images?|imgs?|photos|pictures|data)?|gt|masks|labels|segmentation\w*"
)
_DEFAULT_QUALITY = 90
_BYTES_PER_RECORD = 450
_SHRUNK_BYTES_PER_SIDE_SQUARED = 0.3


@dataclass(frozen=True)
class ImageNetSource(Source):
    """ImageNet, or any dataset with a folder per class.

    Reads the official tars in place, Kaggle's layout, class folders, and flat validation images with a label list.
    """

    val_name = "validation"

    size: Annotated[int | None, Flag("Write npy: the central square of each image, decoded, at N x N.", "N")] = None
    max_side: Annotated[int | None, Flag("Shrink images whose longer side is over N.", "N")] = None
    quality: Annotated[int | None, Flag("JPEG quality of shrunk images.  [default: 90]", "Q")] = None
    exif: Exif = "auto"
    encoding: Encoding = None
    bits: Bits = None

    def __post_init__(self) -> None:
        for name, most in (("size", 8192), ("max_side", None), ("quality", 100)):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name), 1, most)
        if self.size and self.max_side:
            raise UsageError("Give --size for npy or --max-side for JPEG records, not both.")
        if self.quality and not self.max_side:
            raise UsageError("--quality applies to the images that --max-side shrinks. Give both.")

    def default_format(self) -> str | None:
        return "npy" if self.size else None

    def stored_options(self) -> dict[str, object]:
        quality = (self.quality or _DEFAULT_QUALITY) if self.max_side else None
        options = {"size": self.size, "max_side": self.max_side, "quality": quality, "exif": self.exif}
        return {**options, **encoding_option(self.encoding), **bits_option(self.bits)}

    def order_key(self) -> Callable[[LedgerEntry], object]:
        return lambda entry: entry.id.rpartition("/")[::-1]

    def list_items(self, request: Request) -> Listing:
        conventions = request.conventions
        if conventions.arrays != bool(self.size):
            raise UsageError("--format npy and --size N go together. To shrink JPEG records, use --max-side.")
        tree = _list_with_archives(request)
        folders = find_folders(tree)
        if not folders:
            raise UnknownLayoutError(f"Found no images in {request.raw} or its archives.", remedy=KNOWN_LAYOUTS)
        chosen = request.choose(folders)
        tables = ClassTables(tree, self.encoding)
        labelled = _label_all(folders, chosen, tree, tables)
        found = {synset for split in labelled.values() for synset in split.images if synset}
        _check_class_folders(found, [folder for name in folders for folder in folders[name]], tree)
        classes = tables.classes(found, conventions.first_label)

        policy = ImagePolicy(
            request.decode,
            self.exif == "apply",
            conventions.rgb_only,
            self.max_side,
            self.quality or _DEFAULT_QUALITY,
            self.bits,
        )
        builder = (
            ArrayBuilder(conventions, policy, self.size)
            if self.size
            else EncodedBuilder(conventions, policy, tuple(classes))
        )
        box_files = BoxFiles(tree, classes)
        items = {name: self._items(name, labelled[name], classes, box_files) for name in chosen}
        boxed = [item for name in chosen for item in items[name] if item.boxes]
        self._account_for_labels(boxed, tree)
        # ImageNet's own boxes were drawn on the pixels as they lie.
        may_be_upright = self.exif == "auto" and not self.size and not all(map(WNID.fullmatch, classes))
        upright = may_be_upright and labels_are_upright(
            request, [item.blob for item in boxed], lambda at: declared_size(boxed[at])
        )
        if upright:
            builder = EncodedBuilder(conventions, replace(policy, apply_exif=True), tuple(classes), drawn_upright=True)
        splits = []
        for name in chosen:
            split, details = (
                labelled[name],
                ({} if request.is_part else _official_counts(name, labelled[name], found))
                | ({"exif": "apply"} if upright else {}),
            )
            splits.append(
                SplitListing(
                    name, builder.schema(), builder, items[name], {"images": split.found}, split.rejected, details
                )
            )
        return Listing(tuple(classes.values()), splits)

    def _account_for_labels(self, boxed: list[ImageNetItem], tree: Tree) -> None:
        xmls = (item.boxes.name for item in boxed if item.boxes)
        if self.size:
            leave(xmls, "npy records have no boxes.", asked=True)
        else:
            use(xmls)
        others = [name for name in tree if not is_image_name(name)]
        use(filter(_OFFICIAL_EXTRAS.search, others))
        leave((name for name in others if name.lower().endswith(".xml")), "These boxes belong to no converted image.")

    def _items(
        self, name: str, split: Labelled, classes: dict[str, ClassEntry], box_files: BoxFiles
    ) -> list[ImageNetItem]:
        images = [(synset, file_name) for synset in sorted(split.images) for file_name in sorted(split.images[synset])]
        if name != "train":  # The official order, whether or not the files were sorted into folders.
            images.sort(key=lambda image: image[1])
        items = []
        for position, (synset, file_name) in enumerate(images):
            blob = split.images[synset][file_name]
            boxes = box_files.find(stem_of(file_name), name, synset) if synset else None
            entry = classes[synset] if synset else UNLABELLED
            items.append(ImageNetItem(blob, file_name, entry, boxes, position, self._expected_bytes(blob.size)))
        return items

    def _expected_bytes(self, file_size: int) -> int:
        if self.size:
            return 3 * self.size**2 + 8
        if self.max_side:
            file_size = min(file_size, round(_SHRUNK_BYTES_PER_SIDE_SQUARED * self.max_side**2) + 600)
        return file_size + _BYTES_PER_RECORD


def _list_with_archives(request: Request) -> Tree:
    def is_wanted(name: str) -> bool:
        place = split_of_path(name.split("/"))
        return not request.splits or place is None or match_split(place[0], request.splits) is not None

    tree = request.files()
    mount_tars(tree, is_wanted, request.progress)
    compressed = sorted(name for name in tree if name.lower().endswith((".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")))
    for name in filter(_LABEL_ARCHIVE.fullmatch, compressed):
        tree |= {blob.name: blob for blob in unpack_small_files(tree.pop(name), (".xml", ".txt", ".mat"))}
    leave(compressed, "A compressed tar cannot be read in place. Unpack it.")
    return tree


def _label_all(
    folders: dict[str, list[Folder]], chosen: list[str], tree: Tree, tables: ClassTables
) -> dict[str, Labelled]:
    """Splits that were not chosen are labelled too, so that class numbers do not depend on the choice."""
    labelled: dict[str, Labelled] = {}
    for name in sorted(folders, key=split_order):
        trained = labelled["train"].images.keys() if "train" in labelled else set()
        try:
            labelled[name] = label_split(name, folders[name], tree, tables, trained)
        except DataError as error:
            if name in chosen:
                raise
            warn(f"The classes of {name} are not counted. {error.message}")
            continue
        if trained:
            _check_classes_are_trained(name, labelled[name].images.keys() - {"", *trained}, trained)
    for name in chosen:
        _check_merged_folders(name, folders[name])
        _check_masks(name, labelled[name])
    return labelled


def _check_merged_folders(split: str, folders: list[Folder]) -> None:
    nested: dict[str, list[str]] = {}
    for folder in folders:
        if folder.inside:
            nested.setdefault(str(folder.group), []).append(folder.inside)
    if merged := sorted(group for group, inside in nested.items() if len(inside) > 1):
        paths = abridged((f"{merged[0]}/{inside}" for inside in nested[merged[0]]), 3)
        warn(
            f"In {split}, the subfolders of {abridged(merged)} are no classes of their own: all images in {paths} "
            f"get the class {merged[0]}. Check that RAW is the right folder."
        )


def _check_masks(split: str, labelled: Labelled) -> None:
    if masks := sorted(files[name].name for files in labelled.images.values() for name in masks_among(files)):
        warn(
            f"{split} has {counted(len(masks), 'images')} named like the mask of another, and each is stored as a "
            f"photo of its class: {abridged(masks, 3)}. Move masks out of RAW, or try dataprep convert segmentation."
        )


def _check_class_folders(found: set[str], folders: list[Folder], tree: Tree) -> None:
    if found and all(map(_NO_CLASS_NAME.fullmatch, found)):
        problem = f"The folders {abridged(sorted(found))} would be the classes."
        if advice := other_command("imagenet", tree, labels_only=True):
            raise DataError(
                f"{problem} But {advice}", remedy="For this command, sort the images into a folder per class."
            )
        if len(found) > 1:
            warn(f"{problem} {other_command('imagenet', tree) or 'Is this another kind of dataset?'}")
    if empty := folders_without_images(folders):
        warn(
            f"{counted(len(empty), 'class folders')} with no image: {abridged(empty, 3)}. "
            "A class that has no image in any "
            "split gets no label, so later labels shift. Add the images, or a synsets.txt that lists every class."
        )


def _check_classes_are_trained(split: str, others: set[str], trained: Collection[str]) -> None:
    """Synsets are exempt: a subset of ImageNet may well have others in validation."""
    folded = {name.casefold(): name for name in trained}
    if misspelt := [f"{name} and {folded[name.casefold()]}" for name in sorted(others) if name.casefold() in folded]:
        raise DataError(
            f"{split} and train spell classes differently: {abridged(misspelt)}.", remedy="Rename one of each."
        )
    others = others.difference(*lookalikes([*others, *trained]))  # Those get a warning that names the cause.
    if not all(map(WNID.fullmatch, others)):
        warn(f"{split} has classes that train lacks, and they get labels too: {abridged(sorted(others))}.")


def _official_counts(name: str, split: Labelled, found: Collection[str]) -> dict[str, object]:
    """Nearly 1,000 synsets mean ILSVRC2012, whole or with something missing."""
    nearly_all = 0.9 * OFFICIAL_CLASSES <= len(found) <= OFFICIAL_CLASSES and all(map(WNID.fullmatch, found))
    if not nearly_all or name not in _OFFICIAL_RECORDS:
        return {}
    official = {"name": "ILSVRC2012", "records": _OFFICIAL_RECORDS[name], "classes": OFFICIAL_CLASSES}
    return {"official": official | {"classes_found": sum(bool(names) for names in split.images.values())}}


SOURCE = ImageNetSource
