"""What segmentation records hold, and what their manifest says of them. A tile is any source picture."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NotRequired, TypedDict, cast

import imagecodecs
import numpy as np

from dataprep.core.imaging import jpeg
from dataprep.core.imaging.decoding import decode_strictly
from dataprep.core.imaging.geotiff import Georeference
from dataprep.core.model.arrays import Array
from dataprep.core.model.manifest import Manifest
from dataprep.core.model.schema import Field, Record, Schema

NODATA = 255  # In a stored mask. It is what most trainers ignore.
WIDE_NODATA = 65_535  # In masks of 16 bits.
ALL_NODATA = "all-nodata"  # The ledger's reason for a window that --drop-empty left out for its image.

# Model Garden would take the high byte of a 16-bit PNG for the class. Under another key it fails instead.
_MASK, _WIDE_MASK = "segmentation/class/encoded", "segmentation/class/encoded_16bit"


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
    """`nodata` is the image's, if that is a finite number. `mask` is the mask's file under RAW. Inria has neither."""

    height: int
    width: int
    georeference: Georeference
    nodata: NotRequired[float]
    mask: NotRequired[str]


class Details(TypedDict):
    """`held_out` names the tiles that went from train to val.

    `ignore` is the stored value of pixels that have no class. Inria's outputs lack it.
    `mask_nodata` has the values of the raw masks that are stored so. Without it, no mask of Inria's has any.
    `colours` has the colour of each raw value, as `#rrggbb`, where the list of classes gives them.
    `mask_by` says whether the `values` or the `colours` of gray and palette masks were read. `lists` and `class_lists`
    are the files of RAW that name the split's images and the classes, and `class_names` is the option of that name.
    """

    tiles: dict[str, TileDetails]
    held_out: NotRequired[list[str]]
    mask_nodata: NotRequired[list[str]]
    ignore: NotRequired[int]
    colours: NotRequired[dict[str, str]]
    mask_by: NotRequired[str]
    lists: NotRequired[list[str]]
    class_lists: NotRequired[list[str]]
    class_names: NotRequired[str | list[str]]


def options_of(manifest: Manifest) -> Options:
    return cast(Options, manifest.options)


def tiles_in(details: Mapping[str, object]) -> dict[str, TileDetails]:
    return cast(Details, details)["tiles"]


def has_nodata(details: Mapping[str, object]) -> bool:
    """Whether stored masks may hold the ignore value."""
    return "mask_nodata" in details or "ignore" in details


def ignore_value(details: Mapping[str, object]) -> int:
    return cast(Details, details).get("ignore", NODATA)


def mask_dtype(ignore: int) -> str:
    return "uint8" if ignore == NODATA else "uint16"


@dataclass(frozen=True)
class RecordForm:
    """`height` and `width` are None where whole tiles differ in size. `meaning` is that of a mask's values.

    A mask's PNG decodes three times as fast with no filter, and is a little larger.
    """

    arrays: bool
    height: int | None
    width: int | None
    channels: int
    dtype: str
    masks: bool
    name_bytes: int
    meaning: str
    ignore: int = NODATA
    keeps_files: bool = False
    filters_masks: bool = True

    def schema(self) -> Schema:
        offset = Field("offset", "int64", (2,), "row and column of the top left corner in the tile")
        if self.arrays:
            image = Field("image", self.dtype, (self.height, self.width, self.channels))
            mask = Field("mask", mask_dtype(self.ignore), (self.height, self.width), self.meaning)
            return Schema((image, *([mask] if self.masks else []), Field("tile", f"S{self.name_bytes}"), offset))
        fields = [
            Field("source_id", "bytes", meaning="tile/row/column"),
            Field("tile", "bytes"),
            offset,
            *(Field(key, "int64") for key in ("height", "width", "channels")),
            Field("format", "bytes"),
            Field("encoded", "bytes", meaning="JPEG or PNG" if self.keeps_files else "PNG"),
        ]
        if self.masks:
            fields.append(Field(self._mask_key, "bytes", meaning=f"{self.ignore.bit_length()}-bit PNG; {self.meaning}"))
            fields.append(Field("segmentation/class/format", "bytes"))
        return Schema(tuple(fields), ("source_id",))

    def record(self, tile: str, y: int, x: int, arrays: dict[str, Array], encoded: bytes | None = None) -> Record:
        """`encoded` is a JPEG or a PNG of the image, if there is one already."""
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
            "format": b"jpeg" if encoded and jpeg.is_jpeg(encoded) else b"png",
            "encoded": encoded or _png(image),
            self._mask_key: _png(arrays["mask"], self.filters_masks) if self.masks else None,
            "segmentation/class/format": b"png",
        }

    @property
    def _mask_key(self) -> str:
        return _MASK if self.ignore == NODATA else _WIDE_MASK


def _png(pixels: Array, is_filtered: bool = True) -> bytes:
    """Aerial pictures barely compress, so a higher level would only cost time."""
    plain = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return bytes(
        imagecodecs.png_encode(
            plain, level=1, filter=imagecodecs.PNG.FILTER.SUB if is_filtered else imagecodecs.PNG.FILTER.NONE
        )
    )


def arrays_of(record: Record) -> tuple[Array, Array | None]:
    """The image as H, W, C, and the mask as H, W. A gray JPEG has three channels."""
    return image_of(record), mask_of(record)


def image_of(record: Record) -> Array:
    if "image" in record:
        return cast(Array, record["image"])
    data = record["encoded"]
    return decode_strictly(data)[0] if jpeg.is_jpeg(data) else np.atleast_3d(imagecodecs.png_decode(data))


def mask_of(record: Record, decode: Callable[[bytes], Array] = imagecodecs.png_decode) -> Array | None:
    encoded = record.get(_MASK, record.get(_WIDE_MASK))
    return record.get("mask") if encoded is None else decode(encoded)
