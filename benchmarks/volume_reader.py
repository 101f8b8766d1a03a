"""VolumeReader against NERSC's DALI graph on the CPU, for 64^3 crops of 4 + 5 channels."""

import os
import sys

from benchmarks.harness import DATAPREP, PEERS, Bench, run
from benchmarks.volumes import make_raw

BATCH, WARMUP = 8, 8


def main(bench: Bench) -> None:
    out, steps = bench.folder / "out", round(60 * bench.scale)
    run(DATAPREP, "convert", "volumes", make_raw(bench._replace(scale=0.14)), out)
    print(f"{steps} training batches of {BATCH}")
    peer = (sys.executable, PEERS / "dali_volumes.py", out, BATCH, os.cpu_count(), WARMUP, steps)
    plain, rotated, cpu, dali = bench.race(
        {
            "NERSC's graph": bench.timer(*peer, self_timed=True),
            "NERSC's graph, with its rotations": bench.timer(*peer, "rotated", self_timed=True),
            "CPU backend": bench.reader_timer(out, BATCH, steps, WARMUP, "--backend=cpu"),
            "DALI backend": bench.reader_timer(out, BATCH, steps, WARMUP, "--backend=dali"),
        }
    ).values()
    for backend, ours in (("CPU", cpu), ("DALI", dali)):
        for graph, theirs in (("with", rotated), ("without", plain)):
            bench.ratio(
                f"VolumeReader, {backend} backend", f"times as fast as NERSC's graph {graph} rotations", theirs, ours
            )
