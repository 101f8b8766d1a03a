"""The three flags, checked and in one spelling."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from dataprep.core.errors import UsageError

SpacingOption = str | float | Sequence[float] | None
NormalizeOption = str | Sequence[str] | None
Scheme = Literal["ct", "zscore", "none"]

DIRECTIONS = ("RL", "AP", "SI")  # Along each axis of space, the way in which coordinates rise and the other.


class Steps(NamedTuple):
    """`normalize` has one scheme for all channels, or one for each."""

    orient: str | None
    spacing: tuple[float, ...] | Literal["median"] | None
    normalize: tuple[Scheme, ...] | None

    @classmethod
    def parse(cls, orient: str | None, spacing: SpacingOption, normalize: NormalizeOption) -> "Steps":
        return cls(
            None if orient is None else _orientation(orient),
            None if spacing is None else _spacing(spacing),
            None if normalize is None else _schemes(normalize),
        )

    @property
    def changes_values(self) -> bool:
        return bool(self.spacing or self.normalize)

    @property
    def need_train(self) -> list[str]:
        """The flags that take figures from the training split."""
        flags = {"--spacing median": self.spacing == "median", "--normalize": self.normalize}
        return [flag for flag, is_given in flags.items() if is_given]

    def dtypes(self, given: dict[str, str]) -> dict[str, str]:
        """The types to store, by field. New values are floats, whatever the sources are."""
        if not self.changes_values:
            return given
        if "float" not in (dtype := given.get("data", given.get("*", "float32"))):
            raise UsageError(
                f"--spacing and --normalize give fractions, which {dtype} cannot hold.",
                remedy=f"Use float32 or float16 for the data. To cast the labels alone, give --dtype label={dtype}.",
            )
        return given | {"data": dtype}


def _orientation(code: str) -> str:
    letters = str(code).upper()
    if len(letters) != 3 or not all(set(pair) & set(letters) for pair in DIRECTIONS):
        raise UsageError(f"orient must have one of R or L, of A or P and of S or I, as in RAS or LPS, not {code!r}.")
    return letters


def _spacing(option: str | float | Sequence[float]) -> tuple[float, ...] | Literal["median"]:
    if isinstance(option, str) and option.strip().lower() == "median":
        return "median"
    try:
        parts = option.split(",") if isinstance(option, str) else option if hasattr(option, "__len__") else [option]
        sizes = tuple(map(float, cast(Sequence[float], parts)))
    except (TypeError, ValueError):
        sizes = ()
    if len(sizes) not in (1, 3) or not all(0 < size < math.inf for size in sizes):
        raise UsageError(f"spacing must be median, or one or three numbers above 0 such as 1,1,2.5, not {option!r}.")
    return sizes if len(sizes) == 3 else sizes * 3


def _schemes(option: str | Sequence[str]) -> tuple[Scheme, ...]:
    parts = option if isinstance(option, list | tuple) else str(option).split(",")
    schemes = tuple(str(part).strip().lower() for part in parts)
    if not set(schemes) <= {"ct", "zscore", "none"} or set(schemes) <= {"none"}:
        raise UsageError(f"normalize must be ct or zscore, or one per channel as in ct,zscore,none, not {option!r}.")
    return cast(tuple[Scheme, ...], schemes)
