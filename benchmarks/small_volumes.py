"""Packing 20,000 pairs of 8 x 8 x 8, against loading and saving them with NumPy."""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import DATAPREP, PEERS, Bench

PAIRS, EDGE = 20_000, 8


def make_raw(bench: Bench) -> Path:
    raw, rng = bench.folder / "raw", np.random.default_rng(0)
    for folder in ("images", "labels"):
        (raw / "train" / folder).mkdir(parents=True)
    for number in range(round(PAIRS * bench.scale)):
        np.save(raw / f"train/images/cube_{number:05d}.npy", rng.standard_normal((EDGE,) * 3, np.float32))
        np.save(raw / f"train/labels/cube_{number:05d}.npy", rng.integers(0, 3, (EDGE,) * 3, np.uint8))
    return raw


def main(bench: Bench) -> None:
    raw, out = make_raw(bench), bench.folder / "out"
    peer = (sys.executable, PEERS / "numpy_small_volumes.py", raw, out)
    commands = {
        "NumPy, a file for each": (*peer, "each"),
        "NumPy, in two stacks": (*peer, "stacked"),
        "dataprep convert volumes --pack": (DATAPREP, "convert", "volumes", raw, out, "--pack"),
    }
    each, stacked, ours = bench.race({name: bench.timer(*own, fresh=out) for name, own in commands.items()}).values()
    files = sum(path.is_file() for path in out.rglob("*"))
    print(f"  {files} files, with a manifest of {(out / 'manifest.json').stat().st_size / 1000:.0f} kB")
    bench.ratio("Small volumes", "times the time of NumPy's load and save", ours, each)
    bench.ratio("Small volumes", "times the time of NumPy's load and one stack", ours, stacked)
