"""Batches without DALI. Each thread takes a run of samples all the way from the file into their batch."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from dataprep.core.errors import BadItemError, UsageError
from dataprep.core.execution.threads import in_chunks, in_parts
from dataprep.core.imaging import crops
from dataprep.core.model.arrays import Array
from dataprep.readers.classification.cpu_images import Normaliser, decode_whole, decode_window
from dataprep.readers.classification.samples import SampleLoader
from dataprep.readers.draws import sample_rng
from dataprep.readers.filling import threaded_batches
from dataprep.readers.keywords import Transform
from dataprep.readers.outputs.packed import Pixels
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Batches

_BATCHES_AHEAD = 2
_DECODES_PER_TASK = 8
_SHORTEST_RUN = 16  # A run takes the interpreter lock for as long, whatever its length.


@dataclass(frozen=True)
class CpuBackend:
    loader: SampleLoader
    dtype: str
    workers: int
    transform: Transform | None

    def batches(self, steps: Iterator[Step], batch_size: int, packed: bool) -> Batches:
        cv2.setNumThreads(1)  # Its own pool would fight ours for the cores, and outlive the loop.
        recipe = self.loader.recipe
        normaliser = Normaliser(recipe, *(("uint8", "NHWC") if packed else (self.dtype, recipe.layout)))
        axes = (0, 3, 1, 2) if recipe.layout == "NCHW" else None
        if self.transform:
            made = threaded_batches(steps, partial(self._transformed, normaliser), self.workers)
        else:
            made = self._by_recipe(steps, batch_size, normaliser)
        with closing(made):
            for step, batch in made:
                if packed:
                    batch["image"] = Pixels(batch["image"], recipe.mean, recipe.std, self.dtype, axes)
                yield step, batch

    def _by_recipe(self, steps: Iterator[Step], batch_size: int, normaliser: Normaliser) -> Batches:
        """Runs are as long as they can be while a few batches keep every worker busy."""
        size = self.loader.recipe.size
        runs = max(1, min(-(-self.workers // _BATCHES_AHEAD), batch_size // _SHORTEST_RUN))
        length = -(-batch_size // runs)

        def begin(step: Step) -> tuple[tuple[Step, Batch], list[partial[None]]]:
            count = len(step.index)
            images, labels = normaliser.empty_batch(count, size, size), np.empty(count, np.int64)
            parts = (slice(start, start + length) for start in range(0, count, length))
            tasks = [partial(self._fill, step, part, images[part], labels[part], normaliser) for part in parts]
            return (step, {"image": images, "label": labels}), tasks

        return in_parts(map(begin, steps), self.workers, -(-self.workers // runs) + 1)

    def _fill(self, step: Step, part: slice, slots: Array, labels: Array, normaliser: Normaliser) -> None:
        images, windows, flips = self.loader.load(step, part)
        labels[:], size, left = images.labels, self.loader.recipe.size, list(range(len(slots)))
        if not images.pixels:
            jobs = np.concatenate([images.spans, windows, flips[:, None]], 1)
            # An empty span makes C decline those that libjpeg-turbo decodes at a smaller scale.
            jobs[np.minimum(windows[:, 2], windows[:, 3]) >= 2 * size, 1] = 0
            left = crops.fill(images.data, jobs, normaliser.tables, slots, normaliser.channels_first)
        for number in left:
            try:
                pixels = decode_window(images.image(number), windows[number].tolist(), size)
            except BadItemError as error:
                raise self.loader.bad_record(step.index[part][number], error) from None
            normaliser.write(pixels, flips[number], slots[number])

    def _transformed(self, normaliser: Normaliser, pool: Executor, step: Step) -> Batch:
        count, keys = len(step.index), step.keys.tolist()
        chunk, labels = max(1, min(_DECODES_PER_TASK, count // self.workers)), np.empty(count, np.int64)

        def transform(start: int) -> Iterator[dict[str, Any]]:
            assert self.transform is not None
            images = self.loader.images(step.index[start : start + chunk])
            labels[start : start + chunk] = images.labels
            for number, label in enumerate(images.labels.tolist()):
                try:
                    given = {"image": decode_whole(images.image(number)), "label": label}
                except BadItemError as error:
                    raise self.loader.bad_record(step.index[start + number], error) from None
                yield self.transform(given, sample_rng(self.loader.seed, step.epoch, keys[start + number]))

        runs = pool.map(lambda start: list(transform(start)), range(0, count, chunk))
        results = [each for run in runs for each in run]
        pixels = [np.asarray(result.get("image") if isinstance(result, dict) else None) for result in results]
        if {(each.shape, each.dtype) for each in pixels} != {((*pixels[0].shape[:2], 3), np.dtype(np.uint8))}:
            found = sorted({f"{each.dtype} {each.shape}" for each in pixels})[:3]
            raise UsageError(f'transform must return a dict whose "image" is uint8 H, W, 3 of one size, not {found}.')
        images = normaliser.empty_batch(count, *pixels[0].shape[:2])
        in_chunks(pool, lambda number: normaliser.write(pixels[number], False, images[number]), count, chunk)
        others = {key: np.array([result[key] for result in results]) for key in results[0] if key != "image"}
        return {"image": images, "label": labels, **others}
