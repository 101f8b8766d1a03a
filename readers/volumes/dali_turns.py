"""A crop's symmetry as part of a DALI graph, which must be defined with conditionals.

DALI rewrites every function that such a graph calls, and warns of an import. So its modules are passed in.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from dataprep.readers.outputs.packed import Rounded
from dataprep.readers.volumes.fields import VolumeField
from dataprep.readers.volumes.symmetries import PERMUTATIONS


def cast_for(dali: Any, field: VolumeField, volume: Any, gpu: int | None) -> Any:
    dtype = getattr(dali.types, "FLOAT" if "float" in field.dtype else field.dtype.upper())
    volume = volume if gpu is None else volume.gpu()
    if field.stored == field.dtype == "float32":  # DALI would copy it all the same.
        return volume
    return dali.fn.cast(volume, dtype=dtype)


def turned(
    fn: Any, volume: Any, field: VolumeField, turns: Iterable[int], turn: Any, flips: Sequence[Any], signs: Any
) -> Any:
    """From D, H, W, C to C, D, H, W. `turns` are those that may occur. The nodes after it have a value per sample."""
    for each in sorted(set(turns) - {0}):  # transpose takes no permutation per sample.
        if turn == each:
            volume = _permuted(fn, volume, field, each)
    volume = fn.flip(volume, depthwise=flips[0], vertical=flips[1], horizontal=flips[2])
    if field.vectors:
        volume = volume * signs
    return fn.transpose(volume, perm=[3, 0, 1, 2])


def signs_of(field: VolumeField, flips: Sequence[int]) -> list[Any]:
    """One sample's, as 1, 1, 1, C."""
    return [[[[-1 if channel in field.negated(flips) else 1 for channel in range(field.channels)]]]]


def finished(values: Any, field: VolumeField) -> Any:
    """DALI's own cast to float16 rounds ties away from zero on the CPU. Every framework rounds them to even."""
    return Rounded(values, field.dtype) if field.dtype == "float16" else values


def _permuted(fn: Any, volume: Any, field: VolumeField, turn: int) -> Any:
    volume = fn.transpose(volume, perm=[*PERMUTATIONS[turn], 3], transpose_layout=False)
    return fn.cat(*[volume[:, :, :, c : c + 1] for c in field.sources(turn)], axis=3) if field.vectors else volume
