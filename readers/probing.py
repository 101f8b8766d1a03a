"""Finding out, by trying it, whether a transform leaves each pixel or voxel in its place."""

import copy
from collections.abc import Iterable

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Record
from dataprep.readers.keywords import Transform

# A flip with MONAI's usual chance of 0.1 escapes 200 tries once in a billion times. Large samples get fewer.
_MOST_TRIES, _FEWEST_TRIES, _VALUES_TRIED = 200, 16, 1 << 30
_LEAST_ECHO = 0.1


def require_in_place(transform: Transform, samples: Iterable[Record], key: str) -> None:
    """`key` has channels first. Only the first sample is tried often, to find a transform's own random choices."""
    for number, sample in enumerate(samples):
        tries = min(max(_VALUES_TRIED // sample[key].size, _FEWEST_TRIES), _MOST_TRIES)
        _probe(transform, sample, key, 0 if number else tries)


def _probe(transform: Transform, sample: Record, key: str, tries: int) -> None:
    """One place is changed. If the result changes anywhere, it must do so there."""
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
        return np.array(transform(given, rng).get(key, values))

    state, first = rng.bit_generator.state, result(plain)
    if rng.bit_generator.state != state or not all(_are_alike(first, result(plain)) for _ in range(tries)):
        raise _refusal("draws random numbers", unit)
    change = np.abs(np.nan_to_num(result(marked).astype(np.float64) - first))
    if change.shape[1:] == data.shape[1:] and change[voxel].max() < _LEAST_ECHO * change.max():
        raise _refusal(f"moves {unit}s", unit)


def _are_alike(first: Array, second: Array) -> bool:
    return np.array_equal(first, second) or (first.shape == second.shape and np.allclose(first, second, equal_nan=True))


def _refusal(deed: str, unit: str) -> UsageError:
    return UsageError(
        f"transform {deed}, so it augments the samples, and that cannot be undone.",
        remedy=f"Predict with no transform, or with one that always leaves each {unit} in its place.",
    )
