"""A field of a volume as boxes of D, H, W, C, after `--orient`."""

from collections.abc import Iterator
from contextlib import contextmanager

from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.core.imaging.regridding import Box, Read, Turn
from dataprep.core.model.arrays import Array
from dataprep.core.storage.paths import AnyPath


@contextmanager
def turned_reader(field: Oriented, turn: Turn, scratch: AnyPath) -> Iterator[Read]:
    """Its arrays are views, in the file's memory order."""
    axes = field.axes if "C" in field.axes else field.axes + "C"

    def read(box: Box) -> Array:
        values = read_own([box["DHWC".index(axis)] for axis in field.axes])
        return (values if "C" in field.axes else values[..., None]).transpose([axes.index(axis) for axis in "DHWC"])

    with field.array.reader(scratch) as read_own:
        yield turn.reader(read, field.shape)
