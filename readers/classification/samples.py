"""Records of any format as images and labels from 0, and a step's worth of them with their windows."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.execution.threads import in_chunks
from dataprep.core.imaging import jpeg
from dataprep.core.imaging.pixels import Pixels
from dataprep.indexers.split import Split
from dataprep.kinds.classification import stored_keys
from dataprep.kinds.key_maps import suggestion
from dataprep.kinds.keys import UNLABELLED
from dataprep.readers.classification.recipes import Recipe, central_windows, random_windows
from dataprep.readers.draws import Indexes
from dataprep.readers.jpegs import plain_jpeg
from dataprep.readers.plan import Step

_READS_PER_TASK = 32


class Sample(NamedTuple):
    """`image` is a plain JPEG with its `header`, or pixels with none."""

    image: bytes | Pixels
    header: jpeg.JpegHeader | None
    height: int
    width: int
    label: int


class Loaded(NamedTuple):
    """`windows` has top, left, height and width for each sample."""

    step: Step
    samples: list[Sample]
    windows: Indexes
    flips: NDArray[np.bool_]

    @property
    def labels(self) -> Indexes:
        return np.array([sample.label for sample in self.samples], np.int64)


class SampleLoader:
    def __init__(self, split: Split, recipe: Recipe, training: bool, seed: int, keep: bool) -> None:
        self._split, self.recipe, self._training, self.seed = split, recipe, training, seed
        self._image_key, self._label_key = stored_keys(conventions := split.container.conventions)
        self.first_label, self.decoded = conventions.first_label, conventions.arrays
        self.kept: dict[int, Sample] | None = {} if keep else None

    def load(self, step: Step, pool: Executor) -> Loaded:
        indexes = step.index.tolist()
        samples = in_chunks(pool, lambda number: self._sample(indexes[number]), len(indexes), _READS_PER_TASK)
        sizes = np.array([(sample.height, sample.width) for sample in samples], np.int64)
        if self._training:
            return Loaded(step, samples, *random_windows(self.recipe, sizes, self.seed, step.epoch, step.keys))
        return Loaded(step, samples, central_windows(self.recipe, sizes), np.zeros(len(samples), bool))

    def bad_record(self, index: int, problem: object, remedy: str = "") -> DataError:
        return DataError(
            f"{self._split.locate(index)}: {problem}.",
            remedy=remedy or "Convert the raw data with dataprep, which checks each image.",
        )

    def _sample(self, index: int) -> Sample:
        if self.kept is None:
            return self._read(index)
        if index not in self.kept:
            self.kept[index] = self._read(index)
        return self.kept[index]

    def _read(self, index: int) -> Sample:
        record = self._split.read(index, (self._image_key, self._label_key))
        image, label = record.get(self._image_key), record.get(self._label_key)
        if not isinstance(image, bytes | np.ndarray) or not isinstance(label, int):
            raise self.bad_record(
                index,
                f"it does not have one {self._image_key} and one {self._label_key}",
                suggestion(list(self._split[index])),
            )
        if label != UNLABELLED and label < self.first_label:
            raise self.bad_record(
                index,
                f"its label is {label}, and this format's labels start at {self.first_label}",
                f"If they start at {label}, give label_base={label}.",
            )
        label -= 0 if label == UNLABELLED else self.first_label
        if isinstance(image, np.ndarray):
            return Sample(image, None, image.shape[0], image.shape[1], label)
        try:
            image, header = plain_jpeg(image)
        except BadItemError as error:
            raise self.bad_record(index, error) from None
        return Sample(image, header, header.height, header.width, label)
