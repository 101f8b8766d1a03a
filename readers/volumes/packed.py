"""Packed volumes: sample k of an epoch is record k, read whole and checked."""

from functools import cached_property, partial
from io import SEEK_SET, BufferedReader
from typing import cast

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.execution.threads import overlapped
from dataprep.core.hashing import crc32c
from dataprep.core.model.arrays import Array
from dataprep.core.storage.pinned import ChangedFileError
from dataprep.formats.checksums import decode_checksums
from dataprep.formats.npy_header import HEADER_BYTES
from dataprep.indexers.split import Split
from dataprep.readers.draws import Indexes, uniforms
from dataprep.readers.mapped import whole_column
from dataprep.readers.plan import record_of
from dataprep.readers.volumes.crops import Crop, Spacing
from dataprep.readers.volumes.options import CropOptions
from dataprep.readers.volumes.symmetries import Size, Symmetries

_REQUESTS_AHEAD = 16


class PackedRecords:
    """With `in_memory`, each array is kept once it was read."""

    def __init__(self, split: Split, in_memory: bool) -> None:
        self._split, self._in_memory = split, in_memory
        self._kept: dict[tuple[int, str], Array] = {}
        self._checksums: dict[tuple[int, int], Array] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return PackedRecords, (self._split, self._in_memory)

    def array(self, position: int, field: str) -> Array:
        if (values := self._kept.get((position, field))) is None:
            values = np.asarray(self._split.read(position, (field,))[field])
            if self._in_memory:
                self._kept[position, field] = values
        return values

    def stacked(self, positions: Indexes, field: str) -> Array:
        """Each file is opened once. What is not plainly sound is left to `array`, which says what is wrong."""
        schema = self._split.entry.schema
        form = schema.fields[column := schema.names.index(field)]
        result = np.empty((len(positions), *cast(Size, form.shape)), form.dtype)
        rows, by_shard = result.reshape(len(result), -1).view(np.uint8), dict[int, dict[int, int]]()
        for slot, position in enumerate(positions.tolist()):
            shard, number = self._split.find(position)
            by_shard.setdefault(shard, {})[slot] = number
        is_direct = not (self._in_memory or self._split.is_remote)
        rest = [
            slot
            for shard, numbers in by_shard.items()
            if not (is_direct and self._read_rows(shard, column, numbers, rows))
            for slot in numbers
        ]
        ahead = _REQUESTS_AHEAD if self._split.is_remote else 0
        arrays = overlapped(partial(self.array, field=field), positions[rest].tolist(), ahead)
        for slot, values in zip(rest, arrays, strict=True):
            result[slot] = values
        return result

    def _read_rows(self, shard: int, column: int, numbers: dict[int, int], rows: Array) -> bool:
        """`numbers` has the record for some of the `rows`. Returns whether all have their checksums."""
        if (shard, column) not in self._checksums:
            self._checksums[shard, column] = np.array(
                decode_checksums(self._split.shards[shard].sidecars[column]), "u4"
            )
        size, found = rows.shape[1], []
        try:
            with self._split.files(shard)[column].opened() as file:
                raw = cast(BufferedReader, file).raw
                for slot, number in numbers.items():
                    raw.seek(HEADER_BYTES + number * size, SEEK_SET)
                    raw.readinto(row := rows[slot].data)
                    found.append(crc32c(row))
        except (OSError, ChangedFileError):
            return False
        return bool(found == self._checksums[shard, column][list(numbers.values())].tolist())

    def close(self) -> None:
        """No file stays open."""


class PackedPlan:
    """A crop that is smaller than the volumes lies anywhere in training, and else in the middle.

    `seed` is None in evaluation.
    """

    def __init__(self, split: Split, options: CropOptions, symmetries: Symmetries, seed: int | None) -> None:
        self.size, self.natural_size, shape = options.size, len(split), packed_shape(split)
        self._split, self._symmetries, self._seed = split, symmetries, seed
        self._room = [max(0, length - side) for length, side in zip(shape, self.size, strict=True)]
        self._extent = tuple(map(min, shape, self.size))
        self.is_whole = self.size == shape
        if self._extent != self.size and not options.pad:
            raise UsageError(
                f"The volumes are {shape}, smaller than crop={options.crop}.",
                remedy="Leave out crop to read them whole, or give the reader pad=True.",
            )

    @cached_property
    def names(self) -> list[str]:
        """They are read only if somebody asks, since there may be millions."""
        return [name.decode() for name in whole_column(self._split, "volume").tolist()]

    def crop(self, epoch: int, index: int) -> Crop:
        """`index` is a sample's key, so that each copy that a weight gives has draws of its own."""
        symmetry, origin = 0.0, tuple(room // 2 for room in self._room)
        if self._seed is not None:
            symmetry, *places = uniforms(self._seed, epoch, np.array([index]), 4)[0].tolist()
            origin = tuple(int(place * (room + 1)) for place, room in zip(places, self._room, strict=True))
        record = record_of(index)
        return Crop(record, origin, record, origin, *self._symmetries.pick(symmetry), self._extent)

    def turns(self, epoch: int, keys: Indexes) -> Array:
        """For each of these samples, the `turn` and the three `flips` that `crop` gives it."""
        draws = np.zeros(len(keys)) if self._seed is None else uniforms(self._seed, epoch, keys, 1)[:, 0]
        return np.array([(turn, *flips) for turn, flips in map(self._symmetries.pick, draws.tolist())], np.int64)

    def spacing(self, volume: int) -> Spacing | None:
        return tuple(self._spacings[volume].tolist()) if self.has_spacing and self._spacings[volume].all() else None

    @property
    def has_spacing(self) -> bool:
        return "spacing" in self._split.entry.schema.names

    @cached_property
    def _spacings(self) -> Array:
        return whole_column(self._split, "spacing")


def packed_shape(split: Split) -> Size:
    return cast(Size, split.entry.schema.fields[0].shape[:3])


def refuse_crop_keywords(options: CropOptions, samples: int | None) -> None:
    given = {"samples": samples, "tile": options.tile, "foreground": options.foreground}
    if unfit := [name for name, value in (given | {"draw": options.draw != "voxel"}).items() if value]:
        raise UsageError(
            f"These volumes are packed, and an epoch gives each of them once, so {unfit[0]} does not apply.",
            remedy=f"Leave out {unfit[0]}. To choose among the volumes, give limit, indices or weights.",
        )
