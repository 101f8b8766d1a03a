"""What a DataLoader worker does for one step, and the sampler that names the steps."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.core.errors import DataprepError, UsageError
from dataprep.core.extras import import_extra
from dataprep.core.model.schema import Record
from dataprep.readers.draws import sample_rng, uniforms
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Transform
from dataprep.readers.segmentation.augment import _symmetry
from dataprep.readers.segmentation.dataset import InriaDataset


class StepSampler:
    """One object serves every pass, since a DataLoader with persistent workers keeps its sampler."""

    def __init__(self) -> None:
        self.steps: Iterator[Step] = iter(())
        self.in_flight: deque[Step] = deque()

    def __iter__(self) -> Iterator[tuple[int, list[int]]]:
        for step in self.steps:
            self.in_flight.append(step)
            yield step.epoch, step.index.tolist()


@dataclass(frozen=True)
class StepDataset:
    dataset: InriaDataset
    training: bool
    seed: int
    transform: Transform | None

    def __getitem__(self, key: tuple[int, Sequence[int]]) -> Batch | DataprepError:
        """An error is returned, since DataLoader would bury its message in a traceback."""
        epoch, indexes = key
        try:
            samples = self.dataset.__getitems__([(epoch, index) if self.training else index for index in indexes])
            if self.transform:
                samples = [
                    self.transform(sample, sample_rng(self.seed, epoch, index))
                    for sample, index in zip(samples, indexes, strict=True)
                ]
            elif self.training and self.dataset.has_nodata:
                self._turn_known(samples, epoch, indexes)
            return {name: _stack(name, [sample[name] for sample in samples]) for name in samples[0]}
        except DataprepError as error:
            return error

    def _turn_known(self, samples: list[Record], epoch: int, indexes: Sequence[int]) -> None:
        """With the draws by which the Finisher will turn the image and the mask."""
        for sample, (flip, turn) in zip(samples, uniforms(self.seed, epoch, np.array(indexes), 5)[:, 2:4], strict=True):
            known = sample["known"]
            transposed, reversed_axes = _symmetry(flip < 0.5, turn, known.shape[1] == known.shape[2])
            known = np.flip(known, tuple(reversed_axes))
            sample["known"] = known.swapaxes(1, 2) if transposed else known


def _stack(name: str, values: list[Any]) -> Any:
    if isinstance(values[0], str):
        return values
    if len(shapes := {np.shape(value) for value in values}) > 1:
        raise UsageError(
            f"The {name} of a batch has the shapes {sorted(shapes)}.", remedy="Give a crop, or batch_size=1."
        )
    # In a worker this stacks straight into shared memory.
    return import_extra("torch", "torch", "InriaReader").utils.data.default_collate(
        [np.asarray(value, order="C") for value in values]
    )
