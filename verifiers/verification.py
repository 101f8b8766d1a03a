"""The verify operation. The further checks are imported when asked for, so that a plain one starts without NumPy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from dataprep.core.errors import DataError, UsageError, require_whole
from dataprep.core.execution.choice import EngineChoice
from dataprep.core.model.splits import match_split
from dataprep.core.progress import Progress
from dataprep.core.storage.paths import ONE_PATH, StrPath, as_path
from dataprep.indexers.opening import open_splits
from dataprep.indexers.scanning import Scanner
from dataprep.verifiers.files import verify_files
from dataprep.verifiers.findings import Finding, Report

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from dataprep.core.raw.given import Paths
    from dataprep.readers.reader import Reader


def verify(
    out: StrPath = ".",
    *,
    deep: bool = False,
    against: StrPath | Sequence[StrPath] | None = None,
    annotations: "Paths" = None,
    images: "Paths" = None,
    world_size: int | None = None,
    batch_size: int | None = None,
    reader: bool | Callable[..., "Reader"] = False,
    limit: int | None = None,
    crop: int | None = None,
    weights: "str | ArrayLike | None" = None,
    device: str | None = None,
    expect: Mapping[str, int] | None = None,
    strict: bool = False,
    workers: int | None = None,
    engine: str = "local",
    ray_address: str | None = None,
    progress: Progress | None = None,
) -> Report:
    """Read every byte of a folder of shards, or of one shard, and report every fault.

    Faults in the data never raise: look at the report's `ok` and `findings`. `unchecked` says what could
    not be proved. The further checks run once the files are sound:

    deep: decode every record, and look for sorted labels, duplicates and images that splits share.
    against: the raw data, to compare with. `annotations` and `images` are as they were for `convert`. After
        appends from folders of new items, it may be a list of all the folders.
    world_size, batch_size: account for two epochs on all ranks, and forecast what stock readers would do.
    reader: run the real reader too, twice. It may be an importable callable with a reader's arguments.
    limit, crop: the reader's keywords of those names.
    weights: the reader's keyword, for training. Each record must then come its weight's floor or ceiling times.
    device: with `reader`, compare the batches on a device such as `"cuda"` with the CPU's. It needs no `world_size`.
    expect: the number of records by split.
    strict: warnings fail too.
    engine, ray_address: as for `convert`.
    """
    against = None if isinstance(against, list | tuple) and not against else against
    _check_usage(locals())
    choice, path = EngineChoice(engine, workers, ray_address), as_path(out)
    with choice.open() if engine == "ray" else nullcontext() as cluster:
        path, scanner = path.absolute() if cluster else path, Scanner("Verifying", workers, progress, cluster)
        report = verify_files(path, scanner)
        sound, report.strict = report.ok, strict
        report.findings += _unexpected(report, expect or {})
        if not (deep or against is not None or world_size or device):
            return report
        if not sound:
            if report.splits:
                report.unchecked.append("Contents, source and epochs, since the files have faults. Repair those first.")
            return report
        try:
            splits = open_splits(path)
            if deep:
                from dataprep.verifiers.deep.contents import check_contents
                from dataprep.verifiers.deep.foreground import check_foreground

                check_contents(splits, scanner, report)
                check_foreground(path, splits, scanner, report)
            if against is not None:
                from dataprep.verifiers.against import compare_with_source

                paths = {name: value for name, value in (("annotations", annotations), ("images", images)) if value}
                raws = [as_path(raw).absolute() for raw in ([against] if isinstance(against, ONE_PATH) else against)]
                compare_with_source(path, splits, raws, paths, scanner, report)
            if world_size and batch_size:
                from dataprep.verifiers.epochs.accounting import Job, check_epochs

                job = Job(world_size, batch_size, limit, crop, weights)
                check_epochs(path, splits, job, reader, scanner.progress, report)
            if device:
                from dataprep.verifiers.devices import check_device
                from dataprep.verifiers.epochs.accounting import importable

                own = None if isinstance(reader, bool) else importable(reader)
                sizes = {"batch_size": batch_size, "limit": limit, "crop": crop}
                check_device(path, splits, device, sizes, own, scanner.progress, report)
        except DataError as error:
            problem = " ".join((error.message, *error.problems)).rstrip(".")
            report.findings.append(Finding("content", ".", problem, error.remedy))
        return report


def _check_usage(given: dict[str, Any]) -> None:
    for name in ("world_size", "batch_size", "limit", "crop"):
        if given[name] is not None:
            require_whole(name, given[name], 1)
    given = given | {"reader": given["reader"] or None, "weights": given["weights"] is not None}
    needs = dict.fromkeys(() if given["device"] else ("batch_size", "reader", "limit", "crop"), "world_size")
    needs |= {"weights": "world_size", "device": "reader"}
    needs |= {"world_size": "batch_size", "annotations": "against", "images": "against"}
    for name, needed in needs.items():
        if given[name] and given[needed] is None:
            raise UsageError(f"--{name} needs --{needed}.".replace("_", "-"))
    for split, count in (given["expect"] or {}).items():
        require_whole(f"The count expected of {split}", count, 0)


def _unexpected(report: Report, expect: Mapping[str, int]) -> Iterator[Finding]:
    for wanted, count in expect.items():
        name = match_split(wanted, report.splits)
        if name is None:
            problem = f"there is no such split, only {', '.join(report.splits) or 'none'}"
            yield Finding("count", wanted, problem, "Check the name, and --split of the conversion.")
        elif (found := report.splits[name].records) != count:
            problem = f"it has {found:,} records, and {count:,} were expected"
            yield Finding("count", name, problem, "Look for skips with dataprep inspect, and check the raw data.")
