"""SegmentationReader."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from multiprocessing import current_process
from typing import Any, ClassVar, Unpack

import cv2
import numpy as np

from dataprep.core.errors import DataError, UsageError, require_choice, require_whole
from dataprep.core.execution.threads import thread_pool
from dataprep.core.extras import is_installed
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import AnyPath, StrPath
from dataprep.indexers.split import Split
from dataprep.kinds.segmentation_records import tiles_in
from dataprep.readers.draws import Indexes
from dataprep.readers.keywords import RecordKeywords
from dataprep.readers.labels import Labels, numbered
from dataprep.readers.outputs.base import Output
from dataprep.readers.outputs.packed import Narrowed
from dataprep.readers.plan import EpochPlan, Step
from dataprep.readers.probing import require_in_place
from dataprep.readers.reader import Batch, Batches, Reader, Shapes, dtype_name
from dataprep.readers.recycling import Recycler
from dataprep.readers.segmentation.augment import NORMALISATIONS, SYMMETRIES, Finisher
from dataprep.readers.segmentation.dataset import SegmentationDataset
from dataprep.readers.segmentation.loading import StepDataset, WorkerProcesses, finished
from dataprep.readers.segmentation.passes import noted, only_pairs, split_id, training_refusal
from dataprep.readers.segmentation.places import Places
from dataprep.readers.segmentation.planes import Levels
from dataprep.readers.segmentation.predictions import write_class_maps
from dataprep.readers.segmentation.scales import check_scale, warn_of_gaps
from dataprep.readers.segmentation.stored import fixed_size, record_sizes

_FLOATS = ("float32", "float16", "bfloat16")
_USUAL_CROP = 512


class SegmentationReader(Reader):
    """Batches of `image` C, H, W and `mask` H, W of class ids, with each sample's `tile` and `offset`.

    crop: a side, or a height and a width, cut from each record: at random in training, else its centre.
    scale: the least and the most factor by which training resizes a record before it crops.
    max_class_share: a training crop is drawn again while one class has this share of it or more, up to 10 times.
    pad: fill up what is smaller than the crop or the batch's largest image. The mask gets `ignore_index` there.
    symmetries: `"mirror"`, `"flips"`, `"all"` (8) or `"none"`. By default all for georeferenced tiles, else mirror.
    bands, channels: the positions of the bands to read; `channels=1` then makes three of them gray.
    normalize: `"per_band"`, `"zero_centered"`, `"zero_one"`, `"standard_score"` (per image) or None.
    mean, std: for `"per_band"`, on the scale of the stored values. By default the training split's.
    brightness: added to half of the training images, after normalising.
    loss, mask_dtype: masks are int64. With `loss="bce"` they are 1, H, W of `dtype`, and `known` marks what counts.
    workers, prefetch_factor, persistent_workers: DataLoader's. `close` ends persistent workers.
    """

    dataset_name, _kind = "segmentation", "segmentation"
    least_workers = 0
    _keras_keys = ("image", "mask")
    _dataset_type: ClassVar[type[SegmentationDataset]] = SegmentationDataset
    _is_for_buildings: ClassVar[bool] = False

    @lists_keywords(Reader)
    def __init__(
        self,
        path: StrPath,
        split: str = "train",
        *,
        crop: int | Sequence[int] | None = None,
        scale: tuple[float, float] | None = None,
        max_class_share: float | None = None,
        pad: bool = True,
        symmetries: str | None = None,
        bands: Sequence[int] | None = None,
        channels: int | None = None,
        normalize: str | None = "per_band",
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        brightness: float = 0.0,
        loss: str | None = None,
        mask_dtype: object = None,
        prefetch_factor: int = 2,
        persistent_workers: bool = False,
        **common: Unpack[RecordKeywords],
    ) -> None:
        super().__init__(path, split, **common)
        if self._split is None:
            raise UsageError(f"{type(self).__name__} needs a path, even for synthetic batches, to know their shapes.")
        require_choice("normalize", normalize, NORMALISATIONS)
        require_choice("symmetries", symmetries, (*SYMMETRIES, None))
        require_choice("dtype", self.dtype, _FLOATS if self._outputs.name == "torch" else _FLOATS[:2])
        require_whole("prefetch_factor", prefetch_factor, 1)
        if normalize != "per_band" and not (mean is None and std is None):
            raise UsageError('mean and std belong to normalize="per_band".')
        self._is_binary, seed = self._is_for_buildings or loss == "bce", self._plan.seed
        fills = normalize == "per_band" or (normalize is not None and not self._is_for_buildings)
        self._channels_first = ("image", "mask", "known") if self._is_binary else ("image",)
        self.dataset = self._dataset_type(
            self._split,
            bands=bands,
            channels=channels,
            crop=crop,
            scale=scale,
            max_class_share=max_class_share,
            pad=pad,
            fill=fills,
            mean=mean,
            std=std,
            binary=self._is_binary,
            seed=seed,
        )
        assert self._split.manifest
        self._split_id = split_id(self._split.manifest, self._split.name)
        self.ignore_index = self.dataset.ignore_index
        self.mean, self.std = self.dataset._bands.mean, self.dataset._bands.std
        self.symmetries = (symmetries or self._usual_symmetries(self._split)) if self.training else "none"
        brightens = self.training and not (self._transform and self._is_for_buildings)
        levels = {
            "image": Levels(self.dtype, normalize, tuple(self.mean), tuple(self.std)),
            "mask": Levels(self._mask_type(loss, mask_dtype)),
            "known": Levels("bool"),
        }
        self._finish = Finisher(levels, self.symmetries, brightness * brightens, seed)
        self._moves_pixels = self.training and bool(self.symmetries != "none" or crop or scale or self._transform)
        if not self._transform:
            check_scale(self._split, self.dataset._bands, levels["image"], self._finish.brightness)
        if not (fills or self._transform):
            warn_of_gaps(self._split, normalize)
        if self._keeps_in_memory:
            self.dataset.keep_in_memory(np.flatnonzero(self.weights).tolist())
        self._step_dataset = StepDataset(self.dataset, self.training, seed, self._transform)
        # The built-in steps release the interpreter lock, and threads save sending each batch between processes.
        self._prefers_processes = bool(self._is_for_buildings or self._transform or persistent_workers)
        self._reads_whole_records = not (self._prefers_processes or self._keeps_in_memory or self.dataset._is_mapped)
        self._processes = WorkerProcesses(self._step_dataset, prefetch_factor, persistent_workers)

    def write_predictions(
        self, pairs: Iterable[Any], folder: StrPath, *, format: str | None = None, threshold: float | None = None
    ) -> list[AnyPath]:
        """Write each photo's or tile's class ids at its own size, and return the files.

        pairs: `(index, array)` in any order, for this reader's samples. An array is class ids H, W or scores C, H, W.
            Where patches overlap, scores are averaged and class ids vote.
        format: `"tif"` or `"png"`. By default a GeoTIFF where the tile has a georeference, else a PNG.
        threshold: for two classes and one channel of scores, the least that means class 1. By default 0.5.
        """
        assert self._path
        assert self._split
        if self._moves_pixels:
            raise training_refusal("This is")
        if self._transform:
            require_in_place(self._transform, [self.dataset[0]], "image")
        places = Places(self._path, self._split.name)
        if places.id != self._split_id:
            raise DataError(f"{self._path} was replaced after this reader was made.", remedy="Predict with a new one.")
        own = self._own_records()
        if self._plan.shuffle or not np.array_equal(own, np.arange(len(self._split))):
            pairs = only_pairs(pairs)
        return write_class_maps(places, pairs, own.tolist(), folder, format, threshold, self.dataset._crop)

    def close(self) -> None:
        super().close()
        self.dataset.close()
        self._processes.close()

    def _usual_symmetries(self, split: Split) -> str:
        if self._transform:
            return "none"
        is_aerial = any(tile["georeference"] for tile in tiles_in(split.entry.details).values())
        return "all" if is_aerial or self._is_for_buildings else "mirror"

    def _own_records(self) -> Indexes:
        """In this rank's order. Those that `drop_last` leaves out need a prediction too."""
        last_batch = "fill" if self._plan.drop_last else self._plan.last_batch
        plan = self._placed(replace(self._plan, start=0, drop_last=False, last_batch=last_batch))
        steps = map(plan.step, range(len(plan)))
        return self._selection.records(np.concatenate([step.index[step.valid] for step in steps]))

    def _mask_type(self, loss: str | None, given: object) -> str:
        usual = self.dtype if loss == "bce" else "float32" if self._is_binary else "int64"
        name = dtype_name(given or usual)
        narrow = ("float16", "uint8", self.dtype) if self.ignore_index < 256 or self._is_binary else ()
        fitting = ("int64", "int32", "float32", *narrow, *(["bool"] if self._is_binary else []))
        require_choice("mask_dtype", name, dict.fromkeys(fitting))
        return name

    @classmethod
    def _fitting_crop(cls, split: Split) -> int | None:
        if split.manifest is None or fixed_size(split.manifest):
            return None
        sides = [side for size in record_sizes(split) for side in size]
        return min(_USUAL_CROP, min(sides) if cls._is_for_buildings else max(sides))

    def _labels(self, records: Indexes) -> Labels:
        """A record has the classes that its mask shows."""
        assert self._split
        dataset = SegmentationDataset(self._split, pad=not self._is_for_buildings, binary=self._is_for_buildings)
        if not dataset.has_masks:
            raise UsageError(f"{self._split.name} has no masks.", remedy="Give a weight per record.")
        shown = (np.flatnonzero(np.bincount(dataset[at]["mask"].ravel())) for at in records)
        return numbered(set(each.tolist()) - {dataset.ignore_index} for each in shown)

    def _shapes(self) -> Shapes:
        if (size := self.dataset.size) is None:
            raise UsageError("The pictures differ in size, so batches have no one shape.", remedy="Give a crop.")
        shapes: Shapes = {
            "image": ((self.dataset.channels, *size), self.dtype),
            "tile": ((), "string"),
            "offset": ((2,), "int64"),
        }
        if self._is_binary and self.dataset.has_nodata:
            shapes["known"] = ((1, *size), "bool")
        if self.dataset.has_masks:
            shapes["mask"] = ((1, *size) if self._is_binary else size, self._finish.levels["mask"].dtype)
        return shapes

    def _synthetic_batch(self) -> Batch:
        count, shapes = self._plan.batch_size, self._shapes()
        return {
            key: [""] * count if key == "tile" else Narrowed(np.zeros((count, *shape), np.uint8), dtype)
            for key, (shape, dtype) in shapes.items()
        }

    def _batches(self, plan: EpochPlan, output: Output) -> Batches:
        return noted(super()._batches(plan, output), self._split_id, self._moves_pixels, plan)

    def _load(self, steps: Iterator[Step], output: Output) -> Batches:
        cv2.setNumThreads(1)
        threads, memory = max(1, self.workers), Recycler()
        # A DataLoader's worker may have no children.
        can_fork = self._outputs.allows_fork and is_installed("torch") and not current_process().daemon
        if not (self._prefers_processes and can_fork):
            yield from self._step_dataset.on_threads(steps, threads, self._finish, output.is_staged)
            return
        with closing(self._processes.batches(steps, self.workers)) as loaded:
            for step, batch in loaded:
                if output.is_staged:
                    yield step, self._finish.packed(step, batch)
                    continue
                with thread_pool(threads) as pool:  # It ends here, so no thread is running when DataLoader forks.
                    done = finished(self._finish, step, batch, pool, memory)
                yield step, done
