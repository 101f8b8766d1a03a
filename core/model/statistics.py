"""Channel statistics that are gathered in pieces and merged in a fixed order."""

import math
from itertools import zip_longest

import msgspec

MOST_CLASSES = 1024


class Moments(msgspec.Struct, frozen=True, array_like=True):
    """One channel's finite values. `spread` is their summed squared distance from the mean."""

    count: int = 0
    mean: float = 0.0
    spread: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    non_finite: int = 0
    nodata: int = 0

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        step, share = other.mean - self.mean, other.count / (count or 1)
        return Moments(
            count,
            self.mean + step * share,
            self.spread + other.spread + step * (step * self.count * share),
            min(self.low, other.low),
            max(self.high, other.high),
            self.non_finite + other.non_finite,
            self.nodata + other.nodata,
        )


class Statistics(msgspec.Struct, frozen=True, omit_defaults=True):
    """One field of a split. Each list has an entry per channel, None where no value is finite.

    `std` is the population's. `classes` counts a mask's pixels or voxels by value. Values that are `non_finite`
    or `nodata` are counted there, and nowhere else. `count` has the number of the others, unless the split's sizes
    give it.
    """

    mean: list[float | None]
    std: list[float | None]
    min: list[float | None]
    max: list[float | None]
    non_finite: int = 0
    classes: dict[int, int] | None = None
    nodata: int = 0
    count: list[int] | None = None


class Measured(msgspec.Struct, frozen=True):
    """Part of a field. `classes` is None for what is no mask, or has too many values to be one."""

    channels: list[Moments]
    classes: dict[int, int] | None = None

    @classmethod
    def of(cls, stored: Statistics) -> "Measured":
        """It must have its `count`."""
        rows = zip(stored.count or (), stored.mean, stored.std, stored.min, stored.max, strict=True)
        channels = [
            Moments(count, _number(mean), _number(std) * _number(std) * count, _number(low), _number(high))
            if count
            else Moments()
            for count, mean, std, low, high in rows
        ]
        channels[0] = msgspec.structs.replace(channels[0], non_finite=stored.non_finite, nodata=stored.nodata)
        return cls(channels, stored.classes)

    def __add__(self, other: "Measured") -> "Measured":
        channels = [a + b for a, b in zip_longest(self.channels, other.channels, fillvalue=Moments())]
        if self.classes is None or other.classes is None:
            return Measured(channels)
        values = sorted(self.classes.keys() | other.classes.keys())
        classes = {value: self.classes.get(value, 0) + other.classes.get(value, 0) for value in values}
        return Measured(channels, classes if len(classes) <= MOST_CLASSES else None)

    @property
    def non_finite(self) -> int:
        return sum(channel.non_finite for channel in self.channels)

    @property
    def nodata(self) -> int:
        return sum(channel.nodata for channel in self.channels)

    def statistics(self) -> Statistics:
        rows = [
            [value if each.count and math.isfinite(value) else None for value in values]
            for each in self.channels
            for values in [(each.mean, math.sqrt(each.spread / (each.count or 1)), each.low, each.high)]
        ]
        mean, std, low, high = ([row[column] for row in rows] for column in range(4))
        return Statistics(
            mean, std, low, high, self.non_finite, self.classes, self.nodata, [each.count for each in self.channels]
        )


def _number(value: float | None) -> float:
    return math.nan if value is None else value


Measurements = dict[str, Measured]


def merge_into(total: Measurements, part: Measurements | None) -> None:
    for name, measured in (part or {}).items():
        total[name] = total[name] + measured if name in total else measured
