"""Volumes as a Source."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np

from dataprep.converters.pipeline.source import Flag, Listing, Request, Source, SplitListing
from dataprep.converters.sources.volumes.arrays import Arrays, StoredArray
from dataprep.converters.sources.volumes.axes import axes_for, parse_axes
from dataprep.converters.sources.volumes.blocks import Oriented, cut_blocks
from dataprep.converters.sources.volumes.builder import UnpackStage, VolumeBuilder
from dataprep.converters.sources.volumes.containers import list_arrays
from dataprep.converters.sources.volumes.dtypes import DtypeOption, dtypes_for, parse_dtypes
from dataprep.converters.sources.volumes.grids import compares_origins, difference, permuted_affine
from dataprep.converters.sources.volumes.keys import Picked, account_for_arrays, pick_arrays
from dataprep.converters.sources.volumes.layout import KNOWN_LAYOUTS, Entry, Globs, Pair, find_pairs
from dataprep.converters.sources.volumes.sizes import check_block_count, check_size
from dataprep.converters.sources.volumes.unapplied import warn_of_unapplied
from dataprep.core.errors import BadItemError, DataError, UsageError, require_whole
from dataprep.core.model.ledger import LedgerEntry, Note, describe_skip, skipped_entry
from dataprep.core.model.schema import Field, Schema
from dataprep.core.raw.accounting import assume, warn
from dataprep.core.text import abridged, storable

_Contents = dict[Entry, list[StoredArray] | Note]


@dataclass(frozen=True)
class VolumeSource(Source):
    """3-D arrays from npy, npz, zarr, HDF5 or NIfTI, with or without labels, as D,H,W,C npy files."""

    block: Annotated[int | None, Flag("Cut each volume into blocks of this edge.", "N")] = None
    overlap: Annotated[int, Flag("Of neighbouring blocks. Crops of edge N + 1 then fit.", "N")] = 0
    data_key: Annotated[str | None, Flag("The input's name in HDF5, npz or zarr.", "KEY")] = None
    label_key: Annotated[str | None, Flag("The label's name there.", "KEY")] = None
    axes: Annotated[str | None, Flag("The source's axes, such as CDHW or DHWC.", "ORDER")] = None
    dtype: Annotated[DtypeOption, Flag("Cast to this type; FIELD is data or label.", "[FIELD=]TYPE", True)] = None
    data_files: Annotated[str | None, Flag("These files are the scans, each a volume by itself.", "GLOB")] = None
    label_files: Annotated[str | None, Flag("These files are the labels. It may be none.", "GLOB")] = None
    label_grid: Annotated[
        Literal["check", "ignore"],
        Flag("'ignore' lays each label on its scan voxel by voxel, whatever its spacing, origin and orientation."),
    ] = "check"

    def __post_init__(self) -> None:
        if self.block is not None:
            require_whole("block", self.block, 1)
            require_whole("overlap", self.overlap, 0, self.block - 1)
        elif self.overlap:
            raise UsageError("--overlap needs --block.")
        self.stored_options()

    def stored_options(self) -> dict[str, object]:
        options = vars(self) | {"axes": parse_axes(self.axes), "dtype": parse_dtypes(self.dtype)}
        # Left out unless given, as they are in outputs from before they existed.
        later = {"data_files": None, "label_files": None, "label_grid": "check"}
        return {name: value for name, value in options.items() if name not in later or value != later[name]}

    def list_items(self, request: Request) -> Listing:
        pairs = find_pairs(request, Globs(self.data_files, self.label_files))
        entries = [entry for split in pairs.values() for pair in split for entry in (pair.data, pair.label) if entry]
        listed = request.in_parallel([partial(list_arrays, *entry) for entry in entries], "Reading headers")
        contents = dict(zip(entries, listed, strict=True))

        rejected: dict[str, list[LedgerEntry]] = {name: [] for name in pairs}
        usable = {
            (split, name): picked
            for split in pairs
            for name, picked in self._usable(pairs[split], contents, rejected[split]).items()
        }
        account_for_arrays(usable.values(), self.data_key is not None)
        volumes: dict[str, dict[str, dict[str, Oriented]]] = {name: {} for name in pairs}
        for (split, name), fields in zip(usable, self._orient(list(usable.values())), strict=True):
            try:
                _check_extent(fields)
                volumes[split][name] = fields
            except BadItemError as error:
                rejected[split].append(_rejection(name, fields["data"].array.name, error))
        kept = [fields for split in volumes.values() for fields in split.values()]
        warn_of_unapplied({each.array.title: each.array.unapplied for fields in kept for each in fields.values()})
        if self.block:
            spaces = (fields["data"].shape[:3] for fields in kept)
            check_block_count(spaces, self.block, self.overlap)
        splits = [self._list_split(name, volumes[name], len(pairs[name]), rejected[name], request) for name in pairs]
        return Listing((), splits)

    def _usable(self, pairs: list[Pair], contents: _Contents, rejected: list[LedgerEntry]) -> dict[str, Picked]:
        found = {}
        for pair in pairs:
            try:
                found[pair.name] = self._arrays_of(pair, contents)
            except BadItemError as error:
                rejected.append(
                    _rejection(pair.name, next(each.name for each in (pair.data, pair.label) if each), error)
                )
        labels = [pair.label.name for pair in pairs if pair.label]
        labels += [each.arrays["label"].title for each in found.values() if "label" in each.arrays]
        for name in [name for name, each in found.items() if labels and "label" not in each.arrays]:
            lack = BadItemError(
                "missing-partner", f"there is no label named {name}, and there is {storable(labels[0])}"
            )
            rejected.append(_rejection(name, found.pop(name).arrays["data"].name, lack))
        return found

    def _arrays_of(self, pair: Pair, contents: _Contents) -> Picked:
        if pair.data is None:
            raise BadItemError("missing-partner", f"this label has no data named {pair.name}")
        wanted: dict[Entry, dict[str, str | None]] = {pair.data: {"data": self.data_key}}
        wanted.setdefault(pair.label or pair.data, {})["label"] = self.label_key
        picked = Picked({}, frozenset(), [])
        for entry, keys in wanted.items():
            if isinstance(content := contents[entry], Note):
                raise BadItemError(content.reason, content.detail)
            picked |= pick_arrays(content, storable(entry.name), keys)
        for array in picked.arrays.values():
            if array.dtype.kind not in "buifc":
                raise BadItemError("not-numbers", f"{array.title} holds {array.dtype} values; save it as plain numbers")
            if len(array.shape) > 4:
                problem = f"{array.title} has the shape {array.shape}, which is more than space and channels"
                raise BadItemError("not-a-volume", f"{problem}; save each moment or sample as an array of its own")
            if len(array.shape) < 3 or min(array.shape) < 1:
                raise BadItemError("not-a-volume", f"{array.title} has the shape {array.shape}, not 3 or 4 dimensions")
            array.require_codecs()
        if self.label_grid == "check":
            _check_grids(picked.arrays)
        return picked

    def _orient(self, volumes: list[Picked]) -> list[dict[str, Oriented]]:
        by_field = {
            field: arrays
            for field in ("data", "label")
            if (arrays := [volume.arrays[field] for volume in volumes if field in volume.arrays])
        }
        dtypes = dtypes_for(by_field, parse_dtypes(self.dtype))
        whole = {field for field, dtype in dtypes.items() if field == "label" and "int" in dtype}
        return [
            {
                field: Oriented(array, axes[field], dtypes[field], array.scaling_error if field in whole else 0)
                for field, array in volume.arrays.items()
            }
            for volume, axes in zip(volumes, axes_for(volumes, parse_axes(self.axes)), strict=True)
        ]

    def _list_split(
        self,
        split: str,
        volumes: dict[str, dict[str, Oriented]],
        found: int,
        rejected: list[LedgerEntry],
        request: Request,
    ) -> SplitListing:
        if not volumes:
            is_unpaired = any(entry.skips[0].reason == "missing-partner" for entry in rejected)
            raise DataError(
                f"No volume of {split} is usable:", map(describe_skip, rejected), KNOWN_LAYOUTS if is_unpaired else ""
            )
        items, stages, details = [], [], {}
        for name, fields in volumes.items():
            voxel_bytes = sum(each.shape[3] * np.dtype(each.dtype).itemsize for each in fields.values())
            items += cut_blocks(name, fields, voxel_bytes, self.block, self.overlap)
            packed = (each.array for each in fields.values() if each.array.is_packed)
            stages += [
                UnpackStage(array, request.scratch, math.prod(array.shape) * array.dtype.itemsize) for array in packed
            ]
            details[name] = _details(fields)
        return SplitListing(
            split,
            _schema(split, list(volumes.values())),
            VolumeBuilder(request.scratch),
            items,
            {"volumes": found} | ({"blocks": len(items)} if self.block else {}),
            rejected,
            {"volumes": details},
            stages,
            shard_per_item=True,
        )


def _check_grids(arrays: Arrays) -> None:
    scan, label = arrays["data"].grid, arrays.get("label")
    if scan and label and label.grid and (problem := difference(scan, label.grid)):
        raise BadItemError(problem.reason, f"its label {label.title} {problem.detail}")
    were_compared = scan and label and label.grid and compares_origins(scan, label.grid)
    if label and not were_compared and arrays["data"].declared_origin != label.declared_origin:
        statement = "these labels lie on their scans voxel by voxel, although the two do not declare the same offset"
        assume("grid", statement, "--label-grid ignore", [label.title])


def _check_extent(fields: dict[str, Oriented]) -> None:
    data, label = fields["data"], fields.get("label")
    if label and label.shape[:3] != data.shape[:3]:
        sizes = f"it covers {data.shape[:3]}, and its label {label.array.title} covers {label.shape[:3]}"
        raise BadItemError("size-mismatch", sizes)
    check_size(fields.values())


def _details(fields: dict[str, Oriented]) -> dict[str, object]:
    data = fields["data"]
    details: dict[str, object] = {"shape": list(data.shape[:3])}
    if data.array.affine and (affine := permuted_affine(data.array.affine, data.axes)):
        details["affine"] = affine
    details["sources"] = {
        field: {"file": storable(each.array.name), "key": each.array.key, "axes": each.axes}
        | ({"unapplied": dict(each.array.unapplied)} if each.array.unapplied else {})
        for field, each in fields.items()
    }
    return details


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


def _rejection(name: str, file: str, error: BadItemError) -> LedgerEntry:
    return skipped_entry(name, storable(file), {"volumes": 1}, Note(error.reason, error.detail))


SOURCE = VolumeSource
