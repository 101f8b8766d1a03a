"""Both ImageNetReader backends against a hand-written DALI pipeline, on the CPU, with the same shards and threads."""

import os
import sys

from benchmarks.harness import DATAPREP, PEERS, Bench, Timer, run
from benchmarks.imagenet import make_raw

BATCH, WARMUP = 64, 8


def main(bench: Bench) -> None:
    out, steps, threads = bench.folder / "out", round(80 * bench.scale), os.cpu_count()
    run(DATAPREP, "convert", "imagenet", make_raw(bench, 2000), out)
    print(f"{steps} training batches of {BATCH}, {threads} threads")

    def ours(backend: str) -> Timer:
        return bench.reader_timer(out, BATCH, steps, WARMUP, f"--backend={backend}")

    peer = bench.timer(sys.executable, PEERS / "dali_imagenet.py", out, BATCH, threads, WARMUP, steps, self_timed=True)
    by_hand, dali, cpu = bench.race(
        {
            "hand-written DALI, fused random crop": peer,
            "DALI backend": ours("dali"),
            "CPU backend": ours("cpu"),
        }
    ).values()
    bench.ratio("ImageNetReader, DALI backend", "times as fast as DALI's fused CPU pipeline", by_hand, dali)
    bench.ratio("ImageNetReader, CPU backend", "times as fast as DALI's fused CPU pipeline", by_hand, cpu)
