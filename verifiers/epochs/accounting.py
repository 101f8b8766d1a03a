"""`--world-size`: every sample of two epochs, accounted for over all ranks."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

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
    weights: str | ArrayLike | None = None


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
    weighed = False
    for name, split in splits.items():
        if not split:
            continue
        own = job if canonical_split(name) == "train" else job._replace(weights=None)
        expected = _expected_counts(path, split, own)
        if own.weights is not None:  # So that the labels are read only once.
            own, weighed = own._replace(weights=expected), True
        size = min(len(expected), job.limit or len(expected))
        shuffle: Shuffle = "global" if canonical_split(name) == "train" else False
        plan = EpochPlan(
            size,
            job.batch_size,
            world_size=job.world_size,
            shuffle=shuffle,
            weights=None if own.weights is None else expected[:size],
        )
        progress.start(f"Planning {name}", len(EPOCHS) * job.world_size, "ranks")
        for epoch in EPOCHS:
            ranks = (_planned(replace(plan, epoch=epoch, rank=rank), progress) for rank in range(job.world_size))
            by_plan += _account(name, epoch, "plan", expected, ranks, report)
        report.forecasts += forecasts(split, job.world_size, job.batch_size)
        if reader:
            by_reader += _run_twice(path, split, expected, own, reader, progress, report)
    progress.finish()
    if job.weights is not None and not weighed:
        raise UsageError("--weights is for the training split, and there is none.")
    if not any(splits.values()):
        report.unchecked.append("Epochs, since there are no records.")
        return
    ranks_text = counted(job.world_size, "ranks")
    crops = sorted({crop for split in splits.values() if (crop := job.crop or reader_for(split)._fitting_crop(split))})
    sample = f"sample (with crop={abridged(crops)})" if crops else "sample"
    often = "as often as its weight says" if weighed else "once"
    report.add(by_plan, f"In each of two epochs, the plan gives every {sample} {often} to {ranks_text} in step.")
    if reader:
        often = "as often as its weight says" if any(each.weighted for each in report.epochs) else "once"
        report.add(
            by_reader,
            f"The real reader gives each sample {often}, and the same batches in two processes and after a resume.",
        )
    if job.limit and any(len(split) > job.limit for split in splits.values()):
        report.unchecked.append(f"Epochs beyond their first {counted(job.limit, 'samples')}, because of --limit.")


def _expected_counts(path: AnyPath, split: Split, job: Job) -> Array:
    """How often each sample should come in an epoch."""
    reader = reader_for(split)
    if job.weights is not None:
        return reader(path, split.name, batch_size=1, output="numpy", limit=job.limit, weights=job.weights).weights
    size = reader._natural_size(split, job.crop or reader._fitting_crop(split))
    return np.ones(min(size, job.limit or size))


def _planned(plan: EpochPlan, progress: Progress) -> list[tuple[Indexes, Array]]:
    progress.advance(1)
    return [(step.index, step.valid) for step in map(plan.step, range(len(plan)))]


def _account(
    split: str,
    epoch: int,
    by: Literal["plan", "reader"],
    expected: Array,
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
    is_known, seen = (indexes >= 0) & (indexes < len(expected)), np.zeros(len(expected), np.int64)
    seen[indexes[is_known]] = counts[is_known]
    weights, size = expected.round(9), round(float(expected.sum()))
    lacking, surplus = np.maximum(0, np.floor(weights) - seen), np.maximum(0, seen - np.ceil(weights))
    missing, repeated, unknown = np.flatnonzero(lacking), np.flatnonzero(surplus), indexes[~is_known]
    faults, weighted = (int(lacking.sum()), int(surplus.sum())), bool((weights != 1).any())
    report.epochs.append(EpochAccount(split, epoch, by, size, steps, *faults, padded, weighted))
    check, start = "epoch" if by == "plan" else "reader", f"in epoch {epoch}, the {by}"
    if not any(faults) and abs(seen.sum() - expected.sum()) > 0.501:
        yield Finding(
            check, split, f"{start} gives {seen.sum():,} samples, and the weights add up to {size:,}", _REMEDY
        )
    for verb, found in (("misses", missing), ("repeats", repeated), ("invents", unknown)):
        if len(found):
            yield Finding(check, split, f"{start} {verb} {counted(len(found), 'samples')}: {abridged(found)}", _REMEDY)
    if len(set(steps)) > 1:
        yield Finding(check, split, f"{start} gives the ranks {min(steps):,} to {max(steps):,} steps", _REMEDY)


def _run_twice(
    path: AnyPath,
    split: Split,
    expected: Array,
    job: Job,
    reader: bool | Callable[..., Reader],
    progress: Progress,
    report: Report,
) -> Iterator[Finding]:
    matching, options = match_reader(split, {"crop": job.crop, "limit": job.limit, "batch_size": job.batch_size})
    if job.weights is not None:
        options["weights"] = job.weights
    trial = Trial(
        matching if isinstance(reader, bool) else importable(reader), path, split.name, job.world_size, options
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
        yield from _account(
            split.name, epoch, "reader", expected if first.weights is None else first.weights, ranks, report
        )
    for index, problem in sorted(first.mismatches.items()):
        shard, record = split.find(index)
        yield Finding("reader", split.shards[shard].name, problem, _REMEDY, record)
    for problem in _disagreements(first, second):
        yield Finding(
            "reader", split.name, problem, "Take all randomness from the seed, or from the rng of a transform."
        )


def importable(reader: Callable[..., Reader]) -> Callable[..., Reader]:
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
