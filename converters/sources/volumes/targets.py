"""A target per volume: finding the array that holds it, and bringing all of a dataset's to one form."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dataprep.converters.sources.volumes.arrays import StoredArray, Stray
from dataprep.converters.sources.volumes.target_tables import TableTarget
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.model.arrays import Array
from dataprep.core.model.measuring import measure
from dataprep.core.model.schema import Field
from dataprep.core.model.statistics import Statistics
from dataprep.core.text import abridged, storable

PLAIN_KEYS = ("label", "labels", "target", "targets")
_LIKELY_KEYS = ("y", "unitpar")  # The second is CosmoFlow's, beside physPar.


class Targets(NamedTuple):
    """`rows` has a target for each sample of a case, or for its one volume. They were read from `array`."""

    array: StoredArray
    rows: Array

    @property
    def origin(self) -> dict[str, object]:
        table = {"table": self.array.place} if isinstance(self.array, TableTarget) else {}
        return {"file": storable(self.array.name), "key": self.array.key, **table}


@dataclass(frozen=True)
class TargetChoice:
    """Which of a file's arrays is the target. With no `key`, the name must say so, and only if it `guesses`.

    An array of `volume_axes` or more is never guessed. `plain` takes a split's name out of a key.
    """

    key: str | None
    guesses: bool
    volume_axes: int
    plain: Callable[[str], str] = str

    def beside_volume(self, arrays: list[StoredArray]) -> StoredArray | None:
        if self.key is not None:
            return next((each for each in self.small(arrays) if self.plain(each.key) == self.key.strip("/")), None)
        named = [each for each in self.small(arrays) if self.guesses and is_target_name(self.plain(each.key))]
        if len(named) > 1:
            listed = abridged(each.key for each in named)
            problem = f"It is unclear which array of {storable(named[0].name)} is the target: {listed}."
            raise DataError(problem, remedy="Choose with --target-key.")
        return named[0] if named else None

    def in_own_file(self, arrays: list[StoredArray], file: str) -> StoredArray:
        found = _arrays(arrays)
        if len(found) == 1 and (self.key is None or not found[0].key):
            return found[0]
        if chosen := replace(self, guesses=True).beside_volume(arrays):
            return chosen
        listed = abridged(each.key for each in found) or "nothing"
        raise BadItemError("missing-key", f"its target {storable(file)} holds {listed}; choose with --target-key")

    def small(self, arrays: list[StoredArray]) -> list[StoredArray]:
        return [each for each in _arrays(arrays) if len(each.shape) < self.volume_axes]


def is_target_name(key: str) -> bool:
    return key.rpartition("/")[2].lower() in (*PLAIN_KEYS, *_LIKELY_KEYS)


def usual_shape(shapes: Mapping[str, tuple[object, ...]], what: str, remedy: str) -> tuple[object, ...]:
    """That of more than half of them, by title. The others are bad items."""
    [(shape, count)] = Counter(shapes.values()).most_common(1)
    if 2 * count <= len(shapes):
        titles: dict[tuple[object, ...], list[str]] = {}
        for title, own in shapes.items():
            titles.setdefault(own, []).append(title)
        groups = [f"{' and '.join(map(str, own))}: {abridged(names, 3)}" for own, names in titles.items()]
        raise DataError(f"The {what} differ in shape:", groups, remedy)
    return shape


def common_type(targets: Iterable[Targets]) -> np.dtype[np.generic]:
    """One that holds every value. Booleans become uint8."""
    types = {np.dtype(np.uint8) if each.rows.dtype.kind == "b" else each.rows.dtype for each in targets}
    return np.result_type(*types).newbyteorder("<")


def check_finite(row: Array, title: str) -> None:
    """One such number would make the loss NaN."""
    if row.dtype.kind == "f" and not np.isfinite(row).all():
        raise BadItemError("non-finite-target", f"its target {title} has NaN or infinity")


def target_field(rows: Array) -> Field:
    return Field("target", rows.dtype.name, rows.shape[1:], "describes the whole volume")


def target_statistics(rows: Array) -> dict[str, Statistics]:
    """Each number of a target counts as a channel. A single whole number is a class."""
    columns = rows.reshape(len(rows), -1)
    return {"target": measure(columns, columns.shape[1] == 1 and rows.dtype.kind != "f").statistics()}


def _arrays(arrays: list[StoredArray]) -> list[StoredArray]:
    return [each for each in arrays if not isinstance(each, Stray)]
