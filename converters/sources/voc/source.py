"""Pascal VOC as a Source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, cast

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
from dataprep.converters.sources.coco.keypoints import Skeletons
from dataprep.converters.sources.coco.values import Key
from dataprep.converters.sources.exif import labels_are_upright
from dataprep.converters.sources.sidecars.item import SidecarItem
from dataprep.converters.sources.sidecars.listing import LabelledSet, labels_in_use, stores_masks
from dataprep.converters.sources.sidecars.pairing import pair_by_stem
from dataprep.converters.sources.sidecars.reading import read_label_files
from dataprep.converters.sources.voc.builder import FIELDS, VocBuilder, WrongSize
from dataprep.converters.sources.voc.classes import class_table, listed_classes
from dataprep.converters.sources.voc.corners import settle_convention
from dataprep.converters.sources.voc.document import VocObject, parse_document
from dataprep.converters.sources.voc.layout import KNOWN_LAYOUTS, Layout, instance_masks, label_folder, photos_in
from dataprep.core.errors import UnknownLayoutError
from dataprep.core.imaging.images import ImagePolicy
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Schema
from dataprep.core.raw.accounting import leave, warn
from dataprep.core.text import counted, storable
from dataprep.kinds import detection


@dataclass(frozen=True)
class VocSource(Source):
    """Pascal VOC boxes, with their flags and instance masks, from folders or zips.

    Finds the official layout, and what Roboflow, labelImg, CVAT and Datumaro write.
    """

    masks: Annotated[bool, Flag("Store a PNG mask for each object, if the dataset has masks or polygons.")] = True
    corners: Annotated[
        Literal["auto", "pixels-from-1", "edges-from-0", "edges-from-1"],
        Flag("The bndbox convention. A box that covers an image 640 wide is 1 to 640, 0 to 640, or 1 to 641."),
    ] = "auto"
    difficult: Annotated[
        Literal["keep", "crowd"],
        Flag("'crowd' also marks difficult objects as crowds, which training and scoring ignore."),
    ] = "keep"
    image_sets: Annotated[
        str | None, Flag("The folder in ImageSets whose lists are the splits.  [default: Main]", "NAME")
    ] = None
    wrong_size: Annotated[
        WrongSize, Flag("If an XML's size differs from its image's: 'ignore' it, or 'scale' the boxes to the image.")
    ] = "stop"
    exif: Exif = "auto"
    encoding: Encoding = None
    bits: Bits = None

    def stored_options(self) -> dict[str, object]:
        plain = {name: getattr(self, name) for name in ("corners", "difficult", "image_sets", "wrong_size", "exif")}
        return {"masks": bool(self.masks), **plain, **encoding_option(self.encoding), **bits_option(self.bits)}

    def settled_options(self, listing: Listing) -> dict[str, object]:
        return {"masks": stores_masks(listing)}

    def order_key(self) -> Callable[[LedgerEntry], object]:
        return lambda entry: entry.source

    def list_items(self, request: Request) -> Listing:
        tree = request.files()
        photos = photos_in(tree)
        pairs = pair_by_stem(photos, (name for name in tree if name.lower().endswith(".xml")), label_folder)
        if not pairs:
            raise UnknownLayoutError(
                f"Found no image with an .xml file of its name in {request.raw} or its zips.", remedy=KNOWN_LAYOUTS
            )
        members = Layout(tree, photos, pairs, self.encoding).members(self.image_sets, request)
        chosen = request.choose(members)
        listed, class_lists = listed_classes(tree, self.encoding)

        # Every split is read, so that the classes and the corners do not depend on which are converted this time.
        parse = partial(parse_document, self.encoding, frozenset(listed) or None)
        parsed, unreadable = read_label_files(request, labels_in_use(tree, members, pairs), parse)
        earlier = request.earlier.decided("corners") if request.earlier else None
        convention = settle_convention(parsed, earlier) if self.corners == "auto" else self.corners
        table = class_table(listed, parsed.values())
        has_polygons = False
        for shape in (cast(VocObject, each) for document in parsed.values() for each in document.objects):
            shape.category_id = table[cast(str, shape.category_id)].label
            shape.iscrowd = shape.difficult if self.difficult == "crowd" else 0
            has_polygons |= bool(shape.polygons)
        unread = {tag for document in parsed.values() for tag in document.unread}
        leave(unread, "No record has a place for these labels.", "XML elements")
        instances = instance_masks(tree, {name for own in members.values() for name in own.images}, self.masks)
        masks = bool(self.masks and (instances or has_polygons))

        schema = detection.schema(masks)
        schema = Schema(schema.fields + FIELDS, schema.id_fields)
        policy = ImagePolicy(request.decode, self.exif == "apply", request.conventions.rgb_only, bits=self.bits)
        classes: dict[Key, ClassEntry] = {entry.label: entry for entry in table.values()}
        builder = VocBuilder(policy, masks, classes, Skeletons(0, {}), convention, self.wrong_size)
        found = LabelledSet(tree, members, pairs, parsed, unreadable, instances)
        details = {"corners": convention, "class_lists": list(map(storable, class_lists))}
        splits = [found.split(name, schema, builder, details) for name in chosen]
        found.account(chosen, ".xml", "No split of the dataset has these images.")

        items = [cast(SidecarItem, item) for split in splits for item in split.items]
        if masks:
            _warn_of_absent_masks(items)
        if self.exif == "auto":
            _settle_exif(splits, items, builder, request)
        return Listing(tuple(table.values()), splits)


def _warn_of_absent_masks(items: Sequence[SidecarItem]) -> None:
    total = sum(len(item.objects) for item in items)
    bare = sum(not cast(VocObject, each).polygons for item in items if not item.instances for each in item.objects)
    if bare:
        warn(
            f"{bare:,} of the {counted(total, 'objects')} have no mask or polygon, so their masks are empty. "
            "To train on boxes alone, add --no-masks. "
            "In the official VOC, --image-sets Segmentation takes the images with masks."
        )


def _settle_exif(
    splits: list[SplitListing], items: Sequence[SidecarItem], builder: VocBuilder, request: Request
) -> None:
    if labels_are_upright(request, [item.blob for item in items], lambda position: items[position].declared_size):
        for split in splits:
            split.builder = replace(builder, policy=replace(builder.policy, apply_exif=True))
            split.details["exif"] = "apply"


SOURCE = VocSource
