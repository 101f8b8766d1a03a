"""What one mask holds, and the labels that its values or colours are stored as."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from dataprep.converters.sources.segmentation.loading import mask_blocks
from dataprep.converters.sources.segmentation.masks import RawMask, value_text
from dataprep.converters.sources.segmentation.tiles import Tile
from dataprep.core.errors import BadItemError
from dataprep.core.imaging import jpeg
from dataprep.core.limits import MAX_MASK_COLOURS
from dataprep.core.model.arrays import Array
from dataprep.core.model.measuring import count_values, runs_of
from dataprep.core.text import abridged, counted, storable
from dataprep.kinds.segmentation_records import mask_dtype


class Mark(NamedTuple):
    """What a pixel has: a value as text, a colour as `#rrggbb`, or both, as in a palette or a gray picture."""

    value: str | None
    colour: str | None

    def key(self, by_colour: bool) -> str:
        return (self.colour or self.value if by_colour else self.value or self.colour) or ""


class Contents(NamedTuple):
    """One mask's pixels by mark, and the value that it `declared` nodata."""

    name: str
    counts: dict[Mark, int]
    declared: str | None
    has_palette: bool
    is_lossy: bool


def survey(tile: Tile) -> Contents:
    assert tile.mask is not None
    counts = Counter[Mark]()
    for mask in mask_blocks(tile, is_binary=False):
        counts.update(_counts(mask))
        if len(counts) > MAX_MASK_COLOURS:
            raise _too_many()
    declared = None if mask.nodata is None else value_text(mask.nodata)
    is_lossy = jpeg.is_jpeg(tile.mask.head(16))
    return Contents(storable(tile.mask.name), dict(counts), declared, mask.palette is not None, is_lossy)


@dataclass(frozen=True)
class ClassMap:
    """`labels` has the stored value for each raw value and colour. `remedy` ends the message for any other."""

    labels: Mapping[str, int]
    by_colour: bool
    ignore: int
    remedy: str = field(repr=False)

    is_binary: ClassVar[bool] = False

    @property
    def padding(self) -> int:
        return self.ignore

    def apply(self, mask: RawMask) -> Array:
        pieces = []
        for values, which, lengths in runs_of(_codes(mask)):
            keys = [_mark(value, mask).key(self.by_colour) for value in values[: MAX_MASK_COLOURS + 1].tolist()]
            if len(keys) < len(values) or not all(key in self.labels for key in keys):
                raise BadItemError("bad-mask", self.problem(_counts(mask)) or "")
            pieces.append(
                np.repeat(np.array([self.labels[key] for key in keys], mask_dtype(self.ignore))[which], lengths)
            )
        return np.concatenate(pieces).reshape(mask.values.shape[:2])

    def problem(self, counts: Mapping[Mark, int]) -> str | None:
        unknown = Counter[str]()
        for mark, count in counts.items():
            if (key := mark.key(self.by_colour)) not in self.labels:
                unknown[key] += count
        return f"no class has {described(unknown.most_common())}; {self.remedy}" if unknown else None


def described(counts: Iterable[tuple[str, int]], limit: int = 5) -> str:
    def words(key: str) -> str:
        return f"colour {key} or {','.join(map(str, bytes.fromhex(key[1:])))}" if key[0] == "#" else f"value {key}"

    return abridged((f"the {words(key)} ({counted(count, 'pixels')})" for key, count in counts), limit)


def _counts(mask: RawMask) -> Counter[Mark]:
    if (counts := count_values(_codes(mask), MAX_MASK_COLOURS)) is None:
        raise _too_many()
    return Counter({_mark(value, mask): count for value, count in counts.items()})


def _codes(mask: RawMask) -> Array:
    """One number for each pixel."""
    values = mask.values
    if values.ndim == 2:
        return values
    if values.shape[2] != 3 or values.dtype != np.uint8:
        form = (
            "transparent pixels or a fourth band"
            if values.shape[2] == 4
            else f"{values.shape[2]} bands of {values.dtype}"
        )
        raise BadItemError("bad-mask", f"it has {form}; save it with one band of classes, or as 8-bit RGB")
    codes = values[..., 0].astype(np.uint32)
    for band in (1, 2):
        codes <<= 8
        codes |= values[..., band]
    return codes


def _mark(code: float, mask: RawMask) -> Mark:
    if mask.values.ndim == 3:
        return Mark(None, f"#{int(code):06x}")
    if mask.palette is not None:
        colour = bytes(mask.palette[int(code)].tolist()) if 0 <= code < len(mask.palette) else None
    else:
        colour = bytes([int(code) * (255 if mask.bilevel else 1)] * 3) if mask.values.dtype == np.uint8 else None
    return Mark("nan" if math.isnan(code) else value_text(code), f"#{colour.hex()}" if colour else None)


def _too_many() -> BadItemError:
    problem = f"it has over {MAX_MASK_COLOURS:,} different values or colours, which is the limit"
    return BadItemError("bad-mask", f"{problem}; check that it is a mask, and was saved without loss")
