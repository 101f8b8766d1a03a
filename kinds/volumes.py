"""Volumes: a block of a volume as D, H, W, C, with its label."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NotRequired, TypedDict, cast

import numpy as np

from dataprep.core.model.arrays import Array, array_hash
from dataprep.core.model.manifest import Manifest, SplitEntry
from dataprep.core.model.schema import Record
from dataprep.core.text import abridged, counted
from dataprep.indexers.split import Split
from dataprep.kinds.cards import Bars, Card, Chart, Names, Picture, Sizes
from dataprep.kinds.kind import Check, Context, Kind, Problems
from dataprep.kinds.painting import colour_of, stretched, tinted
from dataprep.kinds.volumes_judge import judge
from dataprep.kinds.volumes_steps import own_steps, shared_steps, sides

__all__ = ["KIND"]

_MOST_VOXELS_PER_SIDE = 256


class Options(TypedDict):
    block: int | None
    overlap: int


class Origin(TypedDict):
    """Where a field came from. `axes` is the source's own order.

    `unapplied` has the attributes that say what the stored values stand for, such as `scale_factor`.
    A field of several arrays names the first here, and all in `stack` as its channels, or in `masks` each with its key
    and label. `classes` has the label that `--classes` gave each value.
    """

    file: str
    key: str
    axes: str
    unapplied: NotRequired[dict[str, float]]
    stack: NotRequired[list["Origin"]]
    masks: NotRequired[list[tuple[str, str, int]]]
    classes: NotRequired[dict[str, int]]


class Normalization(TypedDict):
    """One channel became `(value - mean) / std`, after a `clip` to two bounds if there is one.

    If it is `masked`, voxels that are 0 in every channel, and that others do not enclose, were left out and stay 0.
    """

    scheme: Literal["ct", "zscore", "none"]
    mean: float
    std: float
    clip: NotRequired[list[float]]
    masked: NotRequired[bool]


class Preprocessed(TypedDict):
    """What `--orient`, `--normalize` and `--spacing` did, in that order.

    `shape`, `affine` and `spacing` are the source's, by its D, H, W. Stored axis k is the source's axis `order[k]`,
    reversed if `flips[k]`. `target_spacing` is by stored axis, and `normalization` by channel.
    """

    shape: list[int]
    affine: NotRequired[list[list[float]]]
    spacing: NotRequired[list[float]]
    order: list[int]
    flips: list[bool]
    normalization: NotRequired[list[Normalization]]
    target_spacing: NotRequired[list[float]]


class TablePlace(TypedDict):
    """`columns` count from 0. The target is the one `line` that has a `name`, and else all rows from there on.

    Those are a row for each sample, unless they are one volume's as a `whole`.
    """

    separator: str
    line: int
    columns: list[int]
    name: NotRequired[str]
    whole: NotRequired[bool]


class TargetOrigin(TypedDict):
    """Where a volume's target came from. The manifest also has its `values`, unless the volume is packed."""

    file: str
    key: str
    table: NotRequired[TablePlace]
    dtype: NotRequired[str]
    values: NotRequired[Any]


class PackedDetails(TypedDict):
    """In a packed volume's line of the ledger. `sample` is its number along the sample axis."""

    sources: dict[str, Origin]
    target: NotRequired[TargetOrigin]
    affine: NotRequired[list[list[float]]]
    spacing: NotRequired[list[float]]
    unit: NotRequired[str]
    sample: NotRequired[int]


class VolumeDetails(TypedDict):
    """`sources` is by field. The `affine` takes a stored voxel's D, H, W into space.

    A volume with no affine may still have a `spacing`. Their `unit`, such as `millimeter`, is the file's.
    `nifti` has the source header's qform, voxel sizes and codes, by which ITK may place it otherwise.
    """

    shape: list[int]
    affine: NotRequired[list[list[float]]]
    spacing: NotRequired[list[float]]
    unit: NotRequired[str]
    nifti: NotRequired[dict[str, Any]]
    sources: dict[str, Origin]
    preprocessed: NotRequired[Preprocessed]
    target: NotRequired[TargetOrigin]


def spacing_of(volume: VolumeDetails | PackedDetails) -> tuple[float, ...] | None:
    """Of the stored voxels along D, H and W, in the source's unit."""
    if "affine" in volume:
        return tuple(math.hypot(*(row[axis] for row in volume["affine"][:3])) for axis in range(3))
    return tuple(volume["spacing"]) if "spacing" in volume else None


