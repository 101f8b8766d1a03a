"""What a VolumeReader's `transform` gets, and the checks of what it returns."""

import logging

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.schema import Record, Value
from dataprep.readers.filling import Slots
from dataprep.readers.keywords import Transform

_log = logging.getLogger("dataprep")


class VolumeSample(dict[str, Value]):
    """What a `VolumeReader`'s transform gets: a dict of arrays as C, D, H, W, with attributes that say where they lie.

    volume, name: the volume's place in `reader.volumes`, and its name.
    origin: where the crop begins in it.
    spacing: the size of a voxel along the arrays' D, H and W, or None if the source does not give it.
    """

    volume: int
    name: str
    origin: tuple[int, ...]
    spacing: tuple[float, ...] | None


class CheckedTransform:
    def __init__(self, transform: Transform) -> None:
        self._transform, self._has_warned = transform, False

    def fill(self, sample: Record, rng: np.random.Generator, slots: Slots) -> None:
        given = set(sample)
        result = self._transform(sample, rng)
        for name, values in result.items():
            if name not in given or np.shape(values) != slots[name].shape:
                raise UsageError("transform must return the keys and the shapes that it got.")
            try:
                with np.errstate(over="raise"):
                    slots[name][...] = values
            except FloatingPointError:
                raise UsageError(f"transform gave {name} a value that {slots[name].dtype} cannot hold.") from None
        if "padding" in given.difference(result):
            raise UsageError("With pad_mask=True, transform must return padding too, moved as the data is.")
        if (dropped := given.difference(result, ["target"])) and not self._has_warned:
            self._has_warned = True
            _log.warning("transform does not return %s, so batches have zeros there.", " or ".join(sorted(dropped)))
