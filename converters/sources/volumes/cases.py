"""Finding and opening each case's arrays, from headers alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from dataprep.converters.pipeline.source import Candidate, Request
from dataprep.converters.sources.volumes.arrays import StoredArray
from dataprep.converters.sources.volumes.assembling import Assembler
from dataprep.converters.sources.volumes.assembling import Contents as Contents
from dataprep.converters.sources.volumes.axes import axes_for, parse_axes
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.case_files import Legend
from dataprep.converters.sources.volumes.containers import list_arrays
from dataprep.converters.sources.volumes.dtypes import DtypeOption, dtypes_for, parse_dtypes
from dataprep.converters.sources.volumes.inventory import KNOWN_LAYOUTS
from dataprep.converters.sources.volumes.keys import Picked, account_for_arrays
from dataprep.converters.sources.volumes.layout import Entry, Layout, Pair
from dataprep.converters.sources.volumes.sizes import check_size
from dataprep.converters.sources.volumes.subjects import warn_of_shared_subjects
from dataprep.converters.sources.volumes.unapplied import warn_of_unapplied
from dataprep.core.errors import BadItemError, DataError, UsageError
from dataprep.core.model.ledger import LedgerEntry, Note, describe_skip, skipped_entry
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import use, warn
from dataprep.core.raw.tree import file_blob
from dataprep.core.text import abridged, counted, storable

_REMEDIES = {
    "missing-partner": KNOWN_LAYOUTS,
    "not-a-volume": "--sample-axis is for arrays of many samples, and --target-files for labels of a few numbers.",
}


class Headers(NamedTuple):
    """A split's files, and the arrays that they hold."""

    pairs: list[Pair]
    contents: Contents


class SplitCases(NamedTuple):
    """`volumes` has each usable case's fields. `found` counts the others too. `details` are for the manifest."""

    volumes: dict[str, dict[str, Oriented]]
    found: int
    rejected: list[LedgerEntry]
    details: dict[str, object]


class Cases(NamedTuple):
    classes: tuple[ClassEntry, ...]
    splits: dict[str, SplitCases]


@dataclass(frozen=True)
class CaseFinder:
    data_key: str | None
    label_key: str | None
    axes: str | None
    dtype: DtypeOption
    layout: Layout
    checks_grids: bool
    target_files: str | None = None

    def headers(self, request: Request) -> dict[str, Headers]:
        pairs = request.divide(self.layout.find_pairs(request, self.target_files), _candidate)
        if request.hold_out:
            warn_of_shared_subjects({split: [pair.entries[0].name for pair in own] for split, own in pairs.items()})
        entries = [entry for split in pairs.values() for pair in split for entry in pair.entries]
        contents = read_headers(request, entries)
        return {split: Headers(own, contents) for split, own in pairs.items()}

    def find(self, headers: dict[str, Headers]) -> Cases:
        pairs = {split: each.pairs for split, each in headers.items()}
        rejected: dict[str, list[LedgerEntry]] = {name: [] for name in pairs}
        legend = next((own[0].legend for own in pairs.values() if own), Legend())
        assembler = Assembler(self.data_key, self.label_key, self.layout.channels, self.checks_grids, legend)
        assembler.survey(headers.values())
        usable = {
            (split, name): picked
            for split in pairs
            for name, picked in _usable(assembler, *headers[split], rejected[split]).items()
        }
        account_for_arrays(usable.values(), self.data_key is not None or bool(self.layout.channels))
        volumes: dict[str, dict[str, dict[str, Oriented]]] = {name: {} for name in pairs}
        for (split, name), fields in zip(usable, self._orient(list(usable.values()), legend), strict=True):
            try:
                _check_extent(fields)
                fields["data"] = _with_fitting_names(fields["data"])
                volumes[split][name] = fields
            except BadItemError as error:
                rejected[split].append(rejection(name, fields["data"].array.name, error))
        kept = [fields for split in volumes.values() for fields in split.values()]
        warn_of_unapplied({each.array.title: each.array.unapplied for fields in kept for each in fields.values()})
        for split in pairs:
            require_volumes(split, volumes[split], rejected[split])
        if self.layout.classes is not None and not any("label" in fields for fields in kept):
            raise UsageError("--classes has nothing to choose from, since no volume has a label.")
        splits = {
            name: SplitCases(volumes[name], len(pairs[name]), rejected[name], _details(volumes[name], legend))
            for name in pairs
        }
        return Cases(legend.classes, splits)

    def _orient(self, volumes: list[Picked], legend: Legend) -> list[dict[str, Oriented]]:
        by_field = {
            field: arrays
            for field in ("data", "label")
            if (arrays := [volume.arrays[field] for volume in volumes if field in volume.arrays])
        }
        dtypes = dtypes_for(by_field, parse_dtypes(self.dtype), legend.classes)
        whole = {field for field, dtype in dtypes.items() if field == "label" and "int" in dtype}
        return [
            {
                field: Oriented(array, axes[field], dtypes[field], array.scaling_error if field in whole else 0)
                for field, array in volume.arrays.items()
            }
            for volume, axes in zip(volumes, axes_for(volumes, parse_axes(self.axes)), strict=True)
        ]


