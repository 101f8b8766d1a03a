"""The last steps of a batch: each sample's symmetry and brightness, and its normalisation."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.execution.threads import in_chunks
from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Record
from dataprep.readers.draws import uniforms
from dataprep.readers.outputs.packed import Turn
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch
from dataprep.readers.recycling import Recycler
from dataprep.readers.segmentation.planes import Bfloat16, Levels, Planes, write_finished

NORMALISATIONS = ("per_band", "zero_centered", "zero_one", "standard_score", None)
SYMMETRIES = ("all", "flips", "mirror", "none")


@dataclass(frozen=True)
class Finisher:
    """`levels` is by key, for those that have a value per pixel."""

    levels: dict[str, Levels]
    symmetries: str
    brightness: float
    seed: int

    def packed(self, step: Step, batch: Batch) -> Batch:
        """For the device stage."""
        self._check_shape(shape := batch["image"].shape[1:])
        flips, quarters, shifts = self._draws(step)
        turns = [_symmetry(self.symmetries, *draws, shape) for draws in zip(flips, quarters, strict=True)]
        return batch | {
            key: Planes(batch[key], levels, turns, shifts if key == "image" else ())
            for key, levels in self.levels.items()
            if key in batch
        }

    def on_host(self, step: Step, sample_at: Callable[[int], Record], pool: Executor, memory: Recycler) -> Batch:
        """Each sample is finished while it is in the processor's cache. All must have the same shapes.

        The keys that have no `levels` come as lists.
        """
        (flips, quarters, shifts), count = self._draws(step), len(step.index)
        arrays, lock = dict[str, Array](), threading.Lock()

        def finish(number: int) -> Record:
            sample = sample_at(number)
            self._check_shape(shape := sample["image"].shape)
            turn = _symmetry(self.symmetries, flips[number], quarters[number], shape)
            for key in self.levels.keys() & sample.keys():
                with lock:
                    if key not in arrays:
                        arrays[key] = memory.empty((count, *sample[key].shape), self.levels[key].host_dtype)
                shift = shifts[number] if key == "image" else 0
                write_finished(sample[key], self.levels[key], turn, shift, arrays[key][number])
            return {key: None if key in self.levels else value for key, value in sample.items()}

        rests = in_chunks(pool, finish, count, 1)
        return {key: [rest[key] for rest in rests] for key in rests[0]} | {
            key: Bfloat16(values) if self.levels[key].dtype == "bfloat16" else values for key, values in arrays.items()
        }

    def _draws(self, step: Step) -> tuple[list[float], list[float], list[float]]:
        """Draws 0 and 1 placed the crop."""
        flips, quarters, brighten = uniforms(self.seed, step.epoch, step.keys, 5).T[2:]
        return flips.tolist(), quarters.tolist(), np.where(brighten < 0.5, self.brightness, 0.0).tolist()

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        """Only a transform can make it wrong."""
        levels = self.levels["image"]
        if len(shape) != 3 or (levels.normalize == "per_band" and shape[0] != len(levels.mean)):
            raise UsageError(
                f"transform gave an image of the shape {shape}, and the mean and std are for {len(levels.mean)} bands.",
                remedy="Return C, H, W. If it changes the bands, give a mean and std for them, or normalize=None.",
            )


def _symmetry(symmetries: str, flip_draw: float, turn_draw: float, shape: tuple[int, ...]) -> Turn:
    """A horizontal flip, then quarter turns counter-clockwise. Oblongs get only half turns."""
    angles = {"all": 4 if shape[1] == shape[2] else 2, "flips": 2}.get(symmetries, 1)
    flip, turns = flip_draw < 0.5 and symmetries != "none", int(turn_draw * angles) * (4 // angles)
    rows, columns = turns in (2, 3), (turns in (1, 2)) != flip
    flips = (columns, rows) if turns % 2 else (rows, columns)
    return Turn((0, 2, 1) if turns % 2 else (0, 1, 2), [axis for axis in (1, 2) if flips[axis - 1]])
