"""nnU-Net's normalisations: their figures, and applying them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.preprocessing.options import Scheme
from dataprep.converters.sources.volumes.preprocessing.survey import MASKED_BELOW, Survey
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.statistics import Moments
from dataprep.core.raw.accounting import assume
from dataprep.core.text import abridged, counted
from dataprep.kinds.volumes import Normalization

UNCHANGED = Normalization(scheme="none", mean=0.0, std=1.0)
_NAMED_SCHEMES: dict[str, Scheme] = {"ct": "ct", "nonorm": "none"}
_PERCENTILES = (0.5, 99.5)


def schemes_for(given: Sequence[Scheme], scans: Sequence[Oriented]) -> list[Scheme]:
    """One per channel."""
    by_count = {scan.shape[3]: scan.array.title for scan in scans}
    if len(by_count) > 1:
        problems = (f"{title} has {counted(count, 'channels')}" for count, title in by_count.items())
        raise DataError(
            "--normalize needs the same channels in every volume:", problems, "Convert each kind on its own."
        )
    [(count, title)], names = by_count.items(), scans[0].array.channel_names
    if len(given) not in (1, count):
        problem = f"--normalize names {len(given)} schemes, and {title} has {counted(count, 'channels')}."
        raise UsageError(problem, remedy="Give one for all channels, or one for each.")
    others = [name for name in names if name.casefold() != "ct"]
    if list(given) == ["ct"] and 0 < len(others) < count:
        schemes: list[Scheme] = [_NAMED_SCHEMES.get(name.casefold(), "zscore") for name in names]
        statement = f"only the channel named CT is a CT, and the others ({abridged(others)}) are not"
        assume("normalize", statement, f"--normalize {','.join(schemes)}")
        return schemes
    return list(given) * (count // len(given))


def quantile_count(cases: int) -> int:
    return min(max(10_000_000 // cases, 1_000), 20_000)


class Figures(NamedTuple):
    """What the training split decides. `ct` is by channel."""

    schemes: Sequence[Scheme]
    ct: dict[int, Normalization]
    is_masked: bool

    @classmethod
    def of(cls, schemes: Sequence[Scheme], train: Sequence[Survey]) -> "Figures":
        shares = [each.non_zero.box_share for each in train if each.non_zero]
        ct = {channel: _ct(channel, train) for channel, scheme in enumerate(schemes) if scheme == "ct"}
        return cls(schemes, ct, bool(shares and np.median(shares) < MASKED_BELOW))

    @classmethod
    def as_before(cls, schemes: Sequence[Scheme], stored: Sequence[Normalization]) -> "Figures":
        ct = {channel: how for channel, how in enumerate(stored) if how["scheme"] == "ct"}
        return cls(schemes, ct, any(how.get("masked") for how in stored))

    def for_case(self, survey: Survey) -> list[Normalization]:
        return [
            self._zscore(channel, survey) if scheme == "zscore" else self.ct.get(channel, UNCHANGED)
            for channel, scheme in enumerate(self.schemes)
        ]

    def _zscore(self, channel: int, survey: Survey) -> Normalization:
        assert survey.non_zero
        moments = survey.non_zero.measured.channels[channel]
        body = survey.body if self.is_masked else None
        moments += Moments(body.holes.voxels if body else survey.non_zero.box_size - moments.count)
        return Normalization(scheme="zscore", mean=moments.mean, std=_std(moments), masked=self.is_masked)


def _ct(channel: int, train: Sequence[Survey]) -> Normalization:
    cases = [each.labelled for each in train if each.labelled and len(each.labelled.kept)]
    if not cases:
        raise DataError(
            "--normalize ct takes its statistics from the voxels whose label is above 0, and train has none.",
            remedy="Convert the scans with their labels, or use --normalize zscore.",
        )
    each_case = (case.measured.channels[channel] for case in cases)
    moments = sum((Moments(1, own.mean, own.spread / own.count) for own in each_case), Moments())
    clip = np.percentile(np.concatenate([case.kept[:, channel] for case in cases]), _PERCENTILES).tolist()
    return Normalization(scheme="ct", mean=moments.mean, std=_std(moments), clip=clip)


def _std(moments: Moments) -> float:
    """Values that are all the same are only shifted."""
    return math.sqrt(moments.spread / (moments.count or 1)) or 1.0


def normalized(values: Array, how: Normalization, unit: float = 1) -> Array:
    """As a new contiguous array of float64, counted in `unit`s."""
    result = values.astype(np.float64, "C")
    if "clip" in how:
        np.clip(result, how["clip"][0], how["clip"][1], out=result)
    if how["mean"]:
        result -= how["mean"]
    result *= 1 / (how["std"] * unit)
    return result


def bounds(survey: Survey, channels: Sequence[Normalization]) -> Array:
    """The lowest and the highest normalised value, as 2 x slices x C. Interpolation may not overshoot them."""
    result = np.empty((2, *survey.ranges.low.shape))
    for channel, how in enumerate(channels):
        body = survey.body if how.get("masked") else None
        ranges = body.ranges if body else survey.ranges
        low, high = (normalized(end[:, channel], how) for end in (ranges.low, ranges.high))
        if body:
            np.minimum(low, 0, out=low, where=body.has_outside)
            np.maximum(high, 0, out=high, where=body.has_outside)
        result[:, :, channel] = low, high
    return result
