"""Volumes as a Source."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from dataprep.converters.choices.options import ClassList
from dataprep.converters.pipeline.source import Encoding, Flag, Listing, Request, Source, SplitListing, encoding_option
from dataprep.converters.sources.volumes.axes import parse_axes
from dataprep.converters.sources.volumes.blocks import Oriented, cut_blocks
from dataprep.converters.sources.volumes.builder import UnpackStage, VolumeBuilder
from dataprep.converters.sources.volumes.case_files import Globs, parse_channels
from dataprep.converters.sources.volumes.cases import CaseFinder, Cases, SplitCases
from dataprep.converters.sources.volumes.dtypes import DtypeOption, parse_dtypes
from dataprep.converters.sources.volumes.grids import unit_name
from dataprep.converters.sources.volumes.layout import Layout
from dataprep.converters.sources.volumes.legends import as_option
from dataprep.converters.sources.volumes.packing import list_packed, suggest_packing
from dataprep.converters.sources.volumes.placement import affine_of, origin_of, spacing_of
from dataprep.converters.sources.volumes.preprocessing.arrays import PreprocessedArray
from dataprep.converters.sources.volumes.preprocessing.options import NormalizeOption, SpacingOption, Steps
from dataprep.converters.sources.volumes.preprocessing.planning import Preprocessor
from dataprep.converters.sources.volumes.science import ScienceOptions, TargetsBySplit, find_cases
from dataprep.converters.sources.volumes.sizes import check_block_count
from dataprep.converters.sources.volumes.whole_targets import with_targets
from dataprep.core.errors import UsageError, require_whole
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.schema import Field, Schema
from dataprep.core.raw.accounting import warn
from dataprep.core.text import abridged, natural_key


@dataclass(frozen=True)
class VolumeSource(Source):
    """3-D arrays from npy, npz, zarr, HDF5, NIfTI, NRRD, MHA or TIFF, with any labels, as D,H,W,C npy files."""

    has_classes, fixed_labels = False, True

    block: Annotated[int | None, Flag("Cut each volume into blocks of this side.", "N")] = None
    overlap: Annotated[int, Flag("How many voxels neighbouring blocks share. Crops of side N + 1 then fit.", "N")] = 0
    data_key: Annotated[str | None, Flag("The name of the data array in HDF5, npz or zarr files.", "KEY")] = None
    label_key: Annotated[str | None, Flag("The name of the label array in those files.", "KEY")] = None
    axes: Annotated[str | None, Flag("The order of the axes in the raw files, such as CDHW or DHWC.", "ORDER")] = None
    dtype: Annotated[DtypeOption, Flag("Cast to this type; FIELD is data or label.", "[FIELD=]TYPE", True)] = None
    data_files: Annotated[str | None, Flag("These files are the scans, each a volume by itself.", "GLOB")] = None
    label_files: Annotated[str | None, Flag("These files are the labels. 'none' leaves all labels out.", "GLOB")] = None
    label_grid: Annotated[
        Literal["check", "ignore"],
        Flag("'ignore' matches labels to scans voxel by voxel, even if their spacing, origin or orientation differ."),
    ] = "check"
    pack: Annotated[bool, Flag("Stack small volumes of one shape in shards, to be read whole.")] = False
    sample_axis: Annotated[int | None, Flag("Split each array into samples along this axis, and pack them.", "N")] = (
        None
    )
    target_key: Annotated[
        str | None, Flag("The name of the array that holds each volume's target, or 'none'.", "KEY")
    ] = None
    target_files: Annotated[str | None, Flag("These files are the volumes' target vectors.", "GLOB")] = None
    orient: Annotated[str | None, Flag("Swap and flip axes until D, H and W point this way, such as RAS.", "CODE")] = (
        None
    )
    spacing: Annotated[SpacingOption, Flag("Resample to this voxel size along D, H and W.", "A,B,C|median")] = None
    normalize: Annotated[
        NormalizeOption, Flag("Normalise as nnU-Net does. Give one scheme, or one per channel.", "ct|zscore")
    ] = None
    channels: Annotated[
        str | Sequence[str] | None, Flag("Stack these files or keys of each case, in this order, as in t1,t2.", "LIST")
    ] = None
    classes: Annotated[
        ClassList,
        Flag(
            "Keep these classes and number them from 1, as in liver,kidney=left+right. Or give a file.",
            "LIST|FILE",
            stored=False,
        ),
    ] = None
    encoding: Encoding = None

    def __post_init__(self) -> None:
        if self.block is not None:
            require_whole("block", self.block, 1)
            require_whole("overlap", self.overlap, 0, self.block - 1)
        elif self.overlap:
            raise UsageError("--overlap needs --block.")
        self._science().check(vars(self))
        self.stored_options()

    def stored_options(self) -> dict[str, object]:
        options = vars(self) | {"axes": parse_axes(self.axes), "dtype": parse_dtypes(self.dtype)}
        options |= self._steps._asdict()
        self._steps.dtypes(parse_dtypes(self.dtype))
        # Left out unless given, as they are in outputs from before they existed.
        later = {"data_files": None, "label_files": None, "label_grid": "check"} | dict.fromkeys(Steps._fields)
        later |= ScienceOptions()._asdict() | dict.fromkeys(("channels", "classes", "encoding"))
        options |= {"channels": list(parse_channels(self.channels)) or None, "classes": None}
        options |= encoding_option(self.encoding)
        return {name: value for name, value in options.items() if name not in later or value != later[name]}

    def settled_options(self, listing: Listing) -> dict[str, object]:
        return {} if self.classes is None else {"classes": as_option(listing.classes)}

    def order_key(self) -> Callable[[LedgerEntry], object]:
        return lambda entry: natural_key(entry.id)

    def list_items(self, request: Request) -> Listing:
        cases, targets = self._find(request)
        if self._science().packs:
            return list_packed(cases, targets, self.sample_axis is not None, request)
        if any(self._steps):
            Preprocessor(self._steps, request, cases, lambda other: self._find(other)[0]).run()
        elif not self.block:
            suggest_packing(cases)
        if self.block:
            spaces = (fields["data"].shape[:3] for split in cases.splits.values() for fields in split.volumes.values())
            check_block_count(spaces, self.block, self.overlap)
        splits = [self._list_split(name, split, request) for name, split in cases.splits.items()]
        return Listing(cases.classes, [with_targets(split, targets.get(split.name, {})) for split in splits])

    def _find(self, request: Request) -> tuple[Cases, TargetsBySplit]:
        return find_cases(self._finder(), self._science(), request)

    def _science(self) -> ScienceOptions:
        return ScienceOptions(self.pack, self.sample_axis, self.target_key, self.target_files)

    @property
    def _steps(self) -> Steps:
        return Steps.parse(self.orient, self.spacing, self.normalize)

    def _finder(self) -> CaseFinder:
        dtypes = self._steps.dtypes(parse_dtypes(self.dtype))
        globs = Globs(self.data_files, self.label_files)
        layout = Layout(globs, parse_channels(self.channels), self.classes, self.encoding)
        return CaseFinder(self.data_key, self.label_key, self.axes, dtypes, layout, self.label_grid == "check")

    def _list_split(self, split: str, cases: SplitCases, request: Request) -> SplitListing:
        items, stages, details = [], [], {}
        for name, fields in cases.volumes.items():
            voxel_bytes = sum(each.shape[3] * np.dtype(each.dtype).itemsize for each in fields.values())
            items += cut_blocks(name, fields, voxel_bytes, self.block, self.overlap)
            packed = (array for each in fields.values() for array in each.array.parts if array.is_packed)
            stages += [
                UnpackStage(array, request.scratch, math.prod(array.shape) * array.dtype.itemsize) for array in packed
            ]
            details[name] = _details(fields)
        return SplitListing(
            split,
            _schema(split, list(cases.volumes.values())),
            VolumeBuilder(request.scratch),
            items,
            {"volumes": cases.found} | ({"blocks": len(items)} if self.block else {}),
            cases.rejected,
            {"volumes": details} | cases.details,
            stages,
            shard_per_item=True,
            earlier_details={"volumes": {name: _as_released(own) for name, own in details.items()}},
        )


def _details(fields: dict[str, Oriented]) -> dict[str, object]:
    data = fields["data"]
    if isinstance(data.array, PreprocessedArray):
        sources = {
            field: each.array.source for field, each in fields.items() if isinstance(each.array, PreprocessedArray)
        }
        return _details(sources) | data.array.details
    details: dict[str, object] = {"shape": list(data.shape[:3])}
    if affine := affine_of(data):
        details["affine"] = affine
    elif spacing := spacing_of(data):
        details["spacing"] = list(spacing)
    if unit := unit_name(data.array.grid):
        details["unit"] = unit
    if nifti := data.array.parts[0].nifti:
        details["nifti"] = nifti
    details["sources"] = {field: origin_of(each) for field, each in fields.items()}
    return details


def _as_released(details: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in details.items() if key not in ("spacing", "unit", "nifti")}


def _schema(split: str, volumes: list[dict[str, Oriented]]) -> Schema:
    fields = []
    for name, first in volumes[0].items():
        channels = sorted({volume[name].shape[3] for volume in volumes})
        if len(channels) > 1:
            groups = (
                f"{count} in {abridged(each[name].array.title for each in volumes if each[name].shape[3] == count)}"
                for count in channels
            )
            warn(
                f"The channels of {split}'s {name} differ ({'; '.join(groups)}), so VolumeReader cannot batch them. "
                "Convert each kind on its own."
            )
        fields.append(
            Field(name, first.dtype, (None, None, None, channels[0] if len(channels) == 1 else None), "D, H, W, C")
        )
    return Schema(tuple(fields), record_per_file=True)


SOURCE = VolumeSource
