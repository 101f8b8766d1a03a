"""Normalising and resampling 512 x 512 x 300 CTs with their labels, a CT per core, against nnU-Net's own routine.

Thin slices are interpolated along all three axes, and thick ones within their plane. nnU-Net takes minutes, so it runs
once for each. The two outputs are then compared, and last comes our memory for one CT of ten times the voxels.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.harness import DATAPREP, PEERS, Bench
from benchmarks.memory import measure_usage
from dataprep.readers import open_split

SHAPE = (512, 512, 300)
SPACINGS = {"thin": ((0.76, 0.76, 1.25), "0.9,0.9,1.1"), "thick": ((0.76, 0.76, 2.5), "0.82,0.82,3")}
ORGANS = ((-0.3, 0.1, 0.2, 0.3), (0.35, 0.1, 0.1, 0.15), (-0.3, 0.15, 0.25, 0.06))  # Centre and radius.


def make_raw(raw: Path, shape: tuple[int, ...], spacing: tuple[float, ...], count: int, suffix: str) -> Path:
    """A noisy body in air, with two organs and a tumour."""
    x, y = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    body, random = np.where(x * x / 0.7 + y * y / 0.4 < 1, 20, -1000), np.random.default_rng(0)
    scan, label = np.empty(shape, np.int16, "F"), np.zeros(shape, np.uint8, "F")
    for plane, z in enumerate(np.linspace(-1, 1, shape[2])):
        for value, (at_x, at_y, at_z, radius) in enumerate(ORGANS, 1):
            label[..., plane][(x - at_x) ** 2 + (y - at_y) ** 2 < radius**2 - (z - at_z) ** 2] = value
        scan[..., plane] = body + 30 * label[..., plane] + 25 * random.standard_normal(shape[:2], np.float32)
    for folder, values in (("imagesTr", scan), ("labelsTr", label)):
        (raw / folder).mkdir(parents=True)
        nibabel.save(nibabel.Nifti1Image(values, np.diag([*spacing, 1])), first := raw / folder / f"ct_0{suffix}")
        for number in range(1, count):
            shutil.copy(first, raw / folder / f"ct_{number}{suffix}")
    return raw


def command(raw: Path, out: Path, target: str) -> tuple[object, ...]:
    return DATAPREP, "convert", "volumes", raw, out, "--normalize=ct", f"--spacing={target}"


def race(bench: Bench, slices: str, shape: tuple[int, ...]) -> None:
    work, (spacing, target) = f"CTs with {slices} slices", SPACINGS[slices]
    raw = make_raw(bench.folder / "raw", shape, spacing, os.cpu_count() or 1, ".nii.gz")
    out, theirs = bench.folder / "out", bench.folder / "theirs"
    [ours] = bench.race({f"dataprep, {slices} slices": bench.timer(*command(raw, out, target), fresh=out)}).values()
    split = open_split(out, "train")
    done = json.dumps(split.entry.details["volumes"]["ct_0"]["preprocessed"])
    peer = bench.timer(sys.executable, PEERS / "nnunet_preprocess.py", raw, theirs, done, fresh=theirs, self_timed=True)
    print(f"  {'nnU-Net':<48} {(seconds := peer()):.2f} s")
    bench.ratio(work, "times as fast as nnU-Net", [seconds] * len(ours), ours)

    data, label = (np.load(theirs / f"ct_0.nii.gz.{field}.npy", mmap_mode="r").T for field in ("data", "label"))
    bench.rows.append((work, "largest difference from nnU-Net", f"{abs(split[0]['data'] - data).max():.1e}"))
    bench.rows.append((work, "labels that differ from nnU-Net", str(np.count_nonzero(split[0]["label"] != label))))
    for folder in (out, theirs):
        shutil.rmtree(folder)
    note_memory(bench, work, raw, target)


def note_memory(bench: Bench, work: str, raw: Path, target: str) -> None:
    usage = measure_usage(*command(raw, out := bench.folder / "out", target))
    print(f"  {work:<48} {usage.seconds:.2f} s, {max(usage.megabytes):,.0f} MB in the largest process", flush=True)
    bench.rows.append((work, "MB in the largest process", f"{max(usage.megabytes):,.0f}"))
    for folder in (raw, out):
        shutil.rmtree(folder)


def main(bench: Bench) -> None:
    def scaled(factor: float) -> tuple[int, ...]:
        return tuple(round(side * (factor * bench.scale) ** (1 / 3)) for side in SHAPE)

    for slices in SPACINGS:
        race(bench, slices, scaled(1))
    spacing, target = SPACINGS["thin"]
    note_memory(
        bench, "A CT of ten times the size", make_raw(bench.folder / "raw", scaled(10), spacing, 1, ".nii"), target
    )
