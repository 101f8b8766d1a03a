"""Detection's labels as a whole: the signs that they cannot be what was meant."""

from collections import Counter
from collections.abc import Sequence

from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Record
from dataprep.core.model.splits import canonical_split
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged, counted
from dataprep.kinds.keys import CORNERS
from dataprep.kinds.kind import Overview
from dataprep.kinds.photos import judge_pixels

OUTSIDE = "outside"  # A Source counts the boxes that reach well past the image, since it clips them.

_OBJECTS, _TINY, _CROWDS, _MASKED, _ASTRAY = "objects", "tiny", "crowds", "masked", "astray"
_SLACK = 3  # Pixels. A polygon is not drawn to its very corners.
_FEW_CLASSES, _MANY_PER_CLASS, _SURELY_SEEN = 20, 50, 10
_CONVENTION = (
    "COCO's bbox is left, top, width and height in pixels, YOLO's a centre and a size as fractions, "
    "and VOC's two corners in pixels."
)


def observe(record: Record) -> dict[str, int]:
    """A class's own count is of the images that have it."""
    labels, wide, high = record["object/class/label"], 1 / record["width"], 1 / record["height"]
    boxes = zip(*(record[corner] for corner in CORNERS), strict=True)
    tiny = sum(right - left <= wide and bottom - top <= high for left, top, right, bottom in boxes)
    crowds = sum(record["object/is_crowd"])
    return {_OBJECTS: len(labels), _TINY: tiny, _CROWDS: crowds} | dict.fromkeys(map(str, labels), 1)


def compare_with_masks(boxes: Sequence[Sequence[float]], extents: Sequence[Sequence[float]]) -> dict[str, int]:
    """`boxes` are two corners each. `extents` are their masks' left, top, width and height, all in pixels."""
    masked = astray = 0
    for (left, top, right, bottom), (x, y, width, height) in zip(boxes, extents, strict=True):
        if width:
            masked += 1
            across, down = max(abs(left - x), abs(right - x - width)), max(abs(top - y), abs(bottom - y - height))
            astray += across > _SLACK + width / 4 or down > _SLACK + height / 4
    return {_MASKED: masked, _ASTRAY: astray}


def judge(overview: Overview) -> None:
    judge_pixels(overview)
    for split, seen in overview.observed.items():
        _judge_boxes(split, seen, seen[_OBJECTS] + overview.splits[split].tally.skips.get("box-dropped", 0))
    labelled = {split: seen for split, seen in overview.observed.items() if seen[_OBJECTS]}
    if "train" in overview.observed.keys() - labelled.keys() and not overview.splits["train"].found.get("captions"):
        warn("No image of train has an object. Check that these are the right label files.")
    if labelled:
        _judge_classes(overview, labelled)


def _judge_boxes(split: str, seen: Counter[str], boxes: int) -> None:
    def share(sign: str, total: int) -> str:
        return f"{seen[sign]:,} of the {counted(total, 'boxes')} of {split}"

    if 2 * seen[_TINY] > seen[_OBJECTS]:
        warn(
            f"{share(_TINY, seen[_OBJECTS])} are under a pixel wide and high. "
            "If they are fractions, multiply them by the image's width and height."
        )
    elif 3 * seen[_ASTRAY] > seen[_MASKED]:
        warn(f"{share(_ASTRAY, seen[_MASKED])} do not fit their own masks. {_CONVENTION}")
    elif 3 * seen[OUTSIDE] > boxes:
        warn(f"{share(OUTSIDE, boxes)} reach outside their image. Were the images resized? {_CONVENTION}")
    if 10 * seen[_CROWDS] > 9 * seen[_OBJECTS]:
        warn(
            f"{share(_CROWDS, seen[_OBJECTS])} have iscrowd 1, and training leaves crowds out. "
            "Set it to 0 for single objects, or read with skip_crowd_during_training=False."
        )


def _judge_classes(overview: Overview, labelled: dict[str, Counter[str]]) -> None:
    def names(entries: Sequence[ClassEntry]) -> str:
        return abridged((f"{entry.label} {entry.name!r}" for entry in entries), 3)

    total = sum(labelled.values(), Counter[str]())
    if zero := [entry for entry in overview.classes if entry.label == 0 and total["0"]]:
        warn(
            f"The class {names(zero)} is in {counted(total['0'], 'images')}, and Mask R-CNN takes label 0 for "
            "background. Add --renumber to count from 1."
        )

    train = next((split for split in labelled if canonical_split(split) == "train"), None)
    empty = [entry for entry in overview.classes if entry.label and not total[str(entry.label)]]
    could_show_all = total[_OBJECTS] >= len(overview.classes) * (
        2 if len(overview.classes) <= _FEW_CLASSES else _MANY_PER_CLASS
    )
    if empty and "renumber" in overview.options and (empty[0].label, empty[0].source_id) == (1, "0"):
        warn(
            f"The class {names(empty[:1])} has no object, as a parent category has none, so the real classes start at "
            "2. Leave out --renumber, or remove that category."
        )
    elif empty and train and could_show_all:
        warn(
            f"No object is of {counted(len(empty), 'classes')}: {names(empty)}. "
            "Check the labels, or remove these from the categories."
        )
    if train:  # In a small set, a rare class may well fall to validation alone.
        records = {split: overview.splits[split].records for split in labelled}
        scale = records[train] / max(1, sum(records.values()) - records[train])
        unseen = [entry for entry in overview.classes if not labelled[train][str(entry.label)]]
        if unseen := [entry for entry in unseen if total[str(entry.label)] * scale >= _SURELY_SEEN]:
            warn(
                f"Other splits have classes that {train} never shows: {names(unseen)}. "
                "Check that all number them alike."
            )
