"""The tags that place a GeoTIFF on the earth, which are carried over as they are, and its nodata."""

import math
import re
from typing import TYPE_CHECKING, cast

import numpy as np

from dataprep.core.model.arrays import Array

if TYPE_CHECKING:
    import tifffile

Georeference = dict[str, str | list[float]]

# Name in the manifest: tag number and TIFF type (double, short or text).
_TAGS = {
    "pixel_scale": (33550, "d"),
    "tie_points": (33922, "d"),
    "transformation": (34264, "d"),
    "geo_keys": (34735, "H"),
    "geo_doubles": (34736, "d"),
    "geo_text": (34737, "s"),
}
_GDAL_NODATA = 42113
_MODEL_TYPE, _RASTER_TYPE, _GEOGRAPHIC_SYSTEM, _PROJECTED_SYSTEM, _CITATION = 1024, 1025, 2048, 3072, 3073
_PROJECTED, _GEOGRAPHIC = 1, 2
_PIXEL_IS_AREA, _PIXEL_IS_POINT, _USER_DEFINED = 1, 2, 32767
_WKT_WITH_CODE = re.compile(r'(?s)(PROJ|GEOG)CR?S\[.*(?:AUTHORITY|ID)\["EPSG", ?"?(\d{4,5})"?\]\]')
_MOST_SHIFT = 0.51  # In pixels. Tools disagree on whether coordinates mean a pixel's corner or its centre.


def read_georeference(page: "tifffile.TiffPage") -> Georeference:
    georeference: Georeference = {}
    for name, (code, kind) in _TAGS.items():
        if (value := page.tags.valueof(code)) is None:
            continue
        if kind == "s":
            georeference[name] = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        else:
            numbers = value if hasattr(value, "__len__") else [value]
            georeference[name] = [(float if kind == "d" else int)(number) for number in numbers]
    return georeference


def georeference_tags(georeference: Georeference) -> list[tuple[int, str, int, bytes | list[float], bool]]:
    """As tifffile's `extratags`."""
    return [
        (code, kind, len(value), value.encode() if isinstance(value, str) else value, True)
        for name, (code, kind) in _TAGS.items()
        if (value := georeference.get(name))
    ]


def nodata_tag(value: int) -> tuple[int, str, int, str, bool]:
    """GDAL's, as one of tifffile's `extratags`."""
    return _GDAL_NODATA, "s", 0, str(value), True


def read_nodata(page: "tifffile.TiffPage") -> float | None:
    """GDAL's tag, as the pixels would hold it. None if they cannot."""
    try:
        return held_as(float(str(page.tags.valueof(_GDAL_NODATA)).replace(",", ".")), np.dtype(page.dtype))
    except ValueError:
        return None


def held_as(value: float, dtype: np.dtype[np.generic]) -> float | None:
    """A declared nodata value as pixels of this type would hold it. None if they cannot."""
    if dtype.kind != "f":
        return value if value.is_integer() else None
    largest = float(np.finfo(dtype.name).max)
    if math.isclose(abs(value), largest, rel_tol=1e-5):  # It is often printed with too few digits.
        return math.copysign(largest, value)
    return None if largest < abs(value) < math.inf else float(np.array(value, dtype))


def is_placed(georeference: Georeference) -> bool:
    return _affine(georeference) is not None


def placed_by(affine: Array) -> Georeference:
    """`affine` is 2 x 3, from a pixel corner's column and row to the map."""
    matrix = np.eye(4)
    matrix[:2, [0, 1, 3]] = affine
    return {"transformation": matrix.ravel().tolist()}


def system_from_wkt(wkt: str) -> Georeference:
    """A coordinate system as GeoTIFF's keys: by its EPSG code, or else as the text that GDAL and ArcGIS look for."""
    if (match := _WKT_WITH_CODE.fullmatch(wkt)) and int(match[2]) < _USER_DEFINED:
        model, key = (_PROJECTED, _PROJECTED_SYSTEM) if match[1] == "PROJ" else (_GEOGRAPHIC, _GEOGRAPHIC_SYSTEM)
        return {"geo_keys": _directory(model, [key, 0, 1, int(match[2])])}
    text = f"ESRI PE String = {wkt.encode('ascii', 'replace').decode()}|"
    return {"geo_keys": _directory(_USER_DEFINED, [_CITATION, _TAGS["geo_text"][0], len(text), 0]), "geo_text": text}


def in_system(place: Georeference, system: Georeference) -> Georeference:
    """The grid of one, with the coordinate system of the other."""
    if (affine := _affine(place)) is None or not (keys := cast(list[float], system.get("geo_keys"))):
        return place
    keys = list(keys)
    for at in range(4, len(keys) - 3, 4):
        if keys[at] == _RASTER_TYPE:
            keys[at + 3] = _PIXEL_IS_AREA
    return (
        {name: own for name, own in system.items() if name.startswith("geo_")} | placed_by(affine) | {"geo_keys": keys}
    )


def _directory(model: int, system: list[int]) -> list[float]:
    return [1, 1, 0, 3, _MODEL_TYPE, 0, 1, model, _RASTER_TYPE, 0, 1, _PIXEL_IS_AREA, *system]


def grid_difference(first: Georeference, second: Georeference, height: int, width: int) -> str | None:
    """How the second raster lies elsewhere than the first, if both say where they lie."""
    one, other = _affine(first), _affine(second)
    if one is None or other is None:
        return None
    keys = _keys(first), _keys(second)
    key = _PROJECTED_SYSTEM if any(_PROJECTED_SYSTEM in each for each in keys) else _GEOGRAPHIC_SYSTEM
    systems = [each.get(key, _USER_DEFINED) for each in keys]
    if systems[0] != systems[1] and not {0, _USER_DEFINED} & set(systems):
        return f"it is in EPSG:{systems[1]}, not EPSG:{systems[0]}"
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    shift = float(np.abs(np.linalg.solve(one[:, :2], (other - one) @ corners)).max())
    return f"a corner lies {shift:,.1f} pixels away" if shift > _MOST_SHIFT else None


def _affine(georeference: Georeference) -> Array | None:
    """2 x 3, from a pixel corner's column and row to the map. None also for what tools write when there is no map."""
    matrix, scale, ties = (
        cast(list[float], georeference.get(name, [])) for name in ("transformation", "pixel_scale", "tie_points")
    )
    if len(matrix) == 16:
        affine = np.reshape(matrix, (4, 4))[:2, [0, 1, 3]]
    elif len(scale) >= 2 and len(ties) >= 6:
        affine = np.array([[scale[0], 0, ties[3] - ties[0] * scale[0]], [0, -scale[1], ties[4] + ties[1] * scale[1]]])
    else:
        return None
    if not np.isfinite(affine).all() or not np.linalg.det(affine[:, :2]) or (np.abs(affine) == np.eye(2, 3)).all():
        return None
    if _keys(georeference).get(_RASTER_TYPE) == _PIXEL_IS_POINT:
        affine[:, 2] -= affine[:, :2].sum(1) / 2
    return affine


def _keys(georeference: Georeference) -> dict[int, int]:
    """After a header of four, each key has its id, the tag that holds its value or 0, a count, and the value."""
    numbers = cast(list[int], georeference.get("geo_keys", []))
    return {numbers[at]: numbers[at + 3] for at in range(4, len(numbers) - 3, 4) if numbers[at + 1] == 0}
