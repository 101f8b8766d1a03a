"""Inria's records as a map-style dataset. It needs no framework, and PyTorch's DataLoader takes it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from dataprep.core.errors import UsageError, require_whole
from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Record
from dataprep.core.storage.paths import StrPath
from dataprep.formats.spelling import plain_record
from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split
from dataprep.kinds import segmentation_records as segmentation
from dataprep.kinds.registry import kind_of
from dataprep.readers.draws import uniforms
from dataprep.readers.mapped import MappedShards


class InriaDataset:
    """`dataset[i]` has `image` C, H, W and `mask` 1, H, W as stored, with `tile` and `offset`. It does not augment.

    If the masks have nodata, `mask` is 0 there, and `known` 1, H, W is true everywhere else.
    `channels=1` converts colour to grayscale as Pillow does. With `crop`, `dataset[i]` is the record's central
    square and `dataset[epoch, i]` a random one. npy is then read through a memory map, without its checksum.
    """

    def __init__(
        self,
        path: StrPath | Split,
        split: str = "train",
        *,
        channels: int | None = None,
        crop: int | None = None,
        seed: int = 0,
    ) -> None:
        self._split = path if isinstance(path, Split) else open_split(path, split)
        manifest = self._split.manifest
        if manifest is None or kind_of(manifest).name != "segmentation":
            raise UsageError(f"{self._split.shards[0].paths[0]} was not written by dataprep convert inria.")
        self._crop, self._seed, self._gray = crop, seed, False
        self._maps = MappedShards(self._split) if crop and self._split.container.conventions.arrays else None
        self._kept: dict[int, Record] = {}
        if crop is not None:
            require_whole("crop", crop, 1)
        options, entry = segmentation.options_of(manifest), self._split.entry
        fixed = (options["patch"],) * 2 if options["patch"] else options["resize"] or options["crop"]
        tiles = segmentation.tiles_in(entry.details).values()
        sizes = {tuple(fixed[::-1])} if fixed else {(tile["height"], tile["width"]) for tile in tiles}
        if crop and crop > min(map(min, sizes)):
            raise UsageError(f"crop={crop} is larger than the stored records, some of which are {min(sizes, key=min)}.")
        self.size: tuple[int, ...] | None = (crop, crop) if crop else sizes.pop() if len(sizes) == 1 else None
        self.has_masks = "mask" in entry.statistics
        self.has_nodata = segmentation.has_nodata(entry.details)
        self.channels = len(entry.statistics["image"].mean)
        if channels not in (None, self.channels):
            if (channels, self.channels) != (1, 3):
                raise UsageError(f"The tiles have {self.channels} bands, which cannot be read as channels={channels}.")
            self.channels, self._gray = 1, True

    def __len__(self) -> int:
        return len(self._split)

    def __getitem__(self, key: int | tuple[int, ...]) -> Record:
        # A reader's tuple ends in the key of the copy, whose draws are its own.
        epoch, index, draws = (key[0], key[1], key[-1]) if isinstance(key, tuple) else (None, key, key)
        record = self._kept.get(index) or self._record(index)
        size = np.array(record["image"].shape[:2])
        spare = size - (self._crop or size)
        top, left = corner = (
            spare // 2
            if epoch is None
            else (uniforms(self._seed, epoch, np.array([draws]), 2)[0] * (spare + 1)).astype(np.int64)
        )
        window = np.s_[top : top + (self._crop or size[0]), left : left + (self._crop or size[1])]
        image = _to_gray(record["image"][window]) if self._gray else record["image"][window]
        sample = {
            "image": image.transpose(2, 0, 1).copy(),
            "tile": record["tile"].decode(),
            "offset": record["offset"] + corner,
        }
        if self.has_masks:
            sample["mask"] = record["mask"][window][None].copy()
        if self.has_nodata:
            sample["known"] = sample["mask"] != segmentation.NODATA
            sample["mask"] *= sample["known"]
        return sample

    def __getitems__(self, keys: Sequence[int | tuple[int, ...]]) -> list[Record]:
        """A batch, as DataLoader asks for one. From object storage its records are fetched side by side."""
        indexes = (key[1] if isinstance(key, tuple) else key for key in keys)
        with self._split.announcing() as announce:
            announce(index for index in indexes if index not in self._kept and not self._maps)
            return [self[key] for key in keys]

    def close(self) -> None:
        """Release the files that crops were mapped from. They are opened again if needed."""
        if self._maps:
            self._maps.close()

    def keep_in_memory(self, indexes: list[int]) -> None:
        """Read these now, so that forked workers share them."""
        self._maps = None
        self._kept = {index: self._record(index) for index in indexes}

    def _record(self, index: int) -> Record:
        if self._maps:
            shard, row = self._split.find(index)
            fields = ("image", "mask")[: 1 + self.has_masks]
            return self._split.read(index, ("tile", "offset")) | {
                name: self._maps.array(shard, name)[row] for name in fields
            }
        record = plain_record(self._split[index])
        image, mask = segmentation.arrays_of(record)
        return {"image": image, "mask": mask, "tile": record["tile"], "offset": record["offset"]}


def _to_gray(image: Array) -> Array:
    if image.dtype == np.uint8:
        return np.asarray(Image.fromarray(image).convert("L"))[..., None]
    return np.asarray((image * [0.299, 0.587, 0.114]).sum(2, keepdims=True), image.dtype)
