"""Volumes as a Source."""

import logging
import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from dataprep.converters.pipeline.source import Flag, Listing, Request, Source, SplitListing
from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.blocks import Oriented, cut_blocks
from dataprep.converters.sources.volumes.builder import UnpackStage, VolumeBuilder
from dataprep.converters.sources.volumes.choosing import (
    Arrays,
    DtypeOption,
    axes_for,
    dtype_for,
    parse_axes,
    parse_dtypes,
    pick_arrays,
)
from dataprep.converters.sources.volumes.containers import list_arrays
from dataprep.converters.sources.volumes.layout import KNOWN_LAYOUTS, Entry, Pair, find_pairs
from dataprep.core.errors import BadItemError, DataError, UsageError, require_whole
from dataprep.core.model.ledger import LedgerEntry, Note, describe_skip, skipped_entry
from dataprep.core.model.schema import Field, Schema
from dataprep.core.text import abridged, storable

_log = logging.getLogger("dataprep")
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

    def __post_init__(self) -> None:
        if self.block is not None:
            require_whole("block", self.block, 1)
            require_whole("overlap", self.overlap, 0, self.block - 1)
        elif self.overlap:
            raise UsageError("--overlap needs --block.")
        self.stored_options()

    def stored_options(self) -> dict[str, object]:
        return vars(self) | {"axes": parse_axes(self.axes), "dtype": parse_dtypes(self.dtype)}

    def list_items(self, request: Request) -> Listing:
        pairs = find_pairs(request.raw)
        if not pairs:
            raise DataError(f"Found no volumes in {request.raw}.", remedy=KNOWN_LAYOUTS)
        pairs = {name: pairs[name] for name in request.choose(pairs)}
        entries = [entry for split in pairs.values() for pair in split for entry in (pair.data, pair.label) if entry]
        listed = request.in_parallel([partial(list_arrays, *entry) for entry in entries], "Reading headers")
        contents = dict(zip(entries, listed, strict=True))

        rejected: dict[str, list[LedgerEntry]] = {name: [] for name in pairs}
        usable = {
            (split, name): arrays
            for split in pairs
            for name, arrays in self._usable(pairs[split], contents, rejected[split]).items()
        }
        oriented = dict(zip(usable, self._orient(list(usable.values())), strict=True))
        splits = []
        for split, members in pairs.items():
            volumes = {name: fields for (owner, name), fields in oriented.items() if owner == split}
            splits.append(self._list_split(split, volumes, len(members), rejected[split], request))
        return Listing((), splits)

    def _usable(self, pairs: list[Pair], contents: _Contents, rejected: list[LedgerEntry]) -> dict[str, Arrays]:
        found = {}
        for pair in pairs:
            try:
                found[pair.name] = self._arrays_of(pair, contents)
            except BadItemError as error:
                rejected.append(
                    _rejection(pair.name, next(each.name for each in (pair.data, pair.label) if each), error)
                )
        labels = [pair.label.name for pair in pairs if pair.label]
        labels += [arrays["label"].title for arrays in found.values() if "label" in arrays]
        for name in [name for name, arrays in found.items() if labels and "label" not in arrays]:
            lack = BadItemError(
                "missing-partner", f"there is no label named {name}, and there is {storable(labels[0])}"
            )
            rejected.append(_rejection(name, found.pop(name)["data"].name, lack))
        return found

    def _arrays_of(self, pair: Pair, contents: _Contents) -> Arrays:
        if pair.data is None:
            raise BadItemError("missing-partner", f"this label has no data named {pair.name}")
        wanted: dict[Entry, dict[str, str | None]] = {pair.data: {"data": self.data_key}}
        wanted.setdefault(pair.label or pair.data, {})["label"] = self.label_key
        arrays: Arrays = {}
        for entry, keys in wanted.items():
            if isinstance(content := contents[entry], Note):
                raise BadItemError(content.reason, content.detail)
            arrays |= pick_arrays(content, storable(entry.name), keys)
        for array in arrays.values():
            if array.dtype.kind not in "buifc":
                raise BadItemError("not-numbers", f"{array.title} holds {array.dtype} values; save it as plain numbers")
            if len(array.shape) not in (3, 4) or 0 in array.shape:
                raise BadItemError("not-a-volume", f"{array.title} has the shape {array.shape}, not 3 or 4 dimensions")
        if "label" in arrays and _turned_apart(arrays["data"], arrays["label"]):
            problem = (
                f"its label {arrays['label'].title} has its axes in another orientation; resample one to the other"
            )
            raise BadItemError("orientation-mismatch", problem)
        return arrays

    def _orient(self, volumes: list[Arrays]) -> list[dict[str, Oriented]]:
        dtypes = {
            field: dtype_for(field, arrays, parse_dtypes(self.dtype))
            for field in ("data", "label")
            if (arrays := [volume[field] for volume in volumes if field in volume])
        }
        return [
            {field: Oriented(array, axes[field], dtypes[field]) for field, array in volume.items()}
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
        for name, fields in list(volumes.items()):
            data, label = fields["data"], fields.get("label")
            if label and label.shape[:3] != data.shape[:3]:
                sizes = f"it covers {data.shape[:3]}, and its label {label.array.title} covers {label.shape[:3]}"
                rejected.append(_rejection(name, data.array.name, BadItemError("size-mismatch", sizes)))
                del volumes[name]
        if not volumes:
            raise DataError(f"No volume of {split} is usable:", map(describe_skip, rejected), KNOWN_LAYOUTS)
        items, stages, details = [], [], {}
        for name, fields in volumes.items():
            voxel_bytes = sum(each.shape[3] * np.dtype(each.dtype).itemsize for each in fields.values())
            items += cut_blocks(name, fields, voxel_bytes, self.block, self.overlap)
            packed = (each.array for each in fields.values() if each.array.is_packed)
            stages += [
                UnpackStage(array, request.scratch, math.prod(array.shape) * array.dtype.itemsize) for array in packed
            ]
            details[name] = {"shape": list(fields["data"].shape[:3]), **fields["data"].array.details()}
            details[name]["sources"] = {
                field: {"file": storable(each.array.name), "key": each.array.key, "axes": each.axes}
                for field, each in fields.items()
            }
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


def _turned_apart(data: StoredArray, label: StoredArray) -> bool:
    """A label with the identity for its affine was saved with no thought of space, and says nothing."""
    first, second = (np.array(array.details().get("affine", np.eye(4))) for array in (data, label))
    if not data.details() or np.array_equal(second, np.eye(4)):
        return False
    lengths = np.linalg.norm(first[:3, :3], axis=0) * np.linalg.norm(second[:3, :3], axis=0)
    return bool(((first[:3, :3] * second[:3, :3]).sum(0) < 0.99 * lengths).any())


def _schema(split: str, volumes: list[dict[str, Oriented]]) -> Schema:
    fields = []
    for name, first in volumes[0].items():
        channels = sorted({volume[name].shape[3] for volume in volumes})
        if len(channels) > 1:
            groups = (
                f"{count} in {abridged(each[name].array.title for each in volumes if each[name].shape[3] == count)}"
                for count in channels
            )
            _log.warning(
                "The channels of %s's %s differ (%s), so VolumeReader cannot batch them. Convert each kind on its own.",
                *(split, name, "; ".join(groups)),
            )
        fields.append(
            Field(name, first.dtype, (None, None, None, channels[0] if len(channels) == 1 else None), "D, H, W, C")
        )
    return Schema(tuple(fields), record_per_file=True)


def _rejection(name: str, file: str, error: BadItemError) -> LedgerEntry:
    return skipped_entry(name, storable(file), {"volumes": 1}, Note(error.reason, error.detail))


SOURCE = VolumeSource
