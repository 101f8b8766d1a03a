"""Patches. A shuffled shard draws on every tile, so each tile is decoded once, into the scratch folder.

Each block of rows is stored as one strip per column of patches. A patch takes one read per block that it touches.
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.segmentation.loading import Reading, blocks_of, measure_block, nodata_notes, read_files
from dataprep.converters.sources.segmentation.tiles import Tile, contained
from dataprep.converters.sources.segmentation.windows import Corner, Window
from dataprep.core.errors import BadItemError
from dataprep.core.hashing import hexdigest
from dataprep.core.model.arrays import Array
from dataprep.core.model.grids import window_starts
from dataprep.core.model.ledger import Note
from dataprep.core.model.statistics import Measurements, merge_into
from dataprep.core.storage.files import scratch_file
from dataprep.core.storage.paths import AnyPath, read_range
from dataprep.core.text import storable
from dataprep.kinds.segmentation_judge import observe_tile
from dataprep.kinds.segmentation_records import RecordForm, mask_dtype


class _Account(msgspec.Struct):
    """What staging learnt of a tile. `bounds` has, by field, the rows at which blocks start, and the height."""

    source_hash: str | None = None
    fault: Note | None = None
    notes: list[Note] = []
    measurements: Measurements = {}
    bounds: dict[str, list[int]] = {}


@dataclass(frozen=True)
class PatchBuilder:
    form: RecordForm
    patch: int
    stride: int
    reading: Reading
    scratch: AnyPath = field(repr=False)

    def corners(self, tile: Tile) -> list[Corner]:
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
        arrays = {"image": self._patch(item, account, "image", self.form.channels, self.form.dtype, 0)}
        if item.tile.mask:
            arrays["mask"] = self._patch(
                item, account, "mask", 1, mask_dtype(self.form.ignore), self.reading.masks.padding
            )
        built = Built(self.form.record(item.tile.name, item.y, item.x, arrays), account.source_hash or "")
        if not item.first:
            return built
        observed = observe_tile(item.tile.name, account.measurements)
        return built._replace(repairs=account.notes, measurements=account.measurements, observed=observed)

    def stage(self, tile: Tile, hash_only: bool) -> None:
        account = _Account()
        try:
            if hash_only:
                account.source_hash = read_files(tile).hash
            else:
                account = contained(tile.image, partial(self._cut_into_strips, tile))
        except BadItemError as error:
            if not hash_only:
                self.stage(tile, hash_only=True)
                account = self._account(tile)
            account.fault = Note(error.reason, error.detail)
        self._path(tile, "account").write_bytes(msgspec.msgpack.encode(account))

    def _cut_into_strips(self, tile: Tile) -> _Account:
        files = read_files(tile)
        account = _Account(files.hash)
        for name, blocks in blocks_of(tile, files, self.reading, account.notes).items():
            bounds = account.bounds[name] = [0]
            with scratch_file(self._path(tile, name)) as file:
                for block in blocks:
                    for x in window_starts(tile.header.width, self.patch, self.stride):
                        file.write(np.ascontiguousarray(block[:, x : x + self.patch]).data)
                    bounds.append(bounds[-1] + len(block))
                    merge_into(account.measurements, {name: measure_block(tile, name, block, self.reading)})
        if min(tile.header[:2]) < self.patch:
            of_mask = ", and its mask with the ignore value" if tile.mask and self.reading.masks.padding else ""
            account.notes.append(
                Note("padded", f"the tile is smaller than a patch, and was padded with zeros{of_mask}")
            )
        account.notes += nodata_notes(tile, account.measurements)
        return account

    def _patch(self, item: Window, account: _Account, name: str, channels: int, dtype: str, padding: int) -> Array:
        height, width = (min(side, self.patch) for side in item.tile.header[:2])
        columns, bounds = window_starts(item.tile.header.width, self.patch, self.stride), account.bounds[name]
        row_bytes, path, parts = width * channels * np.dtype(dtype).itemsize, self._path(item.tile, name), []
        y, end = item.y, item.y + height
        while y < end:
            top, bottom = bounds[(below := bisect_right(bounds, y)) - 1], bounds[below]
            first_row = top * len(columns) + columns.index(item.x) * (bottom - top) + y - top
            parts.append(read_range(path, first_row * row_bytes, (min(bottom, end) - y) * row_bytes))
            y = bottom
        patch = np.frombuffer(b"".join(parts), dtype).reshape(height, width, channels)
        if height == width == self.patch:
            return patch
        return np.pad(patch, [(0, self.patch - height), (0, self.patch - width), (0, 0)], constant_values=padding)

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
