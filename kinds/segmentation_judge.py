"""Judging masks as a whole."""

from collections import Counter

from dataprep.core.model.statistics import Measurements
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged, counted
from dataprep.kinds.kind import Overview
from dataprep.kinds.photos import judge_pixels

_MOSTLY_BUILDING = "mostly building: "
_MOST_IN_A_SPLIT, _MOST_IN_A_TILE = 0.6, 0.7  # Inria's training set is about a sixth building.
_LARGE_TILE = 500_000  # In pixels. A smaller one may well lie on one roof.


def observe_tile(name: str, measurements: Measurements) -> dict[str, int]:
    """For `Built.observed`, once per tile."""
    pixels = Counter(measurements["mask"].classes if "mask" in measurements else None)
    is_suspect = pixels.total() >= _LARGE_TILE and pixels[1] > _MOST_IN_A_TILE * pixels.total()
    return {_MOSTLY_BUILDING + name: 1} if is_suspect else {}


def judge(overview: Overview) -> None:
    judge_pixels(overview)
    masks = {name: split.statistics["mask"] for name, split in overview.splits.items() if "mask" in split.statistics}
    found = {name: set(each.classes) for name, each in masks.items() if each.classes is not None}
    names = {entry.label: entry.name for entry in overview.classes}
    if empty := [name for name, labels in found.items() if not labels]:
        warn(f"Every pixel of the masks of {' and '.join(empty)} is ignored. Check --ignore and --classes.")
    elif len(every := set[int]().union(*found.values())) == 1 and "chosen_classes" not in overview.options:
        warn(f"The masks have only one class, {names[min(every)]}. Check that these are the right files, and --ignore.")
    elif "train" in found and (unseen := sorted(every - found["train"])):
        warn(f"No mask of train has {abridged(map(names.get, unseen), 3)}, which other splits have. Check the splits.")


def judge_buildings(overview: Overview) -> None:
    judge_pixels(overview)
    pixels = {
        name: Counter(split.statistics["mask"].classes)
        for name, split in overview.splits.items()
        if "mask" in split.statistics
    }
    for label, what in enumerate(("background", "building")):
        if lacking := [name for name, counts in pixels.items() if not counts[label]]:
            warn(
                f"The masks of {' and '.join(lacking)} have no {what} pixel. "
                "Check that these are the right files, and that --mask-values fits them."
            )
    total = sum(pixels.values(), Counter[int]())
    seen = (sign for signs in overview.observed.values() for sign in signs)
    suspects = sorted(sign.removeprefix(_MOSTLY_BUILDING) for sign in seen if sign.startswith(_MOSTLY_BUILDING))
    if total[1] > _MOST_IN_A_SPLIT * total.total():
        if total[0] and "mask_values" not in overview.options:
            warn(
                f"{total[1] / total.total():.0%} of the masks' pixels are building, so they are probably inverted. "
                "Say which is which, as with --mask-values background=255,building=0."
            )
    elif suspects and total[1] < total[0] and "mask_values" not in overview.options:
        warn(
            f"Unlike the rest, the masks of {counted(len(suspects), 'tiles')} are mostly building, and may be "
            f"inverted: {abridged(suspects, 3)}. Correct them, or give --mask-values if they are right."
        )
