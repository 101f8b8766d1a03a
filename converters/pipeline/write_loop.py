"""The one write loop: plan to jobs, jobs to staged shards."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import cast

import msgspec

from dataprep.converters.pipeline.jobs import Job, Outcome
from dataprep.converters.pipeline.plan import SKIP_REMEDY, Plan
from dataprep.converters.pipeline.slab_jobs import SlabsJob
from dataprep.converters.pipeline.software import software_versions
from dataprep.converters.pipeline.source import Builder, Item, SlabBuilder, SlabItem
from dataprep.core.errors import DataError, StorageError
from dataprep.core.execution.engines import Engine, run_stage
from dataprep.core.hashing import hash_sequence
from dataprep.core.model.ledger import describe_skip
from dataprep.core.progress import Progress
from dataprep.core.storage.paths import AnyPath, remove_tree
from dataprep.core.text import counted, format_size, natural_key

Jobs = dict[str, list[Job]]

_log = logging.getLogger("dataprep")
_RECEIPT_VERSION = 4


class BadItemsError(DataError):
    reasons: set[str]


def make_jobs(plan: Plan, work: AnyPath) -> Jobs:
    recipe = [_RECEIPT_VERSION, software_versions(), plan.dataset, plan.format, plan.options]
    jobs: Jobs = {}
    for name, split in plan.splits.items():
        listing = split.listing
        shared = msgspec.json.encode([recipe, name, listing.schema]) + ascii(listing.builder).encode()
        jobs[name] = []
        for number, shard in enumerate(split.shards):
            key = hash_sequence([shared, b"%d" % number, shard.inputs.encode()])
            place = (work, key, f"shard {number} of {name}", plan.format, listing.schema)
            jobs[name].append(
                SlabsJob(*place, cast(SlabBuilder[SlabItem], listing.builder), cast(SlabItem, shard.items[0]))
                if listing.schema.record_per_file
                else plan.job_type(*place, cast(Builder[Item], listing.builder), shard.items, plan.remote)
            )
    return jobs


@contextmanager
def staged_sources(plan: Plan, scratch: AnyPath, engine: Engine, progress: Progress, hash_only: bool) -> Iterator[None]:
    """Run the sources' stages. What they leave is not synced, so it is never used by a later run."""
    # Two splits may share a stage, where one was held out of the other.
    stages = list({id(stage): stage for split in plan.splits.values() for stage in split.listing.stages}.values())
    try:
        if stages:
            remove_tree(scratch)
            scratch.mkdir()
            tasks = [partial(stage, hash_only) for stage in stages]
            run_stage(engine, tasks, [stage.size for stage in stages], progress, "Reading", "bytes")
        yield
    finally:
        with suppress(StorageError):  # The next run removes it, and the first error says more.
            remove_tree(scratch)


def write_shards(
    jobs: Sequence[Job],
    work: AnyPath,
    engine: Engine,
    progress: Progress,
    fail: bool,
    copies: bool = False,
    caveat: str = "",
) -> None:
    """Stage every job's shard. With `fail`, bad items raise, but only once all are known.

    Records that are `copies` may lack parts that an earlier run skipped.
    """
    tasks = [task for job in jobs for task in job.tasks()]
    sizes = [size for _, size in tasks]
    if isinstance(work, Path):
        _warn_if_short_of_space(work, sum(sizes))
    warned = False

    def warn_early(outcome: Outcome) -> None:
        nonlocal warned
        if outcome.bad and fail and not copies and not warned and len(tasks) > 16:
            warned = True
            _log.warning("%s. Continuing, to find any others and to keep the work.", describe_skip(outcome.bad[0]))

    outcomes = run_stage(engine, [task for task, _ in tasks], sizes, progress, "Converting", "bytes", warn_early)
    if kept := sum(outcome.kept for outcome in outcomes):
        text = f"Resumed: kept {kept} of {len(outcomes)} shards or slabs from an earlier run. {caveat}".rstrip()
        _log.log(logging.WARNING if caveat else logging.INFO, "%s", text)
    bad = [entry for outcome in outcomes for entry in outcome.bad if not copies or entry.status == "skipped"]
    if bad and fail:
        problems = sorted(set(map(describe_skip, bad)), key=natural_key)
        error = BadItemsError(
            f"{counted(len(problems), 'items')} cannot be converted:",
            problems,
            f"{SKIP_REMEDY} Either way the finished shards are kept.",
        )
        error.reasons = {note.reason for entry in bad for note in entry.skips}
        raise error
    if joins := [join for job in jobs for join in job.joins()]:
        run_stage(engine, joins, [1] * len(joins), progress, "Joining", "files")


def _warn_if_short_of_space(work: Path, expected: int) -> None:
    needed = expected - sum(path.stat().st_size for path in work.iterdir())
    if needed > (free := shutil.disk_usage(work).free):
        _log.warning("About %s more must be written, and the disk has %s free.", *map(format_size, (needed, free)))
