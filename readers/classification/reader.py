"""ImageNetReader."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.extras import is_installed
from dataprep.core.model.ledger import read_ledger
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.split import Split
from dataprep.kinds.key_maps import GivenKeys
from dataprep.readers.classification.cpu_backend import CpuBackend
from dataprep.readers.classification.dali_backend import DaliBackend
from dataprep.readers.classification.recipes import make_recipe
from dataprep.readers.classification.samples import SampleLoader
from dataprep.readers.draws import Indexes
from dataprep.readers.foreign import usual_map, view_as_images
from dataprep.readers.frameworks.dali import import_dali
from dataprep.readers.keywords import RecordKeywords
from dataprep.readers.labels import Labels
from dataprep.readers.outputs.base import Output
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batches, Reader, Shapes


class ImageNetReader(Reader):
    """Batches of `image` and `label` (int64, from 0) from shards of any format, ours or another writer's.

    backend: `"dali"`, the default if it is installed and there is no `transform`, or `"cpu"`.
    decode: with DALI on a GPU, `"mixed"` decodes and resizes there, and `"cpu"` only normalises there.
    hw_decoder_load: the share of mixed decoding that goes to the GPU's JPEG unit, if it has one.
    recipe: `"nvidia"`, `"oneflow"` or `"torchvision"`. The keywords after it override its values.
    layout: `"NHWC"` or `"NCHW"`.
    size, resize: the side of an output image, and the shorter side that evaluation resizes to first.
    area, aspect, tries, flip: the training crop's ranges, its attempts to fit, and whether it is mirrored.
    mean, std: RGB on the scale of 0 to 255. They are not applied for `dtype="uint8"`.
    key_map: for other writers' records, `"tfds"` or the stored keys, as in `{"image": "png", "label": "target"}`.
    label_base: the stored label of the first class. By default it is 1 in TFRecord, and 0 in the other formats.

    The other keywords are those of every reader.
    """

    dataset_name, _kind = "imagenet", "classification"
    _keras_keys = ("image", "label")
    _reads_whole_records = True

    @lists_keywords(Reader)
    def __init__(
        self,
        path: StrPath | None,
        split: str = "train",
        *,
        backend: str | None = None,
        decode: str = "mixed",
        hw_decoder_load: float = 0.65,
        recipe: str = "nvidia",
        layout: str | None = None,
        size: int | None = None,
        resize: int | None = None,
        area: tuple[float, float] | None = None,
        aspect: tuple[float, float] | None = None,
        tries: int | None = None,
        flip: bool | None = None,
        mean: tuple[float, float, float] | None = None,
        std: tuple[float, float, float] | None = None,
        key_map: GivenKeys = None,
        label_base: int | None = None,
        **common: Unpack[RecordKeywords],
    ) -> None:
        crop = {"size": size, "resize": resize, "area": area, "aspect": aspect, "tries": tries, "flip": flip}
        self._recipe = make_recipe(recipe, crop | {"mean": mean, "std": std, "layout": layout})
        self._key_map = key_map, label_base
        super().__init__(path, split, **common)
        require_choice("dtype", self.dtype, ("float32", "float16", "uint8"))
        if self.dtype != "uint8":
            self._recipe.refuse_fractions()
        require_choice("decode", decode, ("mixed", "cpu"))
        self.backend = backend or ("dali" if is_installed("nvidia.dali") and not self._transform else "cpu")
        require_choice("backend", self.backend, ("dali", "cpu"))
        if self.backend == "dali":
            if self._transform:
                raise UsageError('transform needs backend="cpu": in DALI, pixels do not pass through Python.')
            import_dali()
        if not 0 <= hw_decoder_load <= 1:
            raise UsageError(f"hw_decoder_load must lie in 0 to 1, not {hw_decoder_load!r}.")
        self._decoding = decode == "mixed", hw_decoder_load
        self._loader = (
            SampleLoader(self._split, self._recipe, self.training, self._plan.seed, self._keeps_in_memory)
            if self._split
            else None
        )

    def _map_keys(self, split: Split) -> None:
        key_map, label_base = self._key_map
        view_as_images(split, usual_map(split, key_map), label_base)

    def _first_label(self) -> int:
        return self._split.container.conventions.first_label if self._split else 0

    def _labels(self, records: Indexes) -> Labels:
        """Our ledger has each record's class in its id, which spares reading the images."""
        split = self._split
        if not (self._path and split and split.manifest and split.manifest.dataset == "imagenet") or split._view:
            return super()._labels(records)
        numbers = {entry.source_id: number for number, entry in enumerate(split.manifest.classes)}
        for number, (_, members) in enumerate(split.manifest.options.get("chosen_classes", ())):
            numbers |= {source_id: number for source_id, _ in members}
        written = (entry.id for entry in read_ledger(self._path, split.name) if entry.status != "skipped")
        classes = np.array([numbers.get(name.partition("/")[0], -1) for name in written], np.int64)
        if split.manifest.is_adopted or len(classes) != len(split) or classes.min() < 0:
            return super()._labels(records)
        return Labels(len(records), np.arange(len(records)), classes[records])

    def _tolerance(self, key: str) -> tuple[float, float]:
        # A card's decoder and resampler round otherwise, and may upsample colours otherwise.
        return (6 / min(self._recipe.std), np.inf) if self.backend == "dali" else super()._tolerance(key)

    def _read_only(self, indexes: Indexes) -> None:
        assert self._loader
        self._loader.images(indexes)

    def _is_kept(self, index: int) -> bool:
        return bool(self._loader and index in (self._loader.kept or ()))

    def _shapes(self) -> Shapes:
        size = self._recipe.size
        shape = (3, size, size) if self._recipe.layout == "NCHW" else (size, size, 3)
        return {"image": (shape, self.dtype), "label": ((), "int64")}

    def _load(self, steps: Iterator[Step], output: Output) -> Batches:
        assert self._loader
        if self.backend == "dali":
            dali = DaliBackend(self._loader, self.dtype, self.workers, self._plan.batch_size, *self._decoding)
            return dali.batches(steps, output.gpu)
        cpu = CpuBackend(self._loader, self.dtype, self.workers, self._transform)
        return cpu.batches(steps, self._plan.batch_size, output.is_staged)
