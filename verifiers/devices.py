"""`--device`: a card's batches against the CPU's, through every framework and backend that is installed."""

import inspect
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from dataprep.core.errors import UsageError
from dataprep.core.execution.local import run_in_fresh_process
from dataprep.core.extras import is_installed
from dataprep.core.model.schema import Value
from dataprep.core.progress import Progress
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import counted
from dataprep.indexers.split import Split
from dataprep.kinds.registry import kind_of
from dataprep.readers.matching import match_reader, reader_for
from dataprep.readers.outputs.base import as_array, is_foreign
from dataprep.readers.outputs.choice import NoSuchDeviceError, OutputChoice
from dataprep.readers.reader import Reader
from dataprep.verifiers.findings import DeviceRun, Finding, Report

_FRAMEWORKS = {"torch": "torch", "tf": "tensorflow", "jax": "jax"}
_MOST_STEPS, _WARMUP_STEPS, _TIMED_STEPS = 16, 2, 16
_REMEDY = 'Read with device="cpu" or another backend on this machine, and please report it.'


class _Split(NamedTuple):
    name: str
    make_reader: Callable[..., Reader]
    options: dict[str, object]
    backends: tuple[str | None, ...]


@dataclass(frozen=True)
class _Comparison:
    """One framework's. It has a process of its own, since each wants the whole card."""

    path: AnyPath
    splits: list[_Split]
    output: str
    device: str
    whole: bool

    def __str__(self) -> str:
        return f"the reader with {self.output} on {self.device}"

    def __call__(self) -> tuple[list[DeviceRun], list[Finding]] | None:
        try:
            OutputChoice(self.output, self.device)
        except NoSuchDeviceError:
            return None
        findings: list[Finding] = []
        return [self._run(split, backend, findings) for split in self.splits for backend in split.backends], findings

    def _run(self, split: _Split, backend: str | None, findings: list[Finding]) -> DeviceRun:
        def opened(output: str, device: str, **more: object) -> Reader:
            chosen = {"backend": backend} if backend else {}
            options = {"output": output, "device": device, "replicate": True, **chosen, **split.options, **more}
            reader = split.make_reader(self.path, split.name, **options)
            reader._outputs.rehearses = output != "numpy"
            return reader

        samples, problems = 0, dict[str, str]()
        with opened(self.output, self.device) as there, opened("numpy", "cpu") as here:
            for found, expected in islice(zip(there, here, strict=True), None if self.whole else _MOST_STEPS):
                samples += int(expected["valid"].sum())
                for key, values in expected.items():
                    for number, index in enumerate(expected["index"].tolist()):
                        for problem in _differences(found[key][number], values[number], there._tolerance(key)):
                            problems.setdefault(key, f"{key} of sample {index:,} {problem}")
        who = f"with {self.output} and the backend {backend or 'cpu'}"
        findings += [Finding("device", split.name, f"{who}, {problem}", _REMEDY) for problem in problems.values()]
        rates = (_rate(opened(*place, repeat=True)) for place in ((self.output, self.device), ("numpy", "cpu")))
        card = there._output().card()
        return DeviceRun(split.name, self.output, backend or "cpu", there.device, card, samples, *rates)


def check_device(
    path: AnyPath,
    splits: dict[str, Split],
    device: str,
    given: dict[str, int | None],
    reader: Callable[..., Reader] | None,
    progress: Progress,
    report: Report,
) -> None:
    """`given` has the `batch_size`, `limit` and `crop`."""
    outputs = [output for output, module in _FRAMEWORKS.items() if is_installed(module)]
    findings: list[Finding] = []
    progress.start(f"Comparing {device}", len(outputs), "frameworks")
    with tempfile.TemporaryDirectory(prefix="dataprep-") as cache:
        chosen = [_split(split, given, reader, cache) for split in splits.values() if split]
        for output in outputs:
            result = run_in_fresh_process(_Comparison(path, chosen, output, device, bool(given["limit"])), hash_seed=1)
            progress.advance(1)
            if result is None:
                report.unchecked.append(f"{_FRAMEWORKS[output]}, which does not see the device {device}.")
            else:
                report.devices += result[0]
                findings += result[1]
    progress.finish()
    if not report.devices:
        raise UsageError(
            f"No installed framework sees the device {device}.",
            remedy="Install a CUDA build of PyTorch, TensorFlow or JAX, and check nvidia-smi.",
        )
    samples = counted(sum(run.samples for run in report.devices), "samples")
    report.add(findings, f"On {report.devices[0].card}, {samples} match NumPy's on the CPU, up to rounding.")


def _split(split: Split, given: dict[str, int | None], reader: Callable[..., Reader] | None, cache: str) -> _Split:
    matching, options = match_reader(split, given | {"batch_size": given["batch_size"] or kind_of(split).batch_size})
    if split.is_remote and "crop" in options:
        options["cache"] = cache
    has_backends = reader is None and "backend" in inspect.signature(reader_for(split)).parameters
    backends = ("cpu", "dali")[: 1 + is_installed("nvidia.dali")] if has_backends else (None,)
    return _Split(split.name, reader or matching, options, backends)


def _differences(found: Value, expected: Value, tolerance: tuple[float, float]) -> Iterator[str]:
    if isinstance(expected, dict | list):
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            yield from _differences(found[key], expected[key], tolerance)
        return
    if not isinstance(expected, np.ndarray | np.generic):
        if found != expected:
            yield "differs from the CPU's"
        return
    found = as_array(found) if is_foreign(found) else np.asarray(found)
    if found.shape != expected.shape:
        yield f"has the shape {found.shape}, and on the CPU {expected.shape}"
    elif expected.dtype.kind != "f":
        if not np.array_equal(found, expected):
            yield "differs from the CPU's"
    elif expected.size:
        with np.errstate(invalid="ignore"):
            same = (found == expected) | (np.isnan(found) & np.isnan(expected))
            rounding = np.abs(expected) * np.finfo(found.dtype).eps
            gaps = np.where(same, 0, np.maximum(0, np.abs(found.astype(np.float64) - expected) - rounding))
        if not (gaps.mean() <= tolerance[0] and gaps.max() <= tolerance[1]):
            yield f"is {gaps.mean():.3g} from the CPU's on average, and {gaps.max():.3g} at most"


def _rate(reader: Reader) -> float:
    with reader:
        batches, output = iter(reader), reader._output()
        output.wait(list(islice(batches, _WARMUP_STEPS)))
        began, samples = time.perf_counter(), 0
        for batch in islice(batches, _TIMED_STEPS):
            samples += len(batch["index"])
        output.wait(batch)
        return samples / (time.perf_counter() - began)
