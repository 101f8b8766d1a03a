"""Verifying a folder that has a manifest."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from dataprep.core.errors import DataError
from dataprep.core.hashing import UnorderedHash
from dataprep.core.model.foreground import foreground_path
from dataprep.core.model.manifest import (
    MANIFEST_NAME,
    WORK_FOLDER,
    Manifest,
    ShardEntry,
    SplitEntry,
    compute_fingerprints,
    is_unfinished,
)
from dataprep.core.storage.paths import AnyPath, is_clutter, walk_files
from dataprep.formats.registry import get_format
from dataprep.indexers.discovery import would_be_read_as_shard
from dataprep.indexers.foreground import read_foreground
from dataprep.indexers.scanning import REBUILD, Scanner, sums_with_sidecars
from dataprep.verifiers.findings import Finding, Report, SplitCount
from dataprep.verifiers.ledger import RECONVERT, check_ledger
from dataprep.verifiers.shards import ShardCheck, ShardResult, check_sidecar


def verify_part(out: AnyPath, manifest: Manifest, part: str, scanner: Scanner) -> Report:
    """Only the shards that are, or lie under, the path `part`."""
    report = Report(unchecked=[f"The ledger, duplicates and the other shards. Verify {out} for those."])
    for name, split in manifest.splits.items():
        shards = [shard for shard in split.shards if any(f"{file}/".startswith(f"{part}/") for file in shard.files)]
        if shards:
            results, sizes = _check_shards(out, manifest, [(split, shard) for shard in shards], scanner)
            report.findings += [finding for result in results for finding in result.findings]
            report.splits[name] = SplitCount(len(shards), sum(len(each.checksums) for each in results), sum(sizes))
    return report


def _check_shards(
    out: AnyPath, manifest: Manifest, shards: list[tuple[SplitEntry, ShardEntry]], scanner: Scanner
) -> tuple[list[ShardResult], list[int]]:
    tasks = [
        ShardCheck(out, manifest.format, shard, sums_with_sidecars(manifest, shard.files), split.schema)
        for split, shard in shards
    ]
    sizes = [sum(manifest.files[name].size for name in shard.files) for _, shard in shards]
    return scanner.run(tasks, sizes), sizes


def verify_own(out: AnyPath, manifest: Manifest, scanner: Scanner) -> Report:
    every_shard = [(split, shard) for split in manifest.splits.values() for shard in split.shards]
    all_results, sizes = _check_shards(out, manifest, every_shard, scanner)
    report, start = Report(assumed=[*manifest.assumed], unused=[*manifest.unused], warnings=[*manifest.warnings]), 0
    for name, split in manifest.splits.items():
        span = slice(start, start := start + len(split.shards))
        results = all_results[span]
        report.findings += _check_split(out, manifest, name, results)
        records = sum(len(result.checksums) for result in results)
        report.splits[name] = SplitCount(len(results), records, sum(sizes[span]))
    for name, content in get_format(manifest.format).dataset_sidecars(manifest.splits, manifest.classes).items():
        report.findings += check_sidecar(out, name, content, manifest.files)
    if manifest.fingerprints != compute_fingerprints(manifest.splits, manifest.files):
        report.findings.append(Finding("manifest", MANIFEST_NAME, "its fingerprints are wrong", RECONVERT))
    report.findings += _strays(out, manifest)
    return report


def _check_split(out: AnyPath, manifest: Manifest, split_name: str, results: Sequence[ShardResult]) -> list[Finding]:
    split = manifest.splits[split_name]
    findings = [finding for result in results for finding in result.findings]
    findings += _misplaced(manifest, split, results)
    for name, content in get_format(manifest.format).split_sidecars(split_name, split.shards, split.schema).items():
        findings += check_sidecar(out, name, content, manifest.files)
    findings += check_ledger(out, manifest, split, results)
    findings += _check_foreground(out, manifest, split_name)
    content_hash = UnorderedHash()
    for result in results:
        for checksum in result.checksums:
            content_hash.add(checksum)
    if not findings and content_hash.hexdigest() != split.content:
        findings.append(Finding("manifest", MANIFEST_NAME, "a split's content hash is wrong", RECONVERT))
    return findings


def _check_foreground(out: AnyPath, manifest: Manifest, split_name: str) -> Iterator[Finding]:
    name, split = foreground_path(split_name), manifest.splits[split_name]
    try:
        noted = read_foreground(out, manifest, split_name)
    except DataError as error:
        yield Finding("index", name, error.message.replace(str(out / name), "it").rstrip("."), error.remedy)
        return
    if noted is not None and noted.keys() != {shard.details.get("volume") for shard in split.shards}:
        yield Finding("index", name, "it describes volumes that differ from those in the shards", RECONVERT)


def _misplaced(manifest: Manifest, split: SplitEntry, results: Sequence[ShardResult]) -> Iterator[Finding]:
    owners = {file_sum: name for name, file_sum in manifest.files.items()}
    for shard, result in zip(split.shards, results, strict=True):
        for name, found in zip(shard.files, result.sums, strict=True):
            if found is not None and found != manifest.files[name] and found in owners:
                yield Finding("shard", name, f"it holds the content of {owners[found]}", REBUILD)


def _strays(out: AnyPath, manifest: Manifest) -> Iterator[Finding]:
    incoming = _incoming(out) if (unfinished := is_unfinished(out)) else set()
    for name in sorted(
        name for name, _ in walk_files(out, ignore=lambda name: name.startswith(".") or name == "lost+found")
    ):
        if name == MANIFEST_NAME or name in manifest.files or name in incoming:
            continue
        if would_be_read_as_shard(out, name, manifest.splits):
            problem = "it is not in the manifest, but stock readers would take it for a shard or an index"
            yield Finding("stray", name, problem, "Move it away.")
        elif not any(map(is_clutter, name.split("/"))):
            yield Finding("stray", name, "it is not part of the dataset", "It does no harm.", severity="warning")
    if unfinished:
        yield Finding(
            "stray",
            WORK_FOLDER,
            "a later conversion into this folder is running or was interrupted; "
            + "this report is on the manifest's files"
            + (
                ", and stock readers that glob may find some of the new shards too"
                if incoming - {*manifest.files, MANIFEST_NAME}
                else ""
            ),
            "Run that convert command again to finish it.",
            severity="warning",
        )


def _incoming(out: AnyPath) -> set[str]:
    from dataprep.converters.output.workspace import Workspace  # verify starts faster without the converters.

    with suppress(DataError):
        return Workspace(out).incoming()
    return set()
