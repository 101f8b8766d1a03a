"""InriaReader."""

from collections.abc import Iterator
from contextlib import closing
from multiprocessing import current_process
from typing import Unpack

import numpy as np

from dataprep.core.errors import UsageError, require_choice, require_whole
from dataprep.core.extras import is_installed
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.split import Split
from dataprep.kinds.segmentation_records import options_of, tiles_in
from dataprep.readers.draws import Indexes
from dataprep.readers.keywords import RecordKeywords
from dataprep.readers.labels import Labels, numbered
from dataprep.readers.outputs.base import Output
from dataprep.readers.outputs.packed import Narrowed
from dataprep.readers.plan import Step
from dataprep.readers.ranges import require_room
from dataprep.readers.reader import Batch, Batches, Reader, Shapes
from dataprep.readers.segmentation.augment import NORMALISATIONS, Finisher
from dataprep.readers.segmentation.dataset import InriaDataset
from dataprep.readers.segmentation.loading import StepDataset, WorkerProcesses

_FLOATS = ("float32", "float16", "bfloat16")
_USUAL_CROP = 512


class InriaReader(Reader):
    """Batches of `image` C, H, W and `mask` 1, H, W of 0 and 1, with each sample's `tile` and `offset`.

    channels: 1 for grayscale.
    normalize: `"zero_centered"`, `"zero_one"`, `"standard_score"` or None.
    crop: the side of a square cut from each record: at random in training, else its centre.
    brightness: added to half of the training images, after normalising.
    loss, mask_dtype: masks are float32, or of `dtype` for `loss="bce"`, unless `mask_dtype` says otherwise.
    workers, prefetch_factor, persistent_workers: DataLoader's. `close` ends persistent workers.
    """

    dataset_name, _kind = "inria", "segmentation"
    _keras_keys, _channels_first = ("image", "mask"), ("image", "mask", "known")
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
        prefetch_factor: int = 2,
        persistent_workers: bool = False,
        **common: Unpack[RecordKeywords],
    ) -> None:
        super().__init__(path, split, **common)
        if self._split is None:
            raise UsageError("InriaReader needs a path, even for synthetic batches, to know their shapes.")
        require_choice("normalize", normalize, NORMALISATIONS)
        require_choice("dtype", self.dtype, _FLOATS if self._outputs.name == "torch" else _FLOATS[:2])
        require_whole("prefetch_factor", prefetch_factor, 1)
        masks = str(mask_dtype or (self.dtype if loss == "bce" else "float32")).removeprefix("torch.")
        require_choice("mask_dtype", masks, (self.dtype, "float32", "float16", "uint8", "int32", "int64", "bool"))
        seed = self._plan.seed
        self.dataset = InriaDataset(self._split, channels=channels, crop=crop, seed=seed)
        if self._keeps_in_memory:
            self.dataset.keep_in_memory(np.flatnonzero(self.weights).tolist())
        if not self._transform:
            self._require_room(normalize)
        self._finish = Finisher(normalize, brightness, self.training and not self._transform, seed, self.dtype, masks)
        self._step_dataset = StepDataset(self.dataset, self.training, seed, self._transform)
        self._processes = WorkerProcesses(self._step_dataset, prefetch_factor, persistent_workers)

    def close(self) -> None:
        super().close()
        self.dataset.close()
        self._processes.close()

    def _require_room(self, normalize: str | None) -> None:
        """The arithmetic is done in float32. Whole numbers that are normalised fit any type."""
        statistics = self.statistics["image"]
        require_room("image", statistics, "float32", "float32")
        if self.dtype != "float16" or normalize == "standard_score":
            return
        if normalize is None or self.dataset[0]["image"].dtype.kind == "f":
            require_room("image", statistics, self.dtype, "float32", 0.5 if normalize == "zero_centered" else 1)

    @classmethod
    def _fitting_crop(cls, split: Split) -> int | None:
        if split.manifest is None or any(options_of(split.manifest).get(name) for name in ("patch", "resize", "crop")):
            return None
        return min(
            _USUAL_CROP, *(min(tile["height"], tile["width"]) for tile in tiles_in(split.entry.details).values())
        )

    def _largest_label(self) -> int:
        return 1

    def _labels(self, records: Indexes) -> Labels:
        """A patch has the classes that its mask shows."""
        assert self._split
        dataset = InriaDataset(self._split)
        if not dataset.has_masks:
            raise UsageError(f"{self._split.name} has no masks.", remedy="Give a weight per record.")
        return numbered(set(np.flatnonzero(np.bincount(dataset[at]["mask"].ravel())).tolist()) for at in records)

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
        return {
            key: [""] * count if key == "tile" else Narrowed(np.zeros((count, *shape), np.uint8), dtype)
            for key, (shape, dtype) in shapes.items()
        }

    def _load(self, steps: Iterator[Step], output: Output) -> Batches:
        workers = self.workers
        # A DataLoader's worker may have no children.
        if self._outputs.allows_fork and is_installed("torch") and not current_process().daemon:
            loaded = self._processes.batches(steps, workers)
        else:
            loaded = self._step_dataset.on_threads(steps, max(1, workers))
        with closing(loaded):
            for step, batch in loaded:
                yield step, self._finish(step, batch, output, max(1, workers))
