"""How long ImageNetReader holds the interpreter lock for each image, beside the first release.

py-spy notes which thread has the lock, a thousand times a second. One worker leaves it a core of its own.
"""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import DATAPREP, PEER_PACKAGES, Bench, run
from benchmarks.imagenet import make_raw

BATCH, SAMPLES_PER_SECOND = 64, 1000
RELEASE = "ba8f00816ef678b0e5bd82944862100dbeb16875"

READER = f"""
import sys
from dataprep.readers import ImageNetReader

def training_loop(batches):
    for _ in range(int(sys.argv[3])):
        batch = next(batches)

options = dict(batch_size={BATCH}, workers=1, backend=sys.argv[2], output="torch", device="cpu", repeat=True)
with ImageNetReader(sys.argv[1], **options) as reader:
    next(batches := iter(reader))
    training_loop(batches)
"""


def main(bench: Bench) -> None:
    out, steps, released = bench.folder / "out", round(200 * bench.scale), bench.folder / "released"
    run(DATAPREP, "convert", "imagenet", make_raw(bench, 2000), out)
    source = f"git+{Path(__file__).resolve().parent.parent.as_uri()}@{RELEASE}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", released, source)
    print(f"{steps} training batches of {BATCH}, in microseconds per image")
    for backend in ("cpu", "dali"):
        rounds = [[held(out, backend, steps, path) for path in (released, "")] for _ in range(bench.repeats)]
        for place, threads in enumerate(("all threads", "the loop's thread")):
            before, now = ([each[version][place] for each in rounds] for version in (0, 1))
            print(f"  {backend}, {threads}: {statistics.median(before):.1f}, and now {statistics.median(now):.1f}")
            bench.ratio(f"The lock, {backend} backend, {threads}", "share of the first release's time", now, before)
            bench.ratio(f"The lock, {backend} backend, {threads}", "microseconds per image", now, [1] * len(now))


def held(out: Path, backend: str, steps: int, python_path: object) -> tuple[float, float]:
    """Microseconds per image, on all threads and on the loop's own."""
    stacks = out.with_name("stacks.txt")
    spy = (PEER_PACKAGES / "bin/py-spy", "record", "--gil", "--nonblocking", f"--rate={SAMPLES_PER_SECOND}")
    command = (*spy, "--format=raw", "-o", stacks, "--", sys.executable, "-c", READER, out, backend, steps)
    stacks.unlink(missing_ok=True)
    # Its exit status is no guide, since it may find its child already gone.
    subprocess.run(list(map(str, command)), capture_output=True, env=os.environ | {"PYTHONPATH": str(python_path)})
    counts = [line.rpartition(" ") for line in stacks.read_text().splitlines()]
    loop, others = (
        sum(int(count) for stack, _, count in counts if mark in stack) for mark in ("training_loop", "_bootstrap_inner")
    )
    if not others:
        raise SystemExit(f"py-spy saw no worker of the {backend} backend.")
    each = 1e6 / SAMPLES_PER_SECOND / (steps * BATCH)
    return (loop + others) * each, loop * each
