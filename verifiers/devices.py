"""`--device`: a card's batches against the CPU's, through every framework and backend that is installed."""

import inspect
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from dataprep.core.errors import DataprepError, UsageError
from dataprep.core.execution.local import run_in_fresh_process
from dataprep.core.extras import is_installed
from dataprep.core.model.schema import Value
from dataprep.core.progress import Progress
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import counted
from dataprep.indexers.split import Split
from dataprep.kinds.registry import kind_of
from dataprep.readers.matching import match_reader, reader_for
from dataprep.readers.outputs.base import as_array, is_foreign, map_leaves
from dataprep.readers.outputs.choice import NoSuchDeviceError, OutputChoice
from dataprep.readers.outputs.jax import TooWideForJaxError
from dataprep.readers.reader import Reader
from dataprep.verifiers.findings import DeviceRun, Finding, Report

_FRAMEWORKS = {"torch": "torch", "tf": "tensorflow", "jax": "jax"}
_MOST_STEPS = _TIMED_STEPS = 16
_WARMUP_STEPS = 6  # These take what the loader made ahead while the card was starting.
# Or TensorFlow and JAX take most of the card's memory at once, and leave none to DALI.
_MEMORY_ON_DEMAND = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_REMEDY = 'Read with device="cpu" or another backend on this machine, and please report it.'


class _Split(NamedTuple):
    name: str
    make_reader: Callable[..., Reader]
    options: dict[str, object]
    backends: tuple[str | None, ...]


@dataclass
class _Results:
    runs: list[DeviceRun] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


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

    def __call__(self) -> _Results | None:
        os.environ.update(_MEMORY_ON_DEMAND)
        try:
            OutputChoice(self.output, self.device)
        except NoSuchDeviceError:
            return None
        results = _Results()
        for split, backend in ((each, name) for each in self.splits for name in each.backends):
            who, problems = f"{self.output} and the backend {backend or 'cpu'}", dict[str, str]()
            try:
                results.runs.append(self._run(split, backend, problems))
            except TooWideForJaxError as error:
                results.unchecked.append(f"{split.name} with {who}. {error.message} Set JAX_ENABLE_X64=1.")
            except DataprepError:
                raise
            except Exception as error:  # A driver or a build that does not fit. The other runs still say something.
                problems[""] = f"reading failed with {type(error).__name__}: {str(error).strip().rstrip('.')}"
            results.findings += [
                Finding("device", split.name, f"with {who}, {problem}", _REMEDY) for problem in problems.values()
            ]
        return results

    def _run(self, split: _Split, backend: str | None, problems: dict[str, str]) -> DeviceRun:
        """`problems` gets the first difference of each key."""

        def opened(output: str, device: str, **more: object) -> Reader:
            chosen = {"backend": backend} if backend else {}
            options = {"output": output, "device": device, "replicate": True, **chosen, **split.options, **more}
            reader = split.make_reader(self.path, split.name, **options)
            reader._outputs.rehearses = output != "numpy"
            reader._outputs.allows_fork = self.output == "torch"  # NumPy's reader shares the framework's process.
            return reader

        samples = 0
        with opened(self.output, self.device) as there, opened("numpy", "cpu") as here:
            for found, expected in islice(zip(there, here, strict=True), None if self.whole else _MOST_STEPS):
                samples += int(expected["valid"].sum())
                for key, values in expected.items():
                    copied = map_leaves(lambda leaf: as_array(leaf) if is_foreign(leaf) else leaf, found[key])
                    for number, index in enumerate(expected["index"].tolist()):
                        for problem in _differences(copied[number], values[number], there._tolerance(key)):
                            problems.setdefault(key, f"{key} of sample {index:,} {problem}")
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
    findings, is_seen = list[Finding](), False
    progress.start(f"Comparing {device}", len(outputs), "frameworks")
    with tempfile.TemporaryDirectory(prefix="dataprep-") as cache:
        chosen = [_split(split, given, reader, cache) for split in splits.values() if split]
        for output in outputs:
            result = run_in_fresh_process(_Comparison(path, chosen, output, device, bool(given["limit"])), hash_seed=1)
            progress.advance(1)
            if result is None:
                report.unchecked.append(f"{_FRAMEWORKS[output]}, which does not see the device {device}.")
            else:
                report.devices += result.runs
                report.unchecked += result.unchecked
                findings, is_seen = findings + result.findings, True
    progress.finish()
    if not is_seen:
        raise UsageError(
            f"No installed framework sees the device {device}.",
            remedy="Install a CUDA build of PyTorch, TensorFlow or JAX, and check nvidia-smi.",
        )
    samples = counted(sum(run.samples for run in report.devices), "samples")
    proved = [f"On {run.card}, {samples} match NumPy's on the CPU, up to rounding." for run in report.devices]
    report.add(findings, proved[0] if proved else None)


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
    found = np.asarray(found)
    if found.shape != expected.shape:
        yield f"has the shape {found.shape}, and on the CPU {expected.shape}"
    elif found.dtype.name not in (expected.dtype.name, expected.dtype.name.replace("64", "32")):  # JAX narrows these.
        yield f"is {found.dtype}, and on the CPU {expected.dtype}"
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
