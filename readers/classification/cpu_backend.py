"""Batches without DALI: libjpeg-turbo and OpenCV on threads."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from dataprep.core.errors import BadItemError, UsageError
from dataprep.core.execution.threads import ahead, in_chunks, thread_pool
from dataprep.readers.classification.cpu_images import Normaliser, decode_whole, decode_window
from dataprep.readers.classification.samples import Loaded, SampleLoader
from dataprep.readers.draws import sample_rng
from dataprep.readers.keywords import Transform
from dataprep.readers.outputs.packed import Pixels
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Batches

_BATCHES_AHEAD = 2
_DECODES_PER_TASK = 8


@dataclass(frozen=True)
class CpuBackend:
    loader: SampleLoader
    dtype: str
    workers: int
    transform: Transform | None

    def batches(self, steps: Iterator[Step], packed: bool) -> Batches:
        cv2.setNumThreads(1)  # Its own pool would fight ours for the cores, and outlive the loop.
        recipe = self.loader.recipe
        normaliser = Normaliser(recipe, *(("uint8", "NHWC") if packed else (self.dtype, recipe.layout)))

        def make(pool: Executor, step: Step) -> tuple[Step, Batch]:
            loaded = self.loader.load(step, pool)
            batch = (self._transformed if self.transform else self._by_recipe)(loaded, normaliser, pool)
            if packed:
                axes = (0, 3, 1, 2) if recipe.layout == "NCHW" else None
                batch["image"] = Pixels(batch["image"], recipe.mean, recipe.std, self.dtype, axes)
            return step, batch

        with thread_pool(self.workers) as pool, closing(ahead(partial(make, pool), steps, _BATCHES_AHEAD)) as made:
            yield from made

    def _by_recipe(self, loaded: Loaded, normaliser: Normaliser, pool: Executor) -> Batch:
        size, windows = self.loader.recipe.size, loaded.windows.tolist()
        images = normaliser.empty_batch(len(windows), size, size)

        def fill(number: int) -> None:
            try:
                pixels = decode_window(loaded.samples[number], windows[number], size)
            except BadItemError as error:
                raise self.loader.bad_record(loaded.step.index[number], error) from None
            normaliser.write(pixels, loaded.flips[number], images[number])

        in_chunks(pool, fill, len(windows), self._chunk(len(windows)))
        return {"image": images, "label": loaded.labels}

    def _transformed(self, loaded: Loaded, normaliser: Normaliser, pool: Executor) -> Batch:
        def transform(number: int) -> dict[str, Any]:
            assert self.transform is not None
            sample, index = loaded.samples[number], int(loaded.step.index[number])
            try:
                given = {"image": decode_whole(sample), "label": sample.label}
            except BadItemError as error:
                raise self.loader.bad_record(index, error) from None
            return self.transform(given, sample_rng(self.loader.seed, loaded.step.epoch, keys[number]))

        count, keys = len(loaded.samples), loaded.step.keys.tolist()
        results = in_chunks(pool, transform, count, self._chunk(count))
        pixels = [np.asarray(result.get("image") if isinstance(result, dict) else None) for result in results]
        if {(each.shape, each.dtype) for each in pixels} != {((*pixels[0].shape[:2], 3), np.dtype(np.uint8))}:
            found = sorted({f"{each.dtype} {each.shape}" for each in pixels})[:3]
            raise UsageError(f'transform must return a dict whose "image" is uint8 H, W, 3 of one size, not {found}.')
        images = normaliser.empty_batch(count, *pixels[0].shape[:2])
        in_chunks(
            pool, lambda number: normaliser.write(pixels[number], False, images[number]), count, self._chunk(count)
        )
        others = {key: np.array([result[key] for result in results]) for key in results[0] if key != "image"}
        return {"image": images, "label": loaded.labels, **others}

    def _chunk(self, count: int) -> int:
        return max(1, min(_DECODES_PER_TASK, count // self.workers))
