"""ImageNetReader against a hand-written DALI pipeline, SPDL and torchvision, on the CPU with a worker per core."""

import os
import sys
from pathlib import Path

from PIL import Image

from benchmarks.harness import DATAPREP, PEERS, Bench, Timer, run
from benchmarks.imagenet import make_raw

BATCH, WARMUP = 64, 8
FUSED = "DALI's fused CPU pipeline"

READER = f"""
import sys, time
from dataprep.core.imaging import crops
from dataprep.readers import ImageNetReader

crops.IS_COMPILED &= sys.argv[2] == "with C"
workers, size, batch_size, steps = map(int, sys.argv[3:])
options = dict(workers=workers, size=size, backend="cpu", output="numpy", repeat=True)
with ImageNetReader(sys.argv[1], batch_size=batch_size, **options) as reader:
    batches = iter(reader)
    for _ in range({WARMUP}):
        next(batches)
    began = time.perf_counter()
    for _ in range(steps):
        next(batches)
    print(time.perf_counter() - began)
"""


def main(bench: Bench) -> None:
    out, steps, threads = bench.folder / "out", round(80 * bench.scale), os.cpu_count()
    run(DATAPREP, "convert", "imagenet", raw := make_raw(bench, 2000), out)
    print(f"{steps} training batches of {BATCH}, {threads} threads")

    def ours(backend: str) -> Timer:
        return bench.reader_timer(out, BATCH, steps, WARMUP, f"--backend={backend}")

    def peer(python: str, script: str, folder: Path) -> Timer:
        return bench.timer(python, PEERS / script, folder, BATCH, threads, WARMUP, steps, self_timed=True)

    peers = {
        FUSED: peer(sys.executable, "dali_imagenet.py", out),
        "SPDL": peer(sys.executable, "spdl_imagenet.py", raw),
    }
    if python := os.environ.get("TORCHVISION_PYTHON"):
        peers["torchvision's DataLoader"] = peer(python, "torchvision_photos.py", raw / "train")
    without_c = bench.timer(sys.executable, "-c", READER, out, "without C", threads, 224, BATCH, steps, self_timed=True)
    seconds = bench.race({**peers, "DALI backend": ours("dali"), "CPU backend": ours("cpu"), "without C": without_c})
    bench.ratio("ImageNetReader, DALI backend", f"times as fast as {FUSED}", seconds[FUSED], seconds["DALI backend"])
    for name in peers:
        bench.ratio("ImageNetReader, CPU backend", f"times as fast as {name}", seconds[name], seconds["CPU backend"])
    bench.ratio("The same without C", f"times as fast as {FUSED}", seconds[FUSED], seconds["without C"])
    race_workers(bench, raw)


def race_workers(bench: Bench, raw: Path) -> None:
    """With images this small, the interpreter lock sets the pace if anything does."""
    small, out = bench.folder / "small", bench.folder / "small-out"
    for path in raw.rglob("*.JPEG"):
        (target := small / path.relative_to(raw)).parent.mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            image.convert("RGB").resize((16, 16)).save(target, "JPEG", quality=90)
    run(DATAPREP, "convert", "imagenet", small, out)
    for batch_size in (BATCH, 4 * BATCH):
        print(
            f"{(steps := round(256_000 * bench.scale / batch_size))} training batches of {batch_size} images of 16 x 16"
        )
        reader = (sys.executable, "-c", READER, out, "with C")
        timers = {
            name: bench.timer(*reader, workers, 16, batch_size, steps, self_timed=True)
            for name, workers in (("one worker", 1), ("two workers", 2))
        }
        bench.ratio(
            f"Two workers, batches of {batch_size} at 16 x 16", "times as fast as one", *bench.race(timers).values()
        )
