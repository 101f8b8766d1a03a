"""SegmentationReader against a torchvision v2 Dataset on the same photos, with the same steps and workers.

Both scale by 0.5 to 2, crop 512 x 512 so that no class has 75%, pad, mirror and normalise, and give int64 masks.
torchvision has an interpreter of its own, which TORCHVISION_PYTHON names.
"""

import os
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.harness import DATAPREP, PEERS, Bench, core_counts, run

PHOTOS, CLASSES, BATCH, CROP, WARMUP = 400, 21, 16, 512, 8

OURS = """
import sys, time
from dataprep.readers import SegmentationReader

workers, batch_size, warmup, steps, crop = map(int, sys.argv[2:])
options = {"crop": crop, "scale": (0.5, 2.0), "max_class_share": 0.75, "output": "torch", "device": "cpu"}
with SegmentationReader(sys.argv[1], batch_size=batch_size, workers=workers, repeat=True, **options) as reader:
    batches = iter(reader)
    for _ in range(warmup):
        batch = next(batches)
    assert (batch["image"].shape, batch["mask"].shape) == ((batch_size, 3, crop, crop), (batch_size, crop, crop))
    began = time.perf_counter()
    for _ in range(steps):
        batch = next(batches)
    print(time.perf_counter() - began)
"""


def make_raw(bench: Bench) -> Path:
    """COCO's photos, or drawn ones of their size. A mask's regions follow its photo's coarse brightness."""
    raw, rng = bench.folder / "raw", np.random.default_rng(0)
    images, masks = raw / "images/train", raw / "annotations/train"
    for folder in (images, masks):
        folder.mkdir(parents=True)
    photos = sorted(bench.samples.glob("coco/**/*.jpg")) if bench.samples else []
    for number in range(PHOTOS):
        path = images / f"{number}.jpg"
        if photos:
            path.write_bytes(photos[number % len(photos)].read_bytes())
        else:
            smooth = cv2.resize(rng.uniform(0, 255, (6, 8, 3)), (640, 480), interpolation=cv2.INTER_CUBIC)
            grainy = smooth + rng.normal(0, 12, (480, 640, 1))
            Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(path, quality=92)
        with Image.open(path) as photo:
            coarse = photo.convert("L").reduce(64).resize(photo.size, Image.Resampling.BICUBIC)
        labels = rng.integers(0, CLASSES, 6, np.uint8)
        Image.fromarray(labels[np.asarray(coarse) // 43]).save(masks / f"{number}.png")
    return raw


def main(bench: Bench) -> None:
    if not (peer := os.environ.get("TORCHVISION_PYTHON")):
        bench.rows.append(("SegmentationReader", "beside torchvision v2", "not measured: set TORCHVISION_PYTHON"))
        return
    raw, out = make_raw(bench), bench.folder / "out"
    run(DATAPREP, "convert", "segmentation", raw, out)
    steps = max(4, round(100 * bench.scale))
    for cores, workers in core_counts():
        sizes = (workers, BATCH, WARMUP, steps, CROP)
        print(f"{steps} batches of {BATCH} crops from JPEG photos, {cores}")
        script = PEERS / "torchvision_segmentation.py"
        theirs, ours = bench.race(
            {
                "torchvision v2 Dataset": bench.timer(peer, script, raw, *sizes, self_timed=True),
                "SegmentationReader": bench.timer(sys.executable, "-c", OURS, out, *sizes, self_timed=True),
            }
        ).values()
        bench.ratio(f"SegmentationReader, {cores}", "times as fast as a torchvision v2 Dataset", theirs, ours)
