"""Where an oriented array came from, and where its voxels lie."""

from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.grids import Vector, permuted_affine


def affine_of(field: Oriented) -> list[list[float]] | None:
    """Takes D, H, W to RAS coordinates. Only NIfTI, NRRD and MetaImage have one."""
    return permuted_affine(field.array.affine, field.axes) if field.array.affine else None


def spacing_of(field: Oriented) -> Vector | None:
    """Along D, H and W, in the file's own unit."""
    grid, space = field.array.grid, field.axes.replace("C", "")
    if grid is None or (field.array.channels_last and "C" in field.axes[:3]):
        return None
    return tuple(abs(grid.spacing[space.index(axis)]) for axis in "DHW")


def origin_of(field: Oriented) -> dict[str, object]:
    """For the manifest's `sources`."""
    return field.array.origin(field.axes)
