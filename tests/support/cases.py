"""Every dataset in every format: the cases of the contract that all sources and formats keep."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from dataprep.converters import convert
from dataprep.converters.demo import draw_dataset
from tests.support import cubes, extension, imagenet, panoptic, scenes, sidecars, tables, tiles


@dataclass(frozen=True)
class Case:
    """`draw(folder)` makes raw data with several train shards; `victim` is a glob for a train source."""

    dataset: str
    draw: Callable
    victim: str
    options: dict = field(default_factory=dict)

    def convert(self, raw, out, **options):
        return convert(self.dataset, raw, out, **{"workers": 1} | self.options | options)


def _coco(folder):
    draw_dataset(folder, train=10, val=3)


CASES = {
    "coco-tfrecord": Case("coco", _coco, "train/*.jpg", {"shards": {"train": 3}}),
    "coco-ofrecord": Case("coco", _coco, "train/*.jpg", {"shards": {"train": 3}, "format": "ofrecord"}),
    "coco-panoptic": Case("coco", panoptic.draw, "train/*.jpg", {"shards": {"train": 3}, "panoptic": True}),
    "yolo-tfrecord": Case("yolo", sidecars.draw_yolo, "images/train/*", {"shards": {"train": 3}}),
    "voc-ofrecord": Case("voc", sidecars.draw_voc, "**/JPEGImages/*", {"shards": {"train": 3}, "format": "ofrecord"}),
    "imagenet-tfrecord": Case("imagenet", imagenet.flat, "train/*/*.JPEG", {"shards": 3}),
    "imagenet-ofrecord": Case("imagenet", imagenet.kaggle, "**/train/*/*.JPEG", {"shards": 3, "format": "ofrecord"}),
    "imagenet-npy": Case("imagenet", imagenet.class_folders, "train/*/*.JPEG", {"shards": 2, "size": 16}),
    "imagenet-webdataset": Case(
        "imagenet", imagenet.kaggle, "**/train/*/*.JPEG", {"shards": 3, "format": "webdataset"}
    ),
    "coco-webdataset": Case("coco", _coco, "train/*.jpg", {"shards": {"train": 3}, "format": "webdataset"}),
    "inria-npy": Case("inria", tiles.draw, "train/images/*", {"shards": 2, "patch": 32, "stride": 24}),
    "inria-tfrecord": Case("inria", tiles.draw, "train/images/*", {"shards": 2, "patch": 32, "format": "tfrecord"}),
    "inria-whole": Case("inria", tiles.draw, "train/images/*", {"whole": True, "val_tiles": "none"}),
    "segmentation-tfrecord": Case("segmentation", scenes.draw_voc, "**/JPEGImages/*", {"shards": {"train": 3}}),
    "segmentation-npy": Case("segmentation", scenes.draw_land_cover, "img_dir/train/*", {"shards": 2, "patch": 32}),
    "table-tfrecord": Case("table", tables.kaggle, "train/*.jpg", {"shards": {"train": 3}}),
    "table-ofrecord": Case("table", tables.hugging_face, "train/*.jpg", {"shards": 3, "format": "ofrecord"}),
    "volumes-npy": Case("volumes", cubes.draw, "train/images/*", {"block": 12, "overlap": 2}),
    "volumes-packed": Case(
        "volumes", cubes.draw_small, "train/images/*", {"pack": True, "target_files": "*/params/*", "shards": 2}
    ),
}

# tests/extension installs these, and runs the contract's tests on them alone.
if os.environ.get("TEST_EXAMPLE_LAYOUTS"):
    CASES = {
        "prefixed-tfrecord": Case("prefixed", extension.draw_prefixed, "train/*.jpg", {"shards": 3}),
        "prefixed-ofrecord": Case(
            "prefixed", extension.draw_prefixed, "train/*.jpg", {"shards": 3, "format": "ofrecord"}
        ),
        "sounds-tfrecord": Case("sounds", extension.draw_sounds, "train/*/*.wav", {"shards": 3}),
    }
