"""Where an array's voxels lie in space, as its container says, and whether a label's lie where its scan's do."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.model.ledger import Note

Vector = tuple[float, ...]

NO_OFFSET = (0.0, 0.0, 0.0)
_ROUNDING = 0.002
_MICROMETRES = {
    "angstrom": 1e-4, "nanometer": 1e-3, "micrometer": 1.0, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6,
    "\u00c5": 1e-4, "nm": 1e-3, "micron": 1.0, "microns": 1.0, "um": 1.0, "\u00b5m": 1.0, "\u03bcm": 1.0,
    "\\u00B5m": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6,
}  # fmt: skip
_SPACING_KEYS = ("element_size_um", "voxel_size", "resolution", "spacing")
_ORIGIN_KEYS = ("offset", "origin")


class Grid(NamedTuple):
    """By the array's own three axes of space. `unit` is in micrometres, and None is what the file does not say.

    Origins, and spacings of no known unit, can be compared only within one `convention`.
    """

    convention: str
    spacing: Vector
    origin: Vector | None = None
    directions: tuple[Vector, ...] | None = None
    unit: float | None = None


def nifti_grid(affine: list[list[float]], is_placed: bool, unit: str) -> Grid:
    """Unless the header `is_placed`, only the spacing is the file's, and nibabel has made up the rest."""
    steps = np.array(affine)[:3, :3].T
    spacing = np.linalg.norm(steps, axis=1)
    grid = Grid("NIfTI", tuple(spacing.tolist()), unit=_MICROMETRES.get(unit))
    directions = tuple(map(tuple, (steps / np.where(spacing, spacing, 1)[:, None]).tolist()))
    return grid._replace(origin=tuple(row[3] for row in affine[:3]), directions=directions) if is_placed else grid


def spaced_grid(convention: str, spacing: Vector, units: Sequence[str]) -> Grid:
    """In the unit of the last axis, if all are known."""
    sizes = [_MICROMETRES.get(unit, 0) for unit in units]
    if not all(sizes):
        return Grid(convention, spacing)
    return Grid(
        convention, tuple(step * size / sizes[-1] for step, size in zip(spacing, sizes, strict=True)), unit=sizes[-1]
    )


def unit_name(grid: Grid | None) -> str | None:
    """As OME spells it."""
    return next((name for name, size in _MICROMETRES.items() if grid and size == grid.unit), None)


def declared_grid(levels: Iterable[tuple[str, Mapping[str, Any]]]) -> Grid | None:
    """`levels` has the attributes of an array and of each group above it, with the array's key from there."""
    for key, attributes in levels:
        try:
            if grid := _ome_grid(key, attributes) or _attribute_grid(attributes):
                return grid
        except (AttributeError, LookupError, OSError, TypeError, ValueError):
            continue  # Attributes are free-form, and those of another meaning declare no grid.
    return None


def declared_origin(levels: Iterable[tuple[str, Mapping[str, Any]]]) -> Vector:
    """The nearest offset among the attributes, with or without a spacing. Where there is none, it is zero."""
    for _, attributes in levels:
        for key in filter(attributes.__contains__, _ORIGIN_KEYS):
            with suppress(OSError, TypeError, ValueError):
                if origin := _vector(attributes[key]):
                    return origin
    return NO_OFFSET


def compares_origins(scan: Grid, label: Grid) -> bool:
    return bool(scan.convention == label.convention and scan.origin and label.origin)


def _attribute_grid(attributes: Mapping[str, Any]) -> Grid | None:
    for name in filter(attributes.__contains__, _SPACING_KEYS):
        origin = next((_vector(attributes[key]) for key in _ORIGIN_KEYS if key in attributes), None)
        if spacing := _vector(attributes[name]):
            return Grid(name, spacing, origin, unit=1.0 if name.endswith("_um") else None)
    return None


def _vector(value: object) -> Vector | None:
    numbers = np.asarray(value, np.float64).ravel()
    return tuple(numbers.tolist()) if len(numbers) == 3 and np.isfinite(numbers).all() else None


def _ome_grid(key: str, attributes: Mapping[str, Any]) -> Grid | None:
    for image in attributes.get("ome", attributes).get("multiscales", ()):
        for level in (each for each in image["datasets"] if each["path"] == key):
            steps = [*level["coordinateTransformations"], *image.get("coordinateTransformations", ())]
            spacing, origin = np.ones(len(image["axes"])), np.zeros(len(image["axes"]))
            for step in steps:
                scale = np.array(step.get("scale", 1), np.float64)
                spacing, origin = spacing * scale, origin * scale + step.get("translation", 0)
            space = [at for at, axis in enumerate(image["axes"]) if axis.get("type", "space") == "space"][-3:]
            units = [_MICROMETRES.get(image["axes"][at].get("unit")) for at in space]
            unit = units[-1] if all(units) else None
            factors = np.array(units) / unit if unit else 1
            if sizes := _vector(spacing[space] * factors):
                return Grid("OME-Zarr", sizes, _vector(origin[space] * factors), unit=unit)
    return None


def difference(scan: Grid, label: Grid, scan_name: str) -> Note | None:
    """How a label's or a channel's grid differs by more than rounding. The detail goes on after its name."""
    is_alike = scan.convention == label.convention
    if scan.unit and label.unit:
        factor = label.unit / scan.unit
    elif is_alike:
        factor = 1.0
    else:
        return None
    spacing, voxel = np.multiply(label.spacing, factor), min(map(abs, scan.spacing))
    # In a unit that is large for the voxels, the usual rounding would be whole voxels.
    slack = min(_ROUNDING, voxel / 50) + voxel / 1000

    def differ(first: object, second: object, allowed: float = slack) -> bool:
        return not np.allclose(np.asarray(first), np.asarray(second), rtol=1e-6, atol=allowed)

    if scan.directions and label.directions and differ(scan.directions, label.directions, 2 * slack / (voxel or 1)):
        return Note("orientation-mismatch", "has its axes in another orientation")
    if differ(scan.spacing, spacing, slack * 3**0.5):  # A step's three components may each be rounded.
        return _mismatch("spacing", scan_name, spacing, scan.spacing)
    if is_alike and scan.origin and label.origin and differ(scan.origin, origin := np.multiply(label.origin, factor)):
        return _mismatch("origin", scan_name, origin, scan.origin)
    return None


def permuted_affine(affine: list[list[float]], axes: str) -> list[list[float]] | None:
    """For the array as D, H, W. There is none if `axes` makes channels of one of the file's axes of space."""
    if "C" in axes[:3]:
        return None
    return [[*(row[axes.index(axis)] for axis in "DHW"), row[3]] for row in affine]


def _mismatch(aspect: str, scan_name: str, *vectors: Iterable[float]) -> Note:
    label, scan = (", ".join(f"{number:.7g}" for number in vector) for vector in vectors)
    return Note("grid-mismatch", f"has the {aspect} ({label}), and {scan_name} ({scan})")
