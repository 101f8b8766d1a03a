"""Records of any format as images and labels from 0, and a run of them with their windows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.imaging import crops
from dataprep.core.imaging.pixels import Pixels
from dataprep.core.limits import MAX_PIXELS
from dataprep.core.model.arrays import Array
from dataprep.indexers.split import Split
from dataprep.kinds.classification import stored_keys
from dataprep.kinds.key_maps import KeyMap, suggestion
from dataprep.kinds.keys import UNLABELLED
from dataprep.readers.classification.recipes import Recipe, central_windows, random_windows
from dataprep.readers.classification.stored import StoredImages
from dataprep.readers.draws import Indexes
from dataprep.readers.jpegs import plain_jpeg
from dataprep.readers.outputs.packed import few_sizes
from dataprep.readers.plan import Step
from dataprep.readers.recycling import Recycler


class Sample(NamedTuple):
    """`image` is a plain JPEG, or pixels."""

    image: bytes | Pixels
    height: int
    width: int
    label: int


class Images(NamedTuple):
    """Plain JPEGs in one buffer, with the start and size of each in `spans`. Or else `pixels`."""

    data: Array
    spans: Indexes
    pixels: list[Pixels] | None
    sizes: Indexes
    labels: Indexes

    @classmethod
    def of(cls, samples: list[Sample]) -> "Images":
        images = [sample.image for sample in samples]
        jpegs = [image for image in images if isinstance(image, bytes)]
        lengths = np.array([len(each) for each in jpegs], np.int64)
        return cls(
            np.frombuffer(b"".join(jpegs), np.uint8),
            np.stack([lengths.cumsum() - lengths, lengths], 1),
            None if jpegs else [image for image in images if not isinstance(image, bytes)],
            np.array([(sample.height, sample.width) for sample in samples], np.int64),
            np.array([sample.label for sample in samples], np.int64),
        )

    def image(self, number: int) -> bytes | Pixels:
        if self.pixels:
            return self.pixels[number]
        start, size = self.spans[number].tolist()
        return self.data[start : start + size].tobytes()

    def sample(self, number: int) -> Sample:
        height, width = self.sizes[number].tolist()
        return Sample(self.image(number), height, width, self.labels.item(number))


class Loaded(NamedTuple):
    """`windows` has top, left, height and width for each sample."""

    images: Images
    windows: Indexes
    flips: NDArray[np.bool_]


class SampleLoader:
    def __init__(self, split: Split, recipe: Recipe, training: bool, seed: int, keep: bool) -> None:
        self._split, self.recipe, self._training, self.seed = split, recipe, training, seed
        self._image_key, self._label_key = keys = stored_keys(conventions := split.container.conventions)
        self.first_label, self.decoded = conventions.first_label, conventions.arrays
        self.kept: dict[int, Sample] | None = {} if keep else None
        self._lowest_stored = self.first_label
        if isinstance(view := split._view, KeyMap):
            keys = (view.sources.get(keys[0], keys)[0], view.sources.get(keys[1], keys[1:])[0])
            self._lowest_stored -= view.shifts.get(self._label_key, 0)
        self._stored_keys = keys
        self._stored, self._recycler = StoredImages(split, *keys), Recycler()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stored": None, "_recycler": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _stored=StoredImages(state["_split"], *state["_stored_keys"]), _recycler=Recycler())

    def load(self, step: Step, part: slice = slice(None)) -> Loaded:
        images = self.images(index := step.index[part])
        if not self._training:
            return Loaded(images, central_windows(self.recipe, images.sizes), np.zeros(len(index), bool))
        return Loaded(images, *random_windows(self.recipe, images.sizes, self.seed, step.epoch, step.keys[part]))

    def images(self, indexes: Indexes) -> Images:
        if self.kept is None:
            return self._read_all(indexes)
        if missing := [index for index in indexes.tolist() if index not in self.kept]:
            self.kept.update(
                zip(missing, map(self._read_all(np.array(missing)).sample, range(len(missing))), strict=True)
            )
        return Images.of([self.kept[index] for index in indexes.tolist()])

    def bad_record(self, index: int, problem: object, remedy: str = "") -> DataError:
        return DataError(
            f"{self._split.locate(index)}: {problem}.",
            remedy=remedy or "Convert the raw data with dataprep, which checks each image.",
        )

    def _read_all(self, indexes: Indexes) -> Images:
        if self.decoded or not crops.IS_COMPILED:
            return Images.of([self._read(index) for index in indexes.tolist()])
        data, found = self._stored.read(indexes, lambda size: self._recycler.empty((few_sizes(size),), np.uint8))
        spans, stored = found[:, :2].copy(), found[:, 2]
        sizes, is_unlabelled = crops.plain_sizes(data, spans), stored == UNLABELLED
        images = Images(data, spans, None, sizes, np.where(is_unlabelled, stored, stored - self._lowest_stored))
        pixels = sizes[:, 0] * sizes[:, 1]
        is_plain = (pixels > 0) & (pixels <= MAX_PIXELS) & ((stored >= self._lowest_stored) | is_unlabelled)
        if is_plain.all():
            return images
        pairs = enumerate(zip(is_plain.tolist(), indexes.tolist(), strict=True))
        samples = [images.sample(number) if plain else self._read(index) for number, (plain, index) in pairs]
        for index in indexes[~is_plain].tolist():
            self._stored.renew(index)
        return Images.of(samples)

    def _read(self, index: int) -> Sample:
        record = self._split.read(index, (self._image_key, self._label_key))
        image, label = record.get(self._image_key), record.get(self._label_key)
        if not isinstance(image, bytes | np.ndarray) or not isinstance(label, int):
            raise self.bad_record(
                index,
                f"it does not have one {self._image_key} and one {self._label_key}",
                suggestion(list(self._split[index])),
            )
        if label != UNLABELLED and label < self.first_label:
            raise self.bad_record(
                index,
                f"its label is {label}, and this format's labels start at {self.first_label}",
                f"If they start at {label}, give label_base={label}.",
            )
        label -= 0 if label == UNLABELLED else self.first_label
        if isinstance(image, np.ndarray):
            return Sample(image, image.shape[0], image.shape[1], label)
        try:
            image, header = plain_jpeg(image)
        except BadItemError as error:
            raise self.bad_record(index, error) from None
        return Sample(image, header.height, header.width, label)
