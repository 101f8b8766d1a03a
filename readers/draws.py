"""Randomness as arithmetic: each value is a hash of what it may depend on, so nothing has state."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dataprep.core.hashing import digest

Indexes = NDArray[np.int64]
_Words = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = 6
_SORTED_UP_TO = 1 << 14  # A Feistel network mixes a small range poorly, and sorting one is cheap.


def key_of(purpose: str, seed: int, epoch: int) -> int:
    """Hashed together, not added: neighbouring seeds must not share epochs."""
    return int.from_bytes(digest(f"{purpose} {seed} {epoch}".encode())[:8], "little")


def _mix(words: _Words) -> _Words:
    """SplitMix64's finaliser."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def _stream(key: int, counters: _Words) -> _Words:
    return _mix(counters * _GOLDEN + np.uint64(key))


def uniforms(seed: int, epoch: int, indexes: Indexes, count: int) -> NDArray[np.float64]:
    """`count` numbers in [0, 1) for each sample. Draw k is the same whatever `count` is."""
    samples = _stream(key_of("draws", seed, epoch), indexes.astype(np.uint64))
    words = _mix(samples[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN)
    return (words >> np.uint64(11)).astype(np.float64) / 2**53


def sample_rng(seed: int, epoch: int, index: int) -> np.random.Generator:
    return np.random.default_rng([key_of("transform", seed, epoch), index])


def permuted(key: int, size: int, positions: Indexes) -> Indexes:
    """Where a permutation of `range(size)` sends these positions, in time and memory that do not grow with `size`."""
    if size <= _SORTED_UP_TO:
        return _small_permutation(key, size)[positions]
    half_bits = ((size - 1).bit_length() + 1) // 2
    half, mask = np.uint64(half_bits), np.uint64((1 << half_bits) - 1)
    round_keys = _stream(key, np.arange(_ROUNDS, dtype=np.uint64))
    values, pending = positions.astype(np.uint64), np.arange(len(positions))
    while len(pending):  # The network permutes a power of four. What lands past the end goes round again.
        left, right = values[pending] >> half, values[pending] & mask
        for round_key in round_keys:
            left, right = right, left ^ _mix(right + round_key) & mask
        values[pending] = left << half | right
        pending = pending[values[pending] >= size]
    return values.astype(np.int64)


@lru_cache(8)
def _small_permutation(key: int, size: int) -> Indexes:
    return np.argsort(_stream(key, np.arange(size, dtype=np.uint64)), kind="stable")
