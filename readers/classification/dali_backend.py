"""Batches from a DALI pipeline that the plan feeds. One graph serves the CPU and the GPU."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.errors import BadItemError, DataprepError
from dataprep.core.execution.threads import ahead
from dataprep.core.imaging.decoding import decode_strictly
from dataprep.readers.classification.samples import Images, SampleLoader
from dataprep.readers.frameworks.dali import import_dali, output_of, running
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Batches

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
                # Each input costs Python for every batch, so the numbers come as one.
                jpegs, numbers = fn.external_source(source, 2, dtype=[types.UINT8, types.INT32], no_copy=True)
                window, mirror = {"start": numbers[:2], "shape": numbers[2:4], "axis_names": "HW"}, numbers[4]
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
        """DALI runs its source in the thread that asks for a batch, so that is not the consumer's."""
        readers = max(_BATCHES_AHEAD, min(self.workers, _MOST_READ_THREADS))
        with closing(ahead(self._load, steps, readers)) as loads:
            feed = _Feed(loads)
            with (
                running(self.pipeline(feed.next_inputs, gpu)) as pipeline,
                closing(ahead(lambda _: self._run(pipeline, feed, gpu), count(), 1)) as made,
            ):
                yield from takewhile(bool, made)
            if feed.failure:
                raise feed.failure

    def _load(self, step: Step) -> "_Fed":
        images, windows, flips = self.loader.load(step)
        if images.pixels:
            cut = [
                np.ascontiguousarray(pixels[top : top + height, left : left + width])
                for pixels, (top, left, height, width) in zip(images.pixels, windows.tolist(), strict=True)
            ]
            return _Fed(step, images, (cut, flips.astype(np.int32)))
        tensors = import_dali().tensors
        jpegs = [tensors.TensorCPU(images.data[start : start + size]) for start, size in images.spans.tolist()]
        numbers = np.concatenate([windows, flips[:, None]], 1, dtype=np.int32)
        return _Fed(step, images, (tensors.TensorListCPU(jpegs, contiguous=False), tensors.TensorListCPU(numbers)))

    def _run(self, pipeline: Any, feed: "_Feed", gpu: int | None) -> tuple[Step, Batch] | None:
        if feed.is_over:  # DALI would begin anew.
            return None
        try:
            [images] = pipeline.run()
        except StopIteration:
            feed.is_over = True
            return None
        except (RuntimeError, ValueError):
            feed.is_over = True
            self._find_bad_record(feed)
            raise
        feed.finished.append(fed := feed.in_flight.popleft())
        return fed.step, {"image": output_of(images, gpu), "label": fed.images.labels}

    def _find_bad_record(self, feed: "_Feed") -> None:
        """DALI does not say which sample it could not decode."""
        for fed in feed.in_flight:
            for number, index in enumerate(fed.step.index):
                try:
                    if isinstance(image := fed.images.image(number), bytes):
                        decode_strictly(image)
                except BadItemError as error:
                    raise self.loader.bad_record(index, error) from None


class _Fed(NamedTuple):
    """DALI does not copy the JPEGs among the `inputs`, so this must live as long as it may read them."""

    step: Step
    images: Images
    inputs: tuple[Any, ...]


class _Feed:
    """DALI asks for inputs ahead of its outputs, so a bad record's error waits until the batches before it are out."""

    def __init__(self, loads: Iterator[_Fed]) -> None:
        self._loads = loads
        self.in_flight: deque[_Fed] = deque()
        self.finished: deque[_Fed] = deque(maxlen=_BATCHES_AHEAD)  # A card may still be at work on these.
        self.failure: DataprepError | None = None
        self.is_over = False

    def next_inputs(self) -> Any:
        try:
            fed = next(self._loads)
        except DataprepError as error:
            self.failure = error
            raise StopIteration from None
        self.in_flight.append(fed)
        return fed.inputs
