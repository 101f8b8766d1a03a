"""A split's tiles as the items of a conversion."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dataprep.converters.pipeline.source import Request, SplitListing
from dataprep.converters.sources.segmentation.loading import Reading
from dataprep.converters.sources.segmentation.patches import PatchBuilder, TileStage
from dataprep.converters.sources.segmentation.tiles import Pair, Probed, Tile
from dataprep.converters.sources.segmentation.whole import Size, WholeTileBuilder
from dataprep.converters.sources.segmentation.windows import Corner, Window, empty_windows
from dataprep.core.errors import DataError, UsageError, require_whole
from dataprep.core.model.ledger import LedgerEntry, Note, describe_skip, skipped_entry
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged, counted
from dataprep.kinds.segmentation_records import Options, RecordForm, TileDetails, mask_dtype


@dataclass(frozen=True)
class Storing:
    """How a dataset's tiles become records. `meaning` is for the schema, and `layouts` the remedy for unpaired files.

    With `keeps_files`, a whole JPEG or PNG is stored as it is.
    """

    request: Request
    options: Options
    reading: Reading
    unit: str
    meaning: str
    layouts: str
    keeps_files: bool = False
    drops_empty: bool = False

    def list_split(
        self, name: str, pairs: list[Pair], probed: Sequence[Probed[Any] | Note], absent: Sequence[LedgerEntry] = ()
    ) -> SplitListing:
        """`absent` has the entries of tiles that are listed, and have no file."""
        tiles, rejected = self._usable(pairs, [each.tile if isinstance(each, Probed) else each for each in probed])
        rejected += absent
        if not tiles:
            is_unpaired = any(entry.skips[0].reason == "missing-partner" for entry in rejected)
            problem = f"No {self.unit[:-1]} of {name} is usable:"
            raise DataError(problem, map(describe_skip, rejected), self.layouts if is_unpaired else "")
        patch, resize, crop = self.options["patch"], self.options["resize"], self.options["crop"]
        own_sizes = {(tile.header.width, tile.header.height) for tile in tiles}
        size = (patch, patch) if patch else resize or crop or (min(own_sizes) if len(own_sizes) == 1 else None)
        form = self._form(tiles, size)
        builder = (
            PatchBuilder(form, patch, self.options["stride"] or patch, self.reading, self.request.scratch)
            if patch
            else WholeTileBuilder(form, resize, crop, self.reading)
        )
        items, left_out = self._windows(tiles, list(map(builder.corners, tiles)), form)
        if not items:
            raise DataError(f"--drop-empty leaves nothing of {name}.", remedy="Choose the other splits with --split.")
        return SplitListing(
            name,
            form.schema(),
            builder,
            items,
            {self.unit: len(pairs) + len(absent)} | ({"patches": len(items) + len(left_out)} if patch else {}),
            rejected,
            {"tiles": {tile.name: _describe(tile) for tile in tiles}},
            [TileStage(builder, each.tile) for each in items if each.first]
            if isinstance(builder, PatchBuilder)
            else (),
            shard_per_item=form.arrays and not size,
            left_out=left_out,
        )

    def _usable(self, pairs: list[Pair], probed: list[Tile | Note]) -> tuple[list[Tile], list[LedgerEntry]]:
        kinds = Counter(tile.header[2:4] for tile in probed if isinstance(tile, Tile))
        usual = max(kinds, key=kinds.__getitem__, default=None)
        tiles, rejected = [], []
        for pair, tile in zip(pairs, probed, strict=True):
            if isinstance(tile, Tile) and usual and tile.header[2:4] != usual:
                bands = "it has {} bands of {}, and the other {} have {} of {}"
                tile = Note("other-bands", bands.format(*tile.header[2:4], self.unit, *usual))
            if isinstance(tile, Tile):
                tiles.append(tile)
            else:
                rejected.append(skipped_entry(pair.name, pair.source, {self.unit: 1}, tile))
        return tiles, rejected

    def _form(self, tiles: list[Tile], size: Size | None) -> RecordForm:
        (channels, dtype), arrays = tiles[0].header[2:4], self.request.conventions.arrays
        if not arrays and (channels > 4 or dtype not in ("uint8", "uint16")):
            remedy = (
                "Use --format npy." if self.options["patch"] or not self.keeps_files else "Use --patch or --format npy."
            )
            raise UsageError(f"TFRecord stores PNGs, which cannot hold {channels} bands of {dtype}. {remedy}")
        width, height = size or (None, None)
        masks, longest_name = tiles[0].mask is not None, max(len(tile.name.encode()) for tile in tiles)
        keeps_files, ignore = self.keeps_files and not (arrays or self.options["patch"]), self.reading.masks.ignore
        return RecordForm(
            arrays,
            height,
            width,
            channels,
            dtype,
            masks,
            longest_name,
            self.meaning,
            ignore,
            keeps_files,
            self.reading.masks.is_binary,
        )

    def _windows(
        self, tiles: list[Tile], corners: list[list[Corner]], form: RecordForm
    ) -> tuple[list[Window], list[LedgerEntry]]:
        patch, items, left_out = self.options["patch"], [], []
        empty: Iterable[dict[Corner, Note]] = [{}] * len(tiles)
        if self.drops_empty:
            tasks = [partial(empty_windows, *each, patch, self.reading) for each in zip(tiles, corners, strict=True)]
            empty = self.request.in_parallel(tasks, "Finding empty windows")
        for tile, own, notes in zip(tiles, corners, empty, strict=True):
            first, size = next((corner for corner in own if corner not in notes), own[0]), _expected_bytes(tile, form)
            for corner in own:
                window = Window(tile, *corner, corner == first, size, bool(patch), self.unit)
                if corner in notes:
                    left_out.append(skipped_entry(window.id, window.source, window.contents(), notes[corner]))
                else:
                    items.append(window)
        return items, left_out


def require_grid(patch: int | None, stride: int | None) -> None:
    if patch is not None:
        require_whole("patch", patch, 1, 1 << 15)
    if stride is not None:  # A longer one would leave pixels out.
        require_whole("stride", stride, 1, patch)


def warn_of_mismatches(splits: list[SplitListing], probed: Iterable[Probed[Any] | Note]) -> None:
    sound = [each for each in probed if isinstance(each, Probed)]
    if turned := [each.tile.name for each in sound if each.turned_apart]:
        warn(
            f"The image and the mask of {counted(len(turned), 'tiles')} have different rotation tags, and neither is "
            f"turned: {abridged(turned, 3)}. If the masks were drawn on the turned images, turn and untag those."
        )
    if unread := [name for each in sound for name in each.unread]:
        warn(
            f"No one nodata value or grid can be read from these files, so they are ignored: {abridged(unread, 3)}. "
            "Correct or remove them."
        )
    bands = {split.name: item.tile.header[2:4] for split in splits if isinstance(item := split.items[0], Window)}
    if len(set(bands.values())) > 1:
        listed = ", ".join(f"{name} has {count} of {dtype}" for name, (count, dtype) in bands.items())
        warn(f"The splits differ in their bands, so no one model fits them: {listed}. Save all tiles alike.")


def _expected_bytes(tile: Tile, form: RecordForm) -> int:
    if form.keeps_files:
        return tile.image.size + (min(tile.mask.size, tile.header.height * tile.header.width) if tile.mask else 0)
    of_mask = np.dtype(mask_dtype(form.ignore)).itemsize if form.masks and form.arrays else 0
    pixel_bytes = form.channels * np.dtype(form.dtype).itemsize + of_mask
    return pixel_bytes * (form.height or tile.header.height) * (form.width or tile.header.width)


def _describe(tile: Tile) -> TileDetails:
    return {"height": tile.header.height, "width": tile.header.width, "georeference": tile.header.georeference}
