"""A preprocessed field as an array that boxes are read from, so that blocks and slabs are cut as from any other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dataprep.converters.sources.volumes.arrays import BoxReader, StoredArray
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.preprocessing import splines
from dataprep.converters.sources.volumes.preprocessing.holes import Runs
from dataprep.converters.sources.volumes.preprocessing.intensities import normalized
from dataprep.converters.sources.volumes.preprocessing.reading import turned_reader
from dataprep.converters.sources.volumes.preprocessing.survey import non_zero
from dataprep.core.hashing import hexdigest
from dataprep.core.imaging.regridding import TILE_EDGE, Axis, Box, Read, Turn, in_tiles, span_of, voted
from dataprep.core.model.arrays import Array
from dataprep.core.storage.paths import AnyPath
from dataprep.kinds.volumes import Normalization


@dataclass(frozen=True)
class NewValues:
    """How a scan's values change. `bounds` is 2 x slices x C, by slice only where an axis is coarse.

    `holes` are given if some channel is masked.
    """

    channels: Sequence[Normalization]
    bounds: Array
    holes: Runs | None

    def recipe(self) -> object:
        holes = self.holes and hexdigest(self.holes.starts.tobytes() + self.holes.stops.tobytes())
        return self.channels, self.bounds.tolist(), holes

    def tile(self, read: Read, axes: Sequence[Axis], tile: Box) -> Array:
        weights = {
            number: splines.weights_for(axis, tile[number].start, tile[number].stop)
            for number, axis in enumerate(axes)
            if axis.interpolates
        }
        spans = [weights[at].span if at in weights else span_of(axes[at].nearest(tile[at])) for at in range(3)]
        values, bounds = read([*spans, tile[3]]), self.bounds[:, :, None, None]
        outside = ~self.holes.painted(non_zero(values), spans) if self.holes else None
        coarse = next((number for number, axis in enumerate(axes) if axis.is_coarse), None)
        if coarse is not None:
            slices, repeats = np.unique(axes[coarse].nearest(tile[coarse]), return_inverse=True)
            if len(slices) < values.shape[coarse]:
                wanted = (*[slice(None)] * coarse, slices - slices[0])
                values, outside = values[wanted], None if outside is None else outside[wanted]
            bounds = np.moveaxis(bounds[:, slices], 1, 1 + coarse)
        result = [self._channel(values, channel, outside, weights, bounds) for channel in range(values.shape[3])]
        stacked = result[0][..., None] if len(result) == 1 else np.stack(result, 3)
        return stacked if coarse is None or len(slices) == len(repeats) else stacked.take(repeats, coarse)

    def _channel(
        self, values: Array, channel: int, outside: Array | None, weights: dict[int, splines.Weights], bounds: Array
    ) -> Array:
        how = self.channels[channel]
        unit = splines.unit_for(abs(self.bounds[..., channel]).max()) if weights else 1
        result = normalized(values[..., channel], how, unit)
        if how.get("masked"):
            result[outside] = 0
        if weights:
            np.rint(result, out=result)
            for number, own in weights.items():
                result = splines.interpolate(result, number, own)
            result *= unit
            np.clip(result, bounds[0, ..., channel], bounds[1, ..., channel], out=result)
        return np.add(result, 0.0, dtype=np.float32)  # The sign of a zero would depend on the order of a sum.


@dataclass(frozen=True)
class PreprocessedArray(StoredArray):
    """D, H, W, C on the new grid. With no `values` it has only values of the source, as a label must.

    `details` replace or add to the source's in the manifest.
    """

    source: Oriented
    turn: Turn
    axes: Sequence[Axis]
    values: NewValues | None = field(repr=False)
    details: dict[str, object] = field(repr=False)

    @property
    def parts(self) -> tuple[StoredArray, ...]:
        return self.source.array.parts

    @contextmanager
    def reader(self, scratch: AnyPath) -> Iterator[BoxReader]:
        with turned_reader(self.source, self.turn, scratch) as read:
            make = partial(self.values.tile if self.values else voted, read, self.axes)
            if self.values or _resizes(self.axes):
                yield lambda box: in_tiles(make, self.axes, box, self.shape[3], self.dtype)
            else:
                yield read


def preprocessed(
    source: Oriented, turn: Turn, axes: Sequence[Axis], values: NewValues | None, details: dict[str, object]
) -> Oriented:
    array = source.array
    shape, dtype = (*(axis.new for axis in axes), source.shape[3]), np.dtype(np.float32) if values else array.dtype
    # Thinner strips would spend their time on the margins that interpolation needs.
    grain = [TILE_EDGE] * 3 if _resizes(axes) else turn.of(source.along(array.grain))
    header = (array.path, array.name, array.key, shape, dtype, (*grain, shape[3]))
    result = PreprocessedArray(*header, source, turn, axes, values, details, absent_chunks=array.absent_chunks)
    recipe = ascii((array.shape, source.axes, turn, axes, values and values.recipe()))
    return Oriented(result, "DHWC", source.dtype, source.rounding, hexdigest(recipe.encode()))


def _resizes(axes: Sequence[Axis]) -> bool:
    return any(axis.old != axis.new for axis in axes)
