"""The reader that matches a dataset."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dataprep.core.errors import UsageError
from dataprep.indexers.meaning import dataset_of
from dataprep.indexers.split import Split
from dataprep.readers.classification.reader import ImageNetReader
from dataprep.readers.detection.reader import CocoReader
from dataprep.readers.reader import Reader
from dataprep.readers.segmentation.reader import InriaReader
from dataprep.readers.volumes.reader import VolumeReader

_USUAL_CROPS = {"inria": 512, "volumes": 64}


class Match(NamedTuple):
    """A reader, the batch size that suits its samples, and which of `backend` and `crop` it takes."""

    reader: Callable[..., Reader]
    batch_size: int
    own_options: tuple[str, ...]


_MATCHES = {
    "coco": Match(CocoReader, 4, ()),
    "imagenet": Match(ImageNetReader, 64, ("backend",)),
    "inria": Match(InriaReader, 16, ("crop",)),
    "volumes": Match(VolumeReader, 8, ("backend", "crop")),
}


def match_reader(split: Split, options: dict[str, Any]) -> tuple[Match, dict[str, Any]]:
    """The reader, and those of `options` that are set, with a crop where batches need one."""
    dataset = dataset_of(split)
    if dataset not in _MATCHES:
        raise UsageError(f"No reader knows the records of {split.name}.", remedy="Read them with open_split.")
    match, given = _MATCHES[dataset], {name: value for name, value in options.items() if value is not None}
    if foreign := [name for name in ("backend", "crop") if name in given and name not in match.own_options]:
        raise UsageError(f"The reader for {dataset} has no {' or '.join(foreign)}.")
    if "crop" not in given and (crop := fitting_crop(split)):
        given["crop"] = crop
    return match, given


def fitting_crop(split: Split) -> int | None:
    """The usual crop, or the largest that the records allow. None where whole records make a batch."""
    manifest = split.manifest
    if manifest is None or manifest.dataset not in _USUAL_CROPS:
        return None
    details, options = manifest.splits[split.name].details, manifest.options
    if manifest.dataset == "inria":
        if options["patch"] or options["resize"] or options["crop"]:
            return None
        sides = [tile[side] for tile in details["tiles"].values() for side in ("height", "width")]
    else:
        sides = [side for volume in details["volumes"].values() for side in volume["shape"]]
        if options["block"] and max(sides) > options["block"]:
            sides.append(options["overlap"] + 1)
    return int(min(_USUAL_CROPS[manifest.dataset], *sides))
