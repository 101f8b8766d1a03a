"""One of our shards and its sidecars, against the manifest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dataprep.core.model.manifest import ShardEntry
from dataprep.core.model.schema import Schema
from dataprep.core.storage.files import FileSum
from dataprep.core.storage.paths import AnyPath
from dataprep.formats.base import Scan, record_checksums
from dataprep.formats.registry import get_format
from dataprep.indexers.scanning import REBUILD, read_if_intact, scan_own
from dataprep.verifiers.findings import Finding, scan_findings

REINDEX = "Run dataprep index to write it again."


class ShardResult(NamedTuple):
    """`checksums` and `ids` describe the records that could be read; `sums` the files as they are."""

    findings: list[Finding]
    checksums: list[str]
    ids: list[str | None]
    sums: list[FileSum | None]


@dataclass(frozen=True)
class ShardCheck:
    """A task for a worker. `sums` is the manifest's entry for each of the shard's files and sidecars."""

    out: AnyPath
    format: str
    shard: ShardEntry
    sums: dict[str, FileSum]
    schema: Schema

    def __str__(self) -> str:
        return self.shard.files[0]

    def __call__(self) -> ShardResult:
        files = self.shard.files
        scans = [scan_own(self.out, name, self.format, self.sums, self.schema) for name in files]
        findings: list[Finding] = []
        for name, scan in zip(files, scans, strict=True):
            findings += scan_findings(name, scan, REBUILD)
            findings += self._check_sidecars(name, scan)
        checksums = record_checksums([scan.units for scan in scans], self.schema)
        if all(scan.complete for scan in scans) and len(checksums) != self.shard.records:
            problem = f"it holds {len(checksums):,} records, and the manifest says {self.shard.records:,}"
            findings.append(Finding("count", files[0], problem, REBUILD))
        return ShardResult(findings, checksums, scans[0].ids, [scan.sum for scan in scans])

    def _check_sidecars(self, name: str, scan: Scan) -> Iterator[Finding]:
        for sidecar, content in get_format(self.format).sidecars(name, scan.units).items():
            # A damaged shard says nothing about what its sidecars should hold.
            yield from check_sidecar(self.out, sidecar, None if scan.faults else content, self.sums)


def check_sidecar(out: AnyPath, name: str, content: bytes | None, sums: dict[str, FileSum]) -> Iterator[Finding]:
    stored = read_if_intact(out, name, sums)
    if stored is None:
        problem = "it is stale, damaged or another shard's" if (out / name).exists() else "the file is missing"
        yield Finding("index", name, problem, REINDEX)
    elif content is not None and stored != content:
        yield Finding("index", name, "it does not describe its shard", "Convert again with --overwrite.")
