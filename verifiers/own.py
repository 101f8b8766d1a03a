"""Verifying a folder that has a manifest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dataprep.core.hashing import UnorderedHash
from dataprep.core.manifest import (
    MANIFEST_NAME,
    WORK_FOLDER,
    Manifest,
    SplitEntry,
    compute_fingerprints,
    is_unfinished,
)
from dataprep.core.storage import walk_files
from dataprep.formats.registry import get_format
from dataprep.indexers.discovery import would_be_read_as_shard
from dataprep.indexers.scanning import REBUILD, Scanner, sums_with_sidecars
from dataprep.verifiers.findings import Finding, Report, SplitCount
from dataprep.verifiers.ledger import RECONVERT, check_ledger
from dataprep.verifiers.shards import ShardCheck, ShardResult, check_sidecar


def verify_own(out: Path, manifest: Manifest, scanner: Scanner) -> Report:
    tasks, sizes = [], []
    for split in manifest.splits.values():
        for shard in split.shards:
            sums = sums_with_sidecars(manifest, shard.files)
            tasks.append(ShardCheck(out, manifest.format, shard, sums, split.schema.id_fields))
            sizes.append(sum(manifest.files[name].size for name in shard.files))
    all_results = scanner.run(tasks, sizes)

    report, start = Report(), 0
    for name, split in manifest.splits.items():
        span = slice(start, start := start + len(split.shards))
        results = all_results[span]
        report.findings += _check_split(out, manifest, split, results)
        records = sum(len(result.checksums) for result in results)
        report.splits[name] = SplitCount(len(results), records, sum(sizes[span]))
    if manifest.fingerprints != compute_fingerprints(manifest.splits, manifest.files):
        report.findings.append(Finding("manifest", MANIFEST_NAME, "its fingerprints are wrong", RECONVERT))
    report.findings += _strays(out, manifest)
    return report


def _check_split(out: Path, manifest: Manifest, split: SplitEntry, results: Sequence[ShardResult]) -> list[Finding]:
    findings = [finding for result in results for finding in result.findings]
    findings += _misplaced(manifest, split, results)
    for name, content in get_format(manifest.format).split_sidecars(split.shards, split.schema).items():
        findings += check_sidecar(out, name, content, manifest.files)
    findings += check_ledger(out, manifest, split, results)
    content_hash = UnorderedHash()
    for result in results:
        for checksum in result.checksums:
            content_hash.add(checksum)
    if not findings and content_hash.hexdigest() != split.content:
        findings.append(Finding("manifest", MANIFEST_NAME, "a split's content hash is wrong", RECONVERT))
    return findings


def _misplaced(manifest: Manifest, split: SplitEntry, results: Sequence[ShardResult]) -> Iterator[Finding]:
    owners = {file_sum: name for name, file_sum in manifest.files.items()}
    for shard, result in zip(split.shards, results, strict=True):
        for name, found in zip(shard.files, result.sums, strict=True):
            if found is not None and found != manifest.files[name] and found in owners:
                yield Finding("shard", name, f"it holds the content of {owners[found]}", REBUILD)


def _strays(out: Path, manifest: Manifest) -> Iterator[Finding]:
    for name in sorted(name for name, _ in walk_files(out)):
        if name == MANIFEST_NAME or name in manifest.files:
            continue
        if would_be_read_as_shard(out, name, manifest.splits):
            problem = "it is not in the manifest, but stock readers would take it for a shard or an index"
            yield Finding("stray", name, problem, "Move it away.")
        else:
            yield Finding("stray", name, "it is not part of the dataset", "It does no harm.", severity="warning")
    if is_unfinished(out):
        yield Finding(
            "stray",
            WORK_FOLDER,
            "a later conversion into this folder is running or was interrupted; this report is on the earlier output",
            "Run that convert command again to finish it.",
            severity="warning",
        )
