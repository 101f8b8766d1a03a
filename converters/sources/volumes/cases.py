"""Finding and opening each case's arrays, from headers alone."""

from dataclasses import dataclass
from typing import NamedTuple

from dataprep.converters.pipeline.source import Candidate, Request
from dataprep.converters.sources.volumes.arrays import Arrays, StoredArray
from dataprep.converters.sources.volumes.axes import axes_for, parse_axes
from dataprep.converters.sources.volumes.blocks import Oriented
from dataprep.converters.sources.volumes.containers import list_arrays
from dataprep.converters.sources.volumes.dtypes import DtypeOption, dtypes_for, parse_dtypes
from dataprep.converters.sources.volumes.grids import compares_origins, difference
from dataprep.converters.sources.volumes.keys import Picked, account_for_arrays, pick_arrays
from dataprep.converters.sources.volumes.layout import KNOWN_LAYOUTS, Entry, Globs, Pair, find_pairs
from dataprep.converters.sources.volumes.sizes import check_size
from dataprep.converters.sources.volumes.unapplied import warn_of_unapplied
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.model.ledger import LedgerEntry, Note, describe_skip, skipped_entry
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import assume
from dataprep.core.raw.tree import file_blob
from dataprep.core.text import storable

Contents = dict[Entry, list[StoredArray] | Note]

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
    globs: Globs
    checks_grids: bool
    target_files: str | None = None

    def headers(self, request: Request) -> dict[str, Headers]:
        pairs = request.divide(find_pairs(request, self.globs, self.target_files), _candidate)
        entries = [entry for split in pairs.values() for pair in split for entry in (pair.data, pair.label) if entry]
        contents = read_headers(request, entries)
        return {split: Headers(own, contents) for split, own in pairs.items()}

    def find(self, headers: dict[str, Headers]) -> Cases:
        pairs = {split: each.pairs for split, each in headers.items()}
        rejected: dict[str, list[LedgerEntry]] = {name: [] for name in pairs}
        usable = {
            (split, name): picked
            for split in pairs
            for name, picked in self._usable(*headers[split], rejected[split]).items()
        }
        account_for_arrays(usable.values(), self.data_key is not None)
        volumes: dict[str, dict[str, dict[str, Oriented]]] = {name: {} for name in pairs}
        for (split, name), fields in zip(usable, self._orient(list(usable.values())), strict=True):
            try:
                _check_extent(fields)
                volumes[split][name] = fields
            except BadItemError as error:
                rejected[split].append(rejection(name, fields["data"].array.name, error))
        kept = [fields for split in volumes.values() for fields in split.values()]
        warn_of_unapplied({each.array.title: each.array.unapplied for fields in kept for each in fields.values()})
        for split in pairs:
            require_volumes(split, volumes[split], rejected[split])
        return Cases((), {name: SplitCases(volumes[name], len(pairs[name]), rejected[name], {}) for name in pairs})

    def _usable(self, pairs: list[Pair], contents: Contents, rejected: list[LedgerEntry]) -> dict[str, Picked]:
        found = {}
        for pair in pairs:
            try:
                found[pair.name] = self._arrays_of(pair, contents)
            except BadItemError as error:
                rejected.append(
                    rejection(pair.name, next(each.name for each in (pair.data, pair.label) if each), error)
                )
        labels = [pair.label.name for pair in pairs if pair.label]
        labels += [each.arrays["label"].title for each in found.values() if "label" in each.arrays]
        for name in [name for name, each in found.items() if labels and "label" not in each.arrays]:
            lack = BadItemError(
                "missing-partner", f"there is no label named {name}, and there is {storable(labels[0])}"
            )
            rejected.append(rejection(name, found.pop(name).arrays["data"].name, lack))
        return found

    def _arrays_of(self, pair: Pair, contents: Contents) -> Picked:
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
        if self.checks_grids:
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


def read_headers(request: Request, entries: list[Entry]) -> Contents:
    listed = request.map_in_parallel(_list_entry, entries, "Reading headers")
    return dict(zip(entries, listed, strict=True))


def _list_entry(entry: Entry) -> list[StoredArray] | Note:
    return list_arrays(*entry)


def require_volumes(split: str, volumes: dict[str, dict[str, Oriented]], rejected: list[LedgerEntry]) -> None:
    if not volumes:
        reasons = {entry.skips[0].reason for entry in rejected}
        remedy = " ".join(text for reason, text in _REMEDIES.items() if reason in reasons)
        raise DataError(f"No volume of {split} is usable:", map(describe_skip, rejected), remedy)


def _candidate(pair: Pair) -> Candidate:
    path, name = next(entry for entry in (pair.data, pair.label) if entry)
    return Candidate(storable(name), file_blob(path) if path.is_file() else None)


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


def rejection(name: str, file: str, error: BadItemError) -> LedgerEntry:
    return skipped_entry(name, storable(file), {"volumes": 1}, Note(error.reason, error.detail))
