"""One pass over a volume's values, for the figures that must be known before any of it is written."""

import math
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dataprep.converters.pipeline.jobs import blamed_on
from dataprep.converters.sources.volumes.arrays import reading
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.preprocessing.holes import Runs, holes_in
from dataprep.converters.sources.volumes.preprocessing.reading import turned_reader
from dataprep.core import limits
from dataprep.core.errors import BadItemError
from dataprep.core.execution.crashes import guarded
from dataprep.core.imaging.regridding import Box, Read, Turn, tiles_of
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import Note
from dataprep.core.model.measuring import measure
from dataprep.core.model.statistics import Measured, Moments
from dataprep.core.storage.files import writing_to

MASKED_BELOW = 3 / 4  # Of a volume, that the box around its non-zero voxels takes in the median case.
_TILE_EDGE = 192
_MOST_KEPT_VALUES = 1 << 22
_LARGEST_VALUE = 1e37  # With its overshoot it still fits float32.


class Ranges:
    """The lowest and highest value of each channel, per slice across `axis`, or as one slice if there is none."""

    def __init__(self, shape: Sequence[int], axis: int | None, channels: int) -> None:
        self._axis, self.within_slice = axis, tuple(other for other in range(3) if other != axis)
        self.low = np.full((1 if axis is None else shape[axis], channels), np.inf)
        self.high = -self.low

    def slices_of(self, tile: Box) -> slice:
        return slice(None) if self._axis is None else tile[self._axis]

    def add(self, values: Array, tile: Box, among: Array | None = None) -> None:
        at, others = self.slices_of(tile), self.within_slice
        for channel in range(values.shape[3]):
            own = values[..., channel]
            lows, highs = (
                (own, own) if among is None else (np.where(among, own, np.float32(end)) for end in (np.inf, -np.inf))
            )
            self.low[at, channel] = np.minimum(self.low[at, channel], lows.min(others))
            self.high[at, channel] = np.maximum(self.high[at, channel], highs.max(others))


class NonZero:
    """The voxels that are not 0 in every channel. `planes` has, per axis, the planes that hold one."""

    def __init__(self, shape: list[int], channels: int) -> None:
        self.measured, self.planes = Measured([Moments()] * channels), [np.zeros(side, bool) for side in shape]

    def add(self, values: Array, tile: Box) -> None:
        among = non_zero(values)
        self.measured += measure(_chosen(values, among))
        for number, planes in enumerate(self.planes):
            planes[tile[number]] |= among.any(tuple({0, 1, 2} - {number}))

    @property
    def box(self) -> Box:
        """Around them, as nnU-Net crops. That is all of a blank volume."""
        return [slice(int(planes.argmax()), len(planes) - int(planes[::-1].argmax())) for planes in self.planes]

    @property
    def box_size(self) -> int:
        return math.prod(part.stop - part.start for part in self.box)

    @property
    def box_share(self) -> float:
        return self.box_size / math.prod(map(len, self.planes))


class Body:
    """The non-zero voxels with the `holes` that they enclose. `has_outside` is by slice, as `ranges` is."""

    def __init__(self, holes: Runs, axis: int | None, channels: int) -> None:
        self.holes, self.ranges = holes, Ranges(holes.shape, axis, channels)
        self.has_outside = np.zeros(len(self.ranges.low), bool)

    def add(self, values: Array, tile: Box) -> None:
        inside = self.holes.painted(non_zero(values), tile)
        self.ranges.add(values, tile, inside)
        self.has_outside[self.ranges.slices_of(tile)] |= ~inside.all(self.ranges.within_slice)


