"""InriaReader."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from dataprep.core.errors import DataprepError, UsageError, require_choice, require_whole
from dataprep.core.extras import import_extra
from dataprep.core.hashing import hexdigest
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.split import Split
from dataprep.kinds.segmentation import options_of, tiles_in
from dataprep.readers.plan import EpochPlan, Step
from dataprep.readers.reader import Batch, Batches, Reader, ReaderKeywords, Shapes
from dataprep.readers.segmentation.augment import NORMALISATIONS, Finisher
from dataprep.readers.segmentation.dataset import InriaDataset
from dataprep.readers.segmentation.loading import StepDataset, StepSampler

_FLOATS = ("float32", "float16", "bfloat16")
_USUAL_CROP = 512


class InriaReader(Reader):
    """Batches of `image` C, H, W and `mask` 1, H, W of 0 and 1, with each sample's `tile` and `offset`.

    channels: 1 for grayscale.
    normalize: `"zero_centered"`, `"zero_one"`, `"standard_score"` or None.
    crop: the side of a square cut from each record: at random in training, else its centre.
    brightness: added to half of the training images, after normalising.
    loss, mask_dtype: masks are float32, or of `dtype` for `loss="bce"`, unless `mask_dtype` says otherwise.
    indices: read only these records, as for overfitting.
    workers, prefetch_factor, persistent_workers: DataLoader's. `close` ends persistent workers.
    """

    dataset_name, _kind = "inria", "segmentation"
    least_workers = 0

    @lists_keywords(Reader)
    def __init__(
        self,
        path: StrPath,
        split: str = "train",
        *,
        channels: int | None = None,
        normalize: str | None = "zero_centered",
        crop: int | None = None,
        brightness: float = 0.2,
        loss: str | None = None,
        mask_dtype: object = None,
        indices: Sequence[int] | None = None,
        prefetch_factor: int = 2,
        persistent_workers: bool = False,
        **common: Unpack[ReaderKeywords],
    ) -> None:
        self._torch = import_extra("torch", "torch", "InriaReader")
        self._indices = None if indices is None else np.array(indices, np.int64)
        super().__init__(path, split, **common)
        if self._split is None:
            raise UsageError("InriaReader needs a path, even for synthetic batches, to know their shapes.")
        require_choice("normalize", normalize, NORMALISATIONS)
        require_choice("dtype", self.dtype, _FLOATS if self._output.name == "torch" else _FLOATS[:2])
        require_whole("prefetch_factor", prefetch_factor, 1)
        masks = str(mask_dtype or (self.dtype if loss == "bce" else "float32")).removeprefix("torch.")
        require_choice("mask_dtype", masks, (self.dtype, "float32", "float16", "uint8", "int32", "int64", "bool"))
        seed = self._plan.seed
        self.dataset = InriaDataset(self._split, channels=channels, crop=crop, seed=seed)
        if self._keeps_in_memory:
            self.dataset.keep_in_memory(
                list(range(self._plan.size)) if self._indices is None else self._indices.tolist()
            )
        self._finish = Finisher(
            normalize, brightness, self.training and not self._transform, seed, self.dtype, masks, max(1, self.workers)
        )
        self._worker_options = (
            {"prefetch_factor": prefetch_factor, "persistent_workers": persistent_workers} if self.workers else {}
        )
        self._idle_loader: Any = None

    @property
    def sampler(self) -> EpochPlan:
        """This rank's plan for the current epoch, as a batch sampler over `dataset`, or over `indices` if given."""
        return dataclasses.replace(self._plan)

    def close(self) -> None:
        super().close()
        self.dataset.close()
        if self._idle_loader is not None:
            _end_workers(self._idle_loader._iterator)
            self._idle_loader = None

    @classmethod
    def _fitting_crop(cls, split: Split) -> int | None:
        if split.manifest is None or any(options_of(split.manifest).get(name) for name in ("patch", "resize", "crop")):
            return None
        return min(
            _USUAL_CROP, *(min(tile["height"], tile["width"]) for tile in tiles_in(split.entry.details).values())
        )

    def _epoch_size(self) -> int | None:
        size, indices = super()._epoch_size(), self._indices
        if indices is None or size is None:
            return size
        if (
            indices.ndim != 1
            or not 0 < len(np.unique(indices)) == len(indices)
            or not 0 <= indices.min() <= indices.max() < size
        ):
            raise UsageError(f"indices must be one or more different positions from 0 to {size - 1}.")
        return len(indices)

    def _dataset_id(self) -> str:
        return super()._dataset_id() + ("" if self._indices is None else f" {hexdigest(self._indices.tobytes())}")

    def _steps(self, plan: EpochPlan) -> Iterator[Step]:
        for step in super()._steps(plan):
            yield step if self._indices is None else dataclasses.replace(step, index=self._indices[step.index])

    def _shapes(self) -> Shapes:
        if self.dataset.size is None:
            raise UsageError("The tiles differ in size, so batches have no one shape.", remedy="Give a crop.")
        shapes: Shapes = {
            "image": ((self.dataset.channels, *self.dataset.size), self.dtype),
            "tile": ((), "string"),
            "offset": ((2,), "int64"),
        }
        if self.dataset.has_nodata:
            shapes["known"] = ((1, *self.dataset.size), "bool")
        return (
            shapes | {"mask": ((1, *self.dataset.size), self._finish.mask_dtype)} if self.dataset.has_masks else shapes
        )

    def _synthetic_batch(self) -> Batch:
        count, shapes = self._plan.batch_size, self._shapes()
        zeros = {
            key: self._torch.zeros(count, *shape, dtype=getattr(self._torch, dtype))
            for key, (shape, dtype) in shapes.items()
            if key != "tile"
        }
        return self._handed(zeros | {"tile": [""] * count})

    def _load(self, steps: Iterator[Step], on_host: bool) -> Batches:
        gpu = None if on_host else self._output.gpu
        loader, self._idle_loader = self._idle_loader, None
        if loader is None:
            dataset = StepDataset(self.dataset, self.training, self._plan.seed, self._transform)
            # With a generator of its own, DataLoader leaves the model's random numbers alone.
            options = {"pin_memory": gpu is not None, "generator": self._torch.Generator(), **self._worker_options}
            loader = self._torch.utils.data.DataLoader(
                dataset, None, sampler=StepSampler(), num_workers=self.workers, **options
            )
        loader.sampler.steps = steps
        loader.sampler.in_flight.clear()
        batches = iter(loader)
        try:
            for batch in batches:
                if isinstance(batch, DataprepError):
                    raise batch
                step = loader.sampler.in_flight.popleft()
                if gpu is not None:
                    batch |= {
                        key: batch[key].to(f"cuda:{gpu}", non_blocking=True)
                        for key in ("image", "mask")
                        if key in batch
                    }
                yield step, self._handed(self._finish(self._torch, step, batch))
        finally:
            if loader.persistent_workers and self._idle_loader is None:
                self._idle_loader = loader
            else:
                _end_workers(batches)

    def _handed(self, batch: Batch) -> Batch:
        """Host tensors become arrays, which any output takes without a copy. NumPy has no bfloat16."""
        torch = self._torch
        plain = (
            key
            for key, value in batch.items()
            if torch.is_tensor(value) and not value.is_cuda and value.dtype != torch.bfloat16
        )
        return batch | {key: batch[key].numpy() for key in plain}


def _end_workers(iterator: Any) -> None:
    """DataLoader has no public way to do this before it is collected."""
    getattr(iterator, "_shutdown_workers", lambda: None)()
