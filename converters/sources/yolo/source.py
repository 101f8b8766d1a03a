"""YOLO as a Source."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, cast

from dataprep.converters.pipeline.source import (
    Bits,
    Encoding,
    Flag,
    Listing,
    Request,
    Source,
    bits_option,
    encoding_option,
)
from dataprep.converters.sources.coco.keypoints import Skeletons
from dataprep.converters.sources.coco.values import Key
from dataprep.converters.sources.exif import tagged_images
from dataprep.converters.sources.sidecars.listing import LabelledSet, labels_in_use, stores_masks
from dataprep.converters.sources.sidecars.pairing import pair_by_stem
from dataprep.converters.sources.sidecars.reading import LabelFile, read_label_files
from dataprep.converters.sources.yolo.builder import CORNER_FIELDS, YoloBuilder
from dataprep.converters.sources.yolo.config import Config, keypoint_shape, load_config
from dataprep.converters.sources.yolo.layout import KNOWN_LAYOUTS, Layout, label_folder
from dataprep.converters.sources.yolo.lines import BOX_VALUES, ORIENTED_VALUES, Line, LineParser
from dataprep.converters.sources.yolo.paths import Paths as RawPaths
from dataprep.core.errors import DataError, UnknownLayoutError, UsageError
from dataprep.core.imaging.images import ImagePolicy
from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.limits import MAX_KEYPOINTS
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Schema
from dataprep.core.raw.accounting import assume, leave, warn
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.given import Paths, annotation_file, with_splits
from dataprep.core.raw.tree import Tree
from dataprep.core.text import counted, storable
from dataprep.kinds import detection


@dataclass(frozen=True)
class YoloSource(Source):
    """YOLO boxes, polygons, poses and oriented boxes, from folders or zips.

    Finds the layouts of Ultralytics, Roboflow and Darknet, and label files beside their images.
    """

    masks: Annotated[bool, Flag("Store a PNG mask for each object, if any line is a polygon.")] = True
    task: Annotated[
        Literal["auto", "segment", "obb"], Flag("Whether lines of more than 5 columns are polygons or oriented boxes.")
    ] = "auto"
    kpt_shape: Annotated[
        str | Sequence[int] | None, Flag("Read lines as poses of this shape, such as 17,3.", "POINTS,VALUES")
    ] = None
    exif: Annotated[
        Literal["auto", "apply", "ignore"],
        Flag("Whether the labels were made on photos rotated by their EXIF tags. 'auto' guesses 'apply'."),
    ] = "auto"
    annotations: Annotated[Paths, Flag("The YAML, Darknet's .data file or list of classes.", "FILE", stored=False)] = (
        None
    )
    encoding: Encoding = None
    bits: Bits = None

    def __post_init__(self) -> None:
        if self.kpt_shape is not None and self._given_shape is None:
            raise UsageError(
                f"kpt_shape must be up to {MAX_KEYPOINTS:,} points, then 2 or 3, as in 17,3, not {self.kpt_shape!r}."
            )
        if self.kpt_shape is not None and self.task != "auto":
            raise UsageError("Lines cannot be both poses and polygons.", remedy="Give --task or --kpt-shape.")
        if len(given := with_splits(self.annotations)) > 1 or any(split for split, _ in given):
            raise UsageError("For yolo, --annotations names one file, which describes all splits.")

    @property
    def _given_shape(self) -> tuple[int, int] | None:
        shape = self.kpt_shape
        return keypoint_shape(re.split("[,x]", shape.strip("[]")) if isinstance(shape, str) else shape)

    def stored_options(self) -> dict[str, object]:
        options = {"masks": bool(self.masks), "task": self.task, "kpt_shape": self._given_shape, "exif": self.exif}
        return {**options, **encoding_option(self.encoding), **bits_option(self.bits)}

    def settled_options(self, listing: Listing) -> dict[str, object]:
        return {"masks": stores_masks(listing)}

    def order_key(self) -> Callable[[LedgerEntry], object]:
        return lambda entry: entry.source

    def list_items(self, request: Request) -> Listing:
        tree = request.files()
        paths, images = RawPaths(tree), set(filter(is_image_name, tree))
        pairs = pair_by_stem(images, (name for name in tree if name.lower().endswith(".txt")), label_folder)
        if not pairs:
            raise UnknownLayoutError(
                f"Found no image with a .txt file of its name in {request.raw} or its zips.", remedy=KNOWN_LAYOUTS
            )
        config = load_config(tree, paths, self._given_file(request, tree), self.encoding)
        members = Layout(tree, paths, images, self.encoding).members(config, pairs, request)
        chosen = request.choose(members)
        shape = self._given_shape or (config.kpt_shape if self.task == "auto" else None)

        # Every split is read, so that the classes and keys do not depend on which are converted this time.
        parser = LineParser(frozenset(config.names) or None, shape, self.task == "obb", self.encoding)
        parsed, unreadable = read_label_files(request, labels_in_use(tree, members, pairs), parser)
        classes = _classes(config, parsed.values(), bool(request.earlier))
        masks, oriented = (False, False) if shape else self._judge_lines(parsed.values())
        skeletons = _skeletons(config, shape[0] if shape else 0, classes)
        schema = detection.schema(masks, skeletons.count)
        schema = Schema(schema.fields + (CORNER_FIELDS if oriented else ()), schema.id_fields)
        policy = ImagePolicy(request.decode, self.exif != "ignore", request.conventions.rgb_only, bits=self.bits)
        builder = YoloBuilder(policy, masks, classes, skeletons, shape[1] if shape else 0, oriented)

        found = LabelledSet(tree, members, pairs, parsed, unreadable)
        details = {"config": storable(config.file), "class_lists": list(map(storable, config.class_lists))}
        splits = [found.split(name, schema, builder, details | _flip_order(config)) for name in chosen]
        found.account(chosen, ".txt", "No split of the dataset has these images.")
        if self.exif == "auto":
            _state_turns(request, [tree[name] for name in sorted({each for s in chosen for each in members[s].images})])
        return Listing(tuple(classes.values()), splits)

    def _given_file(self, request: Request, tree: Tree) -> Blob | None:
        for _, path in with_splits(self.annotations):
            others = (name for name in tree if name.lower().endswith((".yaml", ".yml", ".data")))
            leave(others, "--annotations names another.", asked=True)
            return annotation_file(path, request.raw, tree)
        return None

    def _judge_lines(self, files: Iterable[LabelFile]) -> tuple[bool, bool]:
        """Whether there are masks to store, and whether the lines are oriented boxes."""
        lengths = Counter(cast(Line, line).length for file in files for line in file.objects)
        boxes, shapes = lengths.pop(BOX_VALUES, 0), lengths.total()
        oriented = self.task == "obb"
        if self.task == "auto" and len(lengths) == 1 and not boxes:
            columns = min(lengths) + 1
            if oriented := ORIENTED_VALUES in lengths:
                assume("lines", "Every line has 9 columns, so they are oriented boxes", "--task obb or segment")
            else:
                statement = f"Every line has {columns} columns, as poses would, but with no kpt_shape they are polygons"
                assume("lines", statement, "--task segment or --kpt-shape")
        if self.masks and boxes and shapes:
            warn(
                f"{boxes:,} of the {counted(boxes + shapes, 'objects')} have a box and no polygon, so their masks are "
                "empty. To train on boxes alone, add --no-masks."
            )
        return bool(self.masks and shapes), oriented


def _classes(config: Config, files: Iterable[LabelFile], appends: bool) -> dict[Key, ClassEntry]:
    names = config.names
    if not names:
        highest = max((cast(int, line.category_id) for file in files for line in file.objects), default=-1)
        names = {number: f"class_{number}" for number in range(highest + 1)}
        taken = "their numbers mean what they did before" if appends else "they are class_0, class_1 and so on"
        assume("classes", f"Nothing names the classes, so {taken}", "--annotations")
    return {number: ClassEntry(number + 1, name, str(number)) for number, name in names.items()}


def _skeletons(config: Config, count: int, classes: Iterable[Key]) -> Skeletons:
    if not count:
        return Skeletons(0, {})
    if any(len(names) > count for names in config.kpt_names.values()) or len(config.flip_idx) not in (0, count):
        raise DataError(f"{config.file}: kpt_names or flip_idx does not fit {count} points.", remedy="Correct it.")
    names = {key: [name.encode() for name in config.kpt_names.get(int(key), ())] for key in classes}
    return Skeletons(count, {key: own + [b""] * (count - len(own)) for key, own in names.items()})


def _flip_order(config: Config) -> dict[str, object]:
    return {"flip_idx": config.flip_idx} if config.flip_idx else {}


def _state_turns(request: Request, images: Sequence[Blob]) -> None:
    """A label file declares no size that would show it."""
    if tagged := [storable(images[each.position].name) for each in tagged_images(request, images)]:
        statement = (
            "The labels were made on photos turned by their EXIF tags, as Ultralytics takes it, so these are turned"
        )
        assume("exif", statement, "--exif", tagged)


SOURCE = YoloSource
