"""InriaReader: SegmentationReader with the defaults of Cerebras's Inria processor."""

from collections.abc import Sequence
from typing import Unpack

from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.readers.keywords import RecordKeywords
from dataprep.readers.segmentation.reader import SegmentationReader


class _Keywords(RecordKeywords, total=False):
    """Those whose defaults are SegmentationReader's."""

    crop: int | Sequence[int] | None
    scale: tuple[float, float] | None
    max_class_share: float | None
    bands: Sequence[int] | None
    channels: int | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    loss: str | None
    mask_dtype: object
    prefetch_factor: int
    persistent_workers: bool


class InriaReader(SegmentationReader):
    """Batches of `image` C, H, W and `mask` 1, H, W of 0 and 1, with each sample's `tile` and `offset`.

    It has `SegmentationReader`'s keywords, some with other defaults. Masks are float32, or of `dtype` for
    `loss="bce"`, unless `mask_dtype` says otherwise. Where they have nodata or padding they are 0, and `known`
    1, H, W is false. The images' nodata and NaN are filled in only for `normalize="per_band"`.
    """

    dataset_name, _is_for_buildings = "inria", True

    @lists_keywords(SegmentationReader)
    def __init__(
        self,
        path: StrPath,
        split: str = "train",
        *,
        normalize: str | None = "zero_centered",
        brightness: float = 0.2,
        symmetries: str | None = "all",
        pad: bool = False,
        **common: Unpack[_Keywords],
    ) -> None:
        super().__init__(
            path, split, normalize=normalize, brightness=brightness, symmetries=symmetries, pad=pad, **common
        )
