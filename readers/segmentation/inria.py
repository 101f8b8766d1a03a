"""InriaReader: SegmentationReader with the defaults of Cerebras's Inria processor."""

from typing import Unpack

from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.readers.keywords import RecordKeywords
from dataprep.readers.segmentation.dataset import InriaDataset, SampleKeywords
from dataprep.readers.segmentation.reader import SegmentationReader


class _Keywords(SampleKeywords, RecordKeywords, total=False):
    symmetries: str | None
    loss: str | None
    mask_dtype: object
    prefetch_factor: int
    persistent_workers: bool


class InriaReader(SegmentationReader):
    """Batches of `image` C, H, W and `mask` 1, H, W of 0 and 1, with each sample's `tile` and `offset`.

    It has `SegmentationReader`'s keywords, some with other defaults, and trains with all 8 symmetries. Masks are
    float32, or of `dtype` for `loss="bce"`, unless `mask_dtype` says otherwise. Where they have nodata or padding they
    are 0, and `known` 1, H, W is false. The images' nodata and NaN are filled in only for `normalize="per_band"`.
    """

    dataset_name, _dataset_type, _is_for_buildings = "inria", InriaDataset, True

    @lists_keywords(SegmentationReader)
    def __init__(
        self,
        path: StrPath,
        split: str = "train",
        *,
        normalize: str | None = "zero_centered",
        brightness: float = 0.2,
        pad: bool = False,
        **common: Unpack[_Keywords],
    ) -> None:
        super().__init__(path, split, normalize=normalize, brightness=brightness, pad=pad, **common)
