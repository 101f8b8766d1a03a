"""Taking a prediction from a volume's stored grid back onto its source's."""

import math
from collections.abc import Iterator

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.imaging.regridding import Box, Turn, axes_between, blended, coarse_axis, in_tiles, voted
from dataprep.core.model.arrays import Array
from dataprep.kinds.volumes import VolumeDetails

_SLAB_BYTES = 64 << 20


class OnSourceGrid:
    """A prediction for a whole volume, seen on the grid of the file that the volume came from. It is computed as read.

    `prediction` is class ids as D, H, W or scores as C, D, H, W, on the stored grid, and may be a memory map.
    Ids are never blended, and scores are interpolated linearly. With `classes`, scores become the id of the highest.
    `shape` and `affine` are the source file's, with its three axes of space in its own order.
    """

    def __init__(self, prediction: Array, volume: VolumeDetails, classes: bool = False) -> None:
        if prediction.ndim not in (3, 4) or list(prediction.shape[-3:]) != volume["shape"]:
            raise UsageError(
                f"The prediction for {volume['sources']['data']['file']} has the shape {prediction.shape}.",
                remedy=f"Give class ids as {tuple(volume['shape'])}, or scores with their channels before that.",
            )
        self._is_scores, self._takes_highest = prediction.ndim == 4, classes and prediction.ndim == 4
        self._stored = np.moveaxis(prediction, 0, 3) if self._is_scores else prediction[..., None]
        self.channels = self._stored.shape[3] if self._is_scores and not classes else None
        self.dtype = np.min_scalar_type(len(prediction) - 1) if self._takes_highest else prediction.dtype

        done = volume.get("preprocessed")
        source = done or volume
        turn = Turn(done["order"], done["flips"]) if done else Turn()
        coarse = None
        if done and "target_spacing" in done:
            coarse = coarse_axis(done["target_spacing"], turn.of(done["spacing"]))
        self._axes = axes_between(volume["shape"], turn.of(source["shape"]), coarse)
        self._is_resampled = any(axis.old != axis.new for axis in self._axes)
        if self._is_scores and self._is_resampled and not classes:
            self.dtype = np.dtype(np.float32)

        to_file = Turn(["DHW".index(axis) for axis in volume["sources"]["data"]["axes"] if axis != "C"])
        unturned = turn.inverse().reader(self._resampled, turn.of(source["shape"]))
        self._read = to_file.reader(unturned, source["shape"])
        self.shape = tuple(to_file.of(source["shape"]))
        self.affine = np.array(source["affine"])[:, [*to_file.order, 3]] if "affine" in source else None

    def read(self, box: Box) -> Array:
        """The voxels within three slices of `shape`. Scores have their channels first."""
        parts = [slice(*part.indices(side)[:2]) for part, side in zip(box, self.shape, strict=True)]
        values = self._read([*parts, slice(0, self.channels or 1)])
        return np.moveaxis(values, 3, 0) if self.channels else values[..., 0]

    def slabs(self, axis: int = 0) -> Iterator[tuple[tuple[slice, ...], Array]]:
        """All of it in order along one axis, as boxes with their voxels: 64 MiB or one plane at a time."""
        plane_bytes = math.prod(self.shape) // self.shape[axis] * (self.channels or 1) * self.dtype.itemsize
        step = max(1, _SLAB_BYTES // plane_bytes)
        for start in range(0, self.shape[axis], step):
            box = [slice(0, side) for side in self.shape]
            box[axis] = slice(start, min(start + step, self.shape[axis]))
            yield tuple(box), self.read(box)

    def _resampled(self, box: Box) -> Array:
        return in_tiles(self._tile, self._axes, box, self._stored.shape[3], self.dtype)

    def _tile(self, tile: Box) -> Array:
        def read(box: Box) -> Array:
            return np.asarray(self._stored[tuple(box)])

        tile = [*tile[:3], slice(0, self._stored.shape[3])]
        values = (blended if self._is_scores else voted)(read, self._axes, tile) if self._is_resampled else read(tile)
        return values.argmax(3)[..., None] if self._takes_highest else values
