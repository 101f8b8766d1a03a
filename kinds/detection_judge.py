"""Detection's labels as a whole: the signs that they cannot be what was meant."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.splits import canonical_split
from dataprep.core.raw.accounting import NAMES_SHOWN, warn
from dataprep.core.text import abridged, counted, natural_key
from dataprep.kinds import detection_signs as signs
from dataprep.kinds.detection_signs import OBJECTS, blamed
from dataprep.kinds.kind import Overview
from dataprep.kinds.photos import judge_pixels

_SEVERAL, _NO_CHANCE = 3, 5
_FEW_CLASSES, _MANY_PER_CLASS, _SURELY_SEEN = 20, 50, 10
_CONVENTION = (
    "COCO's bbox is left, top, width and height in pixels, YOLO's a centre and a size as fractions, "
    "and VOC's two corners in pixels."
)
_SCALE = "If they are fractions, multiply them by the image's width and height."


class _Split(NamedTuple):
    name: str
    images: int
    seen: Counter[str]

    def is_widespread(self, sign: str, total: str) -> bool:
        """In over a third of the labels, or throughout several images, as when exports were merged.

        A large set has a few odd labels, and some are alone in their image. Those count only as a share of the set.
        """
        images = blamed(self.seen, sign)
        with_more = sum(count > 1 for count in images.values())
        is_in_several = with_more >= _SEVERAL or len(images) >= max(_SEVERAL, self.images / 200)
        return is_in_several or 3 * self.seen[sign] > self.seen[total]

    def finding(self, sign: str, total: str, unit: str, problem: str, named: str | None = None) -> str:
        text = f"{self.seen[sign]:,} of the {counted(self.seen[total], unit)} of {self.name} {problem}."
        if images := self.named(named or sign):
            return f"{text} That is all or most of those in {images}."
        return text

    def named(self, sign: str) -> str:
        names = sorted(blamed(self.seen, sign), key=natural_key)
        return f"{counted(len(names), 'images')}: {abridged(names, NAMES_SHOWN)}" if names else ""


def judge(overview: Overview) -> None:
    judge_pixels(overview)
    for name, seen in overview.observed.items():
        split = _Split(name, overview.splits[name].records, seen)
        _judge_boxes(split)
        _judge_places(split)
        _judge_shapes(split)
    labelled = {split: seen for split, seen in overview.observed.items() if seen[OBJECTS]}
    if "train" in overview.observed.keys() - labelled.keys() and not overview.splits["train"].found.get("captions"):
        warn("No image of train has an object. Check that these are the right label files.")
    if labelled:
        _judge_classes(overview, labelled)


def _judge_boxes(split: _Split) -> None:
    seen = split.seen
    if 2 * seen[signs.TINY] > seen[OBJECTS] or len(blamed(seen, signs.FRACTIONS)) >= _SEVERAL:
        problem = "are under a pixel wide and high"
        warn(f"{split.finding(signs.TINY, OBJECTS, 'boxes', problem, signs.FRACTIONS)} {_SCALE}")
    if 10 * seen[signs.CROWDS] > 9 * seen[OBJECTS]:
        warn(
            f"{split.finding(signs.CROWDS, OBJECTS, 'boxes', 'have iscrowd 1, and training leaves crowds out')} "
            "Set it to 0 for single objects, or read with skip_crowd_during_training=False."
        )


def _judge_places(split: _Split) -> None:
    """One wrong convention gives several of these signs, so only the most telling is reported."""
    seen = split.seen
    outside = split.finding(signs.OUTSIDE, signs.GIVEN, "boxes", "reach outside their image")
    if len(blamed(seen, signs.PERCENT)) >= max(_NO_CHANCE, seen[signs.LARGE_IMAGES] / 3):
        warn(
            f"In {split.name}, no box passes 100 pixels from the top left corner of {split.named(signs.PERCENT)}. "
            "If they are percentages, multiply them by a hundredth of the image's width and height."
        )
    elif split.is_widespread(signs.ASTRAY, signs.MASKED):
        warn(f"{split.finding(signs.ASTRAY, signs.MASKED, 'boxes', 'do not fit their own masks')} {_CONVENTION}")
    elif reading := _better_reading(seen):
        warn(f"{outside} Read as {reading}, they would fit. {_CONVENTION}")
    elif split.is_widespread(signs.OUTSIDE, signs.GIVEN):
        warn(f"{outside} Were the images resized? {_CONVENTION}")


def _better_reading(seen: Counter[str]) -> str | None:
    """Boxes that are merely drawn past the edge fit far worse when they are read in another way."""
    if seen[signs.OUTSIDE] < _NO_CHANCE or seen[signs.MASKED]:
        return None
    readings = {signs.NO_CORNERS: "two corners", signs.NO_CENTRE: "a centre and a size"}
    return next((words for sign, words in readings.items() if 20 * seen[sign] < seen[signs.OUTSIDE]), None)


def _judge_shapes(split: _Split) -> None:
    in_pixels = "They must be in pixels of the image as it is now."
    polygons = f"Polygons must be in pixels. {_SCALE}"
    for sign, total, unit, problem, remedy in (
        (signs.EMPTY, signs.DRAWN, "masks", "are empty, though their objects have a segmentation", polygons),
        (signs.POINT_FRACTIONS, signs.POINTS, "labelled keypoints", "lie in the top left pixel", _SCALE),
        (signs.POINTS_OUTSIDE, signs.POINTS, "labelled keypoints", "lie far outside their image", in_pixels),
    ):
        if split.is_widespread(sign, total):
            warn(f"{split.finding(sign, total, unit, problem)} {remedy}")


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
    could_show_all = total[OBJECTS] >= len(overview.classes) * (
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
