"""ImageNetReader."""

from collections.abc import Iterator
from typing import Unpack

import msgspec

from dataprep.core.errors import UsageError, require_choice
from dataprep.core.extras import is_installed
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.readers.classification.cpu_backend import CpuBackend
from dataprep.readers.classification.dali_backend import DaliBackend
from dataprep.readers.classification.recipes import make_recipe
from dataprep.readers.classification.samples import SampleLoader
from dataprep.readers.frameworks.dali import import_dali
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batches, Reader, ReaderKeywords, Shapes


class ImageNetReader(Reader):
    """Batches of `image` and `label` (int64, from 0) from TFRecord, OFRecord or npy shards, ours or upstream's.

    backend: `"dali"`, the default if it is installed and there is no `transform`, or `"cpu"`.
    decode: with DALI on a GPU, `"mixed"` decodes and resizes there, and `"cpu"` only normalises there.
    recipe: `"nvidia"`, `"oneflow"` or `"torchvision"`. The keywords after it override its values.
    layout: `"NHWC"` or `"NCHW"`.
    size, resize: the side of an output image, and the shorter side that evaluation resizes to first.
    area, aspect, tries, flip: the training crop's ranges, its attempts to fit, and whether it is mirrored.
    mean, std: RGB on the scale of 0 to 255. They are not applied for `dtype="uint8"`.

    The other keywords are those of every reader.
    """

    dataset_name, _kind = "imagenet", "classification"
    _reads_whole_records = True

    @lists_keywords(Reader)
    def __init__(
        self,
        path: StrPath | None,
        split: str = "train",
        *,
        backend: str | None = None,
        decode: str = "mixed",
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
        **common: Unpack[ReaderKeywords],
    ) -> None:
        crop = {"size": size, "resize": resize, "area": area, "aspect": aspect, "tries": tries, "flip": flip}
        self._recipe = make_recipe(recipe, crop | {"mean": mean, "std": std, "layout": layout})
        super().__init__(path, split, **common)
        require_choice("dtype", self.dtype, ("float32", "float16", "uint8"))
        require_choice("decode", decode, ("mixed", "cpu"))
        self.backend = backend or ("dali" if is_installed("nvidia.dali") and not self._transform else "cpu")
        require_choice("backend", self.backend, ("dali", "cpu"))
        if self.backend == "dali":
            if self._transform:
                raise UsageError('transform needs backend="cpu": in DALI, pixels do not pass through Python.')
            import_dali()
        self._decode_on_gpu = decode == "mixed"
        self._loader = self._split and SampleLoader(
            self._split, self._recipe, self.training, self._plan.seed, self._keeps_in_memory
        )

    @property
    def classes(self) -> tuple[ClassEntry, ...]:
        first = self._loader.first_label if self._loader else 0
        return tuple(msgspec.structs.replace(entry, label=entry.label - first) for entry in super().classes)

    def _is_kept(self, index: int) -> bool:
        return bool(self._loader and index in (self._loader.kept or ()))

    def _shapes(self) -> Shapes:
        size = self._recipe.size
        shape = (3, size, size) if self._recipe.layout == "NCHW" else (size, size, 3)
        return {"image": (shape, self.dtype), "label": ((), "int64")}

    def _load(self, steps: Iterator[Step], on_host: bool) -> Batches:
        assert self._loader
        gpu = None if on_host else self._output.gpu
        if self.backend == "dali":
            dali = DaliBackend(self._loader, self.dtype, self.workers, self._plan.batch_size, self._decode_on_gpu)
            return dali.batches(steps, gpu)
        return CpuBackend(self._loader, self.dtype, self.workers, self._transform).batches(steps, gpu)
