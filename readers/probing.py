"""Finding out, by trying it, whether a transform leaves each pixel or voxel in its place."""

import copy

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Record
from dataprep.readers.keywords import Transform

_TRIES = 8  # A coin that is not `rng`'s falls the same way so often once in 128 times.
_LEAST_ECHO = 0.1


def require_in_place(transform: Transform, sample: Record, key: str) -> None:
    """One place of `sample[key]`, which has channels first, is changed. If the result changes, it must do so there."""
    data, rng = sample[key], np.random.default_rng(0)
    unit = "voxel" if data.ndim == 4 else "pixel"
    finite = data[np.isfinite(data)]
    low, high = (finite.min(), finite.max()) if finite.size and finite.min() < finite.max() else (0, 100)
    plain = rng.uniform(low, high, data.shape).astype(data.dtype)
    # No symmetry of a crop of usual size leaves this voxel where it is.
    voxel = (slice(None), *(side * eighths // 8 for eighths, side in enumerate(data.shape[1:], 1)))
    marked = plain.copy()
    plain[voxel], marked[voxel] = low, high

    def result(values: Array) -> Array:
        given = copy.deepcopy(sample)
        given[key] = values.copy()
        return np.nan_to_num(np.array(transform(given, rng).get(key, values), np.float64))

    state, first = rng.bit_generator.state, result(plain)
    if rng.bit_generator.state != state or not all(np.allclose(first, result(plain)) for _ in range(1, _TRIES)):
        raise _refusal("draws random numbers", unit)
    change = np.abs(result(marked) - first)
    if change.shape[1:] == data.shape[1:] and change[voxel].max() < _LEAST_ECHO * change.max():
        raise _refusal(f"moves {unit}s", unit)


def _refusal(deed: str, unit: str) -> UsageError:
    return UsageError(
        f"transform {deed}, so it augments the samples, and that cannot be undone.",
        remedy=f"Predict with no transform, or with one that always leaves each {unit} in its place.",
    )
