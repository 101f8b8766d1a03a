"""Inria as a Source."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from dataprep.converters.pipeline.source import Encoding, Flag, Listing, Request, Source, SplitListing
from dataprep.converters.sources.inria.layout import KNOWN_LAYOUTS, Pair, ValTiles, find_pairs, hold_out
from dataprep.converters.sources.inria.patches import PatchBuilder, TileStage
from dataprep.converters.sources.inria.tiles import Tile, probe
from dataprep.converters.sources.inria.whole import Size, WholeTileBuilder
from dataprep.converters.sources.inria.windows import Window
from dataprep.core.errors import DataError, UsageError, require_whole
from dataprep.core.model.ledger import LedgerEntry, Note, describe_skip, skipped_entry
from dataprep.core.model.manifest import ClassEntry, Manifest
from dataprep.core.text import storable
from dataprep.kinds.segmentation import Options, RecordForm, TileDetails

_DEFAULT_PATCH = 512
_CLASSES = (ClassEntry(0, "other", "0"), ClassEntry(1, "building", "255"))
_VAL_TILES = (
    "With no val folder, the tiles to hold out: customary (the default: 1 to 5 of each city), "
    "cerebras, none, names with commas between, or a file of names."
)
_SizeOption = int | str | tuple[int, int] | None


@dataclass(frozen=True)
class InriaSource(Source):
    """Inria's aerial tiles, or any dataset with images/ and gt/ folders, as patches or whole tiles."""

    patch: Annotated[int | None, Flag("Side of the square patches.  [default: 512]", "N")] = None
    stride: Annotated[int | None, Flag("Step between patches.  [default: the patch]", "N")] = None
    whole: Annotated[bool, Flag("Store whole tiles, not patches.")] = False
    resize: Annotated[_SizeOption, Flag("Store whole tiles, resized.", "W[xH]")] = None
    crop: Annotated[_SizeOption, Flag("Store the centre of each tile.", "W[xH]")] = None
    val_tiles: Annotated[ValTiles, Flag(_VAL_TILES, "WHICH", stored=False)] = None
    encoding: Encoding = None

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

    def stored_options(self) -> Options:
        patch = None if self.whole or self.resize or self.crop else self.patch or _DEFAULT_PATCH
        resize, crop = _size("resize", self.resize), _size("crop", self.crop)
        return {"patch": patch, "stride": self.stride or patch, "whole": not patch, "resize": resize, "crop": crop}

    @classmethod
    def recalled_options(cls, manifest: Manifest) -> dict[str, object]:
        held = [split.details["held_out"] for split in manifest.splits.values() if "held_out" in split.details]
        return super().recalled_options(manifest) | ({"val_tiles": held[-1] or "none"} if held else {})

    def list_items(self, request: Request) -> Listing:
        pairs = find_pairs(request.files())
        if not pairs:
            raise DataError(f"Found no tiles in {request.raw} or its zips.", remedy=KNOWN_LAYOUTS)
        divided = hold_out(pairs, self.val_tiles, self.encoding)
        splits = [self._list_split(name, divided[name], request) for name in request.choose(divided)]
        for split in splits:
            if "val" not in pairs and split.name != "test":
                split.details["held_out"] = [pair.name for pair in divided.get("val", ())]
        return Listing(_CLASSES, splits)

    def _list_split(self, name: str, pairs: list[Pair], request: Request) -> SplitListing:
        masks = name != "test" or any(pair.mask for pair in pairs)
        tiles, rejected = _usable_tiles(pairs, masks, request)
        if not tiles:
            raise DataError(f"No tile of {name} is usable:", map(describe_skip, rejected), KNOWN_LAYOUTS)
        options = self.stored_options()
        patch = options["patch"]
        own_sizes = {(tile.header.width, tile.header.height) for tile in tiles}
        common_size = min(own_sizes) if len(own_sizes) == 1 else None
        size = (patch, patch) if patch else options["resize"] or options["crop"] or common_size
        form = _form(tiles, size, masks, request)
        builder = (
            PatchBuilder(form, patch, options["stride"] or patch, request.scratch)
            if patch
            else WholeTileBuilder(form, options["resize"], options["crop"])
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
            {"tiles": {tile.name: _describe(tile) for tile in tiles}},
            [TileStage(builder, tile) for tile in tiles] if isinstance(builder, PatchBuilder) else (),
            shard_per_item=form.arrays and not size,
        )


def _usable_tiles(pairs: list[Pair], masks: bool, request: Request) -> tuple[list[Tile], list[LedgerEntry]]:
    probed = request.in_parallel([partial(probe, pair, masks) for pair in pairs], "Reading headers")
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


def _form(tiles: list[Tile], size: Size | None, masks: bool, request: Request) -> RecordForm:
    channels, dtype = tiles[0].header[2:4]
    if not request.conventions.arrays and (channels > 4 or dtype not in ("uint8", "uint16")):
        raise UsageError(f"TFRecord stores PNGs, which cannot hold {channels} bands of {dtype}. Use --format npy.")
    width, height = size or (None, None)
    longest_name = max(len(tile.name.encode()) for tile in tiles)
    return RecordForm(request.conventions.arrays, height, width, channels, dtype, masks, longest_name)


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
