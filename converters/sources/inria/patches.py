"""Patches. A shuffled shard draws on every tile, so each tile is decoded once, into the scratch folder.

It is stored as one strip per column of patches, which makes every patch a single read.
"""

from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.inria.tiles import Reading, Tile, contained, load, measure_tile
from dataprep.converters.sources.inria.windows import Window
from dataprep.core.errors import BadItemError
from dataprep.core.hashing import hexdigest
from dataprep.core.model.arrays import Array
from dataprep.core.model.grids import window_starts
from dataprep.core.model.ledger import Note
from dataprep.core.model.statistics import Measurements
from dataprep.core.storage.files import scratch_file
from dataprep.core.storage.paths import AnyPath, read_range
from dataprep.core.text import storable
from dataprep.kinds.segmentation_judge import observe_tile
from dataprep.kinds.segmentation_records import RecordForm


class _Account(msgspec.Struct):
    """What staging learnt of a tile."""

    source_hash: str | None = None
    fault: Note | None = None
    notes: list[Note] = []
    measurements: Measurements = {}


@dataclass(frozen=True)
class PatchBuilder:
    form: RecordForm
    patch: int
    stride: int
    reading: Reading
    scratch: AnyPath = field(repr=False)

    def corners(self, tile: Tile) -> list[tuple[int, int]]:
        rows, columns = (window_starts(side, self.patch, self.stride) for side in tile.header[:2])
        return [(y, x) for y in rows for x in columns]

    def source_hash(self, item: Window) -> str:
        account = self._account(item.tile)
        if account.source_hash is None:
            raise BadItemError("unreadable-file", "the tile cannot be read")
        return account.source_hash

    def build(self, item: Window) -> Built:
        account = self._account(item.tile)
        if account.fault:
            raise BadItemError(account.fault.reason, account.fault.detail)
        arrays = {"image": self._patch(item, "image", self.form.channels, self.form.dtype)}
        if item.tile.mask:
            arrays["mask"] = self._patch(item, "mask", 1, "uint8")
        built = Built(self.form.record(item.tile.name, item.y, item.x, arrays), account.source_hash or "")
        if not item.first:
            return built
        observed = observe_tile(item.tile.name, account.measurements)
        return built._replace(repairs=account.notes, measurements=account.measurements, observed=observed)

    def stage(self, tile: Tile, hash_only: bool) -> None:
        account = _Account()
        try:
            if hash_only:
                account.source_hash = tile.read()[2]
            else:
                account = contained(tile.image, partial(self._cut_into_strips, tile))
        except BadItemError as error:
            if not hash_only:
                self.stage(tile, hash_only=True)
                account = self._account(tile)
            account.fault = Note(error.reason, error.detail)
        self._path(tile, "account").write_bytes(msgspec.msgpack.encode(account))

    def _cut_into_strips(self, tile: Tile) -> _Account:
        arrays, source_hash, notes = load(tile, self.reading)
        padding = [(0, max(0, self.patch - side)) for side in tile.header[:2]]
        if padded := padding != [(0, 0)] * 2:
            notes.append(Note("padded", "the tile is smaller than a patch, and was padded with zeros"))
        for name, array in arrays.items():
            full = np.pad(array, [*padding, (0, 0)]) if padded else array
            with scratch_file(self._path(tile, name)) as file:
                for x in window_starts(tile.header.width, self.patch, self.stride):
                    file.write(np.ascontiguousarray(full[:, x : x + self.patch]).data)
        measurements, more = measure_tile(tile, arrays)
        return _Account(source_hash, None, notes + more, measurements)

    def _patch(self, item: Window, name: str, channels: int, dtype: str) -> Array:
        height, width = item.tile.header[:2]
        row_bytes = self.patch * channels * np.dtype(dtype).itemsize
        first_row = window_starts(width, self.patch, self.stride).index(item.x) * max(height, self.patch) + item.y
        data = read_range(self._path(item.tile, name), first_row * row_bytes, self.patch * row_bytes)
        return np.frombuffer(data, dtype).reshape(self.patch, self.patch, channels)

    def _account(self, tile: Tile) -> _Account:
        return msgspec.msgpack.decode(self._path(tile, "account").read_bytes(), type=_Account)

    def _path(self, tile: Tile, kind: str) -> AnyPath:
        return self.scratch / f"{hexdigest(storable(tile.image.name).encode())}.{kind}"


@dataclass(frozen=True)
class TileStage:
    builder: PatchBuilder
    tile: Tile

    @property
    def size(self) -> int:
        return self.tile.image.size

    def __str__(self) -> str:
        return storable(self.tile.image.name)

    def __call__(self, hash_only: bool) -> None:
        self.builder.stage(self.tile, hash_only)
