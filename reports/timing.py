"""How fast a reader delivers."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from dataprep.core.errors import UsageError, require_whole
from dataprep.core.manifest import find_manifest
from dataprep.core.storage import StrPath, local_path
from dataprep.readers import ImageNetReader

_READERS = {"imagenet": ImageNetReader}


@dataclass(frozen=True)
class Timing:
    """`step_ms` has the 50th, 90th and 99th percentiles and the longest of the waits for a batch."""

    reader: str
    backend: str
    device: str
    workers: int
    batch_size: int
    steps: int
    samples_per_second: float
    step_ms: dict[str, float]


def time_reader(path: StrPath, split: str, batch_size: int, steps: int, warmup: int, **options: Any) -> Timing:
    """Run the reader that matches the dataset, as one rank with nothing else to do."""
    require_whole("steps", steps, 1)
    require_whole("warmup", warmup, 0)
    manifest = find_manifest(local_path(path))
    dataset = manifest.dataset if manifest else "imagenet"
    if dataset not in _READERS:
        raise UsageError(f"{path} holds {dataset}, and there are batch readers only for {', '.join(_READERS)}.")
    with _READERS[dataset](path, split, batch_size=batch_size, repeat=True, replicate=True, **options) as reader:
        batches = iter(reader)
        _waits(batches, warmup)
        waits = _waits(batches, steps)
    percentiles = dict(
        zip(("p50", "p90", "p99", "max"), (np.percentile(waits, [50, 90, 99, 100]) * 1000).tolist(), strict=True)
    )
    rate = steps * batch_size / sum(waits)
    return Timing(
        type(reader).__name__, reader.backend, reader.device, reader.workers, batch_size, steps, rate, percentiles
    )


def _waits(batches: Iterator[object], count: int) -> list[float]:
    times = [time.perf_counter()]
    for _ in range(count):
        next(batches)
        times.append(time.perf_counter())
    return [later - earlier for earlier, later in pairwise(times)]
