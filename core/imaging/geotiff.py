"""The tags that place a GeoTIFF on the earth, which are carried over as they are, and its nodata."""

import math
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
_RASTER_TYPE, _GEOGRAPHIC_SYSTEM, _PROJECTED_SYSTEM = 1025, 2048, 3072
_PIXEL_IS_POINT, _USER_DEFINED = 2, 32767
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
