"""The write_dataset operation."""

import difflib
import logging
import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import TypeVar, Unpack, cast

from dataprep.converters.conversion import execute_plan
from dataprep.converters.growth.appending import append, open_earlier, undealt
from dataprep.converters.growth.options import recalled_common, require_appendable
from dataprep.converters.output.workspace import Workspace
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.options import GrowKeywords, Options
from dataprep.converters.pipeline.plan import Plan, plan_splits
from dataprep.converters.pipeline.source import Listing, SplitListing
from dataprep.converters.pipeline.write_loop import BadItemsError, make_jobs
from dataprep.converters.sources.records import reads
from dataprep.converters.sources.records.builder import UserBuilder, UserItem
from dataprep.converters.sources.records.fingerprints import Fingerprinter, NoFingerprintError
from dataprep.converters.sources.records.jobs import UserJob, changed_file, unclaimed_reads
from dataprep.converters.sources.records.listing import list_items, note_expectations, take_samples
from dataprep.converters.sources.records.pickling import packed
from dataprep.converters.sources.records.program import module_stamps, program_fingerprint
from dataprep.converters.sources.records.schemas import (
    GivenSchema,
    as_code,
    given_schema,
    inferred_schema,
    require_storable,
)
from dataprep.converters.sources.records.settings import packed_settings
from dataprep.converters.sources.records.shipping import Build, Delivery, Shipped
from dataprep.core.errors import DataprepError, UsageError, require_choice
from dataprep.core.execution.engines import worker_count
from dataprep.core.execution.witness import witnessed
from dataprep.core.hashing import hexdigest
from dataprep.core.model.manifest import Manifest, is_unfinished
from dataprep.core.model.splits import match_split
from dataprep.core.progress import Progress
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath, as_path, for_each
from dataprep.formats.registry import FORMATS
from dataprep.kinds.registry import OWN_RECORDS

Given = TypeVar("Given")

_log = logging.getLogger("dataprep")


@lists_keywords(Options)
def write_dataset(
    out: StrPath,
    items: Mapping[str, Iterable[Given]],
    build: Callable[[Given], Mapping[str, object]],
    *,
    schema: GivenSchema | None = None,
    name: Callable[[Given], object] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Unpack[GrowKeywords],
) -> Manifest:
    """Write `build(item)` for each item of each split into shards, with indexes, ledgers and a manifest.

    items: a dict from each split's name to its items, which may be anything that `build` takes.
    build: returns a dict of bytes, text, numbers, lists and arrays. An exception in it makes the item a bad one.
    schema: each key's type, as in `{"caption": "str", "boxes": ("float32", (None, 4))}`, where None is a side that
        varies. By default it is inferred from 16 items. A record that does not fit it is a bad item.
    name: gives an item's id, which the ledger, messages and `diff` go by. By default that is its position.

    The other options are those of `convert`, but for `check` and `strict`. Calling it again resumes an interrupted
    run, unless `build`, what it reads, or the script or its arguments have changed. Over a finished output it builds
    every item again, and compares. With `append=True` it adds the items that the output lacks: give all items, with
    the new ones last, or give `name` and only the new ones.
    """
    try:
        common, unknown = Options.take_from({**options, "seed": seed})
        if refused := [*unknown, *({"check", "strict"} & options.keys())]:
            close = difflib.get_close_matches(refused[0], GrowKeywords.__annotations__, 1, 0.75)
            raise UsageError(
                f"write_dataset has no option {', '.join(refused)}.",
                remedy="".join(f"Did you mean {each}?" for each in close),
            )
        if not callable(build):
            raise UsageError("build must be a function that takes one item and returns a dict.")
        splits = list_items(items, cast(Callable[[object], object] | None, name))
        with witnessed(), ExitStack() as lock:
            workspace, earlier = Workspace(as_path(out)), None
            workspace.refuse_stray_files()
            if common.append:
                lock.enter_context(workspace.locked())
                earlier = open_earlier(workspace)
            if earlier:
                require_appendable(out, earlier.manifest, OWN_RECORDS)
                common = recalled_common(common, earlier.manifest)
            return _write(workspace, splits, cast(Build, build), schema, common, progress or Progress(), earlier)
    except DataprepError as error:
        error.spell_as_keywords()
        raise


