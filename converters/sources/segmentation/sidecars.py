"""What GDAL's `.aux.xml` files and world files say of the raster beside them."""

from collections.abc import Mapping
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.imaging.geotiff import Georeference, in_system, is_placed, placed_by, system_from_wkt
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable

_LARGEST_BYTES = 16 << 20
_LONGEST_WKT = 60_000  # A GeoTIFF key counts its text in 16 bits.
_UNREADABLE = (BadItemError, ElementTree.ParseError, LookupError, ValueError)


class Sidecars(NamedTuple):
    aux: Blob | None = None
    world: Blob | None = None


class Declared(NamedTuple):
    """`unread` names the sidecars that should have said something, and make no sense."""

    nodata: float | None = None
    georeference: Georeference | None = None
    unread: tuple[str, ...] = ()
    system: Georeference | None = None


def sidecars_of(raster: Blob | None, by_lower_name: Mapping[str, Blob]) -> Sidecars:
    """The world file of `a.tif` is `a.tfw`, `a.tifw` or `a.wld`."""
    if raster is None:
        return Sidecars()
    stem, _, suffix = (name := raster.name.lower()).rpartition(".")
    worlds = (by_lower_name.get(f"{stem}.{ending}") for ending in (f"{suffix[0]}{suffix[-1]}w", f"{suffix}w", "wld"))
    return Sidecars(by_lower_name.get(f"{name}.aux.xml"), next(filter(None, worlds), None))


def read_aux(blob: Blob | None) -> Declared:
    """Most hold only statistics, and are not parsed. expat fetches no external entity, and bounds the others."""
    if blob is None:
        return Declared()
    try:
        data = _read(blob)
        if not any(word in data.replace(b"\0", b"") for word in (b"NoDataValue", b"GeoTransform", b"<SRS")):
            return Declared()
        root = ElementTree.fromstring(data.lstrip(b" \t\r\n"))
        values = {repr(_number(each.text or "")) for each in root.iterfind("PAMRasterBand/NoDataValue")}
        if len(values) > 1:
            raise ValueError("the bands differ")
        nodata = float(values.pop()) if values else None
        wkt = (root.findtext("SRS") or "").strip()
        declared = Declared(nodata, system=system_from_wkt(wkt) if 0 < len(wkt) < _LONGEST_WKT else None)
        if (text := root.findtext("GeoTransform")) is None:
            return declared
        affine = np.reshape(list(map(float, text.split(","))), (2, 3))[:, [1, 2, 0]]
        return declared._replace(georeference=placed_by(affine))
    except _UNREADABLE:
        return Declared(unread=(storable(blob.name),))


def with_place(declared: Declared, own: Georeference, world: Blob | None) -> Declared:
    """As for GDAL, the `.aux.xml` comes before the raster's `own` tags, and those before a world file."""
    placed = _with_grid(declared, own, world)
    if placed.georeference is own and not declared.system:
        return placed
    return placed._replace(georeference=in_system(placed.georeference or {}, declared.system or own))


def _with_grid(declared: Declared, own: Georeference, world: Blob | None) -> Declared:
    if declared.georeference and is_placed(declared.georeference):
        return declared
    if world is None or is_placed(own):
        return declared._replace(georeference=own)
    try:
        # Column by column, and from the centre of the first pixel.
        affine = np.reshape(list(map(_number, _read(world).decode("utf-8-sig").split()[:6])), (3, 2)).T
    except _UNREADABLE:
        return declared._replace(georeference=own, unread=(*declared.unread, storable(world.name)))
    if is_placed(placed_by(affine)):  # What tools write when there is no map must stay recognisable.
        affine[:, 2] -= affine[:, :2].sum(1) / 2
    return declared._replace(georeference=placed_by(affine))


def _read(blob: Blob) -> bytes:
    if blob.size > _LARGEST_BYTES:
        raise ValueError("too large")
    return blob.read()


def _number(text: str) -> float:
    return float(text.replace(",", "."))
