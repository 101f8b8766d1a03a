"""From records to batches, in each mode."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from dataprep.core.errors import BadItemError
from dataprep.core.execution.threads import in_chunks
from dataprep.readers.detection.mask_rcnn import Parser
from dataprep.readers.detection.packing import Images, packed_targets
from dataprep.readers.detection.params import Params
from dataprep.readers.detection.samples import Sample, SampleSource
from dataprep.readers.draws import sample_rng
from dataprep.readers.filling import slots_of, threaded_batches
from dataprep.readers.keywords import Transform
from dataprep.readers.outputs.packed import Pixels
from dataprep.readers.plan import Pick, Step
from dataprep.readers.reader import Batch, Batches
from dataprep.readers.recycling import Recycler


@dataclass(frozen=True)
class Batcher:
    source: SampleSource
    params: Params
    training: bool
    seed: int
    workers: int
    transform: Transform | None

    def parsed(self, steps: Iterator[Step], parser: Parser, packed: bool) -> Batches:
        shapes, memory = parser.shapes(), Recycler(sizes=32)
        _, dtype = shapes.pop("images") if packed else shapes["images"]

        def make(pool: Executor, step: Step) -> Batch:
            picks = step.picks()
            batch = {key: memory.empty((len(picks), *shape), dtype) for key, (shape, dtype) in shapes.items()}

            def fill(number: int) -> Any:
                with self._sample(*picks[number]) as (sample, noisy, rng):
                    return parser.write(sample, noisy, rng, slots_of(batch, number))

            unscaled = in_chunks(pool, fill, len(picks), 1)
            if packed:
                return packed_targets(batch) | {"images": Images(unscaled, self.params.padded_size, dtype)}
            return batch

        cv2.setNumThreads(1)  # Its own pool would fight ours for the cores, and outlive the loop.
        return threaded_batches(steps, make, self.workers)

    def plain(self, steps: Iterator[Step], dtype: str, resize: bool, packed: bool) -> Batches:
        def one(pick: Pick) -> tuple[Any, dict[str, Any], Any]:
            with self._sample(*pick) as (sample, _, _):
                info = self.params.image_info(*sample.image.shape[:2])
                sample = sample.resized(int(info[0]), int(info[1])) if resize else sample
                if packed:
                    return Pixels(sample.image, (0,), (255,), dtype, (2, 0, 1)), sample.target(), info
                image = np.ascontiguousarray(sample.image.transpose(2, 0, 1))
                scaled = image if dtype == "uint8" else (image / np.float32(255)).astype(dtype, copy=False)
                return scaled, sample.target(), info

        def make(pool: Executor, step: Step) -> Batch:
            picks = step.picks()
            images, targets, infos = zip(*in_chunks(pool, lambda at: one(picks[at]), len(picks), 1), strict=True)
            batch = {"images": list(images), "targets": list(targets)}
            return batch | {"image_info": np.stack(infos)} if resize else batch

        cv2.setNumThreads(1)
        return threaded_batches(steps, make, self.workers)

    @contextmanager
    def _sample(self, epoch: int, index: int, key: int) -> Iterator[tuple[Sample, bool, np.random.Generator]]:
        """The sample after augmentation, whether it is to get noise, and its generator."""
        try:
            sample, rng = self.source.sample(index), sample_rng(self.seed, epoch, key)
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
