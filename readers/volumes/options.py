"""How a VolumeReader chooses its windows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from dataprep.core.errors import UsageError, require_choice, require_whole
from dataprep.readers.volumes.symmetries import Size

Draw = Literal["voxel", "case"]


@dataclass(frozen=True)
class CropOptions:
    size: Size
    pad: bool = False
    tile: bool = False
    overlap: float = 0
    foreground: float = 0
    draw: Draw = "voxel"

    def __post_init__(self) -> None:
        require_choice("draw", self.draw, ("voxel", "case"))
        if not (_is_share(self.overlap) and self.overlap < 1):
            raise UsageError(f"overlap is a share of the crop, from 0 to below 1, not {self.overlap!r}.")
        if not _is_share(self.foreground):
            raise UsageError(f"foreground is a share of the crops, from 0 to 1, not {self.foreground!r}.")
        if self.overlap and not self.tile:
            raise UsageError("overlap is between the windows that cover a volume. Give tile=True too.")
        if self.tile and (self.foreground or self.draw != "voxel"):
            raise UsageError("With tile=True every window comes once. Leave out foreground and draw.")

    @property
    def crop(self) -> int | Size:
        """As a user would give it."""
        return self.size[0] if len(set(self.size)) == 1 else self.size

    def describe(self) -> str:
        """All that decides which window an index stands for. Saved states hold these words, so they must stay."""
        words = [f"crop {self.crop}", *(["tiled"] if self.tile else [])]
        words += [f"{name} {float(share)}" for name in ("overlap", "foreground") if (share := getattr(self, name))]
        return " ".join([*words, "by case"] if self.draw == "case" else words)


def crop_size(crop: int | Sequence[int]) -> Size:
    sides = list(crop) if isinstance(crop, Iterable) and not isinstance(crop, str) else [crop] * 3
    if len(sides) != 3:
        raise UsageError(f"crop must be one edge, or three as (d, h, w), not {crop!r}.")
    return tuple(require_whole("crop", side, 1) for side in sides)


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1
