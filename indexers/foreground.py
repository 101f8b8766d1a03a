"""Reading the voxels of each class that were noted at conversion."""

from dataprep.core.errors import DataError
from dataprep.core.model.foreground import Foreground, decode_foreground, foreground_path
from dataprep.core.model.manifest import Manifest
from dataprep.core.storage.paths import AnyPath
from dataprep.indexers.scanning import read_if_intact
from dataprep.indexers.split import Split

REMEDY = "Run the same convert command again to rebuild it."


def read_foreground(out: AnyPath, manifest: Manifest, split: str) -> Foreground | None:
    """None if the labels are no classes, or the output is from before voxels were noted."""
    if (name := foreground_path(split)) not in manifest.files:
        return None
    if (data := read_if_intact(out, name, manifest.files)) is None:
        raise DataError(f"{out / name} is missing, stale or damaged.", remedy=REMEDY)
    return decode_foreground(data, out / name)


def ignore_label(split: Split) -> int | None:
    """nnU-Net gives this name to the highest label, for voxels that nobody has labelled."""
    highest = max(split.classes, default=None)
    return highest if highest and split.classes[highest].name == "ignore" else None


def foreground_of(split: Split) -> Foreground | None:
    """Without the class that the dataset says to ignore."""
    shard = split.shards[0]
    out = shard.paths[0].parents[shard.name.count("/")]
    noted = read_foreground(out, split.manifest, split.name) if split.manifest else None
    for classes in noted.values() if noted else ():
        classes.pop(ignore_label(split) or 0, None)
    return noted
