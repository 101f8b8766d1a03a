"""Mirrored 96^3 crops of CT-sized volumes, a third of them on the foreground, against MONAI's from its cache."""

import sys
import time
from itertools import islice

import numpy as np

from benchmarks.harness import DATAPREP, PEERS, Bench, core_counts, run
from dataprep.readers import VolumeReader

SHAPE, EDGE, VOLUMES = (256, 256, 192), 96, 8
BATCH, WARMUP = 4, 10
LOADERS = {"none": "in one process", "threads": "on threads", "processes": "in worker processes"}


def make_raw(bench: Bench) -> None:
    """Noise, with a large organ and a small tumour in it."""
    rng, places = np.random.default_rng(0), np.indices(SHAPE, sparse=True)
    for number in range(max(2, round(VOLUMES * bench.scale))):
        centre = rng.integers(60, 130, 3)
        distance = sum((axis - at) ** 2 for axis, at in zip(places, centre, strict=True))
        label = (distance < 50**2).astype(np.uint8) + (distance < 8**2)
        for folder, array in (("images", rng.standard_normal(SHAPE, np.float32)), ("labels", label)):
            (bench.folder / "raw" / folder).mkdir(parents=True, exist_ok=True)
            np.save(bench.folder / "raw" / folder / f"case{number}.npy", array)


def main(bench: Bench) -> None:
    make_raw(bench)
    run(DATAPREP, "convert", "volumes", bench.folder / "raw", bench.folder / "out")
    for cores, workers in core_counts():
        race(bench, cores, workers)


def race(bench: Bench, cores: str, workers: int) -> None:
    out, steps = bench.folder / "out", round(300 * bench.scale)
    print(f"{steps} training batches of {BATCH}, {cores}")

    def ours() -> float:
        options = {"foreground": 0.33, "draw": "case", "symmetries": "flips", "device": "cpu", "output": "torch"}
        with VolumeReader(out, batch_size=BATCH, crop=EDGE, repeat=True, workers=workers, **options) as reader:
            batches = iter(reader)
            list(islice(batches, WARMUP))
            began = time.perf_counter()
            for batch in islice(batches, steps):
                assert batch["data"].shape == (BATCH, 1, EDGE, EDGE, EDGE)
            return time.perf_counter() - began

    peer = (sys.executable, PEERS / "monai_crops.py", out)
    timers = {
        f"MONAI, {title}": bench.timer(*peer, loader, EDGE, BATCH, WARMUP, steps, self_timed=True)
        for loader, title in LOADERS.items()
    }
    *monai, own = bench.race(timers | {"VolumeReader": ours}).values()
    fastest = [min(each) for each in zip(*monai, strict=True)]
    bench.ratio(f"Foreground crops, {cores}", "times as fast as MONAI's fastest loader from its cache", fastest, own)
