"""Which of a split's annotation files go with its panoptic one."""

from dataprep.converters.sources.coco.layout import PANOPTIC, SplitFiles
from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import leave


def settle_files(files: dict[str, SplitFiles]) -> None:
    """Every labelled split needs a panoptic file. Keypoints are joined by ids that only instances have."""
    labelled = {name: own for name, own in files.items() if own.main_kind != "image_info"}
    if lacking := [name for name, own in (labelled or files).items() if PANOPTIC not in own.by_kind]:
        raise DataError(
            f"--panoptic was given, and {', '.join(lacking)} has no JSON with segments_info.",
            remedy="Add it, as annotations/panoptic_train2017.json is for train, or choose other splits with --split.",
        )
    for own in labelled.values():
        if own.main_kind == PANOPTIC and (keypoints := own.by_kind.pop("keypoints", None)):
            own.every.remove(keypoints)
            leave([keypoints.name], "Keypoints belong to the objects of an instances file, and there is none.")
