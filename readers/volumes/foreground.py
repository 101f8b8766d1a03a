"""Choosing a voxel to centre a crop on, among those that were noted at conversion."""

from dataprep.core.errors import UsageError
from dataprep.indexers.foreground import foreground_of
from dataprep.indexers.split import Split


class Foreground:
    """As in nnU-Net, a volume's classes are equally likely whatever their size, and the ignore label is no class."""

    def __init__(self, split: Split, names: list[str]) -> None:
        if (noted := foreground_of(split)) is None:
            raise _not_noted(split)
        self._voxels = [[each.voxels for _, each in sorted(noted.get(name, {}).items())] for name in names]
        if not any(self._voxels):
            raise UsageError(f"No label of {split.name} has a class above 0.", remedy="Leave out foreground.")

    def voxel(self, volume: int, which_class: float, which_voxel: float) -> list[int] | None:
        """From two numbers in [0, 1). None if the volume is all background."""
        if not (classes := self._voxels[volume]):
            return None
        voxels = classes[int(which_class * len(classes))]
        return [int(at) for at in voxels[int(which_voxel * len(voxels))]]


def _not_noted(split: Split) -> UsageError:
    label = next((field for field in split.entry.schema.fields if field.name == "label"), None)
    if label is None:
        return UsageError(f"{split.name} has no labels, and so no foreground.", remedy="Leave out foreground.")
    if "int" not in label.dtype:
        return UsageError(
            f"The labels of {split.name} are {label.dtype}, and foreground needs classes.",
            remedy="If they are whole numbers, convert again with --dtype label=uint8 --overwrite.",
        )
    if split.entry.statistics["label"].classes is None:
        return UsageError(
            f"The labels of {split.name} have too many values to be classes.", remedy="Leave out foreground."
        )
    return UsageError(
        f"foreground needs the voxels that convert notes, and an earlier release wrote {split.name} without them.",
        remedy="Convert again with --overwrite.",
    )
