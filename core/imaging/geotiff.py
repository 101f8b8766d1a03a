"""The tags that place a GeoTIFF on the earth, carried over as they are."""

from typing import TYPE_CHECKING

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
