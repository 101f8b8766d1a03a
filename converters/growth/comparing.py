"""Whether the items that an output has are still the same. Each is built again, since its labels may have changed."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dataprep.converters.growth.matching import Match
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.jobs import Job, RecordsJob
from dataprep.converters.pipeline.plan import Plan, ShardPlan, SplitPlan
from dataprep.converters.pipeline.source import Built, Item
from dataprep.converters.pipeline.write_loop import make_jobs
from dataprep.core.errors import BadItemError
from dataprep.core.execution.engines import Engine, run_stage
from dataprep.core.model.ledger import LedgerEntry
from dataprep.core.model.schema import Record, Schema
from dataprep.core.progress import Progress
from dataprep.core.storage.paths import AnyPath
from dataprep.formats.registry import get_format
from dataprep.formats.spelling import plain_key
from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split

# From one file, these come out otherwise only by another version of a library, or by a reshard.
_OF_THE_PICTURE = {"encoded", "key/sha256", "format"}

Pairs = Sequence[tuple[Item, LedgerEntry]]


def compare(
    plan: Plan, matches: Mapping[str, Match], earlier: Earlier, work: AnyPath, engine: Engine, progress: Progress
) -> None:
    """Adds to each match's `changes`, and takes up the skipped items that are sound now. Sources must be staged."""
    tasks = [(own, pairs, task) for own in matches.values() for pairs, task in _tasks(plan, own, earlier, work)]
    sizes = [sum(item.size for item, _ in pairs) for _, pairs, _ in tasks]
    results = run_stage(engine, [task for *_, task in tasks], sizes, progress, "Comparing", "bytes") if tasks else []
    for (own, pairs, task), verdicts in zip(tasks, results, strict=True):
        differing = [(pair, verdict) for pair, verdict in zip(pairs, verdicts, strict=True) if verdict]
        if task.shard is None:
            own.take_up(pair for pair, _ in differing)
        else:
            own.changes |= {item.source: verdict for (item, _), verdict in differing}


def _tasks(plan: Plan, own: Match, earlier: Earlier, work: AnyPath) -> Iterator[tuple[Pairs, "_Comparison"]]:
    name, by_shard = own.listing.name, defaultdict[str | None, list[tuple[Item, LedgerEntry]]](list)
    for pair in own.known:
        by_shard[pair[1].shard].append(pair)
    parts = {part.shards[0].name: part for part in open_split(earlier.out, name).parts()} if by_shard else {}
    groups: list[tuple[Pairs, Split | None]] = [(pairs, parts[shard or ""]) for shard, pairs in by_shard.items()]
    groups += [([pair], None) for pair in own.retried]
    shards = [ShardPlan([item for item, _ in pairs], "") for pairs, _ in groups]
    jobs = make_jobs(dataclasses.replace(plan, splits={name: SplitPlan(own.listing, shards)}), work)[name]
    for (pairs, shard), job in zip(groups, jobs, strict=True):
        yield pairs, _Comparison(job, shard, [entry for _, entry in pairs])


@dataclass(frozen=True)
class _Comparison:
    """Says of each item how it differs from its entry, if it does. Skipped ones have no `shard`."""

    job: Job
    shard: Split | None
    entries: list[LedgerEntry]

    def __str__(self) -> str:
        return self.entries[0].shard or self.entries[0].source

    def __call__(self) -> list[str | None]:
        if not isinstance(job := self.job, RecordsJob):  # A large array's hash covers its labels too.
            is_same = job.source_hashes()[0] in (self.entries[0].source_hash, *([] if self.shard else [None]))
            return [None if is_same else "its values or its labels have changed"]
        hasher = get_format(job.format).hasher(job.schema)
        triples = zip(job.items, job.built(), self.entries, strict=True)
        return [self._verdict(job, hasher, *triple) for triple in triples]

    def _verdict(
        self,
        job: RecordsJob,
        hasher: Callable[[Record], str],
        item: Item,
        built: Built | BadItemError,
        entry: LedgerEntry,
    ) -> str | None:
        if self.shard is None:
            return None if isinstance(built, BadItemError) else "it is sound now"
        if isinstance(built, BadItemError):
            return f"it has a record, and now {built.detail}"
        if built.source_hash != entry.source_hash and item.source != entry.source:
            return f"it has the id {entry.id!r}, which {entry.source} has in the output"
        assert isinstance(built.record, dict)
        is_same = hasher(built.record) == entry.checksum
        keys = [] if is_same else _differing(job, built.record, self.shard[entry.record or 0])
        if built.source_hash != entry.source_hash:
            return f"it has changed{' in ' if keys else ''}{', '.join(keys)}"
        return f"its {', '.join(keys)} changed" if set(keys) - _OF_THE_PICTURE else None


def _differing(job: RecordsJob, new: Record, old: Record) -> list[str]:
    container, keys = get_format(job.format), []
    for field in job.schema.fields:
        hasher = container.hasher(Schema((field,)))
        is_absent = [record.get(field.name) is None for record in (new, old)]
        if field.name != container.conventions.position_key and (
            is_absent[0] != is_absent[1] if any(is_absent) else hasher(new) != hasher(old)
        ):
            keys.append(plain_key(field.name))
    return keys
