"""Batches from a DALI pipeline that the plan feeds. One graph serves the CPU and the GPU."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.core.errors import BadItemError, DataprepError
from dataprep.core.execution.threads import ahead, thread_pool
from dataprep.core.imaging.decoding import decode_strictly
from dataprep.readers.classification.samples import Loaded, SampleLoader
from dataprep.readers.frameworks.dali import import_dali, output_of, running
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batches

_BATCHES_AHEAD = 2
_MOST_READ_THREADS = 4
_HINT_SIDE = 6500  # Above ImageNet's largest images, so that the hardware decoder's buffers need not grow.


@dataclass(frozen=True)
class DaliBackend:
    """With `decode_on_gpu` false, a GPU only mirrors and normalises."""

    loader: SampleLoader
    dtype: str
    workers: int
    batch_size: int
    decode_on_gpu: bool
    hw_decoder_load: float = 0.65

    def pipeline(self, source: Callable[[], Any], gpu: int | None) -> Any:
        """Defined, not built."""
        dali, recipe = import_dali(), self.loader.recipe
        fn, types = dali.fn, dali.types
        early = gpu is not None and self.decode_on_gpu
        pipeline = dali.Pipeline(self.batch_size, self.workers, gpu, prefetch_queue_depth=2, exec_dynamic=True)
        with pipeline:
            if self.loader.decoded:  # Pixels come cut to their window.
                pixels, mirror = fn.external_source(source, 2, dtype=[types.UINT8, types.INT32], layout=["HWC", ""])
                images = pixels.gpu() if early else pixels
            else:
                jpegs, mirror, corner, extent = fn.external_source(source, 4, dtype=[types.UINT8, *[types.INT32] * 3])
                window = {"start": corner, "shape": extent, "axis_names": "HW"}
                hints = {"preallocate_height_hint": _HINT_SIDE, "preallocate_width_hint": _HINT_SIDE}
                mixed = {"device": "mixed", "hw_decoder_load": self.hw_decoder_load, **hints} if early else {}
                images = fn.decoders.image_slice(jpegs, **window, output_type=types.RGB, **mixed)
            images = fn.resize(images, size=[recipe.size] * 2, interp_type=types.INTERP_LINEAR, antialias=True)
            scaling = {} if self.dtype == "uint8" else {"mean": list(recipe.mean), "std": list(recipe.std)}
            pipeline.set_outputs(
                fn.crop_mirror_normalize(
                    images if gpu is None else images.gpu(),
                    mirror=mirror,
                    dtype={"float32": types.FLOAT, "float16": types.FLOAT16, "uint8": types.UINT8}[self.dtype],
                    output_layout=recipe.layout[1:],
                    **scaling,
                )
            )
        return pipeline

    def batches(self, steps: Iterator[Step], gpu: int | None) -> Batches:
        with (
            thread_pool(min(self.workers, _MOST_READ_THREADS)) as pool,
            closing(ahead(lambda step: self.loader.load(step, pool), steps, _BATCHES_AHEAD)) as loads,
        ):
            feed = _Feed(loads)
            with running(self.pipeline(feed.next_inputs, gpu)) as pipeline:
                while (images := self._run(pipeline, feed)) is not None:
                    loaded = feed.in_flight.popleft()
                    yield loaded.step, {"image": output_of(images, gpu), "label": loaded.labels}
            if feed.failure:
                raise feed.failure

    def _run(self, pipeline: Any, feed: "_Feed") -> Any:
        try:
            return pipeline.run()[0]
        except StopIteration:
            return None
        except (RuntimeError, ValueError):
            # DALI does not say which sample it could not decode.
            for loaded in feed.in_flight:
                for index, sample in zip(loaded.step.index, loaded.samples, strict=True):
                    try:
                        if isinstance(sample.image, bytes):
                            decode_strictly(sample.image)
                    except BadItemError as error:
                        raise self.loader.bad_record(index, error) from None
            raise


class _Feed:
    """DALI asks for inputs ahead of its outputs, so a bad record's error waits until the batches before it are out."""

    def __init__(self, loads: Iterator[Loaded]) -> None:
        self._loads = loads
        self.in_flight: deque[Loaded] = deque()
        self.failure: DataprepError | None = None

    def next_inputs(self) -> Any:
        try:
            loaded = next(self._loads)
        except DataprepError as error:
            self.failure = error
            raise StopIteration from None
        self.in_flight.append(loaded)
        data = [
            np.frombuffer(sample.image, np.uint8)
            if isinstance(sample.image, bytes)
            else np.ascontiguousarray(sample.image[top : top + height, left : left + width])
            for sample, (top, left, height, width) in zip(loaded.samples, loaded.windows.tolist(), strict=True)
        ]
        corners, extents = (np.ascontiguousarray(half, np.int32) for half in np.hsplit(loaded.windows, 2))
        inputs = (data, loaded.flips.astype(np.int32), corners, extents)
        return inputs if isinstance(loaded.samples[0].image, bytes) else inputs[:2]
