"""A split's records as arrays, however they are stored."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from dataprep.core.errors import UsageError
from dataprep.core.model.ledger import read_ledger
from dataprep.core.model.manifest import Manifest
from dataprep.indexers.split import Split
from dataprep.kinds.registry import kind_of
from dataprep.kinds.segmentation import KIND
from dataprep.kinds.segmentation_records import options_of, tiles_in
from dataprep.readers.mapped import MappedShards
from dataprep.readers.segmentation.pictures import Picture
from dataprep.readers.segmentation.windows import Size

_NODATA_NOTE = re.compile(r"declares (\S+) nodata")


class StoredPictures:
    """With `mapped`, npy is read lazily."""

    def __init__(self, split: Split, mapped: bool) -> None:
        if split.manifest is None or kind_of(split).name != KIND.name:
            raise UsageError(f"{split.shards[0].paths[0]} was not written by dataprep convert segmentation or inria.")
        self._split = split
        self._maps = MappedShards(split) if mapped else None
        self._kept: dict[int, Picture] = {}
        self.tiles = tiles_in(split.entry.details)
        self.has_masks = "mask" in split.entry.statistics
        self.patch = options_of(split.manifest)["patch"]
        self.sizes = record_sizes(split)

    def __getitem__(self, index: int) -> Picture:
        return self._kept.get(index) or self._read(index)

    @contextmanager
    def fetching(self, indexes: Iterable[int]) -> Iterator[None]:
        """From object storage, these records are fetched side by side."""
        with self._split.announcing() as announce:
            announce(index for index in indexes if index not in self._kept and not self._maps)
            yield

    def keep_in_memory(self, indexes: list[int]) -> None:
        self._maps = None
        self._kept = {index: self._read(index) for index in indexes}

    def close(self) -> None:
        if self._maps:
            self._maps.close()

    def _read(self, index: int) -> Picture:
        if not self._maps:
            return Picture.of(KIND.plain(self._split[index]))
        shard, row = self._split.find(index)
        arrays = {name: self._maps.array(shard, name)[row] for name in ("image", "mask")[: 1 + self.has_masks]}
        return Picture.of(self._split.read(index, ("tile", "offset")) | arrays)


def fixed_size(manifest: Manifest) -> Size | None:
    """The height and width that the conversion gave every record, if it did."""
    options = options_of(manifest)
    size = (options["patch"], options["patch"]) if options["patch"] else options["resize"] or options["crop"]
    return (size[1], size[0]) if size else None


def record_sizes(split: Split) -> set[Size]:
    if fixed := split.manifest and fixed_size(split.manifest):
        return {fixed}
    return {(tile["height"], tile["width"]) for tile in tiles_in(split.entry.details).values()}


def nodata_values(split: Split) -> dict[str, float]:
    """By tile, for those whose image declares one. What `convert inria` wrote has it only in the ledger."""
    values = {name: tile["nodata"] for name, tile in tiles_in(split.entry.details).items() if "nodata" in tile}
    if values or not split.entry.statistics["image"].nodata:
        return values
    folder = split.shards[0].paths[0].parents[split.shards[0].name.count("/")]
    return {
        entry.id.rsplit("/", 2)[0]: float(match[1])
        for entry in read_ledger(folder, split.name)
        for note in entry.repairs
        if note.reason == "nodata" and (match := _NODATA_NOTE.search(note.detail))
    }
