"""A window of a tile as an item, and as a record in either container."""

from dataclasses import dataclass

import imagecodecs
import msgspec
import numpy as np

from dataprep.converters.sources.inria.rasters import Raster
from dataprep.converters.sources.inria.tiles import Tile
from dataprep.core.model.schema import Field, Record, Schema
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
        return msgspec.json.encode((self.id, self.source, self.tile.header[:4]))


@dataclass(frozen=True)
class RecordForm:
    """`height` and `width` are None where whole tiles differ in size."""

    arrays: bool
    height: int | None
    width: int | None
    channels: int
    dtype: str
    masks: bool
    name_bytes: int

    def schema(self) -> Schema:
        offset = "row and column of the top left corner in the tile"
        if self.arrays:
            mask = [Field("mask", "uint8", (self.height, self.width), "1 is building")] if self.masks else []
            image = Field("image", self.dtype, (self.height, self.width, self.channels))
            return Schema((image, *mask, Field("tile", f"S{self.name_bytes}"), Field("offset", "int64", (2,), offset)))
        fields = [
            Field("image/source_id", "bytes", meaning="tile/row/column"),
            Field("image/tile", "bytes"),
            Field("image/offset", "int64", (2,), offset),
            *(Field(f"image/{key}", "int64") for key in ("height", "width", "channels")),
            Field("image/format", "bytes"),
            Field("image/encoded", "bytes", meaning="PNG"),
        ]
        if self.masks:
            fields.append(Field("image/segmentation/class/encoded", "bytes", meaning="8-bit PNG; 1 is building"))
            fields.append(Field("image/segmentation/class/format", "bytes"))
        return Schema(tuple(fields), ("image/source_id",))

    def record(self, window: Window, arrays: dict[str, Raster]) -> Record:
        image, name, offset = arrays["image"], window.tile.name.encode(), (window.y, window.x)
        if self.arrays:
            return {
                "image": image,
                "mask": arrays["mask"][..., 0] if self.masks else None,
                "tile": name,
                "offset": offset,
            }
        return {
            "image/source_id": window.id.encode(),
            "image/tile": name,
            "image/offset": offset,
            **dict(zip(("image/height", "image/width", "image/channels"), image.shape, strict=True)),
            "image/format": b"png",
            "image/encoded": _png(image),
            "image/segmentation/class/encoded": _png(arrays["mask"]) if self.masks else None,
            "image/segmentation/class/format": b"png",
        }


def _png(pixels: Raster) -> bytes:
    """Aerial pictures barely compress, so a higher level would only cost time."""
    plain = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return bytes(imagecodecs.png_encode(plain, level=1, filter=imagecodecs.PNG.FILTER.SUB))
