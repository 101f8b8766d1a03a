"""A window of a tile as an item, and which windows hold nothing."""

from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from dataprep.converters.sources.segmentation.loading import Reading, blocks_of, read_files
from dataprep.converters.sources.segmentation.tiles import Tile, contained
from dataprep.core.errors import BadItemError
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import NO_CLASS, LedgerEntry, Note
from dataprep.core.text import natural_key, storable
from dataprep.kinds.segmentation_records import ALL_NODATA

Corner = tuple[int, int]  # row, column

_EMPTY = {
    "image": Note(ALL_NODATA, "every pixel is nodata, and --drop-empty was given"),
    "mask": Note(NO_CLASS, "every pixel of its mask is ignored, and --drop-empty was given"),
}


class Window(msgspec.Struct, frozen=True):
    """`y` and `x` are its top left corner in the tile. A tile's `first` window accounts for it, as one of `unit`."""

    tile: Tile
    y: int
    x: int
    first: bool
    size: int
    is_patch: bool
    unit: str

    @property
    def id(self) -> str:
        return f"{self.tile.name}/{self.y}/{self.x}"

    @property
    def source(self) -> str:
        return storable(self.tile.image.name)

    def contents(self) -> dict[str, int]:
        return ({self.unit: 1} if self.first else {}) | ({"patches": 1} if self.is_patch else {})

    def identity(self) -> bytes:
        # No hash covers a sidecar. A mask's nodata is among the builder's options.
        declared = () if self.tile.image_nodata is None else (repr(self.tile.image_nodata),)
        turn = (self.tile.turn,) if self.tile.turn > 1 else ()
        return msgspec.json.encode((self.id, self.source, self.tile.header[:4], *declared, *turn))


def window_order(entry: LedgerEntry) -> object:
    tile, y, x = entry.id.rsplit("/", 2)
    return natural_key(tile), int(y), int(x)


def empty_windows(tile: Tile, corners: list[Corner], patch: int | None, reading: Reading) -> dict[Corner, Note]:
    """Those whose image is all nodata, or whose mask is all ignored."""
    try:
        return contained(tile.image, partial(_empty_windows, tile, corners, patch or max(tile.header[:2]), reading))
    except BadItemError:  # Converting it will say what is wrong.
        return {}


def _empty_windows(tile: Tile, corners: list[Corner], side: int, reading: Reading) -> dict[Corner, Note]:
    empty, columns = dict[Corner, Note](), sorted({x for _, x in corners})
    for name, blocks in blocks_of(tile, read_files(tile), reading, []).items():
        nodata = reading.masks.ignore if name == "mask" else tile.header.nodata
        filled = dict(zip(columns, np.hstack(list(_filled_rows(blocks, nodata, columns, side))), strict=True))
        empty = {(y, x): _EMPTY[name] for y, x in corners if not filled[x][y : y + side].any()} | empty
    return empty


def _filled_rows(blocks: Iterator[Array], nodata: float | None, columns: list[int], side: int) -> Iterator[Array]:
    """For each block, and each column of windows, whether each row has a value."""
    for block in blocks:
        filled = np.isfinite(block) if nodata is None else np.isfinite(block) & (block != nodata)
        yield np.stack([filled[:, x : x + side].any((1, 2)) for x in columns])
