"""CocoReader."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.extras import is_installed
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.kinds.key_maps import GivenKeys
from dataprep.readers.detection.batching import Batcher
from dataprep.readers.detection.mask_rcnn import FEATURES, Parser
from dataprep.readers.detection.params import Params
from dataprep.readers.detection.samples import SampleSource, has_masks
from dataprep.readers.keywords import RecordKeywords
from dataprep.readers.outputs.base import Output, as_array
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batch, Batches, Reader, Shapes

_SYNTHETIC_SIZE = (480, 640)

_log = logging.getLogger("dataprep")


class CocoKeywords(RecordKeywords, total=False):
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
    image_size: the height and width that images are fitted into.
    resize: whether plain mode does that too, with its boxes and masks. The other modes always do.
    use_instance_mask: by default true, unless the shards have no masks.
    key_map: for other writers' records, `"tfds"` or the stored keys, as in `{"image": "jpg", "boxes": "bbox"}`.
    label_base: the stored label of the first class, which batches then give as 1. By default labels stay as they are.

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
        resize: bool | None = None,
        key_map: GivenKeys = None,
        label_base: int | None = None,
        **keywords: Unpack[CocoKeywords],
    ) -> None:
        require_choice("mode", mode, (None, "train", "eval", "predict", "plain"))
        options: dict[str, Any] = dict(keywords)
        if resize not in (None, True, mode != "plain"):
            raise UsageError('resize is True, or with mode="plain" False. The size is image_size=(height, width).')
        if mode == "plain" and resize is None and "image_size" in options:
            _log.warning("Plain mode ignores image_size unless you give resize=True.")
        self._resizes = bool(resize)
        self._params = Params(
            **{each.name: options.pop(each.name) for each in dataclasses.fields(Params) if each.name in options}
        )
        if mode not in (None, "plain") and options.setdefault("training", mode == "train") != (mode == "train"):
            raise UsageError(f'mode="{mode}" contradicts training={options["training"]}.')
        if mode != "plain" and options.get("output") is None and is_installed("tensorflow"):
            options["output"] = "tf"
        self._key_map = key_map, label_base
        super().__init__(path, split, **options)
        self.mode = mode or ("train" if self.training else "eval")
        require_choice("dtype", self.dtype, ("float32", "float16", *(["uint8"] if mode == "plain" else [])))
        stored = has_masks(self._split) if self._split else True
        if use_instance_mask and not stored:
            raise UsageError(f"{path} has no masks.", remedy="Convert it again without --no-masks, or leave masks out.")
        self._masks = (stored if use_instance_mask is None else use_instance_mask) and self.mode in ("train", "plain")
        self._parser = Parser(self._params, self.mode == "train", self._masks, self.dtype)
        self._source = self._split and SampleSource(
            self._split, self._masks, self._params.regenerate_source_id, self._keeps_in_memory
        )

    def original_boxes(self, batch: Mapping[str, Any], number: int, boxes: Any) -> NDArray[np.float64]:
        """Boxes on image `number` of a batch as COCO has them: x, y, width and height on the original image.

        `boxes` is N, 4 in pixels of the batch's image: x1, y1, x2, y2 in plain mode, and otherwise y1, x1, y2, x2.
        """
        if self._transform or (self.training and self._params.augment_input_data):
            raise UsageError(
                "This reader mirrors or transforms its images, so there is no way back.",
                remedy="Give it training=False, and no transform.",
            )
        corners = as_array(boxes).astype(np.float64).reshape(-1, 4)
        corners = corners if self.mode == "plain" else corners[:, [1, 0, 3, 2]]
        if "image_info" in batch:
            height, width, _, own_height, own_width = as_array(batch["image_info"][number]).tolist()
            corners = corners * ([own_width / width, own_height / height] * 2)
        return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])

    def _tolerance(self, key: str) -> tuple[float, float]:
        # An image with noise, or one that shrinks, crosses in 256 levels.
        return (0.015, 0.04) if key == "images" and self.mode != "plain" else super()._tolerance(key)

    def _is_kept(self, index: int) -> bool:
        return bool(self._source and index in (self._source.kept or ()))

    def _shapes(self) -> Shapes:
        if self.mode == "plain":
            raise UsageError(
                "Plain batches are lists of images of many sizes, which neither tf.data nor Keras can take."
            )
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
        count, info = self._plan.batch_size, self._params.image_info(*_SYNTHETIC_SIZE)
        size = (int(info[0]), int(info[1])) if self._resizes else _SYNTHETIC_SIZE
        if self._masks:
            target["masks"] = np.zeros((1, *size), np.uint8)
        batch = {"images": [np.zeros((3, *size), self.dtype)] * count, "targets": [target] * count}
        return batch | {"image_info": np.stack([info] * count)} if self._resizes else batch

    def _load(self, steps: Iterator[Step], output: Output) -> Batches:
        assert self._source
        batcher = Batcher(self._source, self._params, self.training, self._plan.seed, self.workers, self._transform)
        if self.mode == "plain":
            return batcher.plain(steps, self.dtype, self._resizes, output.is_staged)
        return batcher.parsed(steps, self._parser, output.is_staged)

    def _largest_label(self) -> int:
        return super()._largest_label() if self._params.use_category or not self.training else 1

    def _keras_defaults(self) -> tuple[list[str], list[str]]:
        keys = self._shapes()
        return [key for key in keys if key in FEATURES], [key for key in keys if key not in FEATURES]

    def _structured(self, flat: Batch) -> object:
        features = {key: value for key, value in flat.items() if key in FEATURES}
        labels = {key: value for key, value in flat.items() if key not in FEATURES}
        if self.mode == "train":
            return features, labels
        return {"features": features} | ({"labels": labels} if labels else {})
