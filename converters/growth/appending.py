"""The steps of an append, from a listing of RAW to the commit."""

import dataclasses
import logging
from collections.abc import Callable, Mapping

from dataprep.converters.growth.assembly import GrownAssembly
from dataprep.converters.growth.comparing import compare
from dataprep.converters.growth.copies import CHANGED_REMEDY
from dataprep.converters.growth.matching import Match, match, with_old_names
from dataprep.converters.growth.mending import mend
from dataprep.converters.growth.merging import OrderKey, require_same_meaning
from dataprep.converters.growth.options import grown_options
from dataprep.converters.growth.skeletons import require_same_keypoints
from dataprep.converters.output.workspace import Workspace
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.judging import refuse_objections
from dataprep.converters.pipeline.options import Options
from dataprep.converters.pipeline.plan import Plan, SplitPlan, plan_splits, refuse_rejected
from dataprep.converters.pipeline.source import Listing
from dataprep.converters.pipeline.write_loop import make_jobs, staged_sources, write_shards
from dataprep.core.errors import DataError
from dataprep.core.execution.engines import Engine
from dataprep.core.model.manifest import Manifest
from dataprep.core.progress import Progress
from dataprep.core.text import abridged, counted, natural_key
from dataprep.formats.base import Format
from dataprep.formats.registry import get_format
from dataprep.kinds.registry import OWN_RECORDS

_log = logging.getLogger("dataprep")


def undealt(listing: Listing, options: Options, container: Format) -> dict[str, SplitPlan]:
    """In place of `plan_splits`, since it is not yet known what is new."""
    return {split.name: SplitPlan(split, []) for split in listing.splits}


def open_earlier(workspace: Workspace) -> Earlier | None:
    """Under the lock. None if there is no finished output, which then is converted as usual."""
    workspace.refuse_stray_files()
    workspace.complete_commit()
    if (old := workspace.finished()) is None:
        _log.warning("%s holds no finished output to append to, so a new one is written.", workspace.out)
        return None
    return Earlier.of(workspace.out, old)


def matched(listed: Plan, earlier: Earlier) -> tuple[Plan, dict[str, Match]]:
    """The plan of all that RAW has, with the grown output's options, and how each split compares with the ledger."""
    plan = with_old_names(
        dataclasses.replace(listed, options=grown_options(listed, earlier.manifest), appends=True), earlier
    )
    matches = {name: match(split.listing, earlier) for name, split in plan.splits.items()}
    for name in matches.keys() & earlier.manifest.splits.keys():
        require_same_meaning(name, earlier.manifest.splits[name], matches[name])
    return plan, matches


def plan_of_additions(plan: Plan, matches: Mapping[str, Match], earlier: Earlier, options: Options) -> Plan:
    """It has only the splits that change. Raises DataError if an old item has changed."""
    if changes := sorted(
        {": ".join(change) for own in matches.values() for change in own.changes.items()}, key=natural_key
    ):
        message = f"{counted(len(changes), 'items')} changed since {earlier.out} was written:"
        by_place = (
            " With no name=, an item's id is its place, so give the old items first."
            if plan.dataset == OWN_RECORDS
            else ""
        )
        raise DataError(message, changes, CHANGED_REMEDY + by_place)
    old = earlier.manifest.splits
    parts = [
        own.addition(old[name].records if name in old else 0)
        for name, own in matches.items()
        if own.new or own.unwritten or name not in old
    ]
    refuse_rejected(parts, options)
    filled = [part for part in parts if part.items or part.name not in old]
    # The same command must serve every append, whichever splits it adds to and however few items.
    counts = {
        part.name: min(count, len(part.items))
        for part in filled
        if (count := options.shards_for(part.name)) and part.items and not part.shard_per_item
    }
    options = dataclasses.replace(options, shards=counts)
    dealt = plan_splits(Listing(plan.classes, filled), options, get_format(plan.format))
    return dataclasses.replace(plan, splits={part.name: dealt.get(part.name) or SplitPlan(part, []) for part in parts})


def append(
    listed: Plan,
    earlier: Earlier,
    options: Options,
    workspace: Workspace,
    engine: Engine,
    progress: Progress,
    order: OrderKey | None = None,
    prepare: Callable[[Plan], None] = lambda plan: None,
) -> Manifest:
    """`listed` has all that RAW has. `prepare` gets the plan of the new items before any is written."""
    (whole, matches), old = matched(listed, earlier), earlier.manifest
    with staged_sources(whole, workspace.scratch, engine, progress, hash_only=False):
        mend(whole, matches, earlier, workspace, engine, progress)
        compare(whole, matches, earlier, workspace.work, engine, progress)
        plan = plan_of_additions(whole, matches, earlier, options)
        require_same_keypoints(plan, earlier)
        _tell_of_absent(matches, earlier)
        if not plan.splits and plan.classes == old.classes:
            workspace.discard_all_but(())
            _log.info("Nothing is new, so %s stays as it is.", workspace.out)
            return old
        prepare(plan)
        jobs = make_jobs(plan, workspace.work)
        every_job = [job for split in jobs.values() for job in split]
        workspace.discard_all_but({workspace.scratch.name, *(job.key for job in every_job)})
        write_shards(every_job, workspace.work, engine, progress, options.on_error == "fail", caveat=plan.resume_caveat)
    assembly = GrownAssembly(plan, workspace.work, earlier, matches, order)
    try:
        manifest = assembly.add_everything(jobs)
    except DataError:
        workspace.discard_all_but(())  # The output then looks as finished as it is.
        raise
    if options.strict:
        refuse_objections(assembly.account, "nothing was added")
    workspace.refuse_stray_files(incoming=assembly.sums)
    workspace.commit(assembly.moves, old, grows=True)
    _tell_of_growth(old, manifest)
    return manifest


def _tell_of_absent(matches: Mapping[str, Match], earlier: Earlier) -> None:
    for name, own in matches.items():
        shards, ids = {entry.shard for _, entry in own.known}, {entry.id for _, entry in own.known}
        lines = earlier.ledgers[name] if own.known and not own.is_whole else ()
        if absent := [entry.source for entry in lines if entry.shard in shards and entry.id not in ids]:
            _log.warning(
                "RAW lacks %s of %s, whose records stay: %s.", counted(len(absent), "items"), name, abridged(absent, 3)
            )


def _tell_of_growth(old: Manifest, new: Manifest) -> None:
    gains = [
        f"{counted(gain, 'records')} to {name}"
        for name, split in new.splits.items()
        if (gain := split.records - (old.splits[name].records if name in old.splits else 0))
    ]
    _log.info("Added %s.", ", ".join(gains) or "no record")
    if classes := [f"{entry.label} {entry.name!r}" for entry in new.classes if entry not in set(old.classes)]:
        _log.warning("The dataset has new classes, so a model's head must grow: %s.", abridged(classes))
