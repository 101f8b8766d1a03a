"""Reading the samples of each step: in a DataLoader's processes, or on threads."""

import multiprocessing.process
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.core.errors import DataprepError, UsageError
from dataprep.core.execution.threads import in_chunks
from dataprep.core.extras import import_extra
from dataprep.core.model.schema import Record
from dataprep.readers.draws import sample_rng
from dataprep.readers.filling import threaded_batches
from dataprep.readers.frameworks.forking import keep_from_children
from dataprep.readers.keywords import Transform
from dataprep.readers.plan import Pick, Step
from dataprep.readers.reader import Batch, Batches
from dataprep.readers.recycling import Recycler
from dataprep.readers.segmentation.augment import Finisher
from dataprep.readers.segmentation.dataset import SegmentationDataset


@dataclass(frozen=True)
class StepDataset:
    dataset: SegmentationDataset
    training: bool
    seed: int
    transform: Transform | None

    def __getitem__(self, picks: Sequence[Pick]) -> Batch | DataprepError:
        """An error is returned, since DataLoader would bury its message in a traceback."""
        # In a worker this stacks straight into shared memory.
        collate = import_extra("torch", "torch", "SegmentationReader").utils.data.default_collate
        try:
            return _stacked(self.dataset.of_one_size(self._samples(picks)), collate)
        except DataprepError as error:
            return error

    def on_threads(self, steps: Iterator[Step], threads: int, finisher: Finisher, is_staged: bool) -> Batches:
        memory = Recycler()

        def make(pool: Executor, step: Step) -> Batch:
            picks = step.picks()
            if is_staged or self.transform or not self.dataset.size:
                samples = in_chunks(pool, lambda at: self._samples([picks[at]], False)[0], len(picks), 1)
                batch = _stacked(self.dataset.of_one_size(samples), memory.stack)
                return finisher.packed(step, batch) if is_staged else finished(finisher, step, batch, pool, memory)
            batch = finisher.on_host(step, lambda at: self.dataset._views(self._key(picks[at])), pool, memory)
            return batch | {"offset": np.stack(batch["offset"])}

        return threaded_batches(steps, make, threads)

    def _key(self, pick: Pick) -> Pick | int:
        return pick if self.training else pick.record

    def _samples(self, picks: Sequence[Pick], together: bool = True) -> list[Record]:
        keys = list(map(self._key, picks))
        samples = self.dataset.__getitems__(keys) if together else [self.dataset[key] for key in keys]
        if not self.transform:
            return samples
        return [
            self.transform(sample, sample_rng(self.seed, pick.epoch, pick.key))
            for sample, pick in zip(samples, picks, strict=True)
        ]


class _StepSampler:
    """One object serves every pass, since a DataLoader with persistent workers keeps its sampler."""

    def __init__(self) -> None:
        self.steps: Iterator[Step] = iter(())
        self.in_flight: deque[Step] = deque()

    def __iter__(self) -> Iterator[list[Pick]]:
        for step in self.steps:
            self.in_flight.append(step)
            yield step.picks()


class WorkerProcesses:
    """A DataLoader per pass or, with persistent workers, one that waits between passes."""

    def __init__(self, dataset: StepDataset, prefetch_factor: int, persistent: bool) -> None:
        self._given = dataset, prefetch_factor, persistent
        self._idle: Any = None
        keep_from_children(self, WorkerProcesses._forget)

    def __reduce__(self) -> tuple[object, ...]:
        return WorkerProcesses, self._given

    def batches(self, steps: Iterator[Step], workers: int) -> Batches:
        torch, (dataset, prefetch_factor, persistent) = (
            import_extra("torch", "torch", "SegmentationReader"),
            self._given,
        )
        loader, self._idle = self._idle, None
        if loader is None:
            options = {"prefetch_factor": prefetch_factor, "persistent_workers": persistent} if workers else {}
            # With a generator of its own, DataLoader leaves the model's random numbers alone.
            loader = torch.utils.data.DataLoader(
                dataset, None, sampler=_StepSampler(), num_workers=workers, generator=torch.Generator(), **options
            )
        loader.sampler.steps = steps
        loader.sampler.in_flight.clear()
        keep_from_children(batches := iter(loader), _disown_workers)
        try:
            for batch in batches:
                if isinstance(batch, DataprepError):
                    raise batch
                arrays = {key: value.numpy() for key, value in batch.items() if torch.is_tensor(value)}
                yield loader.sampler.in_flight.popleft(), batch | arrays
        finally:
            if loader.persistent_workers and self._idle is None:
                self._idle = loader
            else:
                _end_workers(batches)

    def close(self) -> None:
        if self._idle is not None:
            _end_workers(self._idle._iterator)
        self._forget()

    def _forget(self) -> None:
        self._idle = None


def finished(finisher: Finisher, step: Step, batch: Batch, pool: Executor, memory: Recycler) -> Batch:
    """A stacked batch, on the host."""
    keys = finisher.levels.keys() & batch.keys()
    return batch | finisher.on_host(step, lambda at: {key: batch[key][at] for key in keys}, pool, memory)


def _stacked(samples: list[Record], stack: Any) -> Batch:
    batch: Batch = {}
    for name in samples[0]:
        values = [sample[name] for sample in samples]
        if len(shapes := {np.shape(value) for value in values}) > 1:
            raise UsageError(
                f"The {name} of a batch has the shapes {sorted(shapes)}.",
                remedy="Give a crop, pad=True or batch_size=1.",
            )
        batch[name] = values if isinstance(values[0], str) else stack([np.asarray(each, order="C") for each in values])
    return batch


def _end_workers(iterator: Any) -> None:
    """DataLoader has no public way to do this before it is collected."""
    getattr(iterator, "_shutdown_workers", lambda: None)()


def _disown_workers(iterator: Any) -> None:
    """multiprocessing ends a process's children at its exit, and a forked copy believes them to be its own."""
    vars(multiprocessing.process)["_children"].difference_update(getattr(iterator, "_workers", ()))
