"""Verifying shards that have no manifest."""

from collections.abc import Iterator
from functools import partial

from dataprep.core.model.manifest import has_ledger
from dataprep.core.storage.paths import AnyPath, for_each, relative_name, size_or_zero
from dataprep.core.text import abridged, counted, storable
from dataprep.formats.registry import RECORD_FORMATS
from dataprep.indexers.discovery import (
    find_index,
    group_by_split,
    index_problem,
    numbering_gaps,
    orphaned_indexes,
    passed_over,
)
from dataprep.indexers.scanning import ForeignScan, Scanner, scan_foreign
from dataprep.verifiers.duplicates import duplicate_ids
from dataprep.verifiers.findings import Finding, Report, SplitCount, scan_findings
from dataprep.verifiers.shards import REINDEX


def verify_foreign(root: AnyPath, paths: list[AnyPath], scanner: Scanner, whole_folder: bool) -> Report:
    sizes = dict(zip(paths, for_each(root, size_or_zero, paths), strict=True))
    results = scanner.run([partial(scan_foreign, path) for path in paths], list(sizes.values()))
    scans = dict(zip(paths, results, strict=True))
    indexes = dict(zip(paths, for_each(root, partial(find_index, root=root), paths), strict=True))
    names = {path: relative_name(path, root) for path in paths}

    report = Report()
    for split, members in group_by_split(paths, root).items():
        for path in members:
            report.findings += _check_file(root, names[path], scans[path], indexes[path])
        ids = [(names[path], scans[path].scan.ids) for path in members]
        report.findings += duplicate_ids(ids, "Write the split again without the repeat.")
        records = sum(len(scans[path].scan.ids) for path in members)
        report.splits[split] = SplitCount(len(members), records, sum(sizes[path] for path in members))
    for pattern, gap in numbering_gaps(paths) if whole_folder else ():
        report.findings.append(Finding("shard", relative_name(pattern, root), gap, "Fetch the whole set again."))

    for name in orphaned_indexes(root) if whole_folder else ():
        report.findings.append(Finding("index", name, "its shard is gone", "Fetch the shard, or remove the index."))

    report.unchecked.append(
        "File hashes, expected counts and the ledger, since there is no manifest: "
        "a record lost whole, or a file cut between two records, would go unnoticed."
    )
    if whole_folder and not has_ledger(root) and (others := passed_over(root, paths)):
        report.unchecked.append(f"{counted(len(others), 'files')} that do not start as shards do: {abridged(others)}.")
    for container in RECORD_FORMATS.values():
        if not container.has_checksums and any(result.format == container.name for result in results):
            report.unchecked.append(f"The bytes inside {container.title} values, since that format has no checksums.")
    if unindexed := sum(index is None for index in indexes.values()):
        report.unchecked.append(f"The index of {counted(unindexed, 'shards')}: none found. Run dataprep index.")
    if anonymous := sum(result.scan.ids.count(None) for result in results):
        report.unchecked.append(f"Duplicates among {counted(anonymous, 'records')} with no id or file name.")
    return report


def _check_file(root: AnyPath, name: str, result: ForeignScan, index: AnyPath | None) -> Iterator[Finding]:
    scan = result.scan
    yield from scan_findings(name, scan, result.remedy)
    if scan.complete and not scan.ids:
        harm = RECORD_FORMATS[result.format].empty_harm if result.format else ""
        problem = f"it is empty, which {harm}" if harm else "it is empty"
        yield Finding("shard", name, problem, result.remedy, severity="error" if harm else "warning")
    if scan.passed_over:
        names = abridged(map(storable, scan.passed_over), 3)
        problem = f"readers skip {counted(len(scan.passed_over), 'files')} in it: {names}"
        remedy = "A sample's files must be regular ones, named KEY.FIELD. If these are data, write the tar again."
        yield Finding("shard", name, problem, remedy, severity="warning")
    container = RECORD_FORMATS.get(result.format or "")
    if index and container and scan.complete and (mismatch := index_problem(container, index.read_bytes(), scan.units)):
        remedy = f"If {name} was not cut short: {REINDEX[0].lower()}{REINDEX[1:]}"
        yield Finding("index", relative_name(index, root), mismatch, remedy)
