"""Trainers take keypoints by their position, so new records must list them in the order of the old."""

from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.fitting import own_builder
from dataprep.converters.pipeline.plan import Plan
from dataprep.converters.sources.coco.builder import CocoBuilder
from dataprep.core.errors import DataError
from dataprep.core.text import abridged
from dataprep.indexers.opening import open_splits
from dataprep.kinds.cards import spread

_RECORDS_SEARCHED = 2000


def require_same_keypoints(plan: Plan, earlier: Earlier) -> None:
    """The manifest does not have the points' names, so they are taken from old records."""
    builders = [each for split in plan.splits.values() if isinstance(each := own_builder(split.listing), CocoBuilder)]
    new = {
        each.classes[key].label: (each.classes[key].name, names)
        for each in builders
        for key, names in each.skeletons.names.items()
        if key is not None and key in each.classes
    }
    changes = []
    for split in open_splits(earlier.out).values() if new else ():
        keys = [split.container.conventions.key(key) for key in ("object/class/label", "object/keypoint/text")]
        for position in spread(len(split), _RECORDS_SEARCHED):
            labels, texts = map(split.read(position, keys).get, keys, ((), ()))
            count = len(texts) // max(1, len(labels))
            for number, label in enumerate(labels if count else ()):
                name, now = new.pop(int(label), ("", []))
                before = list(texts[number * count : (number + 1) * count])
                if now and (len(now) != count or (any(now) and any(before) and now != before)):
                    changes.append(f"{name} had {_listed(before)}, and now has {_listed(now)}")
            if not new:
                break
    if changes:
        remedy = "Give the points the output's names and order, or convert everything anew with --overwrite."
        raise DataError("The new data has other keypoints than the output:", changes, remedy)


def _listed(names: list[bytes]) -> str:
    return abridged((name.decode(errors="replace") for name in names), 20) if any(names) else f"{len(names)} points"
