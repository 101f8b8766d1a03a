"""From records to batches, in each mode."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.execution.threads import ahead, in_chunks, thread_pool
from dataprep.readers.detection.mask_rcnn import Parser
from dataprep.readers.detection.params import Params
from dataprep.readers.detection.samples import Sample, SampleSource
from dataprep.readers.draws import sample_rng
from dataprep.readers.filling import Slots, filled_batches
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Batches, Transform


@dataclass(frozen=True)
class Batcher:
    source: SampleSource
    params: Params
    training: bool
    seed: int
    workers: int
    transform: Transform | None

    def parsed(self, steps: Iterator[Step], parser: Parser) -> Batches:
        def fill(epoch: int, index: int, slots: Slots) -> None:
            with self._sample(epoch, index) as (sample, noisy, rng):
                parser.write(sample, noisy, rng, slots)

        cv2.setNumThreads(1)  # Its own pool would fight ours for the cores, and outlive the loop.
        return filled_batches(steps, parser.shapes(), fill, self.workers)

    def plain(self, steps: Iterator[Step], dtype: str) -> Batches:
        def one(epoch: int, index: int) -> tuple[Any, dict[str, Any]]:
            with self._sample(epoch, index) as (sample, _, _):
                image = np.ascontiguousarray(sample.image.transpose(2, 0, 1))
                return image if dtype == "uint8" else (image / np.float32(255)).astype(
                    dtype, copy=False
                ), sample.target()

        def make(step: Step) -> tuple[Step, Batch]:
            pairs = in_chunks(pool, lambda number: one(step.epoch, int(step.index[number])), len(step.index), 1)
            return step, {"images": [image for image, _ in pairs], "targets": [target for _, target in pairs]}

        cv2.setNumThreads(1)
        with thread_pool(self.workers) as pool, closing(ahead(make, steps, 2)) as batches:
            yield from batches

    @contextmanager
    def _sample(self, epoch: int, index: int) -> Iterator[tuple[Sample, bool, np.random.Generator]]:
        """The sample after augmentation, whether it is to get noise, and its generator."""
        try:
            sample, rng = self.source.sample(index), sample_rng(self.seed, epoch, index)
            if self.training and self.params.skip_crowd_during_training:
                sample = sample.without_crowds()
            if self.training and not self.params.use_category:
                sample = replace(sample, labels=(sample.labels > 0).astype(np.int64))
            flip, noisy = (rng.random(2) < 0.5) & (
                self.training and self.params.augment_input_data and not self.transform
            )
            if self.transform:
                sample = sample.replaced_by(self.transform({"image": sample.image, **sample.target()}, rng))
            yield sample.flipped() if flip else sample, bool(noisy), rng
        except BadItemError as error:
            raise self.source.bad_record(index, error) from None
