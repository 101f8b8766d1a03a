"""`dataprep verify`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from dataprep.cli import options as shared
from dataprep.cli.console import chatter_to_stderr, running, say, say_json
from dataprep.core.text import counted, format_size

if TYPE_CHECKING:
    from dataprep.verifiers import Report

_MOST_LISTED = 200


def verify(
    out: Annotated[str, Argument(metavar="[OUT]", help="A folder of shards, or one shard.")] = ".",
    deep: Annotated[
        bool,
        Option("--deep", help="Decode every record. Warn of sorted labels, duplicates, and images shared with train."),
    ] = False,
    against: Annotated[
        list[str] | None,
        Option(
            metavar="RAW",
            help="Compare every record with the raw data, and rebuild one shard. Repeatable.",
        ),
    ] = None,
    annotations: Annotated[
        list[str] | None, Option(metavar="[SPLIT=]FILE", help="The same files that you gave to convert.")
    ] = None,
    images: Annotated[
        list[str] | None, Option(metavar="[SPLIT=]DIR", help="The same folders that you gave to convert coco.")
    ] = None,
    world_size: Annotated[int | None, Option(metavar="N", help="Check what N ranks would read in two epochs.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="The batch size of one rank.")] = None,
    reader: Annotated[
        bool, Option("--reader", help="Also run the real reader twice, and resume it. That reads 4.5 epochs.")
    ] = False,
    limit: Annotated[int | None, Option(metavar="N", help="Shorten those epochs to N samples.")] = None,
    crop: Annotated[
        int | None,
        Option(
            metavar="N", help="The side of the reader's crop.  [default: 512 for tiles and 64 for volumes, or less]"
        ),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="NAME", help="Check training epochs with these weights: balanced or repeat-factor.")
    ] = None,
    device: Annotated[
        str | None,
        Option(metavar="NAME", help="With --reader: compare batches on this device, such as cuda, with the CPU's."),
    ] = None,
    expect: Annotated[
        list[str] | None, Option(metavar="SPLIT=N", help="Fail unless the split has N records. Repeatable.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False,
    workers: shared.Workers = None,
    engine: shared.Engine = "local",
    ray_address: shared.RayAddress = None,
    as_json: shared.AsJson = False,
) -> None:
    """Check every byte of a dataset and, on request, its contents, its raw data and its epochs."""
    options = {name: value for name, value in locals().items() if name not in ("out", "as_json")}
    options["expect"] = shared.parse_counts(expect, "--expect", split_optional=False)
    with running() as progress:
        import msgspec

        from dataprep import verifiers

        with chatter_to_stderr():
            report = verifiers.verify(out, progress=progress, **options)
        if as_json:
            say_json({"ok": report.ok, **msgspec.to_builtins(report)})
        else:
            show_report(report)
    raise Exit(0 if report.ok else 1)


def show_report(report: "Report") -> None:
    from dataprep.core.model.account import account_lines

    for name, split in report.splits.items():
        shards = counted(split.shards, "shards")
        say(f"{name}: {counted(split.records, 'records')} in {shards}, {format_size(split.bytes)}")
        _show_epochs(report, name)
    counts = Counter[tuple[str, str]]()
    for finding in report.findings:
        counts[finding.check, finding.severity] += 1
        if counts[finding.check, finding.severity] <= _MOST_LISTED:
            say(f"{finding.severity}: {finding}")
    if hidden := sum(max(0, count - _MOST_LISTED) for count in counts.values()):
        say(f"... and {hidden:,} more; --json has them all.")
    say(*(f"Proved: {sentence}" for sentence in report.proved))
    say(*account_lines(report.assumed, report.unused, report.warnings))
    say(*(f"Not checked: {sentence}" for sentence in report.unchecked))
    if not report.ok:
        say(f"FAILED: {counted(len(report.faults), 'faults')}{', counting warnings' if report.strict else ''}.")
    elif report.unchecked:
        say("OK, as far as could be checked.")
    else:
        say("OK: every file, record and index matches the manifest, no id repeats, and the ledger balances.")


def _show_epochs(report: "Report", split: str) -> None:
    for epoch in (epoch for epoch in report.epochs if epoch.split == split):
        least, most = min(epoch.steps), max(epoch.steps)
        steps = counted(most, "steps") if least == most else f"{least:,} to {most:,} steps"
        say(
            f"  epoch {epoch.epoch}, by the {epoch.by}: {steps} per rank; of {counted(epoch.samples, 'samples')}, "
            f"{epoch.missing:,} missing and {epoch.repeated:,} repeated; {epoch.padded:,} padded"
        )
    for run in (run for run in report.devices if run.split == split):
        say(
            f"  {run.output} with the backend {run.backend} on {run.card} ({run.device}): {run.rate:,.0f} samples/s, "
            f"and {run.cpu_rate:,.0f} with NumPy on the CPU; {run.samples:,} compared"
        )
    for forecast in (forecast for forecast in report.forecasts if forecast.split == split):
        advice = f" With --shards {split}={forecast.suitable_shards} the ranks would get equal shares."
        say(f"  stock {forecast.reader}: {forecast.verdict}.{advice if forecast.suitable_shards else ''}")
