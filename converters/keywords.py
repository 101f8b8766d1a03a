"""The keywords of `convert`, for editors and type checkers. `make generate` writes this file."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from dataprep.converters.pipeline.options import GrowKeywords
from dataprep.core.model.arrays import DType
from dataprep.core.storage.paths import StrPath


class ConvertKeywords(GrowKeywords, total=False):
    seed: int
    check: str
    strict: bool
    masks: bool
    renumber: bool
    exif: Literal["auto", "apply", "ignore"]
    annotations: StrPath | Iterable[StrPath] | Mapping[str, StrPath] | None
    images: StrPath | Iterable[StrPath] | Mapping[str, StrPath] | None
    encoding: str | None
    bits: int | None
    panoptic: bool
    val: float | int | str | None
    fold: str | tuple[int, int] | None
    group: str | None
    allow_ungrouped: bool
    classes: StrPath | Iterable[str] | Mapping[str, str | Iterable[str]] | None
    drop_empty: bool
    size: int | None
    max_side: int | None
    quality: int | None
    patch: int | None
    stride: int | None
    whole: bool
    resize: int | str | tuple[int, int] | None
    crop: int | str | tuple[int, int] | None
    val_tiles: StrPath | Iterable[str] | None
    mask_values: str | None
    image_folder: str | None | str | Sequence[str] | None
    mask_folder: str | None
    image_suffix: str | None
    mask_suffix: str | None
    class_names: StrPath | Iterable[str] | Mapping[int, str] | Mapping[str, str] | None
    ignore: int | str | Iterable[int | str] | None
    reduce_zero_label: bool
    mask_by: Literal["auto", "values", "colours"]
    nodata: float | None
    image: str | None
    label: str | Sequence[str] | None
    label_separator: str | None
    split_column: str | None
    merge_rows: bool
    table: str | Sequence[str] | None
    separator: str | None
    quotes: bool
    decimal: Literal["auto", "point", "comma"]
    block: int | None
    overlap: int
    data_key: str | None
    label_key: str | None
    axes: str | None
    dtype: DType | Sequence[DType] | Mapping[str, DType] | None
    data_files: str | None
    label_files: str | None
    label_grid: Literal["check", "ignore"]
    pack: bool
    sample_axis: int | None
    target_key: str | None
    target_files: str | None
    orient: str | None
    spacing: str | float | Sequence[float] | None
    normalize: str | Sequence[str] | None
    channels: str | Sequence[str] | None
    task: Literal["auto", "segment", "obb"]
    kpt_shape: str | Sequence[int] | None
    corners: Literal["auto", "pixels-from-1", "edges-from-0", "edges-from-1"]
    difficult: Literal["keep", "crowd"]
    image_sets: str | None
    wrong_size: Literal["stop", "ignore", "scale"]
