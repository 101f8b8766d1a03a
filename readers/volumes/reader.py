"""VolumeReader."""

from collections.abc import Iterator
from typing import Unpack

from dataprep.core.errors import UsageError, require_choice, require_whole
from dataprep.core.extras import is_installed
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.split import Split
from dataprep.kinds.volumes import options_of, volumes_in
from dataprep.readers.filling import filled_batches
from dataprep.readers.frameworks.dali import import_dali
from dataprep.readers.mapped import MappedShards
from dataprep.readers.plan import Step
from dataprep.readers.reader import Batches, Reader, ReaderKeywords, Shapes
from dataprep.readers.volumes.cpu_backend import CpuBackend
from dataprep.readers.volumes.crops import CropPlan
from dataprep.readers.volumes.dali_backend import DaliBackend
from dataprep.readers.volumes.fields import Vectors, volume_fields

_USUAL_CROP = 64


class VolumeReader(Reader):
    """Batches of `data` and `label`, each C, D, H, W, with the crop's `origin` and its `volume`, a place in `volumes`.

    crop: the edge of a crop.
    samples: crops per epoch over all ranks. By default, about as many voxels as the split has.
    tile: instead, cover each volume with crops. The last on each axis is moved back to end at the edge.
    pad: fill a volume that is smaller than the crop with zeros, and do not refuse it.
    vectors: such as `{"data": (1, 2, 3)}`, the channels of a vector's components along D, H and W.
    backend: `"dali"`, the default with a GPU if it is installed, or `"cpu"`. Their batches are identical.
    """

    dataset_name, _kind = "volumes", "volumes"

    @lists_keywords(Reader)
    def __init__(
        self,
        path: StrPath,
        split: str = "train",
        *,
        crop: int = _USUAL_CROP,
        samples: int | None = None,
        tile: bool = False,
        pad: bool = False,
        vectors: Vectors | None = None,
        backend: str | None = None,
        **common: Unpack[ReaderKeywords],
    ) -> None:
        require_whole("crop", crop, 1)
        if samples is not None:
            require_whole("samples", samples, 1)
            if tile:
                raise UsageError("With tile=True the volumes decide the number of crops. Leave out samples.")
        self._edge, self._samples, self._tile, self._pad, self._seed = crop, samples, tile, pad, common.get("seed", 0)
        super().__init__(path, split, **common)
        assert self._split is not None
        assert self._split.schema is not None
        require_choice("dtype", self.dtype, ("float32", "float16"))
        self._fields = volume_fields(self._split.schema, self.dtype, vectors or {})
        self._maps = MappedShards(self._split, self._keeps_in_memory)
        needs_python = bool(self._transform or self._keeps_in_memory)
        prefers_dali = self.device != "cpu" and is_installed("nvidia.dali") and not needs_python
        self.backend = backend or ("dali" if prefers_dali else "cpu")
        require_choice("backend", self.backend, ("dali", "cpu"))
        if self.backend == "dali":
            if needs_python:
                raise UsageError('transform and cache="memory" need backend="cpu": DALI reads the files itself.')
            import_dali()

    @property
    def volumes(self) -> list[str]:
        return self._crops.names

    def close(self) -> None:
        """End passes that are still under way, and release the mapped files."""
        super().close()
        self._maps.close()

    @classmethod
    def _fitting_crop(cls, split: Split) -> int:
        assert split.manifest
        options = options_of(split.manifest)
        sides = [side for volume in volumes_in(split.entry.details).values() for side in volume["shape"]]
        if options["block"] and max(sides) > options["block"]:
            sides.append(options["overlap"] + 1)
        return min(_USUAL_CROP, *sides)

    @classmethod
    def _natural_size(cls, split: Split, crop: int | None) -> int:
        return CropPlan(split.entry, crop or 1, False, False, False, 0).natural_size

    def _epoch_size(self) -> int:
        if not (self._split and self._split.manifest):
            raise UsageError("VolumeReader needs the output of dataprep convert volumes, even for synthetic batches.")
        split = self._split.entry
        volume_fields(split.schema, self.dtype, {})  # No choice of crop would mend mixed channels, so they come first.
        self._crops = CropPlan(split, self._edge, self._pad, self._tile, self.training, self._seed)
        return self._samples or self._crops.natural_size

    def _dataset_id(self) -> str:
        return f"{super()._dataset_id()} crop {self._edge}{' tiled' if self._tile else ''}"

    def _shapes(self) -> Shapes:
        arrays = {field.name: ((field.channels, *[self._edge] * 3), field.dtype) for field in self._fields}
        return arrays | {"volume": ((), "int64"), "origin": ((3,), "int64")}

    def _load(self, steps: Iterator[Step], on_host: bool) -> Batches:
        if self.backend == "dali":
            dali = DaliBackend(self._maps, self._crops, self._fields, self._edge, self.workers)
            return dali.batches(steps, None if on_host else self._output.gpu)
        cpu = CpuBackend(self._maps, self._crops, self._fields, self._edge, self._seed, self._transform)
        return filled_batches(steps, self._shapes(), cpu.fill, self.workers)
