"""Inria's patches against decoding the same tiles with Pillow and saving them with NumPy."""

import sys
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.harness import DATAPREP, PEERS, Bench

SIDE = 5000


def make_raw(bench: Bench, count: int, compression: str | None) -> Path:
    """Full-size tiles, by repeating the sample's pixels."""
    if bench.samples:
        image, mask = (tifffile.imread(bench.samples / f"inria/train/{kind}/sample6.tif") for kind in ("images", "gt"))
    else:
        image = np.random.default_rng(0).integers(64, 128, (1000, 1000, 3), np.uint8)
        mask = (image[..., 0] > 120) * np.uint8(255)
    raw = bench.folder / f"raw-{compression}"
    for kind, pixels in (("images", image), ("gt", mask)):
        (raw / "train" / kind).mkdir(parents=True)
        tile = np.tile(pixels, (SIDE // 1000, SIDE // 1000, 1)[: pixels.ndim])
        tifffile.imwrite(
            first := raw / f"train/{kind}/city1.tif", tile, compression=compression, tile=compression and (256, 256)
        )
        for number in range(2, count + 1):
            first.with_name(f"city{number}.tif").write_bytes(first.read_bytes())
    return raw


def main(bench: Bench) -> None:
    count, out = max(6, round(16 * bench.scale)), bench.folder / "out"
    for compression in (None, "zlib"):
        print(f"{count} tiles of {SIDE} x {SIDE}, compression {compression}")
        raw = make_raw(bench, count, compression)
        pillow, ours = bench.race(
            {
                "Pillow and np.save, with no sync": bench.timer(
                    sys.executable, PEERS / "pillow_tiles.py", raw, out, fresh=out
                ),
                "dataprep convert inria": bench.timer(DATAPREP, "convert", "inria", raw, out, fresh=out),
            }
        ).values()
        bench.ratio(f"Inria, {compression or 'plain'} TIFF", "times as long as Pillow and np.save", ours, pillow)
