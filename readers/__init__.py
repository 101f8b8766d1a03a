"""Read finished splits: by position, or as batches that keep the epoch contract."""

from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split
from dataprep.readers.classification.reader import ImageNetReader
from dataprep.readers.detection.ground_truth import coco_ground_truth
from dataprep.readers.detection.reader import CocoReader
from dataprep.readers.frameworks.dali_arguments import dali_reader_arguments
from dataprep.readers.plan import EpochPlan, Step
from dataprep.readers.records.reader import RecordReader
from dataprep.readers.segmentation.dataset import InriaDataset, SegmentationDataset
from dataprep.readers.segmentation.inria import InriaReader
from dataprep.readers.segmentation.reader import SegmentationReader
from dataprep.readers.segmentation.stitching import stitch_tiles, write_predictions
from dataprep.readers.volumes.reader import VolumeReader
from dataprep.readers.volumes.transforms import VolumeSample

__all__ = [
    "CocoReader",
    "EpochPlan",
    "ImageNetReader",
    "InriaDataset",
    "InriaReader",
    "RecordReader",
    "SegmentationDataset",
    "SegmentationReader",
    "Split",
    "Step",
    "VolumeReader",
    "VolumeSample",
    "coco_ground_truth",
    "dali_reader_arguments",
    "open_split",
    "stitch_tiles",
    "write_predictions",
]
