"""Images and masks as a Source."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated, cast

import msgspec

from dataprep.converters.pipeline.source import (
    Bits,
    Candidate,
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
from dataprep.converters.sources.segmentation.class_maps import ClassMap, Contents, survey
from dataprep.converters.sources.segmentation.class_tables import ClassNames, Table, given_table, table_in
from dataprep.converters.sources.segmentation.listing import Storing, require_grid, warn_of_mismatches
from dataprep.converters.sources.segmentation.loading import Reading
from dataprep.converters.sources.segmentation.masks import value_text
from dataprep.converters.sources.segmentation.meaning import MaskBy, Meaning, Wishes, decide
from dataprep.converters.sources.segmentation.pairing import Naming, find_pairs
from dataprep.converters.sources.segmentation.presets import PRESETS, recognised, with_names
from dataprep.converters.sources.segmentation.splits import Division, divide
from dataprep.converters.sources.segmentation.tiles import Pair, Probed, Probing, probe
from dataprep.converters.sources.segmentation.turning import Photo, decide_turning
from dataprep.converters.sources.segmentation.windows import window_order
from dataprep.core.errors import UnknownLayoutError, UsageError
from dataprep.core.imaging.pixels import TIFF_MAGIC
from dataprep.core.model.ledger import LedgerEntry, Note
from dataprep.core.raw.accounting import NOT_CHOSEN, accountant, leave, use, warn
from dataprep.core.raw.textfiles import split_cells
from dataprep.core.raw.tree import Tree, list_tree
from dataprep.core.storage.paths import is_clutter_to_gis
from dataprep.core.text import storable
from dataprep.kinds.segmentation_records import Details, Options

KNOWN_LAYOUTS = (
    "Give the dataset's top folder, and unpack any tar. Known layouts, in folders or zips: Pascal VOC, Cityscapes, "
    "ADE20K, CamVid, img_dir/ with ann_dir/, images/ with masks/, and a_sat.jpg with a_mask.png. "
    "Describe any other with --image-folder, --mask-folder, --image-suffix and --mask-suffix."
)
_CLASS_NAMES = (
    "The masks' classes: names from value 0 on, as in sky,road; pairs, as in 7=road or #804080=road; "
    f"a file of them; or one of {', '.join(PRESETS)}.  [default: RAW's own list]"
)
_IGNORE = (
    "Values, colours or names to ignore, separated by commas. 255, nodata and a known dataset's ignored values "
    "are ignored too, unless the list includes 'none'."
)
_MASK_BY = "Whether to read a palette or gray mask by its values or by the colours that it shows."
_Results = dict[tuple[object, object], Photo | Note]


@dataclass(frozen=True)
class SegmentationSource(Source):
    """Images with a class for each pixel: Pascal VOC, Cityscapes, ADE20K, CamVid, or any pairs of image and mask."""

    applies_choices = True

    patch: Annotated[int | None, Flag("Store square patches of this side.  [default: whole images]", "N")] = None
    stride: Annotated[int | None, Flag("Step between patches.  [default: the patch]", "N")] = None
    image_folder: Annotated[str | None, Flag("The name of the images' folders, or their path in RAW.", "NAME")] = None
    mask_folder: Annotated[str | None, Flag("The name of the masks' folders, or their path in RAW.", "NAME")] = None
    image_suffix: Annotated[str | None, Flag("How images' names end, such as _sat or _sat.jpg.", "TEXT")] = None
    mask_suffix: Annotated[str | None, Flag("How masks' names end, such as _mask or .png.", "TEXT")] = None
    class_names: Annotated[ClassNames, Flag(_CLASS_NAMES, "LIST|FILE", stored=False)] = None
    ignore: Annotated[int | str | Iterable[int | str] | None, Flag(_IGNORE, "LIST")] = None
    reduce_zero_label: Annotated[bool, Flag("Ignore the value 0, and subtract 1 from every other value.")] = False
    mask_by: Annotated[MaskBy, Flag(_MASK_BY)] = "auto"
    nodata: Annotated[float | None, Flag("The images' nodata value.  [default: what each declares]", "VALUE")] = None
    exif: Exif = "auto"
    encoding: Encoding = None
    bits: Bits = None

    def __post_init__(self) -> None:
        if self.stride is not None and self.patch is None:
            raise UsageError("--stride needs --patch.")
        require_grid(self.patch, self.stride)
        for name in (each.name for each in fields(Naming)):
            if not isinstance(text := getattr(self, name), str | None) or text == "":
                raise UsageError(f"{name} must be a name as text, not {text!r}.")
        if not isinstance(self.ignore, str | None):  # It may be an iterator, or hold NumPy's numbers.
            words = self.ignore if isinstance(self.ignore, Iterable) else [self.ignore]
            object.__setattr__(self, "ignore", tuple(map(str, words)))
        self.stored_options()  # It checks the rest.

    def default_format(self) -> str:
        return "npy" if self.patch else "tfrecord"

    def stored_options(self) -> Mapping[str, object]:
        given = {
            **vars(self._naming),
            "ignore": self._ignored,
            "reduce_zero_label": self.reduce_zero_label,
            "mask_by": self.mask_by != "auto" and self.mask_by,
            "nodata": self._nodata is not None and value_text(self._nodata),
            "exif": self.exif != "auto" and self.exif,
        }
        chosen = {name: value for name, value in given.items() if value}
        return {**self._grid, **chosen, **encoding_option(self.encoding), **bits_option(self.bits)}

    def settled_options(self, listing: Listing) -> Mapping[str, object]:
        """The list itself stands for its file, since a manifest holds no path."""
        return {} if self.class_names is None else {"class_names": listing.splits[0].details["class_names"]}

    def order_key(self) -> Callable[[LedgerEntry], object]:
        return window_order

    def list_items(self, request: Request) -> Listing:
        tree = list_tree(request.raw, request.progress, accountant(), is_clutter_to_gis)
        found = find_pairs(tree, self._naming)
        if not (found.masks or found.spare):
            raise UnknownLayoutError(f"Found no image with a mask in {request.raw} or its zips.", remedy=KNOWN_LAYOUTS)
        divisions = divide(tree, found, request.splits, self.encoding)
        chosen = request.choose(divisions)
        for name, division in divisions.items():
            files = [file.name for pair in division.pairs for file in (pair.image, pair.mask) if file]
            use(files) if name in chosen else leave(files, NOT_CHOSEN, asked=True)
        table = self._table(request, tree, divisions)
        results = self._probe(request, divisions, chosen)
        masks = [each.evidence for each in results.values() if isinstance(each, Probed) and each.evidence]
        meaning = decide(
            masks,
            table,
            Wishes(
                self._ignored,
                self.reduce_zero_label,
                self.mask_by,
                request.choose_classes,
                request.join_classes,
                request.earlier,
            ),
        )
        results = {key: _checked(each, meaning.masks) for key, each in results.items()}

        divided = request.divide(
            {name: divisions[name].pairs for name in chosen}, partial(_candidate, results, meaning)
        )
        about = f"a class's label, or {meaning.masks.ignore} for none"
        reading = Reading(meaning.masks, self.bits)
        storing = Storing(request, self._grid, reading, "images", about, KNOWN_LAYOUTS, True, request.drops_empty)
        splits = []
        for name, pairs in divided.items():
            own = divisions[name] if name in chosen else Division([])
            splits.append(
                split := storing.list_split(name, pairs, probed := [results[_key(each)] for each in pairs], own.absent)
            )
            self._describe(split, [each for each in probed if isinstance(each, Probed)], meaning, table, own.lists)
            if name in chosen and name != "test" and not own.has_masks:
                warn(f"No image of {name} has a mask, so it is stored without. If it has masks, see --mask-folder.")
        warn_of_mismatches(splits, (results[_key(pair)] for pairs in divided.values() for pair in pairs))
        return Listing(meaning.classes, splits)

    def _table(self, request: Request, tree: Tree, divisions: dict[str, Division]) -> Table | None:
        given = self.class_names
        if given is not None and not (isinstance(given, str) and given.lower() in PRESETS):
            return given_table(given, request.raw, tree, self.encoding)
        masks = [pair.mask.name for division in divisions.values() for pair in division.pairs if pair.mask]
        name = recognised(masks) if given is None else str(given).lower()
        listed = table_in(tree, self.encoding) if given is None or name == "ade20k" else None
        if name == "ade20k" and listed and listed.rows[0].value == 1:
            return with_names(PRESETS[name], listed)
        return listed if listed and given is None else PRESETS.get(name or "")

    def _probe(self, request: Request, divisions: dict[str, Division], chosen: list[str]) -> _Results:
        """The masks of other splits are evidence too, so that --split cannot change what a value means."""
        how = Probing(streams=bool(self.patch), turns=True, nodata=self._nodata)
        tasks = {
            _key(pair): partial(_probe, pair, has_masks or name == "train", how)
            for name, division in divisions.items()
            if (has_masks := division.has_masks) or name in chosen
            for pair in division.pairs
        }
        results = dict(zip(tasks, request.in_parallel(list(tasks.values()), "Reading masks"), strict=True))
        photos = [each for each in results.values() if isinstance(each, Probed)]
        turned = decide_turning(photos, self.exif)
        is_rgb = any(photo.tile.header[2:4] == (3, "uint8") for photo in photos)
        return {
            key: turned(_as_rgb(each) if is_rgb else each) if isinstance(each, Probed) else each
            for key, each in results.items()
        }

    def _describe(
        self, split: SplitListing, photos: list[Photo], meaning: Meaning, table: Table | None, lists: list[str]
    ) -> None:
        details = cast(Details, split.details)
        for tile, place in ((each.tile, each.place) for each in photos if each.tile.name in details["tiles"]):
            own = details["tiles"][tile.name]
            own["georeference"] = place or {}
            if tile.header.nodata is not None and abs(tile.header.nodata) < float("inf"):
                own["nodata"] = tile.header.nodata
            if tile.mask:
                own["mask"] = storable(tile.mask.name)
        details["ignore"], details["mask_nodata"] = meaning.masks.ignore, meaning.ignored
        details["mask_by"] = "colours" if meaning.masks.by_colour else "values"
        details["colours"], details["lists"] = meaning.colours, list(map(storable, lists))
        details["class_lists"] = list(table.files if table else ())
        if table and self.class_names is not None:
            details["class_names"] = str(self.class_names).lower() if table.is_official else list(map(str, table.rows))

    @property
    def _grid(self) -> Options:
        return Options(patch=self.patch, stride=self.stride or self.patch, whole=not self.patch, resize=None, crop=None)

    @property
    def _naming(self) -> Naming:
        return Naming(self.image_folder, self.mask_folder, self.image_suffix, self.mask_suffix)

    @property
    def _ignored(self) -> list[str]:
        return split_cells(self.ignore) if isinstance(self.ignore, str) else list(cast(tuple[str], self.ignore or ()))

    @property
    def _nodata(self) -> float | None:
        try:
            return None if self.nodata is None else float(self.nodata)
        except (TypeError, ValueError):
            raise UsageError(f"nodata must be a number, not {self.nodata!r}.") from None


def _key(pair: Pair) -> tuple[object, object]:
    return (pair.name, pair.source), pair.mask and pair.mask.name


def _probe(pair: Pair, needs_mask: bool, how: Probing) -> Probed[Contents] | Note:
    if pair.image is None:
        return Note("missing-partner", f"this mask has no image named {pair.name}")
    if pair.mask is None and needs_mask:
        return Note("missing-partner", f"this image has no mask named {pair.name}")
    return probe(pair, how, survey)


def _as_rgb(photo: Photo) -> Photo:
    """Among colour photos, a PNG that is gray or has alpha is one more photo. A TIFF's bands are measurements."""
    header = photo.tile.header
    if header.dtype != "uint8" or header.channels == 3 or photo.tile.image.head(4).startswith(TIFF_MAGIC):
        return photo
    return photo._replace(tile=msgspec.structs.replace(photo.tile, header=header._replace(channels=3, to_rgb=True)))


def _checked(photo: Photo | Note, masks: ClassMap) -> Photo | Note:
    if isinstance(photo, Probed) and photo.evidence and (problem := masks.problem(photo.evidence.counts)):
        return Note("bad-mask", f"its mask {photo.evidence.name}: {problem}")
    return photo


def _candidate(results: _Results, meaning: Meaning, pair: Pair) -> Candidate:
    photo, masks = results[_key(pair)], meaning.masks
    marks = photo.evidence.counts if isinstance(photo, Probed) and photo.evidence else ()
    labels = {masks.labels[mark.key(masks.by_colour)] for mark in marks}
    return Candidate(pair.source, pair.image, frozenset(each.name for each in meaning.classes if each.label in labels))


SOURCE = SegmentationSource
