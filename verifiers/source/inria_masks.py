"""What a binary mask must be stored as."""

from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.pixels import TIFF_MAGIC, opened_image
from dataprep.core.model.arrays import Array
from dataprep.core.raw.blobs import Blob
from dataprep.kinds.segmentation_records import NODATA
from dataprep.verifiers.source.decoders import decode, shown

_LARGEST_AUX = 16 << 20


class Meanings(NamedTuple):
    """Without a given `building`, it is whatever is neither 0 nor nodata."""

    background: tuple[float, ...] = (0,)
    building: tuple[float, ...] = ()
    nodata: tuple[float, ...] = ()


def given_meanings(option: str) -> Meanings:
    roles = {role: tuple(map(float, values.split("+"))) for role, values in (p.split("=") for p in option.split(","))}
    return Meanings(*(roles.get(role, ()) for role in Meanings._fields))


def declared_nodata(blob: Blob, aux: Blob | None) -> float | None:
    """GDAL keeps it in an `.aux.xml` file, in a TIFF's tag 42113, and as a gray PNG's transparent value."""
    if aux and aux.size <= _LARGEST_AUX:
        with suppress(BadItemError, ElementTree.ParseError, LookupError, ValueError):
            elements = ElementTree.fromstring(aux.read().lstrip()).iter("NoDataValue")
            [value] = np.unique([float((element.text or "").replace(",", ".")) for element in elements]).tolist()
            return float(value)
    with suppress(BadItemError, ValueError, TypeError), blob.open() as file:
        start = file.read(26)
        file.seek(0)
        if start.startswith(TIFF_MAGIC):
            with tifffile.TiffFile(file) as tiff:
                return float(str(tiff.pages.first.tags.valueof(42113)).replace(",", "."))
        if start.startswith(b"\x89PNG") and start[24:] in (b"\x08\0", b"\x10\0"):
            with opened_image(file.read()) as image:
                return float(image.info.get("transparency", ""))
    return None


def expected_mask(blob: Blob, aux: Blob | None, meanings: Meanings) -> tuple[Array, list[float]]:
    """H, W, and the least and greatest value that became a building, unless the file has only one bit."""
    values, is_bilevel = _values(blob.read())
    if is_bilevel:
        values = (values != 0) * np.uint8(1 if 1 in meanings.background + meanings.building else 255)
    if meanings.building:
        unknown, building = _among(values, meanings.nodata), _among(values, meanings.building)
        if not (unknown | building | _among(values, meanings.background)).all():
            raise BadItemError("bad-mask", "its mask has values that --mask-values does not name")
    else:
        # A mask's own tag counts, whatever the manifest says. Only 0 is background all the same.
        nodata = () if is_bilevel else (*meanings.nodata, np.nan, declared_nodata(blob, aux) or np.nan)
        unknown = _among(values, nodata)
        building = (values != 0) & ~unknown
    marks = values[building]
    extremes = [float(marks.min()), float(marks.max())] if marks.size and not is_bilevel else []
    return np.where(unknown, np.uint8(NODATA), building), extremes


def _values(data: bytes) -> tuple[Array, bool]:
    """A TIFF's stored values count, and a coloured palette's indexes. Also whether the file has one bit a pixel."""
    image, is_tiff = decode(data), data.startswith(TIFF_MAGIC)
    values = image.values[..., 0]
    if image.model in ("inks", "ycbcr", "lab"):
        return shown(image)[..., 0], False
    if is_tiff:
        return values, image.top == 1
    if image.palette is not None:
        colours = image.palette[:2] if values.max() <= 1 else image.palette[np.unique(values)]
        if not data.startswith(b"\x89PNG") or (colours == colours[:, :1]).all():
            values = image.palette[:, 0][values]
        return values, False
    if data.startswith((b"P2", b"P3", b"P5", b"P6")) and image.top < 255:
        return shown(image)[..., 0], False
    with suppress(BadItemError), opened_image(data) as opened:
        return values, opened.mode == "1"
    return values, False


def _among(values: Array, numbers: tuple[float, ...]) -> Array:
    found = np.zeros(values.shape, bool)
    with np.errstate(over="ignore"):
        for number in numbers:
            found |= np.isnan(values) if np.isnan(number) else values == number
    return found
