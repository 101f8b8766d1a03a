"""Judging volumes and their labels as a whole, from what each volume's values look like."""

import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.core.model.manifest import SplitEntry
from dataprep.core.model.statistics import Measured
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged, counted
from dataprep.kinds.kind import Overview

_HIGHEST_PLAIN_LABEL = 31  # No scanner has so few levels.
_WHITES = (255, 65_535)
NO_MASK = -1


class _Seen(NamedTuple):
    """One volume's data or label. `top` is as for `mask_top`."""

    split: str
    file: str
    top: int


def mask_top(values: Array, measured: Measured) -> int:
    """The highest value, if there are only a few whole numbers from 0 on, or only 0 and white. Else NO_MASK."""
    if not values.size:
        return 0
    low, high = min(each.low for each in measured.channels), max(each.high for each in measured.channels)
    if measured.non_finite or low < 0 or not high.is_integer():
        return NO_MASK
    if high <= _HIGHEST_PLAIN_LABEL:
        is_mask = values.dtype.kind != "f" or not high or np.array_equal(values, np.rint(values))
    else:
        is_mask = high in _WHITES and np.count_nonzero(values) == np.count_nonzero(values == int(high))
    return int(high) if is_mask else NO_MASK


def observe_field(volume: str, field: str, tops: set[int]) -> dict[str, int]:
    """For `Built.observed`. `tops` has the `mask_top` of some parts of the volume."""
    return {f"{field} {top} {volume}": 1 for top in tops}


def judge(overview: Overview) -> None:
    if not _warn_of_numbering(overview):
        _warn_of_conventions(_seen(overview, "label"))
    _warn_of_unnamed_values(overview)
    for name, split in overview.splits.items():
        if (label := split.statistics.get("label")) and label.min == label.max:
            value = abridged(("NaN or infinite" if low is None else f"{low:g}" for low in label.min), 3)
            warn(
                f"Every voxel of {name}'s labels is {value}, so they tell nothing apart. "
                "Choose other labels with --label-files or --label-key."
            )
    if not (overview.options.get("data_files") or overview.options.get("data_key")):
        _warn_of_masks_as_scans(overview, _seen(overview, "data"))


def _seen(overview: Overview, field: str) -> list[_Seen]:
    tops: dict[tuple[str, str], set[int]] = {}
    for split, signs in overview.observed.items():
        for own_field, top, volume in (sign.split(" ", 2) for sign in signs):
            if own_field == field:
                tops.setdefault((split, volume), set()).add(int(top))
    return sorted(
        _Seen(split, _file_of(overview.splits[split], volume, field), _combined(own))
        for (split, volume), own in tops.items()
    )


def _file_of(split: SplitEntry, volume: str, field: str) -> str:
    """The manifest does not list packed volumes, so they are observed under their file's name."""
    return str(split.details["volumes"][volume]["sources"][field]["file"]) if split.schema.record_per_file else volume


def _combined(tops: set[int]) -> int:
    is_mixed = max(tops) in _WHITES and len(tops - {0}) > 1
    return NO_MASK if is_mixed or NO_MASK in tops else max(tops)


def _warn_of_unnamed_values(overview: Overview) -> None:
    """A head that is sized by the classes would have no output for these."""
    named = {0, *(entry.label for entry in overview.classes)}
    for name, split in overview.splits.items() if overview.classes else ():
        if (label := split.statistics.get("label")) and (unnamed := sorted((label.classes or {}).keys() - named)):
            warn(
                f"The labels of {name} have the values {abridged(unnamed)}, which are none of the dataset's classes. "
                "Name them in dataset.json, or correct the labels."
            )


def _warn_of_numbering(overview: Overview) -> bool:
    """A rare class may well be in one split alone, but not every class of that split."""
    labels = {name: split.statistics.get("label") for name, split in overview.splits.items()}
    classes = {name: label.classes.keys() - {0} for name, label in labels.items() if label and label.classes}
    trained = classes.get("train", set())
    apart = {name: own for name, own in classes.items() if own and trained and own.isdisjoint(trained)}
    for name, own in apart.items():
        warn(
            f"The labels of {name} ({abridged(map(str, sorted(own)), 3)}) share no class with those of train "
            f"({abridged(map(str, sorted(trained)), 3)}). Check that both number them alike."
        )
    return bool(apart)


def _warn_of_conventions(labels: list[_Seen]) -> None:
    """Where many labels have 255 beside their classes, it marks voxels to ignore, and one may have nothing else."""
    white = [each for each in labels if each.top in _WHITES]
    numbered = [each.file for each in labels if 0 < each.top <= _HIGHEST_PLAIN_LABEL]
    if numbered and len(white) > sum(each.top == NO_MASK for each in labels):
        warn(
            f"Some labels have only 0 and {white[0].top} ({abridged((each.file for each in white), 3)}), and others "
            f"number their classes from 1 ({abridged(numbered, 3)}), so {white[0].top} is stored as a class of its "
            "own. If it is not one, save all labels with the same numbers."
        )


def _warn_of_masks_as_scans(overview: Overview, data: list[_Seen]) -> None:
    """Data of few levels may be meant if all of it is so, and it has labels of classes."""
    scans = [each.file for each in data if each.top == NO_MASK]
    masks = [each for each in data if each.top > 0 and (scans or not _has_fitting_labels(overview, each.split))]
    if not masks:
        return
    files = [each.file for each in masks]
    is_labelled = any("label" in overview.splits[each.split].statistics for each in masks)
    if scans and not is_labelled and (glob := _glob_for(files, scans)):
        remedy = f"If they are the labels of the others, give --label-files {shlex.quote(glob)}."
    else:
        remedy = "Say which is which with --data-files and --label-files, or with --data-key and --label-key."
    warn(
        f"The data of {counted(len(masks), 'volumes')} has only a few whole numbers from 0 to "
        f"{max(each.top for each in masks)}, as a label map does: {abridged(files, 3)}. {remedy} "
        "If they are scans, give --data-files '*'."
    )


def _has_fitting_labels(overview: Overview, name: str) -> bool:
    """Integers of too many values to be classes may be the scans, swapped with their labels."""
    split = overview.splits[name]
    is_whole = any(field.name == "label" and "int" in field.dtype for field in split.schema.fields)
    if "target" in split.statistics:
        return True
    return "label" in split.statistics and not (is_whole and split.statistics["label"].classes is None)


def _glob_for(masks: list[str], scans: list[str]) -> str | None:
    """One that chooses the first mask, as many others as may be, and no scan."""
    fitting = [glob for glob in _globs_like(masks[0]) if not any(fnmatchcase(scan, glob) for scan in scans)]
    counts = {glob: sum(fnmatchcase(mask, glob) for mask in masks) for glob in fitting}
    return max(filter(counts.get, counts), key=counts.__getitem__, default=None)


def _globs_like(file: str) -> Iterator[str]:
    """The path's endings, its beginnings, and each part of it with what lies around."""
    cuts = [match.start() for match in re.finditer(r"[-_/.]|(?<!\d)\d", file)]
    yield from (f"*{file[at:]}" for at in cuts)
    yield from (f"{file[: at + (file[at] == '/')]}*" for at in cuts)
    yield from (f"*{part}*" for part in re.findall(r"(?=([-_/][^\W\d_]+[-_/.]))", file))