def _usable(
    assembler: Assembler, pairs: list[Pair], contents: Contents, rejected: list[LedgerEntry]
) -> dict[str, Picked]:
    found = {}
    for pair in pairs:
        try:
            found[pair.name] = assembler.arrays_of(pair, contents)
        except BadItemError as error:
            rejected.append(rejection(pair.name, pair.entries[0].name, error))
    labels = [pair.label.name for pair in pairs if pair.label]
    labels += [each.arrays["label"].title for each in found.values() if "label" in each.arrays]
    for name in [name for name, each in found.items() if labels and "label" not in each.arrays]:
        lack = BadItemError("missing-partner", f"there is no label named {name}, and there is {storable(labels[0])}")
        rejected.append(rejection(name, found.pop(name).arrays["data"].name, lack))
    return found


def read_headers(request: Request, entries: list[Entry]) -> Contents:
    listed = request.map_in_parallel(_list_entry, entries, "Reading headers")
    use(name for arrays in listed if isinstance(arrays, list) for array in arrays for name in array.companions)
    return dict(zip(entries, listed, strict=True))


def _list_entry(entry: Entry) -> list[StoredArray] | Note:
    return list_arrays(*entry)


def require_volumes(split: str, volumes: dict[str, dict[str, Oriented]], rejected: list[LedgerEntry]) -> None:
    if not volumes:
        reasons = {entry.skips[0].reason for entry in rejected}
        remedy = " ".join(text for reason, text in _REMEDIES.items() if reason in reasons)
        raise DataError(f"No volume of {split} is usable:", map(describe_skip, rejected), remedy)


def _candidate(pair: Pair) -> Candidate:
    path, name, _ = pair.entries[0]
    return Candidate(storable(name), file_blob(path) if path.is_file() else None)


def _with_fitting_names(data: Oriented) -> Oriented:
    """A description names the channels before it is known which axis holds them."""
    names, count = data.array.channel_names, data.shape[3]
    if len(names) > count:
        problem = f"it has {counted(count, 'channels')}, and the dataset has {len(names)} ({abridged(names)})"
        raise BadItemError("missing-channel", f"{problem}; restore the file, or correct dataset.json")
    if 0 < len(names) < count:
        warn(f"Some scans have more channels than the dataset names ({abridged(names)}), so theirs get no names.")
        return replace(data, array=replace(data.array, channel_names=()))
    return data


def _details(volumes: dict[str, dict[str, Oriented]], legend: Legend) -> dict[str, object]:
    examples = {fields["data"].array.channel_names: fields["data"].array for fields in volumes.values()}
    named = [array for array in examples.values() if array.channel_names]
    if len(named) > 1:
        first, second = (f"{array.title} has {abridged(array.channel_names)}" for array in named[:2])
        warn(f"The volumes name their channels differently: {first}, and {second}. Check that they are in one order.")
    details: dict[str, object] = {"channels": list(named[0].channel_names)} if len(named) == 1 else {}
    if legend.regions:
        details["regions"] = [{"name": name, "labels": list(labels)} for name, labels in legend.regions]
        details["regions_class_order"] = list(legend.painted)
    return details


def _check_extent(fields: dict[str, Oriented]) -> None:
    data, label = fields["data"], fields.get("label")
    if label and label.shape[:3] != data.shape[:3]:
        sizes = f"it covers {data.shape[:3]}, and its label {label.array.title} covers {label.shape[:3]}"
        raise BadItemError("size-mismatch", sizes)
    check_size(fields.values())


def rejection(name: str, file: str, error: BadItemError) -> LedgerEntry:
    return skipped_entry(name, storable(file), {"volumes": 1}, Note(error.reason, error.detail))
