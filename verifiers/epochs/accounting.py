"""`--world-size`: every sample of two epochs, accounted for over all ranks."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.execution.local import run_in_fresh_process
from dataprep.core.model.arrays import Array
from dataprep.core.model.splits import canonical_split
from dataprep.core.progress import Progress
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import abridged, counted
from dataprep.indexers.split import Split
from dataprep.readers.draws import Indexes
from dataprep.readers.matching import match_reader, reader_for
from dataprep.readers.plan import EpochPlan, Shuffle
from dataprep.readers.reader import Reader
from dataprep.verifiers.epochs.stock import forecasts
from dataprep.verifiers.epochs.trial import EPOCHS, Outcome, Seen, Trial
from dataprep.verifiers.findings import EpochAccount, Finding, Report

_REMEDY = "Do not train with this reader. If it is dataprep's own, please report it."


class Job(NamedTuple):
    world_size: int
    batch_size: int
    limit: int | None
    crop: int | None


def check_epochs(
    path: AnyPath,
    splits: dict[str, Split],
    job: Job,
    reader: bool | Callable[..., Reader],
    progress: Progress,
    report: Report,
) -> None:
    by_plan: list[Finding] = []
    by_reader: list[Finding] = []
    for name, split in splits.items():
        if not split:
            continue
        size = _epoch_size(split, job)
        shuffle: Shuffle = "global" if canonical_split(name) == "train" else False
        plan = EpochPlan(size, job.batch_size, world_size=job.world_size, shuffle=shuffle)
        progress.start(f"Planning {name}", len(EPOCHS) * job.world_size, "ranks")
        for epoch in EPOCHS:
            ranks = (_planned(replace(plan, epoch=epoch, rank=rank), progress) for rank in range(job.world_size))
            by_plan += _account(name, epoch, "plan", size, ranks, report)
        report.forecasts += forecasts(split, job.world_size, job.batch_size)
        if reader:
            by_reader += _run_twice(path, split, size, job, reader, progress, report)
    progress.finish()
    if not any(splits.values()):
        report.unchecked.append("Epochs, since there are no records.")
        return
    ranks_text = counted(job.world_size, "ranks")
    crops = sorted({crop for split in splits.values() if (crop := job.crop or reader_for(split)._fitting_crop(split))})
    sample = f"sample (with crop={abridged(crops)})" if crops else "sample"
    report.add(by_plan, f"In each of two epochs, the plan gives every {sample} once to {ranks_text} in step.")
    if reader:
        report.add(
            by_reader,
            "The real reader gives each sample once, and the same batches in two processes and after a resume.",
        )
    if job.limit and any(len(split) > job.limit for split in splits.values()):
        report.unchecked.append(f"Epochs beyond their first {counted(job.limit, 'samples')}, because of --limit.")


def _epoch_size(split: Split, job: Job) -> int:
    reader = reader_for(split)
    size = reader._natural_size(split, job.crop or reader._fitting_crop(split))
    return min(size, job.limit or size)


def _planned(plan: EpochPlan, progress: Progress) -> list[tuple[Indexes, Array]]:
    progress.advance(1)
    return [(step.index, step.valid) for step in map(plan.step, range(len(plan)))]


def _account(
    split: str,
    epoch: int,
    by: Literal["plan", "reader"],
    size: int,
    ranks: Iterable[Iterable[tuple[Indexes, Array] | Seen]],
    report: Report,
) -> Iterator[Finding]:
    """Each rank gives its batches, each of which starts with its indexes and their validity."""
    steps, padded, valid = [], 0, [np.zeros(0, np.int64)]
    for rank in ranks:
        batches = [(batch[0][batch[1]], len(batch[0])) for batch in rank]
        steps.append(len(batches))
        padded += sum(count - len(kept) for kept, count in batches)
        valid.append(np.concatenate([valid[0], *(kept for kept, _ in batches)]))
    indexes, counts = np.unique(np.concatenate(valid), return_counts=True)
    missing, repeated = np.setdiff1d(np.arange(size), indexes), indexes[counts > 1]
    report.epochs.append(EpochAccount(split, epoch, by, size, steps, len(missing), int((counts - 1).sum()), padded))
    check, start = "epoch" if by == "plan" else "reader", f"in epoch {epoch}, the {by}"
    unknown = indexes[(indexes < 0) | (indexes >= size)]
    for verb, found in (("misses", missing), ("repeats", repeated), ("invents", unknown)):
        if len(found):
            yield Finding(check, split, f"{start} {verb} {counted(len(found), 'samples')}: {abridged(found)}", _REMEDY)
    if len(set(steps)) > 1:
        yield Finding(check, split, f"{start} gives the ranks {min(steps):,} to {max(steps):,} steps", _REMEDY)


def _run_twice(
    path: AnyPath,
    split: Split,
    size: int,
    job: Job,
    reader: bool | Callable[..., Reader],
    progress: Progress,
    report: Report,
) -> Iterator[Finding]:
    matching, options = match_reader(split, {"crop": job.crop, "limit": job.limit, "batch_size": job.batch_size})
    trial = Trial(
        matching if isinstance(reader, bool) else _importable(reader), path, split.name, job.world_size, options
    )
    progress.start(f"Reading {split.name}", 2, "runs")
    with tempfile.TemporaryDirectory(prefix="dataprep-") as cache:
        if split.is_remote and "crop" in options:
            options["cache"] = cache
        first = run_in_fresh_process(trial, hash_seed=1)
        progress.advance(1)
        second = run_in_fresh_process(replace(trial, state=first.state), hash_seed=2)
        progress.advance(1)
    for epoch, ranks in zip(EPOCHS, first.epochs, strict=True):
        yield from _account(split.name, epoch, "reader", size, ranks, report)
    for index, problem in sorted(first.mismatches.items()):
        shard, record = split.find(index)
        yield Finding("reader", split.shards[shard].name, problem, _REMEDY, record)
    for problem in _disagreements(first, second):
        yield Finding(
            "reader", split.name, problem, "Take all randomness from the seed, or from the rng of a transform."
        )


def _importable(reader: Callable[..., Reader]) -> Callable[..., Reader]:
    try:
        if b"__main__" not in pickle.dumps(reader):
            return reader
    except (pickle.PicklingError, AttributeError, TypeError):
        pass
    raise UsageError("The reader runs in fresh processes, so it and its transform must be defined in a module.")


def _disagreements(first: Outcome, second: Outcome) -> Iterator[str]:
    for epoch in EPOCHS:
        if where := _first_difference(first.epochs[epoch], second.epochs[epoch], 0):
            yield f"in epoch {epoch}, two runs of the reader differ {where}"
    rest = [batches[first.saved_after :] for batches in first.epochs[EPOCHS[-1]]]
    if first.state and (where := _first_difference(rest, second.resumed, first.saved_after)):
        yield f"resumed after step {first.saved_after - 1} of epoch {EPOCHS[-1]}, the reader differs {where}"


def _first_difference(ranks: list[list[Seen]], others: list[list[Seen]], first_step: int) -> str | None:
    for rank, (batches, again) in enumerate(zip(ranks, others, strict=True)):
        if len(batches) != len(again):
            return f"on rank {rank}, with {len(batches):,} steps and {len(again):,}"
        for step, (one, other) in enumerate(zip(batches, again, strict=True), first_step):
            if keys := [key for key in one.digests | other.digests if one.digests.get(key) != other.digests.get(key)]:
                return f"from step {step} of rank {rank}, in {', '.join(keys)}"
    return None