class Labelled:
    """The values under labels above 0. Of very many, every `step`th is kept for the percentiles."""

    def __init__(self, channels: int) -> None:
        self.measured, self.kept = Measured([Moments()] * channels), np.empty((0, channels))
        self._step = 1

    def add(self, values: Array, among: Array) -> None:
        if among.any():
            chosen = _chosen(values, among)
            self.kept = np.concatenate([self.kept, chosen[-self.measured.channels[0].count % self._step :: self._step]])
            self.measured += measure(chosen)
            while self.kept.size > _MOST_KEPT_VALUES:
                self.kept, self._step = self.kept[::3].copy(), self._step * 3

    def reduce_to(self, count: int) -> None:
        """Evenly spaced quantiles. Every case gives as many, and so weighs the same, as in nnU-Net's sample."""
        if len(self.kept):
            self.kept = np.sort(self.kept, 0)[(2 * np.arange(count) + 1) * len(self.kept) // (2 * count)]


@dataclass
class Survey:
    ranges: Ranges
    non_zero: NonZero | None
    labelled: Labelled | None
    body: Body | None = None


@dataclass(frozen=True)
class SurveyTask:
    """`quantiles` of the labelled values are wanted, if any. `coarse` is the axis across thick slices.

    Unless it `needs_body`, that is looked for only where this volume's own borders suggest that it will be needed.
    """

    fields: dict[str, Oriented]
    turn: Turn
    coarse: int | None
    wants_non_zero: bool
    quantiles: int
    needs_body: bool = False

    def __str__(self) -> str:
        return self.fields["data"].array.title

    def __call__(self) -> Survey | Note:
        try:
            with blamed_on(str(self)), writing_to(Path(tempfile.gettempdir())), ExitStack() as stack:
                # The listing comes before OUT is locked or even made, so packed files are unpacked elsewhere.
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dataprep-")))
                return guarded(partial(self._survey, scratch))
        except BadItemError as error:
            return Note(error.reason, error.detail)

    def _survey(self, scratch: Path) -> Survey:
        data, label = self.fields["data"], self.fields.get("label") if self.quantiles else None
        shape, channels = self.turn.of(data.shape), data.shape[3]
        if data.array.dtype.kind == "c":
            raise BadItemError(
                "not-numbers", f"{self} holds complex values; save their magnitude, or both parts as channels"
            )
        survey = Survey(
            Ranges(shape, self.coarse, channels),
            NonZero(shape, channels) if self.wants_non_zero else None,
            Labelled(channels) if label else None,
        )
        edge = int(_TILE_EDGE / max(each.shape[3] for each in self.fields.values()) ** (1 / 3))
        tiles = list(tiles_of([slice(0, side) for side in shape], [edge] * 3))
        with ExitStack() as stack:
            read_data = self._open(data, scratch, stack)
            read_label = label and self._open(label, scratch, stack)
            for tile in tiles:
                survey.ranges.add(values := read_data(tile), tile)
                self._require_finite(survey.ranges)
                if survey.non_zero:
                    survey.non_zero.add(values, tile)
                if survey.labelled and label and read_label:
                    survey.labelled.add(values, non_zero(read_label(tile) > (label.rounding or 0)))
            if survey.non_zero and (self.needs_body or survey.non_zero.box_share < MASKED_BELOW):
                within = tiles_of(survey.non_zero.box, [edge] * 3)
                holes = holes_in(lambda tile: non_zero(read_data(tile)), shape, within)
                survey.body = self._measure_body(holes, read_data, tiles)
        if survey.labelled:
            survey.labelled.reduce_to(self.quantiles)
        return survey

    def _measure_body(self, holes: Runs | None, read: Read, tiles: list[tuple[slice, ...]]) -> Body | None:
        if holes is None and self.needs_body:
            problem = f"the non-zero voxels of {self} lie in over {limits.MAX_MASK_RUNS:,} runs, too many for a mask"
            raise BadItemError("too-large", f"{problem}; crop it, or leave out --normalize zscore")
        if holes is None:
            return None
        body = Body(holes, self.coarse, self.fields["data"].shape[3])
        for tile in tiles:
            body.add(read(tile), tile)
        return body

    def _open(self, field: Oriented, scratch: Path, stack: ExitStack) -> Read:
        for part in field.array.parts:
            if part.is_packed:
                part.unpack(scratch)
        with reading(field.array.title, field.array.path):
            read = stack.enter_context(turned_reader(field, self.turn, scratch))

        def read_all_channels(tile: Box) -> Array:
            with reading(field.array.title, field.array.path):
                return read([*tile, slice(0, field.shape[3])])

        return read_all_channels

    def _require_finite(self, ranges: Ranges) -> None:
        if not ((ranges.low > -_LARGEST_VALUE) & (ranges.high < _LARGEST_VALUE)).all():
            problem = f"{self} has NaN, infinity or values near the end of float32, which would spread to other voxels"
            raise BadItemError("non-finite", f"{problem}; replace them, or leave out --spacing and --normalize")


def non_zero(values: Array) -> Array:
    """Which voxels are not 0 in every channel."""
    found: Array = values[..., 0] != 0
    for channel in range(1, values.shape[3]):
        found |= values[..., channel] != 0
    return found


def _chosen(values: Array, among: Array) -> Array:
    """As N x C, in the order in which they lie in memory, which is several times as fast."""
    order = np.argsort([-abs(stride) for stride in values.strides[:3]], kind="stable")
    return np.stack([each.transpose(order)[among.transpose(order)] for each in np.moveaxis(values, 3, 0)], 1)
