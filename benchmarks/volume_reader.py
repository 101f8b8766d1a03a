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
    arguments = (out, BATCH, os.cpu_count(), WARMUP, steps)
    nersc, cpu, dali = bench.race(
        {
            "NERSC's graph": bench.timer(sys.executable, PEERS / "dali_volumes.py", *arguments, self_timed=True),
            "CPU backend": bench.reader_timer(out, BATCH, steps, WARMUP, "--backend=cpu"),
            "DALI backend": bench.reader_timer(out, BATCH, steps, WARMUP, "--backend=dali"),
        }
    ).values()
    bench.ratio("VolumeReader, CPU backend", "times as fast as NERSC's DALI graph on the CPU", nersc, cpu)
    bench.ratio("VolumeReader, DALI backend", "times as fast as NERSC's DALI graph on the CPU", nersc, dali)
