"""Volumes: a block of a volume as D, H, W, C, with its label."""

import math
from collections.abc import Iterator, Mapping
from typing import NotRequired, TypedDict, cast

import numpy as np

from dataprep.core.model.arrays import Array, array_hash
from dataprep.core.model.manifest import Manifest
from dataprep.core.model.schema import Record
from dataprep.core.model.statistics import Statistics
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged, counted
from dataprep.indexers.split import Split
from dataprep.kinds.cards import Bars, Card, Chart, Names, Picture, Sizes
from dataprep.kinds.kind import Check, Context, Kind, Overview, Problems
from dataprep.kinds.painting import colour_of, stretched, tinted

__all__ = ["KIND"]

_MOST_VOXELS_PER_SIDE = 256
_HIGHEST_PLAIN_LABEL = 31  # No scanner has so few levels.


class Options(TypedDict):
    block: int | None
    overlap: int


class Origin(TypedDict):
    """Where a field came from. `axes` is the source's own order."""

    file: str
    key: str
    axes: str


class VolumeDetails(TypedDict):
    """`sources` is by field. Only NIfTI has an `affine`, which takes a stored voxel's D, H, W into space."""

    shape: list[int]
    affine: NotRequired[list[list[float]]]
    sources: dict[str, Origin]


def options_of(manifest: Manifest) -> Options:
    return cast(Options, manifest.options)


def volumes_in(details: Mapping[str, object]) -> dict[str, VolumeDetails]:
    return cast(dict[str, VolumeDetails], details["volumes"])


def _shape_problems(record: Record, context: Context) -> Problems:
    for name in ("data", "label"):
        if name in record and list(record[name].shape[:3]) != record["shape"]:
            yield f"its {name} covers {record[name].shape[:3]}, and the manifest says {tuple(record['shape'])}"


def _judge(overview: Overview) -> None:
    _judge_numbering(overview)
    for name, split in overview.splits.items():
        dtypes = {field.name: field.dtype for field in split.schema.fields}
        data, label = split.statistics["data"], split.statistics.get("label")
        if label and label.min == label.max:
            value = abridged(("NaN or infinite" if low is None else f"{low:g}" for low in label.min), 3)
            warn(
                f"Every voxel of {name}'s labels is {value}, so they tell nothing apart. "
                "Choose other labels with --label-files or --label-key."
            )
        is_stated = overview.options.get("data_files") or overview.options.get("data_key")
        if is_stated or not _looks_like_classes(data, dtypes["data"]):
            continue
        if label is None or ("int" in dtypes["label"] and label.classes is None):  # The two may be swapped.
            warn(
                f"The data of {name} has only whole numbers from 0 to {data.max[0]:g}, as a label map does. "
                "Say which files are which with --data-files and --label-files."
            )


def _judge_numbering(overview: Overview) -> None:
    """A rare class may well be in one split alone, but not every class of that split."""
    labels = {name: split.statistics.get("label") for name, split in overview.splits.items()}
    classes = {name: label.classes.keys() - {0} for name, label in labels.items() if label and label.classes}
    for name, own in classes.items():
        if own and (trained := classes.get("train")) and own.isdisjoint(trained):
            warn(
                f"The labels of {name} ({abridged(map(str, sorted(own)), 3)}) share no class with those of train "
                f"({abridged(map(str, sorted(trained)), 3)}). Check that both number them alike."
            )


def _looks_like_classes(found: Statistics, dtype: str) -> bool:
    mean, std, high = found.mean[0], found.std[0], found.max[0]
    if found.min != [0] or mean is None or std is None or not high or high > _HIGHEST_PLAIN_LABEL:
        return False
    # The variance reaches this bound only if every value is at one of the two ends.
    return "int" in dtype or (high == 1 and math.isclose(std**2, mean * (1 - mean), rel_tol=1e-9))


def _draw(record: Record, names: Names) -> Card:
    """The central slice across each axis, of the first channel. A label of classes is drawn over the data."""
    data, label = record["data"], record.get("label")
    is_mask = label is not None and label.dtype.kind in "iu" and label.shape[3] == 1
    pictures = []
    for array in [data] if label is None or is_mask else [data, label]:
        for axis in range(3):
            pixels = np.repeat(stretched(_central_slice(array, axis))[..., None], 3, 2)
            if label is not None and is_mask:
                classes = _central_slice(label, axis)
                for value in np.unique(classes[classes != 0])[:64].tolist():
                    pixels = tinted(pixels, classes == value, colour_of(value))
            pictures.append(Picture(pixels, pixelated=True))
    details = f"{' x '.join(map(str, data.shape))} {data.dtype} at {tuple(record['origin'])}"
    rows = "; data above, label below" if len(pictures) > 3 else ""
    return Card(record["volume"], [details + rows], pictures)


def _central_slice(array: Array, axis: int) -> Array:
    steps: list[slice | int] = [slice(None, None, -(-side // _MOST_VOXELS_PER_SIDE)) for side in array.shape[:3]]
    steps[axis] = array.shape[axis] // 2
    return np.asarray(array[tuple(steps)][..., 0])


def _charts(split: Split, names: Names) -> Iterator[Chart]:
    yield from (Bars("Voxels by class", each.classes or {}, names) for each in split.entry.statistics.values())
    sides = [max(volume["shape"]) for volume in volumes_in(split.entry.details).values()]
    yield Sizes(f"Longest side of {counted(len(sides), 'volumes')}", sides, "voxels")


KIND = Kind(
    "volumes",
    checks=(Check("every array has the shape that the manifest gives its block", _shape_problems),),
    judge=_judge,
    draw=_draw,
    charts=_charts,
    reader="dataprep.readers:VolumeReader",
    batch_size=8,
    fits=lambda conventions: conventions.arrays,
    default_format="npy",
    picture_hash=lambda record: array_hash(record["data"]),
    keeps_sources_whole=True,
)
