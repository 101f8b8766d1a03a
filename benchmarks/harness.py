"""Timing whole processes against each other within one run."""

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

DATAPREP = str(Path(sys.executable).with_name("dataprep"))
PEERS = Path(__file__).parent / "peers"
_PEER_PACKAGES = Path(__file__).parent.parent / "build" / "peers"

Timer = Callable[[], float]


class Bench(NamedTuple):
    """`samples` is the folder of real samples, if there is one."""

    folder: Path
    samples: Path | None
    repeats: int
    scale: float

    def timer(self, *command: object, fresh: Path | None = None, self_timed: bool = False) -> Timer:
        """`fresh` is emptied first. A self-timed command prints its own seconds last."""

        def measure() -> float:
            if fresh:
                shutil.rmtree(fresh, ignore_errors=True)
                fresh.mkdir(parents=True)
            os.sync()
            began = time.perf_counter()
            output = run(*command)
            return float(output.split()[-1]) if self_timed else time.perf_counter() - began

        return measure

    def reader_timer(self, out: Path, batch_size: int, steps: int, warmup: int, *flags: str) -> Timer:
        """The seconds that `dataprep bench` takes for its timed steps, on the CPU with a worker per core."""
        sizes = (f"--batch-size={batch_size}", f"--steps={steps}", f"--warmup={warmup}", f"--workers={os.cpu_count()}")
        command = (DATAPREP, "bench", out, *sizes, *flags, "--device=cpu", "--json")
        return lambda: steps * batch_size / json.loads(run(*command))["samples_per_second"]

    def race(self, timers: dict[str, Timer]) -> dict[str, list[float]]:
        """Contestants take turns, so that a slow minute on the machine hits them all."""
        seconds: dict[str, list[float]] = {name: [] for name in timers}
        for _ in range(self.repeats):
            for name, timer in timers.items():
                seconds[name].append(timer())
        for name, values in seconds.items():
            print(f"  {name:<48} {_spread(values)} s", flush=True)
        return seconds


def run(*command: object) -> str:
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2"}
    if command[0] == sys.executable:
        environment["PYTHONPATH"] = str(_PEER_PACKAGES)
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if result.returncode:
        raise SystemExit(f"{command} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result.stdout


def show_ratio(title: str, numerators: list[float], denominators: list[float]) -> None:
    print(f"{title}: {_spread([a / b for a, b in zip(numerators, denominators, strict=True)])}", flush=True)


def _spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


@contextmanager
def benchmark(description: str | None) -> Iterator[Bench]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="fraction of the full data size")
    parser.add_argument("--folder", help="where to put the data; by default the temporary folder")
    arguments = parser.parse_args()
    samples = Path(os.environ["DATAPREP_SAMPLES"]).resolve() if os.environ.get("DATAPREP_SAMPLES") else None
    data = "real samples" if samples else "generated data"
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {data}.")
    print(f"Median (least to most) of {arguments.repeats} rounds, warm cache.")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        yield Bench(Path(folder), samples, arguments.repeats, arguments.scale)
