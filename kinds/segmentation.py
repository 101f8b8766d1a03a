"""Segmentation: a window of a tile, with its mask."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NotRequired, TypedDict, cast

import imagecodecs
import numpy as np
from PIL import Image

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.geotiff import Georeference
from dataprep.core.model.arrays import Array, array_hash
from dataprep.core.model.manifest import Manifest
from dataprep.core.model.schema import Field, Record, Schema
from dataprep.core.text import counted, text_of
from dataprep.indexers.split import Split
from dataprep.kinds.cards import Bars, Card, Chart, Names, Picture, Sizes
from dataprep.kinds.kind import Check, Context, Kind, Problems, Witness
from dataprep.kinds.painting import fitted_mask, shrunk, stretched, tinted
from dataprep.kinds.segmentation_judge import judge

__all__ = ["KIND"]

NODATA = 255  # In a stored mask. It is what most trainers ignore.

_MASK = "segmentation/class/encoded"
_BUILDING = (255, 70, 40)


class Options(TypedDict):
    """`patch` is None for whole tiles. `resize` and `crop` are a width and a height."""

    patch: int | None
    stride: int | None
    whole: bool
    resize: tuple[int, int] | None
    crop: tuple[int, int] | None
    mask_values: NotRequired[str]
    bits: NotRequired[int]


class TileDetails(TypedDict):
    height: int
    width: int
    georeference: Georeference


class Details(TypedDict):
    """`held_out` names the tiles that went from train to val.

    `mask_nodata` has the values of the raw masks that are stored as NODATA. Without it, no mask has any.
    """

    tiles: dict[str, TileDetails]
    held_out: NotRequired[list[str]]
    mask_nodata: NotRequired[list[str]]


def options_of(manifest: Manifest) -> Options:
    return cast(Options, manifest.options)


def tiles_in(details: Mapping[str, object]) -> dict[str, TileDetails]:
    return cast(Details, details)["tiles"]


def has_nodata(details: Mapping[str, object]) -> bool:
    return "mask_nodata" in details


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
    nodata: bool = False

    def schema(self) -> Schema:
        offset = "row and column of the top left corner in the tile"
        meaning = f"1 is building, and {NODATA} nodata" if self.nodata else "1 is building"
        if self.arrays:
            mask = [Field("mask", "uint8", (self.height, self.width), meaning)] if self.masks else []
            image = Field("image", self.dtype, (self.height, self.width, self.channels))
            return Schema((image, *mask, Field("tile", f"S{self.name_bytes}"), Field("offset", "int64", (2,), offset)))
        fields = [
            Field("source_id", "bytes", meaning="tile/row/column"),
            Field("tile", "bytes"),
            Field("offset", "int64", (2,), offset),
            *(Field(key, "int64") for key in ("height", "width", "channels")),
            Field("format", "bytes"),
            Field("encoded", "bytes", meaning="PNG"),
        ]
        if self.masks:
            fields.append(Field(_MASK, "bytes", meaning=f"8-bit PNG; {meaning}"))
            fields.append(Field("segmentation/class/format", "bytes"))
        return Schema(tuple(fields), ("source_id",))

    def record(self, tile: str, y: int, x: int, arrays: dict[str, Array]) -> Record:
        image, name, offset = arrays["image"], tile.encode(), (y, x)
        if self.arrays:
            return {
                "image": image,
                "mask": arrays["mask"][..., 0] if self.masks else None,
                "tile": name,
                "offset": offset,
            }
        return {
            "source_id": f"{tile}/{y}/{x}".encode(),
            "tile": name,
            "offset": offset,
            **dict(zip(("height", "width", "channels"), image.shape, strict=True)),
            "format": b"png",
            "encoded": _png(image),
            _MASK: _png(arrays["mask"]) if self.masks else None,
            "segmentation/class/format": b"png",
        }


def _png(pixels: Array) -> bytes:
    """Aerial pictures barely compress, so a higher level would only cost time."""
    plain = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return bytes(imagecodecs.png_encode(plain, level=1, filter=imagecodecs.PNG.FILTER.SUB))


def arrays_of(record: Record) -> tuple[Array, Array | None]:
    """The image as H, W, C, and the mask as H, W."""
    if "image" in record:
        return record["image"], record.get("mask")
    mask = imagecodecs.png_decode(record[_MASK]) if _MASK in record else None
    return np.atleast_3d(imagecodecs.png_decode(record["encoded"])), mask


def _pixel_problems(record: Record, context: Context) -> Problems:
    try:
        image, mask = arrays_of(record)
    except RuntimeError as error:
        raise BadItemError("damaged-image", f"its image or mask does not decode ({error})") from None
    declared = tuple(map(record.get, ("height", "width", "channels"), image.shape))
    if declared != image.shape:
        yield f"its image decodes to {image.shape}, and it declares {declared}"
    if mask is not None and mask.shape != image.shape[:2]:
        yield f"its mask is {mask.shape}, and its image {image.shape[:2]}"
    if mask is not None and (top := (mask[mask != NODATA] if has_nodata(context.details) else mask).max(initial=0)) > 1:
        yield f"its mask has the value {top}, not 0 or 1"


def _place_problems(record: Record, context: Context) -> Problems:
    name, (y, x) = text_of(record["tile"]), record["offset"].tolist()
    tile = tiles_in(context.details).get(name)
    if tile is None or not (0 <= y < tile["height"] and 0 <= x < tile["width"]):
        yield f"there is no pixel {[y, x]} in a tile {name!r}"


def _draw(record: Record, names: Names) -> Card:
    image, mask = arrays_of(record)
    bands = image[..., :3] if image.shape[2] >= 3 else image[..., [0, 0, 0]]
    pixels = shrunk(bands if bands.dtype == np.uint8 else stretched(bands))
    details = "row {}, column {}".format(*record["offset"])
    if mask is not None:
        pixels = tinted(pixels, fitted_mask(Image.fromarray((mask == 1).view(np.uint8)), pixels), _BUILDING)
        details += f"; {(mask == 1).mean():.0%} building"
        details += f", {share:.0%} nodata" if (share := (mask == NODATA).mean()) else ""
    return Card(text_of(record["tile"]), [details], [Picture(pixels)])


def _charts(split: Split, names: Names) -> Iterator[Chart]:
    yield from (Bars("Pixels by class", each.classes or {}, names) for each in split.entry.statistics.values())
    sides = [max(tile["height"], tile["width"]) for tile in tiles_in(split.entry.details).values()]
    yield Sizes(f"Longest side of {counted(len(sides), 'tiles')}", sides, "px")


KIND = Kind(
    "segmentation",
    checks=(
        Check(
            "every image decodes at its declared size, with any mask of that size and of 0, 1 and nodata",
            _pixel_problems,
        ),
        Check("every record starts inside its tile", _place_problems),
    ),
    judge=judge,
    draw=_draw,
    charts=_charts,
    reader="dataprep.readers:InriaReader",
    batch_size=16,
    fits=lambda conventions: not conventions.rgb_only,
    default_format="npy",
    picture_hash=lambda record: array_hash(arrays_of(record)[0]),
    witness=Witness("tile", ("tile",), lambda record, _: text_of(record["tile"])),
    keeps_sources_whole=True,
    follows_conventions=True,
)
