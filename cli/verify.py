"""`dataprep verify`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from dataprep.cli import options as shared
from dataprep.cli.console import running, say, say_json
from dataprep.core.text import counted, format_size

if TYPE_CHECKING:
    from dataprep.verifiers import Report


def verify(
    out: Annotated[str, Argument(metavar="[OUT]", help="A folder of shards, or one shard.")] = ".",
    workers: shared.Workers = None,
    as_json: shared.AsJson = False,
) -> None:
    """Check every byte of a dataset, and report every fault with its remedy."""
    with running() as progress:
        from dataprep import verifiers

        report = verifiers.verify(out, workers=workers, progress=progress)
        if as_json:
            say_json({"ok": report.ok, **dataclasses.asdict(report)})
        else:
            show_report(report)
    raise Exit(0 if report.ok else 1)


def show_report(report: "Report") -> None:
    for name, split in report.splits.items():
        shards = counted(split.shards, "shards")
        say(f"{name}: {counted(split.records, 'records')} in {shards}, {format_size(split.bytes)}")
    for finding in report.findings:
        say(f"{finding.severity}: {finding}")
    for sentence in report.unchecked:
        say(f"Not checked: {sentence}")
    if not report.ok:
        say(f"FAILED: {counted(sum(finding.severity == 'error' for finding in report.findings), 'faults')}.")
    elif report.unchecked:
        say("OK, as far as could be checked.")
    else:
        say("OK: every file, record and index matches the manifest, no id repeats, and the ledger balances.")
