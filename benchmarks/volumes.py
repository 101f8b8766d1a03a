"""A channels-first HDF5 pair of 4 GiB against loading, transposing and saving it with NumPy.

`--scale 9` gives NERSC's 36 GiB. The peer is left out where it would not fit in memory, and above
`--scale 2` only every 16th plane of the source is written, so that its file is sparse.
"""

import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np

from benchmarks.harness import DATAPREP, PEERS, Bench
from benchmarks.memory import measure_usage


def make_raw(bench: Bench) -> Path:
    """4 + 5 channels of float32, as NERSC's data has."""
    edge = round((bench.scale * 2**32 / 36) ** (1 / 3))
    plane = np.random.default_rng(0).standard_normal((edge, edge), np.float32)
    with h5py.File(path := bench.folder / "cube_train.h5", "w") as file:
        for key, channels in (("Nbody", 4), ("Hydro", 5)):
            array = file.create_dataset(key, (channels, edge, edge, edge), np.float32)
            for channel, depth in np.ndindex(channels, edge):
                if bench.scale <= 2 or depth % 16 == 0:
                    array[channel, depth] = plane + np.float32(channel + depth / edge)
    print(f"Edge {edge}, {path.stat().st_size / 2**30:.1f} GiB")
    return path


def main(bench: Bench) -> None:
    raw, out = make_raw(bench), bench.folder / "out"
    commands = {"dataprep convert volumes": (DATAPREP, "convert", "volumes", raw, out)}
    if 1.5 * raw.stat().st_size < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        commands["NumPy, plus sync"] = (sys.executable, PEERS / "numpy_volumes.py", raw, out)
    seconds = list(bench.race({name: bench.timer(*command, fresh=out) for name, command in commands.items()}).values())
    peaks = []
    for name, command in commands.items():
        shutil.rmtree(out)
        out.mkdir()
        peaks.append(measure_usage(*command).megabytes)
        print(f"  {name:<48} {sum(peaks[-1]):,.0f} MB in all, {max(peaks[-1]):,.0f} MB in the largest process")
    if len(commands) > 1:
        bench.ratio("Volumes", "times as fast as NumPy", seconds[1], seconds[0])
        bench.rows.append(("Volumes", "share of NumPy's memory", f"{sum(peaks[0]) / sum(peaks[1]):.3f}"))
