"""Inria as a Source."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, cast

import numpy as np

from dataprep.converters.pipeline.source import (
    Bits,
    Candidate,
    Encoding,
    Flag,
    Listing,
    Request,
    Source,
    SplitListing,
    bits_option,
)
from dataprep.converters.sources.inria.layout import (
    KNOWN_LAYOUTS,
    Pair,
    ValTiles,
    explain_hold_out,
    find_pairs,
    hold_out,
    tile_list,
)
from dataprep.converters.sources.inria.mask_values import MaskValues, decide, parse_mask_values
from dataprep.converters.sources.inria.patches import PatchBuilder, TileStage
from dataprep.converters.sources.inria.tiles import Probed, Reading, Tile, probe
from dataprep.converters.sources.inria.whole import Size, WholeTileBuilder
from dataprep.converters.sources.inria.windows import Window
from dataprep.core.errors import DataError, UnknownLayoutError, UsageError, require_whole
from dataprep.core.model.ledger import LedgerEntry, Note, describe_skip, skipped_entry
from dataprep.core.model.manifest import ClassEntry, Manifest
from dataprep.core.raw.accounting import NOT_CHOSEN, accountant, leave, use, warn
from dataprep.core.raw.tree import list_tree
from dataprep.core.storage.paths import AnyPath, is_clutter_to_gis
from dataprep.core.text import abridged, counted, storable
from dataprep.kinds.segmentation_records import Options, RecordForm, TileDetails

_DEFAULT_PATCH = 512
_CLASSES = (ClassEntry(0, "other", "0"), ClassEntry(1, "building", "255"))
_VAL_TILES = (
    "With no val folder, the tiles to hold out: customary (the default: 1 to 5 of each city), "
    "cerebras, none, names with commas between, or a file of names."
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
        if self.patch is not None:
            require_whole("patch", self.patch, 1, 1 << 15)
        if self.stride is not None:  # A longer one would leave pixels out.
            require_whole("stride", self.stride, 1, self.patch or _DEFAULT_PATCH)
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
        reading = Reading(mask_values, self.bits)
        splits = [self._list_split(name, divided[name], probed[name], reading, request) for name in chosen]
        for split in splits:
            if ("val" not in pairs or request.hold_out) and split.name != "test":
                split.details["held_out"] = [pair.name for pair in divided.get("val", ())]
        _warn_of_mismatches(splits, [each for name in chosen for each in probed[name] if isinstance(each, Probed)])
        return Listing(_CLASSES, splits)

    def _divide(self, pairs: dict[str, list[Pair]], request: Request) -> tuple[dict[str, list[Pair]], list[str]]:
        """All tiles by split, and the splits to convert."""
        if request.hold_out:
            if self.val_tiles is not None:
                raise UsageError("Give --val-tiles, or else --val or --fold.")
            kept = request.divide({name: pairs[name] for name in request.choose(pairs)}, _candidate)
            others = {"val of RAW" if name == "val" else name: members for name, members in pairs.items()}
            return others | kept, list(kept)
        divided = hold_out(pairs, self.val_tiles, self.encoding)
        chosen = request.choose(divided)
        if "val" not in pairs and "train" in pairs and chosen != ["test"]:
            explain_hold_out(pairs["train"], divided.get("val", []), self.val_tiles)
        return divided, chosen

    def _probe(
        self, divided: dict[str, list[Pair]], chosen: list[str], request: Request
    ) -> tuple[dict[str, list[Probed | Note]], MaskValues]:
        """The masks of other splits are evidence too, so that --split cannot change what a value means."""
        labelled = [name for name, pairs in divided.items() if _has_masks(name, pairs)]
        surveys = self.mask_values is None and any(name in labelled for name in chosen)
        names = [name for name in divided if name in chosen or (surveys and name in labelled)]
        tasks = [partial(probe, pair, name in labelled, surveys) for name in names for pair in divided[name]]
        results = request.in_parallel(tasks, "Reading masks" if surveys else "Reading headers")
        remaining = iter(results)
        probed = {name: list(islice(remaining, len(divided[name]))) for name in names}
        if self.mask_values is not None:
            return probed, parse_mask_values(self.mask_values)
        return probed, decide([each.evidence for each in results if isinstance(each, Probed) and each.evidence])

    def _list_split(
        self, name: str, pairs: list[Pair], probed: list[Probed | Note], reading: Reading, request: Request
    ) -> SplitListing:
        masks = _has_masks(name, pairs)
        nodata = list(reading.mask_values.nodata) if masks else []
        tiles, rejected = _usable_tiles(pairs, [each.tile if isinstance(each, Probed) else each for each in probed])
        if not tiles:
            is_unpaired = any(entry.skips[0].reason == "missing-partner" for entry in rejected)
            raise DataError(
                f"No tile of {name} is usable:", map(describe_skip, rejected), KNOWN_LAYOUTS if is_unpaired else ""
            )
        options = self.stored_options()
        patch = options["patch"]
        own_sizes = {(tile.header.width, tile.header.height) for tile in tiles}
        common_size = min(own_sizes) if len(own_sizes) == 1 else None
        size = (patch, patch) if patch else options["resize"] or options["crop"] or common_size
        form = _form(tiles, size, masks, bool(nodata), request)
        builder = (
            PatchBuilder(form, patch, options["stride"] or patch, reading, request.scratch)
            if patch
            else WholeTileBuilder(form, options["resize"], options["crop"], reading)
        )
        pixel_bytes = form.channels * np.dtype(form.dtype).itemsize + (masks and form.arrays)
        items = []
        for tile in tiles:
            expected = pixel_bytes * (form.height or tile.header.height) * (form.width or tile.header.width)
            items += [
                Window(tile, y, x, not k, expected, bool(patch)) for k, (y, x) in enumerate(builder.corners(tile))
            ]
        return SplitListing(
            name,
            form.schema(),
            builder,
            items,
            {"tiles": len(pairs)} | ({"patches": len(items)} if patch else {}),
            rejected,
            {"tiles": {tile.name: _describe(tile) for tile in tiles}} | ({"mask_nodata": nodata} if nodata else {}),
            [TileStage(builder, tile) for tile in tiles] if isinstance(builder, PatchBuilder) else (),
            shard_per_item=form.arrays and not size,
        )


def _candidate(pair: Pair) -> Candidate:
    return Candidate(next(storable(file.name) for file in (pair.image, pair.mask) if file), pair.image)


def _has_masks(split: str, pairs: list[Pair]) -> bool:
    return split != "test" or any(pair.mask for pair in pairs)


def _is_same_file(one: AnyPath, other: AnyPath) -> bool:
    return one.resolve() == other.resolve() if isinstance(one, Path) and isinstance(other, Path) else one == other


def _warn_of_mismatches(splits: list[SplitListing], probed: list[Probed]) -> None:
    if turned := [each.tile.name for each in probed if each.turned_apart]:
        warn(
            f"The image and the mask of {counted(len(turned), 'tiles')} have different rotation tags, and neither is "
            f"turned: {abridged(turned, 3)}. If the masks were drawn on the turned images, turn and untag those."
        )
    if unread := [name for each in probed for name in each.unread]:
        warn(
            f"No one nodata value or grid can be read from these files, so they are ignored: {abridged(unread, 3)}. "
            "Correct or remove them."
        )
    bands = {split.name: cast(Window, split.items[0]).tile.header[2:4] for split in splits}
    if len(set(bands.values())) > 1:
        listed = ", ".join(f"{name} has {count} of {dtype}" for name, (count, dtype) in bands.items())
        warn(f"The splits differ in their bands, so no one model fits them: {listed}. Save all tiles alike.")


def _usable_tiles(pairs: list[Pair], probed: list[Tile | Note]) -> tuple[list[Tile], list[LedgerEntry]]:
    kinds = Counter(tile.header[2:4] for tile in probed if isinstance(tile, Tile))
    usual = max(kinds, key=kinds.__getitem__, default=None)
    tiles, rejected = [], []
    for pair, tile in zip(pairs, probed, strict=True):
        if isinstance(tile, Tile) and usual and tile.header[2:4] != usual:
            bands = "it has {} bands of {}, and the other tiles have {} of {}"
            tile = Note("other-bands", bands.format(*tile.header[2:4], *usual))
        if isinstance(tile, Tile):
            tiles.append(tile)
        elif file := pair.image or pair.mask:
            rejected.append(skipped_entry(pair.name, storable(file.name), {"tiles": 1}, tile))
    return tiles, rejected


def _form(tiles: list[Tile], size: Size | None, masks: bool, nodata: bool, request: Request) -> RecordForm:
    channels, dtype = tiles[0].header[2:4]
    if not request.conventions.arrays and (channels > 4 or dtype not in ("uint8", "uint16")):
        raise UsageError(f"TFRecord stores PNGs, which cannot hold {channels} bands of {dtype}. Use --format npy.")
    width, height = size or (None, None)
    longest_name = max(len(tile.name.encode()) for tile in tiles)
    meaning = "1 is building, and 255 nodata" if nodata else "1 is building"
    return RecordForm(request.conventions.arrays, height, width, channels, dtype, masks, longest_name, meaning)


def _describe(tile: Tile) -> TileDetails:
    return {"height": tile.header.height, "width": tile.header.width, "georeference": tile.header.georeference}


def _size(option: str, value: _SizeOption) -> Size | None:
    if value is None:
        return None
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"([1-9][0-9]{0,4})(?:[xX]([1-9][0-9]{0,4}))?", text)
    if match is None:
        raise UsageError(f"{option} must be a side or WIDTHxHEIGHT, such as 5120 or 1024x768, not {value!r}.")
    return int(match[1]), int(match[2] or match[1])


SOURCE = InriaSource
