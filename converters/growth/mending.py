"""Writing damaged shards again during an append, as a rerun does for an output that never grew."""

import dataclasses
import logging
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate, count

from dataprep.converters.choices.items import changed
from dataprep.converters.growth.matching import Match
from dataprep.converters.output.workspace import Workspace
from dataprep.converters.pipeline.assembly import Assembly
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.plan import Plan, ShardPlan, SplitPlan
from dataprep.converters.pipeline.source import Item
from dataprep.converters.pipeline.write_loop import make_jobs, write_shards
from dataprep.core.errors import OutputError
from dataprep.core.execution.engines import Engine, run_stage
from dataprep.core.hashing import hash_sequence
from dataprep.core.model.manifest import ShardEntry
from dataprep.core.progress import Progress
from dataprep.core.storage.files import FileSum
from dataprep.core.storage.paths import AnyPath, walk_files
from dataprep.core.text import abridged, counted
from dataprep.indexers.scanning import sums_with_sidecars


def mend(
    plan: Plan, matches: Mapping[str, Match], earlier: Earlier, workspace: Workspace, engine: Engine, progress: Progress
) -> None:
    """Shards whose items RAW has are hashed and, if need be, rebuilt. The others must have their sizes."""
    old, out = earlier.manifest, workspace.out.absolute()
    whole = [(name, *each) for name in old.splits if name in matches for each in _shards_in(matches[name], earlier)]
    sums = [sums_with_sidecars(old, shard.files) for _, shard, _ in whole]
    sizes = [sum(file.size for file in own.values()) for own in sums]
    tasks = [partial(_are_intact, out, own) for own in sums]
    verdicts = run_stage(engine, tasks, sizes, progress, "Checking", "bytes") if tasks else []
    assembly = Assembly(plan, workspace.work)
    for (name, shard, items), is_intact in zip(whole, verdicts, strict=True):
        if not is_intact:
            planned = ShardPlan(items, hash_sequence(item.identity() for item in items))
            one = dataclasses.replace(plan, splits={name: SplitPlan(matches[name].listing, [planned])})
            write_shards([job := make_jobs(one, workspace.work)[name][0]], workspace.work, engine, progress, fail=True)
            assembly.add_shard(job, job.receipt(), shard.files)
    assembly.store()
    moves = {staged: name for staged, name in assembly.moves.items() if assembly.sums[name] == old.files[name]}
    workspace.move_into_place(moves)
    found = dict(walk_files(out))
    lost = [name for name, file in old.files.items() if found.get(name) != file.size]
    if lost := sorted({*lost, *(assembly.sums.keys() - moves.values())}):
        workspace.discard_all_but(())
        raise OutputError(
            f"{workspace.out} has missing or damaged files that cannot be rebuilt from this RAW: {abridged(lost)}.",
            remedy="Append from the folder that they came from, which rebuilds shards, or restore them from a copy. "
            "dataprep index rebuilds indexes.",
        )
    if moves:
        logging.getLogger("dataprep").info("Rebuilt %s: %s.", counted(len(moves), "files"), abridged(moves.values()))


def _shards_in(own: Match, earlier: Earlier) -> Iterator[tuple[ShardEntry, list[Item]]]:
    """Each with its items, at the positions that they had when it was written."""
    split = earlier.manifest.splits[own.listing.name]
    ends = list(accumulate(earlier.manifest.shards_by_run(own.listing.name)))
    runs = {shard.files[0]: bisect_right(ends, number) for number, shard in enumerate(split.shards)}
    positions = [count(sum(shard.records for shard in split.shards[:start])) for start in (0, *ends)]
    placed = defaultdict[str, dict[int | None, Item]](dict)
    for item, entry in own.known:
        position = next(positions[runs[shard := entry.shard or ""]])
        placed[shard][entry.record] = changed(item, position=position) if hasattr(item, "position") else item
    for each in split.shards:
        if len(items := placed[each.files[0]]) == each.records:
            yield each, [items[number] for number in range(each.records)]


def _are_intact(out: AnyPath, sums: dict[str, FileSum]) -> bool:
    return all(file.matches(out / name) for name, file in sums.items())
