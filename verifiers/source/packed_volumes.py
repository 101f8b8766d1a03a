"""Packed volumes, and the targets of any volumes, against their sources.

A shuffled shard draws on every source, so the work goes source by source, and the records are fetched for it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np

from dataprep.core.errors import DataprepError
from dataprep.core.model.arrays import Array
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.storage.paths import AnyPath
from dataprep.indexers.split import Split
from dataprep.kinds.volumes import Origin, PackedDetails, TargetOrigin, is_packed, spacing_of, volumes_in
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost
from dataprep.verifiers.source.volume_files import as_stored, compare_affine, files_of, open_source
from dataprep.verifiers.source.volume_spacing import compare_spacing
from dataprep.verifiers.source.volume_targets import TargetSources

PathOf = Callable[[str], AnyPath]

_RUN_BYTES, _TASK_BYTES, _CASES_PER_TASK = 64 << 20, 256 << 20, 2000


class _Place(NamedTuple):
    """Where a ledger puts a volume: `shard` counts the parts of the split."""

    id: str
    sample: int | None
    shard: int
    record: int


class _Case(NamedTuple):
    """`listed` has the ids of its samples in the ledger, written or not."""

    details: PackedDetails
    places: list[_Place]
    listed: frozenset[str]


def files_in_ledgers(audit: Audit) -> set[str]:
    """Those of all packed volumes and of all targets."""
    described = [cast(PackedDetails, each.details) for own in audit.ledgers.values() for each in own if each.details]
    targets = [each["target"] for each in described if "target" in each]
    targets += [target for split in audit.splits.values() for target in _targets_in_manifest(split).values()]
    return {file for each in described for file in _voxel_files(each)} | {target["file"] for target in targets}


def compare_packed(audit: Audit, path_of: PathOf) -> Iterator[Finding]:
    tasks, options = list[_Task](), audit.manifest.options
    for name, split in audit.splits.items():
        if not is_packed(split.entry):
            continue
        parts = [*split.parts(), *(audit.held_out[name].parts() if name in audit.held_out else ())]
        cases, size = _cases(audit.ledgers[name], parts), parts[0].shards[0].size // len(parts[0])
        audit.compared[name] += sum(len(case.places) for case in cases)
        step = max(1, min(_CASES_PER_TASK, _TASK_BYTES // (size * max(len(case.places) for case in cases))))
        for own in (cases[at : at + step] for at in range(0, len(cases), step)):
            files = {file for case in own for file in (*_voxel_files(case.details), *_target_file(case.details))}
            paths = {file: path_of(file) for file in files}
            tasks.append(
                _Task(own, paths, parts, options.get("sample_axis"), size, TargetSources(options.get("encoding")))
            )
    sizes = [task.record_bytes * sum(len(case.places) for case in task.cases) for task in tasks]
    for findings in audit.scanner.run(tasks, sizes, "Comparing", decodes=True) if tasks else ():
        yield from findings


def compare_targets(audit: Audit, path_of: PathOf) -> Iterator[Finding]:
    """Those in the manifest: a volume's, and the copy that each of its blocks has."""
    sources = TargetSources(audit.manifest.options.get("encoding"))
    for split in audit.splits.values():
        targets, copies = _targets_in_manifest(split), dict[str, list[object]]()
        for shard in split.entry.shards if targets else ():
            copies.setdefault(shard.details["volume"], []).append(shard.details.get("target"))
        for volume, target in targets.items():
            try:
                data_file = volumes_in(split.entry.details)[volume]["sources"]["data"]["file"]
                values = sources.values(path_of(target["file"]), target, volume, data_file).tolist()
            except DataprepError:
                raise
            except Exception as error:  # Each library has its own types.
                yield lost(target["file"], f"it cannot be compared ({error})")
                continue
            if any(each != values for each in (target["values"], *copies.get(volume, ()))):
                yield lost(target["file"], f"the manifest gives {volume} another target than this file does")


def _targets_in_manifest(split: Split) -> dict[str, TargetOrigin]:
    return {name: each["target"] for name, each in volumes_in(split.entry.details).items() if "target" in each}


def _voxel_files(details: PackedDetails) -> list[str]:
    return [file for source in details["sources"].values() for file in files_of(source)]


def _target_file(details: PackedDetails) -> list[str]:
    return [details["target"]["file"]] if "target" in details else []


def _cases(ledger: Sequence[LedgerEntry], parts: list[Split]) -> list[_Case]:
    shards = {part.shards[0].name: number for number, part in enumerate(parts)}
    by_source: dict[str, set[str]] = {}
    cases: dict[str, tuple[PackedDetails, list[_Place]]] = {}
    for entry in ledger:
        by_source.setdefault(entry.source, set()).add(entry.id)
        if entry.details and entry.shard is not None and entry.record is not None:
            details = cast(PackedDetails, dict(entry.details))
            place = _Place(entry.id, details.pop("sample", None), shards[entry.shard], entry.record)
            cases.setdefault(repr(details), (details, []))[1].append(place)
    return [
        _Case(details, sorted(places, key=lambda place: place.sample or 0), frozenset(ids))
        for details, places in cases.values()
        for ids in [by_source.get(details["sources"]["data"]["file"], ())]
    ]


