"""What the values of a dataset's masks mean: given, or decided once from all of them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from dataprep.converters.sources.segmentation.loading import mask_blocks
from dataprep.converters.sources.segmentation.masks import RawMask, value_text
from dataprep.converters.sources.segmentation.tiles import Tile
from dataprep.core.errors import BadItemError, DataError, UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.raw.accounting import assume
from dataprep.core.text import abridged, counted, storable
from dataprep.kinds.segmentation_records import NODATA

_FLAG = "--mask-values"
_MORE_CLASSES = "for more classes use dataprep convert segmentation"
_ROLES = ("background", "building", "nodata")
_USUAL_BUILDINGS = ("255", "1")


@dataclass(frozen=True)
class MaskValues:
    """Values are kept as text, in which NaN equals itself."""

    background: tuple[str, ...] = ("0",)
    building: tuple[str, ...] = ("255",)
    nodata: tuple[str, ...] = ()
    is_given: bool = False

    ignore: ClassVar[int] = NODATA
    padding: ClassVar[int] = 0
    is_binary: ClassVar[bool] = True

    def __str__(self) -> str:
        return ",".join(f"{role}={'+'.join(values)}" for role in _ROLES if (values := getattr(self, role)))

    def apply(self, mask: RawMask) -> Array:
        """H, W of 0, 1 and NODATA."""
        _require_binary(mask, self.is_given)
        values = mask.values
        if mask.bilevel and "1" not in self.background + self.building and mask.nodata != 1:
            values = values * np.uint8(255)
        stored = _holds(values, self.building).view(np.uint8)
        named = np.count_nonzero(stored) + np.count_nonzero(_holds(values, self.background))
        if self.nodata:
            stored[unknown := _holds(values, self.nodata)] = NODATA
            named += np.count_nonzero(unknown)
        if named != values.size:
            found = abridged(map(value_text, np.unique(values).tolist()), 8)
            problem = f"it has the values {found}, and masks are read as {self}"
            raise BadItemError("bad-mask", f"{problem}; see {_FLAG}, or {_MORE_CLASSES}")
        return stored


class Evidence(NamedTuple):
    """One mask's `values`, the one that it `declared` nodata, and the colour of a palette's index 0."""

    name: str
    values: frozenset[str]
    declared: str | None
    first_colour: tuple[int, ...] | None
    zero_is_white: bool


def parse_mask_values(text: str) -> MaskValues:
    usage = "mask_values must be like building=255, building=1,nodata=255 or background=255,building=0+1"
    roles: dict[str, tuple[str, ...]] = {}
    try:
        for role, _, values in (part.partition("=") for part in str(text).replace("e+", "e").split(",")):
            if (role := role.strip().lower()) not in _ROLES or role in roles:
                raise ValueError
            roles[role] = tuple(value_text(float(value)) for value in values.split("+"))
    except ValueError:
        raise UsageError(f"{usage}, not {text!r}.") from None
    every = [value for values in roles.values() for value in values]
    if "building" not in roles or len(set(every)) < len(every):
        raise UsageError(f"{usage}: with a building, and each value once. It is {text!r}.")
    background = roles.get("background", () if "0" in every else ("0",))
    return MaskValues(background, roles["building"], roles.get("nodata", ()), True)


def survey(tile: Tile) -> Evidence | None:
    """None for a mask that fits no usual convention. Converting it will say what is wrong."""
    assert tile.mask is not None
    values = set[str]()
    for mask in mask_blocks(tile, is_binary=True):
        _require_binary(mask, is_given=False)
        declared = None if mask.nodata is None else value_text(mask.nodata)
        wanted = {"0", *_USUAL_BUILDINGS, declared or "0", "nan" if mask.values.dtype.kind == "f" else "0"}
        counts = {value: np.count_nonzero(_holds(mask.values, [value])) for value in wanted}
        if sum(counts.values()) != mask.values.size:
            return None
        if mask.bilevel and declared != "1":  # A set bit suits either convention.
            del counts["1"]
        values |= {value for value, count in counts.items() if count}
    first_colour = None if mask.palette is None else tuple(mask.palette[0].tolist())
    return Evidence(storable(tile.mask.name), frozenset(values), declared, first_colour, mask.zero_is_white)


def decide(masks: Sequence[Evidence], known_nodata: Collection[str] = ()) -> MaskValues:
    """0 with 255, or 0 with 1, needs no guess. Raises DataError where the masks contradict each other.

    `known_nodata` is what it was in the masks that these are appended to.
    """
    seen = {value for mask in masks for value in mask.values} - {"0"}
    nodata = tuple(sorted(seen & {"nan", *known_nodata, *(mask.declared for mask in masks)}))
    buildings = [value for value in _USUAL_BUILDINGS if value in seen and value not in nodata]
    _refuse_conflicts(masks, buildings, tuple(value for value in nodata if value not in known_nodata))
    building = next(value for value in buildings or _USUAL_BUILDINGS if value not in nodata)
    if nodata:
        declaring = sum(mask.declared in nodata for mask in masks)
        reason = f", as declared by {counted(declaring, 'masks')}" if declaring else ""
        statement = f"0 is background and {building} a building; {' or '.join(nodata)} is nodata{reason}"
        assume("masks", f"{statement}, and is stored as {NODATA}", _FLAG)
    if names := [mask.name for mask in masks if mask.declared == "0" and "0" in mask.values]:
        assume("masks", "0 is background, although these declare it nodata", _FLAG, names)
    if names := [mask.name for mask in masks if mask.zero_is_white]:
        assume("masks", "0 is background, although these show it as white", _FLAG, names)
    return MaskValues(("0",), (building,), nodata)


def _refuse_conflicts(masks: Sequence[Evidence], buildings: list[str], nodata: tuple[str, ...]) -> None:
    def holding(value: str) -> str:
        return abridged((mask.name for mask in masks if value in mask.values), 3)

    if len(buildings) > 1:
        raise DataError(
            f"It is unclear which value is a building: 1 is in {holding('1')}, and 255 in {holding('255')}.",
            remedy=f"Give {_FLAG} building=1,nodata=255, or building=1+255 if both are.",
        )
    for value, other in (_USUAL_BUILDINGS, _USUAL_BUILDINGS[::-1]):
        undeclared = (mask for mask in masks if mask.declared != value and other not in mask.values)
        alone = [mask.name for mask in undeclared if value in mask.values]
        if value in nodata and (alone or not buildings):
            declaring = abridged((mask.name for mask in masks if mask.declared == value), 3)
            doubt = f"it is the only mark in {abridged(alone, 3)}" if alone else "no other value could be a building"
            raise DataError(
                f"It is unclear what {value} means in the masks. It is declared nodata in {declaring}, but {doubt}.",
                remedy=f"Give {_FLAG} with building={value}, or with building={other},nodata={value}.",
            )
    colours = {mask.first_colour: mask.name for mask in masks if mask.first_colour}
    if len(colours) > 1:
        raise DataError(
            f"The masks' palettes differ, so index 0 may not be the same class in {abridged(colours.values(), 3)}.",
            remedy=f"Save them as grayscale, or give {_FLAG} building=1 to use the palette indexes.",
        )


def _holds(values: Array, wanted: Sequence[str]) -> Array:
    found = np.zeros(values.shape, bool)
    for text in wanted:
        number = float(text)
        with np.errstate(over="ignore"):
            # Against a float, whole numbers would be widened first.
            found |= np.isnan(values) if math.isnan(number) else values == (int(text) if text.isdigit() else number)
    return found


def _require_binary(mask: RawMask, is_given: bool) -> None:
    """An editor may number a palette in any order, and then black, the background, need not be 0."""
    if mask.values.ndim == 3:
        raise BadItemError("bad-mask", f"its channels differ, so it is no binary mask; {_MORE_CLASSES}")
    if is_given or mask.palette is None or not mask.palette[0].any():
        return
    top = int(mask.values.max(initial=0, where=mask.values != mask.nodata))
    if 0 < top < len(mask.palette) and not mask.palette[top].any():
        problem = f"its palette shows {top} as black, so it is unclear which is building"
        raise BadItemError("bad-mask", f"{problem}; save it as grayscale, or give --mask-values")
