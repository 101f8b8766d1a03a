"""InriaReader on 512 x 512 patches against a Pillow Dataset on the same tiles, with the same workers."""

import os
import sys

from benchmarks.harness import DATAPREP, PEERS, Bench, run
from benchmarks.inria import SIDE, make_raw

TILES, BATCH = 8, 16


def main(bench: Bench) -> None:
    raw, out = make_raw(bench, TILES, None), bench.folder / "out"
    run(DATAPREP, "convert", "inria", raw, out, "--val-tiles=none")
    tiles = 2 * round(6 * bench.scale)
    steps = round(tiles * SIDE**2 / (BATCH * 512**2))
    print(f"The pixels of {tiles} tiles, augmented and normalised")
    pillow, patches = bench.race(
        {
            "Pillow Dataset": bench.timer(
                sys.executable, PEERS / "pillow_dataset.py", raw, os.cpu_count(), tiles, self_timed=True
            ),
            "InriaReader": bench.reader_timer(out, BATCH, steps, 8),
        }
    ).values()
    bench.ratio("InriaReader", "times as fast as a Pillow Dataset", pillow, patches)
