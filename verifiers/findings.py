"""What verification finds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from dataprep.core.model.account import Guess, Unused
from dataprep.core.text import printable
from dataprep.formats.base import Scan, locate


@dataclass(frozen=True)
class Finding:
    """One fault or warning.

    `check` is a fixed word for scripts: manifest, shard, index, ledger, count, stray, duplicate, content, order,
    leak, source, rebuild, epoch, reader or device.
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
        where = "" if self.file == "." else f"{locate(self.file, self.record, self.offset)}: "
        return printable(f"{where}{self.problem}. {self.remedy}")


@dataclass(frozen=True)
class SplitCount:
    """What was read of one split."""

    shards: int
    records: int
    bytes: int


@dataclass(frozen=True)
class EpochAccount:
    """One epoch of one split over all ranks, by the `plan` or by a real `reader`. `steps` has an entry per rank.

    If it is `weighted`, `missing` and `repeated` count what falls short of the weights, or exceeds them.
    """

    split: str
    epoch: int
    by: Literal["plan", "reader"]
    samples: int
    steps: list[int]
    missing: int
    repeated: int
    padded: int
    weighted: bool = False


@dataclass(frozen=True)
class Forecast:
    """What a stock reader would do with a split. `records` has each rank's share, and is empty if it would not start.

    `suitable_shards` is a shard count that gives every rank the same number of files, where that would help.
    """

    split: str
    reader: str
    records: list[int]
    padded: int
    verdict: str
    suitable_shards: int | None = None


@dataclass(frozen=True)
class DeviceRun:
    """So many `samples` of a split were compared with the CPU's. The rates are samples per second, for one rank."""

    split: str
    output: str
    backend: str
    device: str
    card: str
    samples: int
    rate: float
    cpu_rate: float


@dataclass
class Report:
    """`proved` says what the further checks showed, and `unchecked` what could not be checked, and why.

    `assumed`, `unused` and `warnings` are the conversion's, from the manifest. No proof reaches past them.
    """

    findings: list[Finding] = field(default_factory=list)
    splits: dict[str, SplitCount] = field(default_factory=dict)
    unchecked: list[str] = field(default_factory=list)
    proved: list[str] = field(default_factory=list)
    epochs: list[EpochAccount] = field(default_factory=list)
    forecasts: list[Forecast] = field(default_factory=list)
    strict: bool = False
    assumed: list[Guess] = field(default_factory=list)
    unused: list[Unused] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    devices: list[DeviceRun] = field(default_factory=list)

    @property
    def faults(self) -> list[Finding]:
        """The errors and, if `strict`, the warnings."""
        return [finding for finding in self.findings if self.strict or finding.severity == "error"]

    @property
    def ok(self) -> bool:
        return not self.faults

    def add(self, findings: Iterable[Finding], otherwise: str | None) -> None:
        """One check's findings. If none is an error, it has proved `otherwise`."""
        self.findings += (found := list(findings))
        if otherwise and all(finding.severity != "error" for finding in found):
            self.proved.append(otherwise)


def scan_findings(file: str, scan: Scan, remedy: str) -> Iterator[Finding]:
    for fault in scan.faults:
        yield Finding("shard", file, fault.problem, remedy, fault.record, fault.offset)
