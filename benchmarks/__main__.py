"""Runs benchmarks beside their peers and limits, and prints one table of ratios."""

import argparse
import importlib
import os
import platform
import tempfile
from pathlib import Path

from benchmarks.harness import Bench

RACES = (
    "coco",
    "yolo_voc",
    "imagenet",
    "inria",
    "segmentation",
    "volumes",
    "volume_preprocessing",
    "small_volumes",
    "records",
    "tars",
    "append",
    "imagenet_reader",
    "interpreter_lock",
    "coco_reader",
    "inria_reader",
    "segmentation_reader",
    "volume_reader",
    "foreground_crops",
    "sampling",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "names",
    nargs="*",
    default=RACES,
    help=f"{', '.join(RACES)}; or, on request only, scale, loose_files, label_scale, table, gpu",
)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--scale", type=float, default=1, help="fraction of the full data size")
parser.add_argument("--folder", help="where to put the data; by default the temporary folder")
arguments = parser.parse_args()

samples = Path(os.environ["DATAPREP_SAMPLES"]).resolve() if os.environ.get("DATAPREP_SAMPLES") else None
rows: list[tuple[str, str, str]] = []
for name in arguments.names:
    print(f"\n{name}", flush=True)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(Path(folder), samples, arguments.repeats, arguments.scale, rows)
        importlib.import_module(f"benchmarks.{name}").main(bench)

if rows:
    data = "real samples" if samples else "generated data"
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {data}, warm cache.\n")
    table = [("Work", "Measure", f"Median (least to most) of {arguments.repeats}"), ("---",) * 3, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
