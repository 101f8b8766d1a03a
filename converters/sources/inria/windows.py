"""A window of a tile as an item."""

import msgspec

from dataprep.converters.sources.inria.tiles import Tile
from dataprep.core.text import storable


class Window(msgspec.Struct, frozen=True):
    """`y` and `x` are its top left corner in the tile. A tile's `first` window accounts for the tile."""

    tile: Tile
    y: int
    x: int
    first: bool
    size: int
    is_patch: bool

    @property
    def id(self) -> str:
        return f"{self.tile.name}/{self.y}/{self.x}"

    @property
    def source(self) -> str:
        return storable(self.tile.image.name)

    def contents(self) -> dict[str, int]:
        return ({"tiles": 1} if self.first else {}) | ({"patches": 1} if self.is_patch else {})

    def identity(self) -> bytes:
        # No hash covers a sidecar. A mask's nodata is among the builder's options.
        declared = () if self.tile.image_nodata is None else (repr(self.tile.image_nodata),)
        return msgspec.json.encode((self.id, self.source, self.tile.header[:4], *declared))