def _write(
    workspace: Workspace,
    splits: dict[str, list[UserItem]],
    build: Build,
    given: GivenSchema | None,
    options: Options,
    progress: Progress,
    earlier: Earlier | None,
) -> Manifest:
    require_choice("format", format_name := options.format or "tfrecord", FORMATS)
    if absent := [wanted for wanted in options.wanted_splits if not match_split(wanted, splits)]:
        raise UsageError(f"There is no split {', '.join(absent)} among {', '.join(splits)}.")
    schema, may_cast = None if given is None else given_schema(given), given is not None
    if earlier and schema is None:
        schema = next(iter(earlier.manifest.splits.values())).schema
    reads.forget_writes()
    unclaimed_reads.clear()
    modules = module_stamps()
    is_alone = options.engine == "local" and worker_count(options.workers) == 1
    with options.engine_choice.open(preload=[__name__], isolates=not is_alone) as engine:
        # Both come before the first call, which may fill a cache or load a model.
        fingerprint = _fingerprint(build, followed := Fingerprinter(dict(os.environ)), workspace)
        for clear in followed.caches:  # So that the files behind them are seen to be read.
            clear()
        stages = (
            []
            if is_alone
            else [Delivery(packed((build, packed_settings(followed.settings)), "build"), workspace.scratch / "build")]
        )
        function = Shipped(build, (stages[0].path, hexdigest(stages[0].data)) if stages else None)

        samples = take_samples(splits, build, infers=schema is None, skips=options.on_error == "skip")
        schema = schema or inferred_schema([sample.values for sample in samples])
        require_storable(schema, FORMATS[format_name])
        size, listings = note_expectations(samples, build, schema, may_cast), []
        for split, members in splits.items():
            if not options.wanted_splits or match_split(split, options.wanted_splits):
                for item in members:
                    item.size = size
                builder = UserBuilder(function, schema, may_cast, fingerprint, modules)
                listings.append(SplitListing(split, schema, builder, members, {"items": len(members)}))
        listings[0].stages = stages
        planned = (undealt if earlier else plan_splits)(Listing((), listings), options, FORMATS[format_name])
        caveat = (
            "A change in a database, on the network or in a file that only native code reads may go unseen. "
            f"To start afresh, delete {workspace.work}"
        )
        # Not remote, even for a bucket: that would call build from several threads.
        plan = Plan(OWN_RECORDS, format_name, {"seed": options.seed}, (), planned, False, UserJob, resume_caveat=caveat)
        with nullcontext() if options.append else workspace.locked():
            try:
                if earlier:
                    prepare = partial(_forget_stale_work, workspace=workspace)
                    return append(plan, earlier, options, workspace, engine, progress, prepare=prepare)
                _forget_stale_work(plan, workspace)
                return execute_plan(plan, options, workspace, engine, progress)
            except BadItemsError as error:
                error.remedy += " Editing the script's other code, or changing its arguments, starts afresh."
                if not may_cast and "schema-mismatch" in error.reasons:
                    error.remedy += (
                        f" The output's schema is {as_code(schema)}. To widen it, write all again with overwrite=True."
                        if earlier
                        else f" The inferred schema is {as_code(schema)}. "
                        "If it is too narrow, give a wider one as schema=."
                    )
                raise


def _fingerprint(build: Build, fingerprinter: Fingerprinter, workspace: Workspace) -> str:
    try:
        return fingerprinter.of(build) + program_fingerprint()
    except NoFingerprintError as error:
        if is_unfinished(workspace.out):
            _log.warning("It is unclear whether build has changed (%s), so no unfinished work is kept.", error)
        return secrets.token_hex(16)


def _forget_stale_work(plan: Plan, workspace: Workspace) -> None:
    """All of it, since what `build` read for one item it may have kept for the others."""
    jobs = [cast(UserJob, job) for split in make_jobs(plan, workspace.work).values() for job in split]
    if path := changed_file(jobs):
        _log.warning("%s has changed since the unfinished run read it, so none of that run's work is kept.", path)
        for_each(workspace.work, lambda job: job.receipt_path.unlink(missing_ok=True), jobs)
