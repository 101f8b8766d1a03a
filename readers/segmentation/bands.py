"""Which bands are read, what is usual for each, and what stands in where one has no value."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from PIL import Image

from dataprep.core.errors import UsageError, require_whole
from dataprep.core.model.arrays import Array
from dataprep.core.model.splits import match_split
from dataprep.indexers.split import Split

_LUMA = np.array([0.299, 0.587, 0.114])


class Bands:
    """`mean` and `std` are the training split's, so that every split is normalised alike, unless they are given."""

    def __init__(
        self,
        split: Split,
        chosen: Sequence[int] | None,
        channels: int | None,
        mean: Sequence[float] | None,
        std: Sequence[float] | None,
    ) -> None:
        assert split.manifest
        own = split.entry.statistics["image"]
        train = split.manifest.splits[match_split("train", split.manifest.splits) or split.name]
        usual = train.statistics.get("image", own)
        self._statistics = usual if len(usual.mean) == len(own.mean) else own
        self._chosen = None if chosen is None else _checked(chosen, len(own.mean))
        self.count = len(self._chosen or own.mean)
        self._is_gray = channels not in (None, self.count)
        if self._is_gray and (channels, self.count) != (1, 3):
            raise UsageError(
                f"The tiles have {self.count} bands, which cannot be read as channels={channels}.",
                remedy="Choose some with bands=.",
            )
        self.count = channels or self.count
        self.stored_mean = self.picked(self._statistics.mean, 0)
        self.stored_std = self.picked(self._statistics.std, 0)
        self.mean = self.stored_mean if mean is None else _numbers("mean", mean)
        self.std = [each or 1 for each in self.stored_std] if std is None else _numbers("std", std)
        if len(self.mean) != len(self.std) or min(self.std) <= 0:
            raise UsageError(f"Give a mean and a std above 0 for each band, not {self.mean} and {self.std}.")

    def picked(self, per_band: Sequence[float | None], otherwise: float) -> list[float]:
        """A statistic of the stored bands, for those that are read. Gray's deviation is taken to be their mix."""
        values = np.array([otherwise if each is None else each for each in per_band])[self._chosen or slice(None)]
        return [float((values * _LUMA).sum())] if self._is_gray else values.tolist()

    def read(self, image: Array, fill: bool, nodata: float | None) -> Array:
        """H, W, C. With `fill`, nodata, NaN and infinity become their band's mean."""
        image = image if self._chosen is None else image[..., self._chosen]
        if fill and (nodata is not None or image.dtype.kind == "f"):
            missing = ~np.isfinite(image) if nodata is None else ~np.isfinite(image) | (image == nodata)
            if missing.any():
                image = np.where(missing, _in_type(self._means_before_gray, image.dtype), image)
        return _to_gray(image) if self._is_gray else image

    def padding(self, planes: Array) -> Array:
        """For C, H, W: each band's mean, which normalising turns into 0."""
        means = self.mean if len(self.mean) == len(planes) else [0.0]  # A transform may have changed the bands.
        return _in_type(means, planes.dtype)[:, None, None]

    @cached_property
    def _means_before_gray(self) -> list[float]:
        if not self._is_gray and len(self.mean) == self.count:
            return self.mean
        means = [each or 0 for each in self._statistics.mean]
        return [means[band] for band in self._chosen or range(len(means))]


def _checked(chosen: Sequence[int], count: int) -> list[int]:
    if np.ndim(chosen) != 1 or not len(chosen):
        raise UsageError(f"bands must be a list of positions from 0 to {count - 1}, not {chosen!r}.")
    return [require_whole("each of bands", band, 0, count - 1) for band in chosen]


def _numbers(name: str, given: Sequence[float]) -> list[float]:
    values = np.atleast_1d(given)
    if values.ndim != 1 or not len(values) or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise UsageError(f"{name} must have a number for each band, not {given!r}.")
    return [float(each) for each in values]


def _in_type(values: Sequence[float], dtype: np.dtype[np.generic]) -> Array:
    if dtype.kind not in "iu":
        return np.array(values, dtype)
    limits = np.iinfo(dtype.name)
    return np.asarray(np.round(values).clip(limits.min, limits.max), dtype)


def _to_gray(image: Array) -> Array:
    if image.dtype == np.uint8:
        return np.asarray(Image.fromarray(image).convert("L"))[..., None]
    return np.asarray((image * _LUMA).sum(2, keepdims=True), image.dtype)
