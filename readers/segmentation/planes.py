"""From stored pixels to finished ones: on any device, or straight into a batch on the host."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from dataprep.core.imaging.rows import look_up
from dataprep.core.model.arrays import Array
from dataprep.readers.outputs.base import Output, Packed, Tensor
from dataprep.readers.outputs.packed import Turn, floats

_UNTURNED = Turn((0, 1, 2), ())
_OPENCV_TYPES = {1: np.uint8, 2: np.int16, 4: np.int32, 8: np.float64}  # By size: a look-up only moves bits.
_BFLOAT_NAN = 0x7FC0


@dataclass(frozen=True)
class Levels:
    """What becomes of a value. `mean` and `std` have a number per band."""

    dtype: str
    normalize: str | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()

    @property
    def host_dtype(self) -> str:
        """NumPy has no bfloat16, so that is held as its bits."""
        return self.dtype.replace("bfloat16", "int16")


@dataclass(frozen=True)
class Planes(Packed):
    """`values` is N, C, H, W or N, H, W. Each sample is turned, normalised and brightened by its one of `shifts`."""

    values: Array
    levels: Levels
    turns: Sequence[Turn]
    shifts: Sequence[float] = ()

    def unpack(self, output: Output) -> Tensor:
        values, normalize = _with_bands(self.values), self.levels.normalize
        stored = output.upload(values if values.itemsize < 8 else values.astype(np.float32))
        stored = stored if values.itemsize == 1 else output.cast(stored, "float32")
        samples = [turn.apply(output, stored[number]) for number, turn in enumerate(self.turns)]
        if normalize == "standard_score":
            samples = [output.standardised(output.cast(sample, "float32")) for sample in samples]
        result = output.stack(samples)
        result = output.cast(result, "float32") if normalize or any(self.shifts) else result
        if normalize == "per_band":
            mean, std = (floats(output, np.reshape(each, (-1, 1, 1))) for each in (self.levels.mean, self.levels.std))
            result = (result - mean) / std
        elif normalize == "zero_one":
            result = result / full_scale(values.dtype.name)
        elif normalize == "zero_centered":
            result = result / (full_scale(values.dtype.name) / 2) - 1
        if any(self.shifts):
            result = result + output.reshape(floats(output, self.shifts), (-1, 1, 1, 1))
        return output.reshape(output.cast(result, self.levels.dtype), self.values.shape)


@dataclass(frozen=True)
class Bfloat16(Packed):
    bits: Array

    def unpack(self, output: Output) -> Tensor:
        return output.upload(self.bits).view(output.cast(floats(output, ()), "bfloat16").dtype)


def write_finished(sample: Array, levels: Levels, turn: Turn, shift: float, slot: Array) -> None:
    """What `Planes` would give for one sample. For bytes, the arithmetic is done for 256 values only."""
    if sample.dtype != np.uint8 or levels.normalize == "standard_score":
        slot[...] = _on_host(sample, levels, turn, shift)
        return
    [planes], [targets] = _with_bands(sample[None]), _with_bands(slot[None])
    if turn.axes[1] != 1:
        planes = np.stack([cv2.transpose(np.ascontiguousarray(plane)) for plane in planes])
    look_up(targets, np.flip(planes, tuple(turn.flips)), _tables(levels, shift, len(planes)))


def full_scale(dtype: str) -> int:
    return int(np.iinfo(dtype).max) if "int" in dtype else 1


def _with_bands(values: Array) -> Array:
    values = values.view(np.uint8) if values.dtype == bool else values
    return values[:, None] if values.ndim == 3 else values


@lru_cache(64)
def _tables(levels: Levels, shift: float, bands: int) -> Array:
    tables = _on_host(np.broadcast_to(np.arange(256, dtype=np.uint8), (bands, 1, 256)), levels, _UNTURNED, shift)
    return np.ascontiguousarray(tables).view(_OPENCV_TYPES[tables.itemsize])


def _on_host(sample: Array, levels: Levels, turn: Turn, shift: float) -> Array:
    wide = replace(levels, dtype=levels.dtype.replace("bfloat16", "float32"))
    result: Array = Planes(sample[None], wide, [turn], [shift]).unpack(Output())[0]
    if levels.dtype != "bfloat16":
        return result
    words = result.view(np.uint32)  # Its upper half, rounded to even.
    return np.where(np.isnan(result), _BFLOAT_NAN, (words + 0x7FFF + (words >> 16 & 1)) >> 16).astype(np.int16)
