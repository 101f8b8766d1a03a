"""From stored pixels to a finished batch, on any device. Bytes on the host take a short cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.execution.threads import in_chunks, thread_pool
from dataprep.core.model.arrays import Array
from dataprep.readers.draws import uniforms
from dataprep.readers.outputs.base import Output, Packed, Tensor
from dataprep.readers.outputs.packed import Turn, floats
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch

NORMALISATIONS = ("per_band", "zero_centered", "zero_one", "standard_score", None)
SYMMETRIES = ("all", "flips", "mirror", "none")

_UNTURNED = Turn((0, 1, 2), ())
_OPENCV_FLIPS: dict[tuple[int, ...], int] = {(1,): 0, (2,): 1, (1, 2): -1}
_OPENCV_TYPES = {1: np.uint8, 2: np.int16, 4: np.int32, 8: np.float64}  # By size: a look-up only moves bits.


@dataclass(frozen=True)
class Planes(Packed):
    """`values` is N, C, H, W. Each sample is turned, normalised and then brightened by its one of `shifts`.

    `mean` and `std` have a number per band. `is_flat` drops the axis of the only band.
    """

    values: Array
    turns: Sequence[Turn]
    dtype: str
    normalize: str | None = None
    shifts: Sequence[float] = ()
    mean: Sequence[float] = ()
    std: Sequence[float] = ()
    is_flat: bool = False

    def unpack(self, output: Output) -> Tensor:
        is_small = self.values.itemsize == 1
        stored = output.upload(self.values if self.values.itemsize < 8 else self.values.astype(np.float32))
        stored = stored if is_small else output.cast(stored, "float32")
        samples = [turn.apply(output, stored[number]) for number, turn in enumerate(self.turns)]
        if self.normalize == "standard_score":
            samples = [output.standardised(output.cast(sample, "float32")) for sample in samples]
        result = output.stack(samples)
        result = output.cast(result, "float32") if self.normalize or any(self.shifts) else result
        if self.normalize == "per_band":
            mean, std = (output.reshape(floats(output, each), (-1, 1, 1)) for each in (self.mean, self.std))
            result = (result - mean) / std
        elif self.normalize == "zero_one":
            result = result / full_scale(self.values.dtype.name)
        elif self.normalize == "zero_centered":
            result = result / (full_scale(self.values.dtype.name) / 2) - 1
        if any(self.shifts):
            result = result + output.reshape(floats(output, self.shifts), (-1, 1, 1, 1))
        return output.reshape(output.cast(result, self.dtype), self._shape)

    @property
    def _shape(self) -> tuple[int, ...]:
        return (len(self.values), *self.values.shape[1 + self.is_flat :])

    def by_table(self, threads: int) -> Array:
        """For bytes: the arithmetic is done for 256 values only. bfloat16 comes as its bits, since NumPy has none."""
        count, bands = self.values.shape[:2]
        levels = np.broadcast_to(np.arange(256, dtype=np.uint8), (count, bands, 1, 256))
        dtype = self.dtype.replace("bfloat16", "float32")
        tables = replace(self, values=levels, turns=[_UNTURNED] * count, dtype=dtype, is_flat=False).unpack(Output())
        if self.dtype == "bfloat16":  # The upper half of a float32, rounded to even.
            words = tables.view(np.uint32)
            tables = ((words + 0x7FFF + (words >> 16 & 1)) >> 16).astype(np.int16)
        bits = np.ascontiguousarray(tables).view(_OPENCV_TYPES[tables.itemsize])
        result = np.empty(self.values.shape, bits.dtype)

        def fill(number: int) -> None:
            axes, flips = self.turns[number]
            for plane, table, target in zip(self.values[number], bits[number], result[number], strict=True):
                turned = plane if axes[1] == 1 else cv2.transpose(plane)
                cv2.LUT(cv2.flip(turned, _OPENCV_FLIPS[tuple(flips)]) if flips else turned, table, target)

        # The threads end here, so none is running when DataLoader forks.
        with thread_pool(threads) as pool:
            in_chunks(pool, fill, count, 1)
        finished: Array = result.view(tables.dtype).reshape(self._shape)
        return finished


@dataclass(frozen=True)
class _Bfloat16(Packed):
    bits: Array

    def unpack(self, output: Output) -> Tensor:
        return output.upload(self.bits).view(output.cast(floats(output, ()), "bfloat16").dtype)


@dataclass(frozen=True)
class Finisher:
    normalize: str | None
    mean: Sequence[float]
    std: Sequence[float]
    symmetries: str
    brightness: float
    seed: int
    dtype: str
    mask_dtype: str

    def __call__(self, step: Step, batch: Batch, output: Output, threads: int) -> Batch:
        cv2.setNumThreads(1)
        self._check_shapes(batch)
        # Draws 0 and 1 placed the crop.
        flips, quarters, brighten = uniforms(self.seed, step.epoch, step.keys, 5).T[2:]
        shifts = ((brighten < 0.5) * self.brightness).tolist()
        square = batch["image"].shape[2] == batch["image"].shape[3]
        turns = [_symmetry(self.symmetries, *draws, square) for draws in zip(flips, quarters, strict=True)]
        packed = {"image": Planes(batch["image"], turns, self.dtype, self.normalize, shifts, self.mean, self.std)}
        for key, dtype in (("mask", self.mask_dtype), ("known", "bool")):
            if key in batch:
                values = batch[key].view(np.uint8) if batch[key].dtype == bool else batch[key]
                is_flat = values.ndim == 3
                packed[key] = Planes(values[:, None] if is_flat else values, turns, dtype, is_flat=is_flat)
        if output.is_staged:
            return batch | packed
        return batch | {key: _on_host(planes, threads) for key, planes in packed.items()}

    def _check_shapes(self, batch: Batch) -> None:
        """Only a transform can make them wrong."""
        shape = batch["image"].shape[1:]
        if self.normalize == "per_band" and shape[:-2] != (len(self.mean),):
            raise UsageError(
                f"transform gave an image of the shape {shape}, and the mean and std are for {len(self.mean)} bands.",
                remedy="Return C, H, W. If it changes the bands, give a mean and std for them, or normalize=None.",
            )


def full_scale(dtype: str) -> int:
    return int(np.iinfo(dtype).max) if "int" in dtype else 1


def _on_host(planes: Planes, threads: int) -> Array | Packed:
    is_bfloat = planes.dtype == "bfloat16"
    if planes.values.dtype == np.uint8 and planes.normalize != "standard_score":
        return _Bfloat16(planes.by_table(threads)) if is_bfloat else planes.by_table(threads)
    return planes if is_bfloat else planes.unpack(Output())


def _symmetry(symmetries: str, flip_draw: float, turn_draw: float, square: bool) -> Turn:
    """A horizontal flip, then quarter turns counter-clockwise. Oblongs get only half turns."""
    angles = {"all": 4 if square else 2, "flips": 2}.get(symmetries, 1)
    flip, turns = flip_draw < 0.5 and symmetries != "none", int(turn_draw * angles) * (4 // angles)
    rows, columns = turns in (2, 3), (turns in (1, 2)) != flip
    flips = (columns, rows) if turns % 2 else (rows, columns)
    return Turn((0, 2, 1) if turns % 2 else (0, 1, 2), [axis for axis in (1, 2) if flips[axis - 1]])
