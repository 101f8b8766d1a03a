"""CocoReader."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.extras import is_installed
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.kinds.detection import options_of
from dataprep.readers.detection.batching import Batcher
from dataprep.readers.detection.mask_rcnn import FEATURES, Parser
from dataprep.readers.detection.params import Params
from dataprep.readers.detection.samples import SampleSource
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Batches, Reader, ReaderKeywords, Shapes

_SYNTHETIC_SIZE = (480, 640)


class CocoKeywords(ReaderKeywords, total=False):
    """Those of every reader, and the fields of Params."""

    image_size: tuple[int, int]
    min_level: int
    max_level: int
    num_scales: int
    anchor_scale: float
    aspect_ratios: tuple[tuple[float, float], ...]
    rpn_positive_overlap: float
    rpn_negative_overlap: float
    rpn_batch_size_per_im: int
    rpn_fg_fraction: float
    gt_mask_size: int
    augment_input_data: bool
    skip_crowd_during_training: bool
    use_category: bool
    include_groundtruth_in_features: bool
    visualize_images_summary: bool
    regenerate_source_id: bool


class CocoReader(Reader):
    """Mask R-CNN batches as SageMakerCV's parser makes them, or plain images and targets.

    mode: `"train"`, `"eval"` or `"predict"`, by default following `training`; or `"plain"`, whose batches have
        lists of `images` and `targets` in torchvision's detection convention.
    use_instance_mask: by default true, unless the shards were converted without masks.

    The parser's parameters (`image_size`, `min_level` and so on) are keywords, beside those of every reader.
    """

    dataset_name, _kind = "coco", "detection"
    _reads_whole_records = True

    @lists_keywords(Reader, Params)
    def __init__(
        self,
        path: StrPath | None,
        split: str = "train",
        *,
        mode: str | None = None,
        use_instance_mask: bool | None = None,
        **keywords: Unpack[CocoKeywords],
    ) -> None:
        require_choice("mode", mode, (None, "train", "eval", "predict", "plain"))
        options: dict[str, Any] = dict(keywords)
        self._params = Params(
            **{each.name: options.pop(each.name) for each in dataclasses.fields(Params) if each.name in options}
        )
        if mode not in (None, "plain") and options.setdefault("training", mode == "train") != (mode == "train"):
            raise UsageError(f'mode="{mode}" contradicts training={options["training"]}.')
        if mode != "plain" and options.get("output") is None and is_installed("tensorflow"):
            options["output"] = "tf"
        super().__init__(path, split, **options)
        self.mode = mode or ("train" if self.training else "eval")
        require_choice("dtype", self.dtype, ("float32", "float16", *(["uint8"] if mode == "plain" else [])))
        stored = options_of(self._split.manifest).get("masks", False) if self._split and self._split.manifest else True
        if use_instance_mask and not stored:
            raise UsageError(f"{path} was converted with --no-masks.", remedy="Convert it again, or leave masks out.")
        self._masks = (stored if use_instance_mask is None else use_instance_mask) and self.mode in ("train", "plain")
        self._parser = Parser(self._params, self.mode == "train", self._masks, self.dtype)
        self._source = self._split and SampleSource(
            self._split, self._masks, self._params.regenerate_source_id, self._keeps_in_memory
        )

    def _is_kept(self, index: int) -> bool:
        return bool(self._source and index in (self._source.kept or ()))

    def _shapes(self) -> Shapes:
        if self.mode == "plain":
            raise UsageError("Plain batches are lists of images of many sizes, which tf.data cannot hold.")
        return self._parser.shapes()

    def _synthetic_batch(self) -> Batch:
        if self.mode != "plain":
            return super()._synthetic_batch()
        one = np.ones(1, np.int64)
        target = {
            "boxes": np.array([[0, 0, 1, 1]], np.float32),
            "labels": one,
            "iscrowd": one * 0,
            "area": np.ones(1, np.float32),
            "image_id": 0,
        }
        if self._masks:
            target["masks"] = np.zeros((1, *_SYNTHETIC_SIZE), np.uint8)
        count = self._plan.batch_size
        return {"images": [np.zeros((3, *_SYNTHETIC_SIZE), self.dtype)] * count, "targets": [target] * count}

    def _load(self, steps: Iterator[Step], on_host: bool) -> Batches:
        assert self._source
        batcher = Batcher(self._source, self._params, self.training, self._plan.seed, self.workers, self._transform)
        return batcher.plain(steps, self.dtype) if self.mode == "plain" else batcher.parsed(steps, self._parser)

    def _structured(self, flat: Batch) -> object:
        features = {key: value for key, value in flat.items() if key in FEATURES}
        labels = {key: value for key, value in flat.items() if key not in FEATURES}
        if self.mode == "train":
            return features, labels
        return {"features": features} | ({"labels": labels} if labels else {})