def options_of(manifest: Manifest) -> Options:
    return cast(Options, manifest.options)


def volumes_in(details: Mapping[str, object]) -> dict[str, VolumeDetails]:
    """Packed volumes are too many for a manifest, and are described in the ledger."""
    return cast(dict[str, VolumeDetails], details.get("volumes", {}))


def source_keys(split: SplitEntry) -> dict[str, str]:
    """What each field is called within its source, if that is a file of several arrays."""
    sources = (volume["sources"] for volume in volumes_in(split.details).values())
    keys = {field: origin["key"] for own in sources for field, origin in own.items()}
    return cast(dict[str, str], split.details.get("keys", keys))


def is_packed(split: SplitEntry) -> bool:
    return not split.schema.record_per_file


def _shape_problems(record: Record, context: Context) -> Problems:
    for name in ("data", "label"):
        if name in record and list(record[name].shape[:3]) != record["shape"]:
            yield f"its {name} covers {record[name].shape[:3]}, and the manifest says {tuple(record['shape'])}"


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
    place = f" at {tuple(record['origin'])}" if "origin" in record else ""
    details = f"{' x '.join(map(str, data.shape))} {data.dtype}{place}"
    rows = "; data above, label below" if len(pictures) > 3 else ""
    target = [f"target {abridged(f'{each:.4g}' for each in np.ravel(record['target']))}"] if "target" in record else []
    name = record["volume"]
    return Card(name.decode() if isinstance(name, bytes) else name, [details + rows, *target], pictures)


def _central_slice(array: Array, axis: int) -> Array:
    steps: list[slice | int] = [slice(None, None, -(-side // _MOST_VOXELS_PER_SIDE)) for side in array.shape[:3]]
    steps[axis] = array.shape[axis] // 2
    return np.asarray(array[tuple(steps)][..., 0])


def _annotate(card: Card, record: Record, details: Mapping[str, object]) -> Card:
    """Slices get their true proportions, so that thick ones do not squash the body."""
    if channels := cast(list[str], details.get("channels")):
        card = Card(card.title, [*card.lines, f"channels {abridged(channels, 12)}"], card.pictures)
    if (volume := volumes_in(details).get(card.title)) is None:
        return card
    lines, pictures, spacing = list(card.lines), list(card.pictures), spacing_of(volume)
    if spacing and all(0 < size < math.inf for size in spacing):
        lines.append(f"spacing {sides(spacing)}")
        for number, picture in enumerate(pictures):
            height, width = np.delete(np.multiply(record["data"].shape[:3], spacing), number % 3)
            pictures[number] = picture._replace(ratio=width / height)
    return Card(
        card.title, [*lines, *(own_steps(volume["preprocessed"]) if "preprocessed" in volume else ())], pictures
    )


def _summary(details: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    first = next(iter(volumes_in(details).values()), None)
    if first and "preprocessed" in first:
        yield from shared_steps(first["preprocessed"])


def _charts(split: Split, names: Names) -> Iterator[Chart]:
    for field, each in split.entry.statistics.items():
        yield Bars("Volumes by target" if field == "target" else "Voxels by class", each.classes or {}, names)
    longest = [max(volume["shape"]) for volume in volumes_in(split.entry.details).values()]
    if longest:
        yield Sizes(f"Longest side of {counted(len(longest), 'volumes')}", longest, "voxels")


def _voxels(split: SplitEntry, field: str, ids: Collection[str], options: Mapping[str, Any]) -> int:
    shapes = {each.name: each.shape[:3] for each in split.schema.fields if len(each.shape) == 4}
    if not split.schema.record_per_file:
        return split.records * math.prod(side or 1 for side in shapes.get(field, ()))
    volumes = [split.details["volumes"][name] for name in {shard.details["volume"] for shard in split.shards}]
    return sum(math.prod(each["shape"]) for each in volumes) if field in shapes else len(volumes)


KIND = Kind(
    "volumes",
    checks=(
        Check(
            "every array has the shape that the manifest gives its block",
            _shape_problems,
            lambda record, _: "shape" in record,
        ),
    ),
    judge=judge,
    draw=_draw,
    charts=_charts,
    annotate=_annotate,
    summary=_summary,
    reader="dataprep.readers:VolumeReader",
    batch_size=8,
    class_keys=("target",),
    values_measured=_voxels,
    fits=lambda conventions: conventions.arrays,
    default_format="npy",
    picture_hash=lambda record: array_hash(record["data"]),
)
