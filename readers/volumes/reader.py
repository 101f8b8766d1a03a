"""VolumeReader."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

from dataprep.core.errors import UsageError, require_choice, require_whole
from dataprep.core.extras import is_installed
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import AnyPath, StrPath, as_path
from dataprep.indexers.foreground import ignore_label
from dataprep.indexers.split import Split
from dataprep.kinds.volumes import is_packed, options_of, source_keys, volumes_in
from dataprep.readers.epochs import Epochs
from dataprep.readers.frameworks.dali import import_dali
from dataprep.readers.keywords import ReaderKeywords
from dataprep.readers.mapped import MappedShards
from dataprep.readers.outputs.base import Output
from dataprep.readers.plan import EpochPlan, Step
from dataprep.readers.probing import require_in_place
from dataprep.readers.ranges import require_room
from dataprep.readers.reader import Batch, Batches, Reader, Shapes
from dataprep.readers.selection import Selection
from dataprep.readers.volumes.cpu_backend import CpuBackend
from dataprep.readers.volumes.crop_keys import CropKeys
from dataprep.readers.volumes.crops import CropPlan, Plan
from dataprep.readers.volumes.dali_backend import DaliBackend
from dataprep.readers.volumes.dali_packed import DaliPacked
from dataprep.readers.volumes.fields import PadValue, Vectors, volume_fields
from dataprep.readers.volumes.notices import warn_of_spacing, warn_of_velocities
from dataprep.readers.volumes.options import CropOptions, Draw, crop_size
from dataprep.readers.volumes.packed import PackedPlan, PackedRecords, packed_shape, refuse_crop_keywords
from dataprep.readers.volumes.predictions.files import FileFormat
from dataprep.readers.volumes.predictions.meaning import Meaning
from dataprep.readers.volumes.predictions.other_readers import Crops
from dataprep.readers.volumes.predictions.ranks import own_volumes
from dataprep.readers.volumes.predictions.windows import checked_windows
from dataprep.readers.volumes.predictions.writing import write_volumes
from dataprep.readers.volumes.small_batches import SmallBatches
from dataprep.readers.volumes.symmetries import Symmetries, Symmetry
from dataprep.readers.volumes.targets import largest_target, targets_of
from dataprep.readers.volumes.transforms import CheckedTransform

_USUAL_CROP = 64


class VolumeReader(Reader):
    """Batches of `data` and `label`, each C, D, H, W, with the crop's `origin` and its `volume`, a place in `volumes`.

    Volumes that have a `target` give that too. Packed volumes each come once in an epoch.

    crop: the edge of a crop, or its three sides as (d, h, w). By default 64, or all of a packed volume.
    samples: crops per epoch over all ranks. By default, about as many voxels as the split has.
    draw: `"voxel"` makes every origin equally likely, and `"case"` every volume.
    foreground: the share of crops that are centred on a voxel of a class other than 0.
    tile: instead, cover each volume with crops. The last on each axis ends at the edge.
    overlap: with `tile`, the least share of a crop that it has in common with the next.
    symmetries: in training, `"all"` that keep the crop's shape, only `"flips"`, or `"none"`. The default is
        `"all"`, or `"none"` with a `transform`.
    pad: fill a volume that is smaller than the crop with zeros, and do not refuse it.
    pad_value: pad `data` with this value, or each key with its own, as in `{"data": -1, "label": 255}`.
    pad_mask: pad, and add the key `padding`, which is 1, D, H, W and true outside the volume.
    vectors: such as `{"data": (1, 2, 3)}`, the channels of a vector's components along D, H and W.
    backend: `"dali"`, the default with a GPU if it is installed, or `"cpu"`. Their batches are identical.
    """

    dataset_name, _kind = "volumes", "volumes"
    _keras_keys, _channels_first = ("data", "label"), ("data", "label", "padding")

    @lists_keywords(Reader)
    def __init__(
        self,
        path: StrPath,
        split: str = "train",
        *,
        crop: int | Sequence[int] | None = None,
        samples: int | None = None,
        draw: Draw = "voxel",
        foreground: float = 0,
        tile: bool = False,
        overlap: float = 0,
        symmetries: Symmetry | None = None,
        pad: bool = False,
        pad_value: PadValue | None = None,
        pad_mask: bool = False,
        vectors: Vectors | None = None,
        backend: str | None = None,
        **common: Unpack[ReaderKeywords],
    ) -> None:
        self._record_keywords = [name for name in ("indices", "weights", "repeat_threshold") if name in common]
        self._has_crop = crop is not None
        pad = pad or pad_mask or pad_value is not None
        self._options = CropOptions(
            crop_size(_USUAL_CROP if crop is None else crop), pad, tile, overlap, foreground, draw
        )
        require_choice("symmetries", symmetries, (None, "all", "flips", "none"))
        if samples is not None:
            require_whole("samples", samples, 1)
            if tile:
                raise UsageError("With tile=True the volumes decide the number of crops. Leave out samples.")
        self._samples, self._seed, self._chosen_symmetries = samples, common.get("seed", 0), symmetries
        super().__init__(path, split, **common)
        assert self._split is not None
        assert self._split.schema is not None
        self._fields = volume_fields(self._split.schema, self.dtype, vectors or {}, pad_value or 0)
        self._checked_transform = CheckedTransform(self._transform) if self._transform else None
        records = PackedRecords if is_packed(self._split.entry) else MappedShards
        self._maps = records(self._split, self._keeps_in_memory)
        self._keys = CropKeys(self._crops, pad_mask, targets_of(self._split, self._crops, self._maps, self.dtype))
        if not self._transform:
            for field in self._fields:
                require_room(field.name, self.statistics.get(field.name), field.dtype, "float64")
        self._suits_dali = not (self._transform or self._keeps_in_memory or self.dtype == "float64")
        self._backend = backend
        require_choice("backend", backend, (None, "dali", "cpu"))
        if backend == "dali":
            if not self._suits_dali:
                raise UsageError('transform, cache="memory" and dtype="float64" need backend="cpu".')
            import_dali()
        has_spacing = not isinstance(self._crops, PackedPlan) or self._crops.has_spacing
        if self._symmetries.turns and symmetries is None and has_spacing:
            warn_of_spacing(self._crops, self._symmetries)
        if self._symmetries.turns and vectors is None:
            warn_of_velocities(source_keys(self._split.entry))

    @property
    def backend(self) -> str:
        return self._backend_for(self._output())

    @backend.setter
    def backend(self, name: str) -> None:
        self._backend = name

    @property
    def volumes(self) -> list[str]:
        return self._crops.names

    def write_predictions(
        self,
        pairs: Iterable[tuple[Any, Any]],
        folder: StrPath,
        *,
        format: FileFormat | None = None,
        scores: bool | None = None,
        threshold: float | None = None,
    ) -> list[AnyPath]:
        """Blend a prediction per window, and write each volume's on its source's own grid. Returns the files.

        pairs: `(index, array)` for each window of a reader with `tile=True`, in any order. An array is whole-number
            class ids as D, H, W, or scores as C, D, H, W.
        format: `"nifti"`, `"npy"` or `"zarr"`. By default NIfTI for NIfTI, zarr for zarr, and otherwise npy.
        scores: whether to write the blended scores themselves, and not the class with the highest. By default they
            are written if they have the channels of a label that is no map of classes.
        threshold: from which a single channel of scores means class 1. Scores from 0 to 1 need none, and get 0.5.

        With several ranks, each gives the pairs for its `by_volume()`, or one gives those of all.
        Raises DataError if a window is missing, or comes more often than the reader gives it.
        """
        assert self._split
        crops = self._tiles("write_predictions")
        if self._symmetries.turns or (self._transform and self.training):
            raise UsageError(
                "This reader augments its windows, so their predictions do not lie as the volumes do.",
                remedy="Predict with a reader that has training=False.",
            )
        if self._transform:
            firsts = (crops.windows_of(volume)[0] for volume in range(len(crops.names)))
            require_in_place(self._transform, map(self._cpu_backend().sample_at, firsts), "data")
        classes = None
        with suppress(UsageError):
            classes = self.num_classes
        meaning = Meaning(self._split, scores, threshold, classes)
        windows = checked_windows(self._kind_of_crops().checked(pairs), crops, self._placed(self._plan))
        return write_volumes(windows, self._split, crops, meaning, as_path(folder), format)

    def by_volume(self) -> Iterator[Batch]:
        """With `tile=True`, batches of all windows of this rank's share of the volumes, for `write_predictions`.

        Ranks differ in their number of batches, which may be none, and the last is short. The reader does not move.
        """
        crops = self._tiles("by_volume")
        own = [index for volume in own_volumes(crops, self._placed(self._plan)) for index in crops.windows_of(volume)]
        if not own:
            return iter(())
        alone = copy.copy(self)
        alone._selection, alone._repeat = Selection(crops.natural_size, own, None), False
        plan = EpochPlan(len(own), self._plan.batch_size, epoch=self.epoch, shuffle=False, last_batch="short")
        Epochs.__init__(alone, plan, replicate=True)
        return iter(alone)

    def _tiles(self, method: str) -> CropPlan:
        if not isinstance(self._crops, CropPlan):
            raise UsageError(
                f"{method} is for windows, and packed volumes are read whole.",
                remedy="Save each prediction under its name, which is reader.volumes[index].",
            )
        if not self._options.tile:
            raise UsageError(f"{method} needs windows that cover the volumes.", remedy="Give tile=True.")
        return self._crops

    def _kind_of_crops(self) -> Crops:
        assert self._split
        changes = [
            word for word, is_so in (("augmented", self._symmetries.turns), ("transformed", self._transform)) if is_so
        ]
        words = ", ".join([self._options.describe(), *changes])
        return Crops(self._split.fingerprint, self._samples or self._crops.natural_size, words)

    @property
    def _symmetries(self) -> Symmetries:
        chosen = self._chosen_symmetries or ("none" if self._transform else "all")
        return Symmetries.named(chosen if self.training else "none", self._options.size)

    def close(self) -> None:
        """End passes that are still under way, and release the mapped files."""
        super().close()
        self._maps.close()

    @classmethod
    def _fitting_crop(cls, split: Split) -> int | None:
        assert split.manifest
        if is_packed(split.entry):
            return None
        options = options_of(split.manifest)
        sides = [side for volume in volumes_in(split.entry.details).values() for side in volume["shape"]]
        if options["block"] and max(sides) > options["block"]:
            sides.append(options["overlap"] + 1)
        return min(_USUAL_CROP, *sides)

    @classmethod
    def _natural_size(cls, split: Split, crop: int | None) -> int:
        if is_packed(split.entry):
            return len(split)
        return CropPlan(split, CropOptions(crop_size(crop or 1)), Symmetries(()), None).natural_size

    def _epoch_size(self) -> int:
        if not (self._split and self._split.manifest):
            raise UsageError("VolumeReader needs the output of dataprep convert volumes, even for synthetic batches.")
        require_choice("dtype", self.dtype, ("float32", "float16", "float64"))
        split = self._split.entry
        volume_fields(split.schema, self.dtype, {})  # No choice of crop would mend mixed channels, so they come first.
        if is_packed(split):
            refuse_crop_keywords(self._options, self._samples)
            if not self._has_crop:
                self._options = replace(self._options, size=packed_shape(self._split))
        elif unfit := self._record_keywords:
            raise UsageError(f"VolumeReader has no keyword {unfit[0]}: its samples are crops, not records.")
        plan = PackedPlan if is_packed(split) else CropPlan
        self._crops: Plan = plan(self._split, self._options, self._symmetries, self._seed if self.training else None)
        return self._samples or self._crops.natural_size

    def _largest_label(self) -> int:
        assert self._split
        manifest = self._split.manifest
        assert manifest
        if (largest := largest_target(manifest)) is not None:
            return largest
        splits = manifest.splits.values()
        labels = [each.statistics["label"] for each in splits if "label" in each.statistics]
        types = [field.dtype for each in splits for field in each.schema.fields if field.name == "label"]
        if not manifest.classes and not any("int" in dtype for dtype in types):
            raise UsageError("The volumes have no label of whole numbers, and so no classes.")
        highest = [int(value or 0) for label in labels for value in label.max]
        return max({0, *highest, *(entry.label for entry in manifest.classes)} - {ignore_label(self._split)})

    def _keras_defaults(self) -> tuple[str | Sequence[str], str | Sequence[str]]:
        inputs, label = super()._keras_defaults()
        return inputs, label or ("target" if self._keys.targets else ())

    def _dataset_id(self) -> str:
        return f"{super()._dataset_id()} {self._options.describe()}"

    def _shapes(self) -> Shapes:
        arrays = {field.name: ((field.channels, *self._crops.size), field.dtype) for field in self._fields}
        return arrays | self._keys.shapes

    def _backend_for(self, output: Output) -> str:
        """tf.data and Keras take batches on the host even where there is a card, and there DALI is the slower one."""
        prefers_dali = output.gpu is not None and self._suits_dali and is_installed("nvidia.dali")
        return self._backend or ("dali" if prefers_dali else "cpu")

    def _cpu_backend(self) -> CpuBackend:
        return CpuBackend(self._maps, self._keys, self._fields, self._seed, self._checked_transform)

    def _small_batches(self) -> SmallBatches | None:
        if self._transform or not (isinstance(self._maps, PackedRecords) and isinstance(self._crops, PackedPlan)):
            return None
        small = SmallBatches(self._maps, self._crops, self._keys, self._fields)
        return small if small.applies else None

    def _load(self, steps: Iterator[Step], output: Output) -> Batches:
        self._kind_of_crops().note_pass()
        cpu, small = self._cpu_backend(), self._small_batches()
        if self._backend_for(output) == "dali":
            if isinstance(self._maps, PackedRecords):
                packed = DaliPacked(small or cpu, self._symmetries.turns, self.workers, self._plan.batch_size)
                return packed.batches(steps, output.gpu)
            dali = DaliBackend(self._maps, self._keys, self._fields, self.workers, self._plan.batch_size)
            return dali.batches(steps, output.gpu)
        if small:
            return small.batches(steps, self.workers)
        if output.is_staged and not self._transform:
            return cpu.packed(steps, self.workers)
        return cpu.batches(steps, self._shapes(), self.workers)
