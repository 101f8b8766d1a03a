"""What verification finds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from dataprep.core.text import printable
from dataprep.formats.base import Scan, locate


@dataclass(frozen=True)
class Finding:
    """One fault or warning.

    `check` is a fixed word for scripts: manifest, shard, index, ledger, count, stray or duplicate.
    `file` is relative to the verified folder, `record` counts from 0 within it, `offset` is in bytes.
    """

    check: str
    file: str
    problem: str
    remedy: str
    record: int | None = None
    offset: int | None = None
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return printable(f"{locate(self.file, self.record, self.offset)}: {self.problem}. {self.remedy}")


@dataclass(frozen=True)
class SplitCount:
    """What was read of one split."""

    shards: int
    records: int
    bytes: int


@dataclass
class Report:
    """`unchecked` says what could not be checked, and why."""

    findings: list[Finding] = field(default_factory=list)
    splits: dict[str, SplitCount] = field(default_factory=dict)
    unchecked: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)


def scan_findings(file: str, scan: Scan, remedy: str) -> Iterator[Finding]:
    for fault in scan.faults:
        yield Finding("shard", file, fault.problem, remedy, fault.record, fault.offset)
