"""Inria as a Source."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, cast

from dataprep.converters.pipeline.source import Bits, Candidate, Encoding, Flag, Listing, Request, Source, bits_option
from dataprep.converters.sources.inria.layout import (
    KNOWN_LAYOUTS,
    ValTiles,
    explain_hold_out,
    find_pairs,
    hold_out,
    hold_out_beside,
    tile_list,
)
from dataprep.converters.sources.inria.mask_values import Evidence, MaskValues, decide, parse_mask_values, survey
from dataprep.converters.sources.segmentation.listing import Storing, require_grid, warn_of_mismatches
from dataprep.converters.sources.segmentation.loading import Reading
from dataprep.converters.sources.segmentation.tiles import Pair, Probed, Probing, probe
from dataprep.converters.sources.segmentation.whole import Size
from dataprep.converters.sources.segmentation.windows import window_order
from dataprep.core.errors import UnknownLayoutError, UsageError
from dataprep.core.model.ledger import LedgerEntry, Note
from dataprep.core.model.manifest import ClassEntry, Manifest
from dataprep.core.raw.accounting import NOT_CHOSEN, accountant, leave, use
from dataprep.core.raw.tree import list_tree
from dataprep.core.storage.paths import AnyPath, is_clutter_to_gis
from dataprep.kinds.segmentation_records import NODATA, Options

_DEFAULT_PATCH = 512
_CLASSES = (ClassEntry(0, "other", "0"), ClassEntry(1, "building", "255"))
_VAL_TILES = (
    "The tiles to hold out if there is no val folder: customary (the default: 1 to 5 of each city), "
    "cerebras, none, names separated by commas, or a file of names."
)
_MASK_VALUES = (
    "What the masks' values mean, as in building=1,nodata=255 or background=255,building=0. Join several with +.  "
    "[default: decided from all masks]"
)
_SizeOption = int | str | tuple[int, int] | None


@dataclass(frozen=True)
class InriaSource(Source):
    """Inria's aerial tiles, or any dataset with images/ and gt/ folders, as patches or whole tiles."""

    has_classes = False

    patch: Annotated[int | None, Flag("Side of the square patches.  [default: 512]", "N")] = None
    stride: Annotated[int | None, Flag("Step between patches.  [default: the patch]", "N")] = None
    whole: Annotated[bool, Flag("Store whole tiles, not patches.")] = False
    resize: Annotated[_SizeOption, Flag("Store whole tiles, resized.", "W[xH]")] = None
    crop: Annotated[_SizeOption, Flag("Store the centre of each tile.", "W[xH]")] = None
    val_tiles: Annotated[ValTiles, Flag(_VAL_TILES, "WHICH", stored=False)] = None
    encoding: Encoding = None
    mask_values: Annotated[str | None, Flag(_MASK_VALUES, "ROLE=N,...")] = None
    bits: Bits = None

    def __post_init__(self) -> None:
        resize, crop = _size("resize", self.resize), _size("crop", self.crop)
        if resize and crop:
            raise UsageError("Give --resize or --crop, not both.")
        if (self.whole or resize or crop) and (self.patch, self.stride) != (None, None):
            raise UsageError("--whole, --resize and --crop store whole tiles, so they take no --patch or --stride.")
        require_grid(_DEFAULT_PATCH if self.patch is None else self.patch, self.stride)
        self.stored_options()  # It checks the rest.

    def stored_options(self) -> Options:
        patch = None if self.whole or self.resize or self.crop else self.patch or _DEFAULT_PATCH
        resize, crop = _size("resize", self.resize), _size("crop", self.crop)
        options = Options(patch=patch, stride=self.stride or patch, whole=not patch, resize=resize, crop=crop)
        if self.mask_values is not None:
            options["mask_values"] = str(parse_mask_values(self.mask_values))
        return cast(Options, {**options, **bits_option(self.bits)})

    @classmethod
    def recalled_options(cls, manifest: Manifest) -> dict[str, object]:
        held = [split.details["held_out"] for split in manifest.splits.values() if "held_out" in split.details]
        held = [] if "held_out" in manifest.options else held
        return super().recalled_options(manifest) | ({"val_tiles": held[-1] or "none"} if held else {})

    def order_key(self) -> Callable[[LedgerEntry], object]:
        return window_order

    def list_items(self, request: Request) -> Listing:
        tree = list_tree(request.raw, request.progress, accountant(), is_clutter_to_gis)
        pairs = find_pairs(tree)
        if not pairs:
            raise UnknownLayoutError(f"Found no tiles in {request.raw} or its zips.", remedy=KNOWN_LAYOUTS)
        divided, chosen = self._divide(pairs, request)
        if listed := tile_list(self.val_tiles):
            use(name for name in tree if name.endswith(listed.name) and _is_same_file(request.raw / name, listed))
        for name, members in divided.items():
            files = [file.name for pair in members for file in (pair.image, pair.mask) if file]
            if name in chosen:
                use(files)
            else:
                leave(files, NOT_CHOSEN, asked=True)
        probed, mask_values = self._probe(divided, chosen, request)
        meaning = f"1 is building, and {NODATA} nodata" if mask_values.nodata else "1 is building"
        reading = Reading(mask_values, self.bits)
        storing = Storing(request, self.stored_options(), reading, "tiles", meaning, KNOWN_LAYOUTS)
        splits = [storing.list_split(name, divided[name], probed[name]) for name in chosen]
        for split in splits:
            if mask_values.nodata and _has_masks(split.name, divided[split.name]):
                split.details["mask_nodata"] = list(mask_values.nodata)
            if ("val" not in pairs or request.hold_out) and split.name != "test":
                split.details["held_out"] = [pair.name for pair in divided.get("val", ())]
        warn_of_mismatches(splits, (each for name in chosen for each in probed[name]))
        return Listing(_CLASSES, splits)

    def _divide(self, pairs: dict[str, list[Pair]], request: Request) -> tuple[dict[str, list[Pair]], list[str]]:
        """All tiles by split, and the splits to convert."""
        if request.hold_out:
            if self.val_tiles is not None:
                raise UsageError("Give --val-tiles, or else --val or --fold.")
            kept = request.divide({name: pairs[name] for name in request.choose(pairs)}, _candidate)
            others = {"val of RAW" if name == "val" else name: members for name, members in pairs.items()}
            return others | kept, list(kept)
        if request.earlier:
            divided = hold_out_beside(pairs, self.val_tiles, self.encoding, request.earlier.manifest)
            return divided, request.choose(divided)
        divided = hold_out(pairs, self.val_tiles, self.encoding)
        chosen = request.choose(divided)
        if "val" not in pairs and "train" in pairs and chosen != ["test"]:
            explain_hold_out(pairs["train"], divided.get("val", []), self.val_tiles)
        return divided, chosen

    def _probe(
        self, divided: dict[str, list[Pair]], chosen: list[str], request: Request
    ) -> tuple[dict[str, list[Probed[Evidence] | Note]], MaskValues]:
        """The masks of other splits are evidence too, so that --split cannot change what a value means."""
        labelled = [name for name, pairs in divided.items() if _has_masks(name, pairs)]
        surveys = self.mask_values is None and any(name in labelled for name in chosen)
        names = [name for name in divided if name in chosen or (surveys and name in labelled)]
        how = Probing(streams=not self.stored_options()["whole"])
        tasks = [partial(_probe, pair, name in labelled, surveys, how) for name in names for pair in divided[name]]
        results = request.in_parallel(tasks, "Reading masks" if surveys else "Reading headers")
        remaining = iter(results)
        probed = {name: list(islice(remaining, len(divided[name]))) for name in names}
        if self.mask_values is not None:
            return probed, parse_mask_values(self.mask_values)
        earlier = request.earlier.manifest.splits.values() if request.earlier else ()
        known = {value for split in earlier for value in split.details.get("mask_nodata", ())}
        return probed, decide([each.evidence for each in results if isinstance(each, Probed) and each.evidence], known)


def _probe(pair: Pair, needs_mask: bool, surveys: bool, how: Probing) -> Probed[Evidence] | Note:
    if pair.image is None:
        return Note("missing-partner", f"this mask has no image named {pair.name} in the images folder")
    if pair.mask is None and needs_mask:
        return Note("missing-partner", f"this image has no mask named {pair.name} in the gt folder")
    return probe(pair, how, survey if surveys else None)


def _candidate(pair: Pair) -> Candidate:
    return Candidate(pair.source, pair.image)


def _has_masks(split: str, pairs: list[Pair]) -> bool:
    return split != "test" or any(pair.mask for pair in pairs)


def _is_same_file(one: AnyPath, other: AnyPath) -> bool:
    return one.resolve() == other.resolve() if isinstance(one, Path) and isinstance(other, Path) else one == other


def _size(option: str, value: _SizeOption) -> Size | None:
    if value is None:
        return None
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"([1-9][0-9]{0,4})(?:[xX]([1-9][0-9]{0,4}))?", text)
    if match is None:
        raise UsageError(f"{option} must be a side or WIDTHxHEIGHT, such as 5120 or 1024x768, not {value!r}.")
    return int(match[1]), int(match[2] or match[1])


SOURCE = InriaSource
