"""The convert operation."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Unpack

from dataprep.converters.choices.listing import list_chosen
from dataprep.converters.choices.options import Choices
from dataprep.converters.growth.appending import append, matched, open_earlier, plan_of_additions, undealt
from dataprep.converters.growth.options import recalled_common, recalled_source, require_appendable
from dataprep.converters.keywords import ConvertKeywords
from dataprep.converters.output.rerun import Rerun, differences, refuse_changes
from dataprep.converters.output.workspace import Workspace
from dataprep.converters.pipeline.assembly import Assembly
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.fitting import fit_to_kind
from dataprep.converters.pipeline.hints import explain, other_command
from dataprep.converters.pipeline.judging import announce, announce_changes, judge_class_names, refuse_objections
from dataprep.converters.pipeline.options import Options
from dataprep.converters.pipeline.plan import Plan, PlanSummary, plan_splits
from dataprep.converters.pipeline.source import Request, Source
from dataprep.converters.pipeline.write_loop import make_jobs, staged_sources, write_shards
from dataprep.converters.sources.registry import formats_for, make_source
from dataprep.core.errors import DataError, UnknownLayoutError, require_choice
from dataprep.core.execution.engines import Engine, worker_count
from dataprep.core.execution.local import LocalEngine
from dataprep.core.model.manifest import Manifest
from dataprep.core.progress import Progress
from dataprep.core.raw.accounting import Accountant, accounting
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import AnyPath, StrPath, as_path
from dataprep.core.storage.remote import RemotePath
from dataprep.formats.registry import get_format
from dataprep.kinds.registry import get_kind, get_layout


@lists_keywords(Options)
def convert(
    dataset: str, raw: StrPath, out: StrPath, *, progress: Progress | None = None, **options: Unpack[ConvertKeywords]
) -> Manifest:
    """Convert the raw data at `raw` into shards, indexes, ledgers and a manifest in the folder `out`.

    Both may be fsspec URLs. Calling it again resumes an interrupted run, or checks and repairs a finished one.

    `dataset` names the layout, such as `"coco"`. These options are for every layout:

        format: the container. The default depends on the layout.
        splits: the names to convert. By default, all that are found.
        shards: a count, or a mapping from split to count in which `"*"` stands for the rest.
        shard_size: bytes, or text such as `"128MB"` (the default). Used where no count is given.
        workers: processes. By default, one per core.
        engine, ray_address: `"ray"` runs the work as Ray tasks, on that cluster or on a private one.
        seed: of the training split's shuffle, and of what is held out; 0.
        val: hold out this share of train, or this many items, as the validation split.
        fold: instead hold out one of several folds, as `"1/5"` or `(1, 5)`.
        group: a regular expression. Items whose names give the same match are held out together.
        allow_ungrouped: an item that `group` does not match stands alone, and is no error.
        classes: keep these, in this order: a list such as `["person", "vehicle=car+bus"]`, a dict from each new name
            to the old ones, or a file.
        drop_empty: leave out images that have no object or class.
        on_error: `"fail"`, or `"skip"` to leave bad items out and list them in the ledger.
        check: `"decode"` every image, or trust one whose `"header"` and end are sound.
        overwrite: replace a finished output that differs, once the new one is complete.
        append: add the items, classes and splits that a finished output lacks, and keep its shards as they are. `raw`
            may hold all the data or only the new items. Options that are not given are the output's.
        strict: stop for any guess, unused input or warning.

    The other keywords belong to one layout or a few, and `dataprep convert LAYOUT --help` explains them.
    The manifest lists what was assumed and not used, and the warnings. All three also go to the `dataprep` logger.
    """
    common, own = Options.take_from(options)
    source, choices = make_source(dataset, own)  # Wrong usage is reported before anything is looked at.
    workspace, progress = usable_workspace(raw, out), progress or Progress()
    with (
        common.engine_choice.open(preload=[get_layout(dataset).source.partition(":")[0]], isolates=True) as engine,
        ExitStack() as lock,
    ):
        earlier = None
        if common.append:  # What is new depends on what the output holds, so that must not change meanwhile.
            lock.enter_context(workspace.locked())
            earlier = open_earlier(workspace)
        if earlier:
            common, source, choices = _as_before(earlier, dataset, common, own)
        plan = make_plan(dataset, source, choices, as_path(raw), common, progress, engine, workspace.scratch, earlier)
        for folder in plan.source_folders():  # Links can lead out of RAW.
            workspace.refuse_overlap(as_path(raw) / folder)
        _state_account(plan, common)
        if earlier:
            return append(plan, earlier, common, workspace, engine, progress, source.order_key())
        if not common.append:
            lock.enter_context(workspace.locked())
        return execute_plan(plan, common, workspace, engine, progress)


@lists_keywords(Options)
def plan_conversion(
    dataset: str,
    raw: StrPath,
    out: StrPath | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[ConvertKeywords],
) -> PlanSummary:
    """What `convert` would do with the same arguments. It writes nothing, and decodes no image but for masks."""
    common, own = Options.take_from(options)
    source, choices = make_source(dataset, own)
    old = None if out is None else usable_workspace(raw, out).finished()
    earlier = Earlier.of(as_path(out), old) if old and out is not None and common.append else None
    if earlier:
        common, source, choices = _as_before(earlier, dataset, common, own)
    with LocalEngine(worker_count(common.engine_choice.workers), isolates=True) as engine:
        progress = progress or Progress()
        plan = make_plan(dataset, source, choices, as_path(raw), common, progress, engine, Path(), earlier)
    if earlier:
        plan = plan_of_additions(*matched(plan, earlier), earlier, common)
    elif old and not common.overwrite:
        refuse_changes(out, list(differences(plan, old)))
    _state_account(plan, common)
    return plan.summary()


def _as_before(
    earlier: Earlier, dataset: str, common: Options, own: Mapping[str, object]
) -> tuple[Options, Source, Choices]:
    require_appendable(earlier.out, earlier.manifest, dataset)
    return recalled_common(common, earlier.manifest), *recalled_source(earlier.manifest, own)


def _state_account(plan: Plan, options: Options) -> None:
    if options.strict:
        refuse_objections(plan.account, "nothing was written")
    announce(plan.account)


def usable_workspace(raw: StrPath, out: StrPath) -> Workspace:
    """Checked before the listing, which can take minutes, and again under the lock."""
    workspace = Workspace(as_path(out))
    workspace.refuse_overlap(as_path(raw))
    if not as_path(raw).exists():
        swapped = " The output comes second: are the two swapped?" if workspace.out.exists() else ""
        raise DataError(f"{raw} does not exist.", remedy=f"Give the folder that holds the data.{swapped}")
    workspace.refuse_stray_files()
    return workspace


def make_plan(
    dataset: str,
    source: Source,
    choices: Choices,
    raw: AnyPath,
    options: Options,
    progress: Progress,
    engine: Engine,
    scratch: AnyPath,
    earlier: Earlier | None = None,
) -> Plan:
    """Beside an `earlier` output, the plan has all items of RAW and no shards yet."""
    kind = get_kind(get_layout(dataset).kind)
    format_name = options.format or source.default_format() or kind.default_format
    require_choice(f"The format of {dataset}", format_name, formats_for(kind))
    conventions = get_format(format_name).conventions
    request = Request(
        raw, options.wanted_splits, conventions, options.check == "decode", progress, engine, scratch, earlier=earlier
    )
    with accounting(Accountant(options.wanted_splits, options.on_error == "skip")) as accountant:
        try:
            listing, chosen, members = list_chosen(source, request, choices, options.seed)
            settled = source.settled_options(listing)
            judge_class_names(listing.classes)
            progress.start("Planning", None, "items")
            kind = get_kind(own_kind) if (own_kind := source.kind_for(listing)) else kind
            for split in listing.splits:
                fit_to_kind(split, kind, conventions)
            splits = (undealt if earlier else plan_splits)(listing, options, get_format(format_name))
            sources = (
                each.source for split in listing.splits for part in (split.items, split.unwritten) for each in part
            )
            account = accountant.close(sources, partial(explain, dataset))
        except UnknownLayoutError as error:
            error.remedy = " ".join(filter(None, (error.remedy, other_command(dataset, accountant.files))))
            raise
        finally:
            progress.finish()
    stored = {
        "seed": options.seed,
        "check": options.check,
        **source.stored_options(),
        **settled,
        **chosen,
    }
    remote = isinstance(raw, RemotePath) or isinstance(scratch, RemotePath)
    return Plan(
        dataset, format_name, stored, listing.classes, splits, remote, account=account, kind=own_kind, members=members
    )


def execute_plan(plan: Plan, options: Options, workspace: Workspace, engine: Engine, progress: Progress) -> Manifest:
    workspace.refuse_stray_files()
    just_committed = workspace.complete_commit()
    old, jobs = workspace.finished(), make_jobs(plan, workspace.work)
    fail = options.on_error == "fail"
    if old and (not options.overwrite or (just_committed and not any(differences(plan, old)))):
        Rerun(plan, jobs, old, workspace, engine, progress).confirm_and_mend(fail)
        announce_changes(plan.account, old.account)
        if options.strict:
            refuse_objections(old.account, f"{workspace.out} was finished earlier, and stays")
        return old

    every_job = [job for split in jobs.values() for job in split]
    workspace.discard_all_but({job.key for job in every_job})
    with staged_sources(plan, workspace.scratch, engine, progress, hash_only=False):
        write_shards(every_job, workspace.work, engine, progress, fail, plan.copies_records, plan.resume_caveat)
    assembly = Assembly(plan, workspace.work)
    manifest = assembly.add_everything(jobs)
    if options.strict:
        refuse_objections(manifest.account, "the finished shards are kept for the next run")
    workspace.refuse_stray_files(incoming=assembly.sums)
    workspace.commit(assembly.moves, old)
    return manifest
