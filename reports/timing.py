"""How fast a reader delivers."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import cast

import numpy as np

from dataprep.core.errors import require_whole
from dataprep.core.storage.paths import StrPath
from dataprep.indexers.opening import open_split
from dataprep.kinds.key_maps import GivenKeys
from dataprep.kinds.registry import kind_of
from dataprep.readers.foreign import view_as_images
from dataprep.readers.matching import match_reader
from dataprep.readers.reader import Reader


@dataclass(frozen=True)
class Timing:
    """`step_ms` has the 50th, 90th and 99th percentiles and the longest of the waits for a batch.

    `cpu_ms` is the processor time for one sample, over all threads and worker processes. `shapes` has those of a
    batch's two largest arrays, by key.
    """

    reader: str
    backend: str
    device: str
    workers: int
    batch_size: int
    steps: int
    samples_per_second: float
    step_ms: dict[str, float]
    cpu_ms: float = 0
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)


def time_reader(
    path: StrPath, split: str, batch_size: int | None, steps: int, warmup: int, **options: object
) -> Timing:
    """Run the reader that matches the dataset, as one rank with nothing else to do."""
    require_whole("steps", steps, 1)
    require_whole("warmup", warmup, 0)
    before = _children_seconds()
    with open_reader(path, split, batch_size, options) as reader:
        batches, batch_size = iter(reader), reader._plan.batch_size
        _waits(batches, warmup)
        began = time.process_time()
        waits = _waits(batches, steps)
        cpu = (time.process_time() - began) / steps
        shapes = {key: tuple(values.shape) for key, values in next(batches).items() if hasattr(values, "shape")}
    cpu += (_children_seconds() - before) / (warmup + steps)  # It is known only once they have ended.
    percentiles = dict(
        zip(("p50", "p90", "p99", "max"), (np.percentile(waits, [50, 90, 99, 100]) * 1000).tolist(), strict=True)
    )
    rate = steps * batch_size / sum(waits)
    return Timing(
        type(reader).__name__,
        getattr(reader, "backend", "cpu"),
        reader.device,
        reader.workers,
        batch_size,
        steps,
        rate,
        percentiles,
        1000 * cpu / batch_size,
        {
            key: shapes[key]
            for key in sorted(shapes, key=lambda key: -math.prod(shapes[key]))[:2]
            if len(shapes[key]) > 1
        },
    )


def open_reader(path: StrPath, split: str, batch_size: int | None, options: Mapping[str, object]) -> Reader:
    opened = open_split(path, split)
    view_as_images(opened, cast(GivenKeys, options.get("key_map")), cast(int | None, options.get("label_base")))
    make_reader, given = match_reader(opened, options)
    batch_size = kind_of(opened).batch_size if batch_size is None else batch_size
    return make_reader(path, split, batch_size=batch_size, repeat=True, replicate=True, **given)


def _children_seconds() -> float:
    return sum(os.times()[2:4])


def _waits(batches: Iterator[object], count: int) -> list[float]:
    times = [time.perf_counter()]
    for _ in range(count):
        next(batches)
        times.append(time.perf_counter())
    return [later - earlier for earlier, later in pairwise(times)]