def _runs(places: list[_Place], most: int) -> Iterator[list[_Place]]:
    """Of samples that follow each other, since one that was skipped may not be readable."""
    for _, run in groupby(enumerate(places), lambda each: ((each[1].sample or 0) - each[0], each[0] // most)):
        yield [place for _, place in run]


@dataclass(frozen=True)
class _Task:
    cases: list[_Case]
    paths: dict[str, AnyPath]
    parts: list[Split]
    sample_axis: int | None
    record_bytes: int
    target_sources: TargetSources

    def __str__(self) -> str:
        return self.cases[0].details["sources"]["data"]["file"]

    def __call__(self) -> list[Finding]:
        findings: list[Finding] = []
        for case in self.cases:
            try:
                with ExitStack() as stack:
                    findings += self._compare(case, stack)
            except DataprepError:
                raise
            except Exception as error:  # Each library has its own types.
                findings.append(lost(case.details["sources"]["data"]["file"], f"it cannot be compared ({error})"))
        return findings

    def _compare(self, case: _Case, stack: ExitStack) -> Iterator[Finding]:
        sources, axis = case.details["sources"], self.sample_axis
        opened = {field: self._open(source, stack) for field, source in sources.items()}
        count = None if axis is None else opened["data"][0][0].shape[axis]
        if count is not None:
            name = case.places[0].id.rpartition("/")[0]
            if absent := [number for number in range(count) if f"{name}/{number}" not in case.listed]:
                problem = f"{len(absent):,} of its samples are in no ledger, first of all number {absent[0]:,}"
                yield lost(sources["data"]["file"], problem)
        if "affine" in case.details:
            affine = np.array(case.details["affine"])
            yield from compare_affine(self.paths[sources["data"]["file"]], affine, sources["data"])
        elif "spacing" in case.details:
            yield from compare_spacing(self.paths, case.details["spacing"], sources["data"])
        targets, spacing = self._targets(case, count), spacing_of(case.details) or (0, 0, 0)
        for places in _runs(case.places, max(1, _RUN_BYTES // self.record_bytes)):
            first = places[0].sample or 0
            runs = {
                field: [(self._run(each, first, len(places)), axes) for each, axes in own]
                for field, own in opened.items()
            }
            for place in places:
                part, row = self.parts[place.shard], place.sample or 0
                record = part[place.record]
                wrong = [
                    f"its {field} is not that of {sources[field]['file']}"
                    for field, own in runs.items()
                    if not self._same(
                        record[field], field, sources[field], [(each[row - first], axes) for each, axes in own]
                    )
                ]
                if not np.array_equal(record.get("target", ()), () if targets is None else targets[row]):
                    wrong.append(f"its target is not that of {''.join(_target_file(case.details))}")
                if ("spacing" in record or any(spacing)) and not np.allclose(
                    record.get("spacing", 0), spacing, 1e-5, 0
                ):
                    wrong.append(f"its spacing is not that of {sources['data']['file']}")
                if record["volume"].decode() != place.id or (count and not place.id.endswith(f"/{row}")):
                    wrong.append(f"it is not the volume {place.id}")
                yield from (lost(part.shards[0].name, problem, place.record) for problem in wrong)

    def _open(self, source: Origin, stack: ExitStack) -> list[tuple[Any, str]]:
        """The arrays whose channels make up a field, each with its axes."""
        parts = source.get("stack", [source]) if self.sample_axis is not None else [source]
        return [(open_source(self.paths, part, stack), part["axes"]) for part in parts]

    def _run(self, array: Any, first: int, count: int) -> Array:
        """Samples first. A volume by itself is one sample."""
        if self.sample_axis is None:
            return np.asarray(array[...])[() if len(array.shape) == 5 else None]
        axis = self.sample_axis % len(array.shape)
        return np.moveaxis(np.asarray(array[(*[slice(None)] * axis, slice(first, first + count))]), axis, 0)

    def _targets(self, case: _Case, count: int | None) -> Array | None:
        if (target := case.details.get("target")) is None:
            return None
        data_file = case.details["sources"]["data"]["file"]
        values = self.target_sources.values(self.paths[target["file"]], target, case.places[0].id, data_file)
        if count is None:
            return values[None]
        comes_last = self.sample_axis and "table" not in target and values.shape[-1] == count
        return np.moveaxis(values, -1, 0) if comes_last else values

    def _same(self, stored: Array, field: str, source: Origin, parts: list[tuple[Array, str]]) -> bool:
        expected = np.concatenate([as_stored(values, axes, field, stored.dtype) for values, axes in parts], 3)
        if "stack" in source and self.sample_axis is not None:
            expected = as_stored(expected, source["axes"], field, stored.dtype)
        return np.array_equal(stored, expected, equal_nan=stored.dtype.kind == "f")
