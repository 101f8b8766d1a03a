"""Pictures and masks as a map-style dataset. It needs no framework, and PyTorch's DataLoader takes it."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.model.arrays import Array
from dataprep.core.model.schema import Record
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split
from dataprep.kinds.segmentation_records import has_nodata, ignore_value
from dataprep.readers.segmentation.bands import Bands
from dataprep.readers.segmentation.stored import StoredPictures, nodata_values
from dataprep.readers.segmentation.windows import Size, Windows, crop_size, scaled_image, scaled_mask


class SampleKeywords(TypedDict, total=False):
    """Those that datasets and readers share, and whose defaults are the same for Inria."""

    crop: int | Sequence[int] | None
    scale: tuple[float, float] | None
    max_class_share: float | None
    bands: Sequence[int] | None
    channels: int | None
    mean: Sequence[float] | None
    std: Sequence[float] | None


class SegmentationDataset:
    """`dataset[i]` has `image` C, H, W and `mask` H, W in their stored types, with `tile` and `offset`.

    With `crop`, `dataset[i]` is the record's centre and `dataset[epoch, i]` a random part, which `scale` and
    `max_class_share` affect. npy is then read through a memory map, without its checksum. Nothing is mirrored or
    normalised. The keywords are `SegmentationReader`'s, and:

    fill: nodata, NaN and infinity become their band's mean.
    binary: `mask` is 1, H, W, with 0 for the ignore value. Where that can occur, `known` 1, H, W is false there.
    """

    def __init__(
        self,
        path: StrPath | Split,
        split: str = "train",
        *,
        bands: Sequence[int] | None = None,
        channels: int | None = None,
        crop: int | Sequence[int] | None = None,
        scale: tuple[float, float] | None = None,
        max_class_share: float | None = None,
        pad: bool = True,
        fill: bool = True,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        binary: bool = False,
        seed: int = 0,
    ) -> None:
        self._split = path if isinstance(path, Split) else open_split(path, split)
        self._is_mapped = crop is not None and self._split.container.conventions.arrays
        self._stored = StoredPictures(self._split, self._is_mapped)
        self._pad, self._fill, self._binary = pad or scale is not None, fill, binary
        self._nodata = nodata_values(self._split) if fill else {}
        if binary and (top := max(self._split.classes, default=0)) > 1:
            raise UsageError(
                f"The classes of {self._split.name} go up to {top}, so its masks are not just 0 and 1.",
                remedy='Use SegmentationReader, without loss="bce".',
            )
        sizes, self._crop = self._stored.sizes, crop_size(crop)
        if self._crop and not self._pad and (small := [size for size in sizes if np.less(size, self._crop).any()]):
            raise UsageError(
                f"crop={crop} is larger than the stored records, some of which are {min(small, key=min)}.",
                remedy="Give a smaller one, or pad=True.",
            )
        self.size: Size | None = self._crop or (min(sizes) if len(sizes) == 1 else None)
        self.ignore_index = ignore_value(self._split.entry.details)
        self._windows = Windows(self._crop or self.size, scale, max_class_share, self.ignore_index, seed)
        self._bands = Bands(self._split, bands, channels, mean, std)
        self.channels, self.has_masks = self._bands.count, self._stored.has_masks
        self.has_nodata = self.has_masks and (self._pad or has_nodata(self._split.entry.details))

    def __len__(self) -> int:
        return len(self._split)

    def __getitem__(self, key: int | tuple[int, ...]) -> Record:
        return {name: each if isinstance(each, str) else each.copy() for name, each in self._views(key).items()}

    def _views(self, key: int | tuple[int, ...]) -> Record:
        """The sample, whose arrays may be strided views of what is stored."""
        # A reader's tuple ends in the key of the copy, whose draws are its own.
        epoch, index, draws = (key[0], key[1], key[-1]) if isinstance(key, tuple) else (None, key, key)
        _, size, mask, name, offset = picture = self._stored[index]
        tile = self._stored.tiles[name]
        if self._stored.patch and self._pad:
            size = min(size[0], tile["height"]), min(size[1], tile["width"])
        window = self._windows.central(size) if epoch is None else self._windows.random(size, mask, epoch, draws)
        image = window.of(picture.down_to(window.top + window.height))
        image = scaled_image(self._bands.read(image, self._fill, self._nodata.get(name)), window.size)
        sample = {"image": image.transpose(2, 0, 1), "tile": name, "offset": offset + window[:2]}
        if mask is not None:
            sample |= self._masks(scaled_mask(window.of(mask), window.size))
        return self._padded(sample, self.size or window.size)

    def __getitems__(self, keys: Sequence[int | tuple[int, ...]]) -> list[Record]:
        """A batch, as DataLoader asks for one. From object storage its records are fetched side by side."""
        with self._stored.fetching(key[1] if isinstance(key, tuple) else key for key in keys):
            return [self[key] for key in keys]

    def of_one_size(self, samples: list[Record]) -> list[Record]:
        """With `pad`, each is padded to the largest height and width among them."""
        if not self._pad:
            return samples
        height, width = np.max([np.shape(sample["image"])[-2:] for sample in samples], 0).tolist()
        return [self._padded(sample, (height, width)) for sample in samples]

    def close(self) -> None:
        """Release the files that crops were mapped from. They are opened again if needed."""
        self._stored.close()

    def keep_in_memory(self, indexes: list[int]) -> None:
        """Read these now, so that forked workers share them."""
        self._stored.keep_in_memory(indexes)

    def _masks(self, mask: Array) -> Record:
        if not self._binary:
            return {"mask": mask}
        if not self.has_nodata:
            return {"mask": mask[None]}
        known = mask[None] != self.ignore_index
        return {"mask": mask * known, "known": known}

    def _padded(self, sample: Record, size: Size) -> Record:
        """Below and to the right, so that `offset` stays true."""
        if np.shape(sample["image"])[-2:] == size:
            return sample
        planes = {key: np.asarray(sample[key]) for key in ("image", "mask", "known") if key in sample}
        outside = {"image": self._bands.padding(planes["image"]), "mask": 0 if self._binary else self.ignore_index}
        for key, inside in planes.items():
            padded = planes[key] = np.empty((*inside.shape[:-2], *size), inside.dtype)
            height, width = inside.shape[-2:]
            padded[..., :height, :width] = inside
            padded[..., :height, width:] = padded[..., height:, :] = outside.get(key, False)
        return sample | planes


class _Keywords(SampleKeywords, total=False):
    seed: int


class InriaDataset(SegmentationDataset):
    """`dataset[i]` has `image` C, H, W and `mask` 1, H, W as stored, with `tile` and `offset`. It does not augment.

    If the masks have nodata, `mask` is 0 there, and `known` 1, H, W is true everywhere else.
    `channels=1` converts colour to grayscale as Pillow does. With `crop`, `dataset[i]` is the record's central
    square and `dataset[epoch, i]` a random one. npy is then read through a memory map, without its checksum.
    """

    @lists_keywords(SegmentationDataset)
    def __init__(
        self,
        path: StrPath | Split,
        split: str = "train",
        *,
        pad: bool = False,
        fill: bool = False,
        binary: bool = True,
        **common: Unpack[_Keywords],
    ) -> None:
        super().__init__(path, split, pad=pad, fill=fill, binary=binary, **common)
