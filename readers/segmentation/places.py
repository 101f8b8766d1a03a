"""Where each record of a split lies in its picture or tile."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import read_ledger
from dataprep.core.model.manifest import read_manifest
from dataprep.core.storage.paths import StrPath
from dataprep.core.text import abridged
from dataprep.kinds.registry import kind_of
from dataprep.kinds.segmentation import KIND
from dataprep.kinds.segmentation_records import ignore_value, options_of, tiles_in
from dataprep.readers.segmentation.passes import split_id, upright_pairs
from dataprep.readers.segmentation.stored import fixed_size
from dataprep.readers.segmentation.windows import Size

_log = logging.getLogger("dataprep")


class Place(NamedTuple):
    tile: str
    top: int
    left: int


class Places:
    """From the manifest and the ledger alone. `records` is by index, and `by_tile` has each tile's indexes."""

    def __init__(self, path: StrPath, split: str) -> None:
        self.manifest = manifest = read_manifest(path)
        if kind_of(manifest).name != KIND.name:
            raise UsageError(f"{path} holds {manifest.dataset}, and only segmentation's records can be stitched.")
        if options_of(manifest)["crop"]:
            raise UsageError(f"{path} holds only the centre of each tile, so whole tiles cannot be made from it.")
        self.split, entry = split, manifest.splits[manifest.split_name(split)]
        if skipped := entry.tally.skipped.get("tiles") or entry.tally.skipped.get("images"):
            _log.warning("%d of the tiles of %s were skipped when converting, and get no prediction.", skipped, split)
        self.tiles, self.are_resized = tiles_in(entry.details), bool(options_of(manifest)["resize"])
        self.ignore = ignore_value(entry.details)
        self._fixed_size, self.id = fixed_size(manifest), split_id(manifest, split)
        ids = (each.id.rsplit("/", 2) for each in read_ledger(path, split) if each.status != "skipped")
        self.records = [Place(name, int(top), int(left)) for name, top, left in ids]
        self.by_tile = defaultdict[str, list[int]](list)
        for index, place in enumerate(self.records):
            self.by_tile[place.tile].append(index)

    def tile_size(self, name: str) -> Size:
        return self.tiles[name]["height"], self.tiles[name]["width"]

    def record_size(self, index: int) -> Size:
        return self._fixed_size or self.tile_size(self.records[index].tile)

    def each_once(self, predictions: Iterable[Any], wanted: Iterable[int]) -> Iterator[tuple[int, Array, bool]]:
        """Each index, its prediction, and whether that is its tile's last. Raises DataError if a tile stays incomplete.

        The tiles of the `wanted` records must be completed, and so must any other that is begun.
        """
        seen, waiting = set[int](), {name: len(indexes) for name, indexes in self.by_tile.items()}
        due = dict.fromkeys(self.records[index].tile for index in wanted)
        for index, values in upright_pairs(predictions, self.id):
            if not 0 <= index < len(self.records):
                raise DataError(
                    f"There is a prediction for record {index:,}, but {self.split} has {len(self.records):,} records."
                )
            if index not in seen:
                seen.add(index)
                due[name := self.records[index].tile] = None
                waiting[name] -= 1
                yield index, values, not waiting[name]
        if incomplete := [name for name in due if waiting[name]]:
            raise DataError(
                f"{sum(map(waiting.__getitem__, incomplete)):,} of the {len(self.records):,} records of {self.split} "
                f"have no prediction, so these tiles are incomplete: {abridged(incomplete)}.",
                remedy="Give a prediction for every patch of a tile. With several ranks, let one of them predict, "
                "from a reader with replicate=True.",
            )
