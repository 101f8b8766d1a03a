"""Where a reader's time goes, and what would help. Each speed-up is measured on the user's data, not predicted."""

import logging
import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dataprep.converters import convert
from dataprep.core.errors import DataprepError
from dataprep.core.execution.engines import worker_count
from dataprep.core.extras import is_installed
from dataprep.core.imaging.quick_check import IS_COMPILED
from dataprep.core.storage.paths import StrPath
from dataprep.readers import ImageNetReader
from dataprep.readers.reader import Reader
from dataprep.reports.timing import Timing, open_reader, time_reader

FEWEST_STEPS = 10  # Fewer say too little to compare.
_RECORDS_TRIED, _READS_TIMED = 128, 16
_TRIAL_SECONDS, _TRIAL_WARMUP = 1, 4
_WORTH_SAYING = 1.2  # Short trials differ by up to this much.
_NEGLIGIBLE, _SLOW_STORAGE, _CROWDED = 0.005, 0.25, 0.4  # Of a worker's time.
_OF_THE_DATASET = ("cache", "cache_limit", "key_map", "label_base", "indices", "weights", "limit")
_SIDE_FOR_224, _SIDE_STEP = 320, 32


class Advice(NamedTuple):
    """`speed_up` is None for a change that cannot be tried here."""

    change: str
    speed_up: float | None


@dataclass(frozen=True)
class Diagnosis:
    """`time_ms` divides the workers' time for one sample among what they do. The `unhelpful` changes were tried too."""

    time_ms: dict[str, float]
    advice: list[Advice]
    unhelpful: list[Advice]
    is_crowded: bool


def diagnose(path: StrPath, split: str, timing: Timing, options: Mapping[str, object]) -> Diagnosis:
    """`options` are those that gave the `timing`."""
    with _quietly(), open_reader(path, split, timing.batch_size, options) as reader:
        budget = 1000 * max(1, timing.workers) / timing.samples_per_second
        reading, storage = _read_times(reader)
        reading = min(reading, timing.cpu_ms)
        work = "decoding and augmenting" if reading else "reading, decoding and augmenting"
        idle = max(0, budget - timing.cpu_ms)
        parts = {
            "reading and checking records": reading,
            work: timing.cpu_ms - reading,
            "waiting for storage": min(idle, storage),
            "waiting for a core, the interpreter or the GPU": idle - min(idle, storage),
        }
        trials = _Trials(path, split, timing, options)
        is_slow = parts["waiting for storage"] > _SLOW_STORAGE * budget
        tried = [*trials.of_options(is_slow), *trials.of_smaller_images(reader)] if timing.steps >= FEWEST_STEPS else []
    advice = sorted((each for each in tried if (each.speed_up or 0) >= _WORTH_SAYING), key=lambda each: -(each[1] or 0))
    if is_slow and not options.get("cache"):
        advice.append(Advice("Give the reader cache=FOLDER on a local disk", None))
    if not IS_COMPILED:
        advice.append(Advice("Install dataprep again where there is a C compiler", None))
    return Diagnosis(
        {name: ms for name, ms in parts.items() if ms > _NEGLIGIBLE * budget},
        advice,
        [each for each in tried if each not in advice],
        idle - storage > _CROWDED * budget,
    )


def _some_records(reader: Reader) -> np.ndarray:
    """Others each time, since those of the last run would be in the page cache."""
    count = len(reader._split or ())
    return np.random.default_rng().choice(count, min(count, _RECORDS_TRIED), replace=False)


def _read_times(reader: Reader) -> tuple[float, float]:
    """The processor's and the storage's milliseconds for one record. Zeros where a sample is a part of a record."""
    if not reader._reads_whole_records:
        return 0, 0
    records = _some_records(reader)
    reader._read_only(_some_records(reader))  # This reads the shards' indexes, which a pass does only once.
    times = []
    for part in np.array_split(records, min(len(records), _READS_TIMED)):
        began, worked = time.perf_counter(), time.thread_time()
        reader._read_only(part)
        worked, passed = time.thread_time() - worked, time.perf_counter() - began
        times.append((worked / len(part), max(0, passed - worked) / len(part)))
    # Medians, since a wait for a core would otherwise pass for one for storage.
    worked, waited = (1000 * np.median(times, 0)).tolist()
    return worked, waited


class _Trials:
    def __init__(self, path: StrPath, split: str, timing: Timing, options: Mapping[str, object]) -> None:
        self._path, self._split, self._timing, self._options = path, split, timing, options
        steps = math.ceil(_TRIAL_SECONDS * timing.samples_per_second / timing.batch_size)
        self._steps = max(FEWEST_STEPS, min(steps, timing.steps))

    def of_options(self, is_storage_slow: bool) -> Iterator[Advice]:
        timing, changes = self._timing, dict[str, object]()
        if timing.backend == "dali" or (timing.device != "cpu" and is_installed("nvidia.dali")):
            changes["backend"] = "cpu" if timing.backend == "dali" else "dali"
        if (workers := 4 * timing.workers if is_storage_slow else worker_count(None)) > timing.workers:
            changes["workers"] = workers
        if self._options.get("dtype") != "uint8" and timing.device == "cpu":
            changes["dtype"] = "uint8"
        for name, value in changes.items():
            with suppress(DataprepError):  # Not every reader takes each of these.
                after = self._rate(self._path, self._split, {**self._options, name: value})
                note = ", and normalise in the model" if name == "dtype" else ""
                change = f"Give the reader {name}={value!r}{note}".replace("'", '"')
                yield Advice(change, after / self._rate(self._path, self._split, self._options))

    def of_smaller_images(self, reader: Reader) -> Iterator[Advice]:
        """Some of the images are converted twice, as they are and smaller."""
        if not isinstance(reader, ImageNetReader) or not reader._loader or reader._loader.decoded:
            return
        images, made = reader._loader.images(_some_records(reader)), reader._split and reader._split.manifest
        side = _SIDE_STEP * math.ceil(_SIDE_FOR_224 * reader._recipe.size / 224 / _SIDE_STEP)
        if np.median(images.sizes.max(1)) <= side or not (made and made.dataset == "imagenet" and not made.is_adopted):
            return
        split, rates = "train" if reader.training else "val", []
        options = {name: value for name, value in self._options.items() if name not in _OF_THE_DATASET}
        with tempfile.TemporaryDirectory(prefix="dataprep-") as folder, suppress(DataprepError):
            (raw := Path(folder, "raw", split, "any")).mkdir(parents=True)
            for number in range(len(images.sizes)):
                (raw / f"{number}.jpg").write_bytes(bytes(images.image(number)))
            for most in (None, side):
                convert("imagenet", raw.parent.parent, out := Path(folder, str(most)), max_side=most, workers=1)
                rates.append(self._rate(out, split, options))
            yield Advice(
                f"Convert again with --max-side {side}. Most crops are then enlarged, so check your accuracy",
                rates[1] / rates[0],
            )

    def _rate(self, path: StrPath, split: str, options: Mapping[str, object]) -> float:
        return time_reader(
            path, split, self._timing.batch_size, self._steps, _TRIAL_WARMUP, **options
        ).samples_per_second


@contextmanager
def _quietly() -> Iterator[None]:
    """The timed run has given every warning about the user's data."""
    logger = logging.getLogger("dataprep")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
