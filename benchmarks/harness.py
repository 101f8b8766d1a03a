"""Timing whole processes against each other within one run."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

DATAPREP = str(Path(sys.executable).with_name("dataprep"))
PEERS = Path(__file__).parent / "peers"
PEER_PACKAGES = Path(__file__).parent.parent / "build" / "peers"

Timer = Callable[[], float]


class Bench(NamedTuple):
    """`samples` is the folder of real samples, if there is one. `rows` are the table's."""

    folder: Path
    samples: Path | None
    repeats: int
    scale: float
    rows: list[tuple[str, str, str]]

    def timer(self, *command: object, fresh: Path | None = None, self_timed: bool = False) -> Timer:
        """`fresh` is emptied first. A self-timed command prints its own seconds last."""

        def measure() -> float:
            if fresh:
                shutil.rmtree(fresh, ignore_errors=True)
                fresh.mkdir(parents=True)
            os.sync()
            _read_into_cache(self.folder)
            began = time.perf_counter()
            output = run(*command)
            return float(output.split()[-1]) if self_timed else time.perf_counter() - began

        return measure

    def reader_timer(self, out: Path, batch_size: int, steps: int, warmup: int, *flags: str) -> Timer:
        """The seconds that `dataprep bench` takes for its timed steps, on the CPU with a worker per core."""
        sizes = (f"--batch-size={batch_size}", f"--steps={steps}", f"--warmup={warmup}", f"--workers={os.cpu_count()}")
        command = (DATAPREP, "bench", out, *sizes, *flags, "--device=cpu", "--no-advice", "--json")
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

    def ratio(self, work: str, measure: str, numerators: list[float], denominators: list[float]) -> None:
        """Each round gives its own ratio."""
        self.rows.append((work, measure, _spread([a / b for a, b in zip(numerators, denominators, strict=True)])))


def core_counts() -> Iterator[tuple[str, int]]:
    """One core, and then all in two ways. Meanwhile this process, and those that it starts, are kept to them.

    Some hosts put both cores of a virtual machine on one of their own if those often halt and wake each other, as they
    do under Python's threads. A loop of idle priority on each core prevents the halts, and yields to any other work.
    """
    every = os.sched_getaffinity(0)
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, every)
        os.sched_setaffinity(0, {min(every)})
        yield "on one core", 1
        os.sched_setaffinity(0, every)
        yield "on all cores", len(every)
        for core in every:
            loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(loop.kill)
            os.sched_setaffinity(loop.pid, {core})
            os.sched_setscheduler(loop.pid, os.SCHED_IDLE, os.sched_param(0))
        yield "on all cores, kept awake", len(every)


def run(*command: object) -> str:
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "LITDATA_DISABLE_VERSION_CHECK": "1"}
    if command[0] == sys.executable:
        environment["PYTHONPATH"] = str(PEER_PACKAGES)
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if result.returncode:
        raise SystemExit(f"{command} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result.stdout


def _read_into_cache(folder: Path) -> None:
    """Some machines drop idle pages within minutes, which would hit whoever runs next."""
    buffer = bytearray(1 << 20)
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass


def _spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"
