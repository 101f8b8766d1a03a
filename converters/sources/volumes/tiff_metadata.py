"""A TIFF stack's spacing and channel names, from OME, ImageJ or nnU-Net."""

import posixpath
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import tifffile

from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.grids import Grid, spaced_grid
from dataprep.converters.sources.volumes.unapplied import Unapplied, read_unapplied
from dataprep.core.limits import MAX_LABEL_FILE_BYTES


class _Sidecar(msgspec.Struct):
    spacing: tuple[float, float, float]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _ome_pixels(tiff: tifffile.TiffFile, at: int) -> dict[str, Any]:
    images = _listed(tifffile.xml2dict(tiff.ome_metadata)["OME"].get("Image")) if tiff.ome_metadata else []
    return dict(images[at]["Pixels"]) if at < len(images) else {}


def tiff_grid(tiff: tifffile.TiffFile, at: int) -> Grid | None:
    """Plain TIFF has no spacing between pages, and its resolution is usually a printer's."""
    pixels, imagej = _ome_pixels(tiff, at), tiff.imagej_metadata or {}
    if all(f"PhysicalSize{axis}" in pixels for axis in "ZYX"):
        order = [axis for axis in tiff.series[at].axes if axis in "ZYX"]
        order = order if len(order) == 3 else list("ZYX")
        spacing = tuple(float(pixels[f"PhysicalSize{axis}"]) for axis in order)
        return spaced_grid("TIFF", spacing, [pixels.get(f"PhysicalSize{axis}Unit", "micrometer") for axis in order])
    # ImageJ leaves out a spacing of 1, and a single slice has none.
    if "spacing" in imagej or ("unit" in imagej and "images" in imagej and imagej["images"] > 1):
        per_unit_x, per_unit_y = tiff.pages.first.get_resolution()
        units = [str(imagej.get(key, imagej.get("unit"))) for key in ("zunit", "yunit", "unit")]
        return spaced_grid(
            "TIFF", (float(imagej.get("spacing", 1)), 1 / (per_unit_y or 1), 1 / (per_unit_x or 1)), units
        )
    return None


def calibration(tiff: tifffile.TiffFile) -> Unapplied:
    """ImageJ's straight line, by which it also saves signed 16-bit values as unsigned ones."""
    imagej = tiff.imagej_metadata or {}
    line = {"scale_factor": imagej.get("c1"), "add_offset": imagej.get("c0")}
    return read_unapplied(line) if imagej.get("cf") == 0 else ()


def with_sidecar(array: StoredArray) -> StoredArray:
    """nnU-Net keeps a TIFF's spacing in CASE.json."""
    file = re.sub(r"(?i)(_\d{4})?\.tiff?$", "", array.path.name) + ".json"
    own = re.sub(r"(?i)\.tiff?$", ".json", array.path.name)
    for sidecar in (array.path.parent / own, array.path.parent / file):
        if sidecar.is_file() and sidecar.stat().st_size <= MAX_LABEL_FILE_BYTES:
            with suppress(msgspec.DecodeError, RecursionError, UnicodeError):  # Another one stays unused.
                text = sidecar.read_bytes().decode("utf-8-sig")
                grid = Grid("nnU-Net", msgspec.json.decode(text, type=_Sidecar).spacing)
                companion = posixpath.join(posixpath.dirname(array.name), sidecar.name)
                return replace(array, grid=grid, companions=(companion,))
    return array


def ome_channels(tiff: tifffile.TiffFile, at: int) -> tuple[str, ...]:
    return tuple(str(channel["Name"]) for channel in _listed(_ome_pixels(tiff, at).get("Channel")) if "Name" in channel)
