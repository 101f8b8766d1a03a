"""An SPDL pipeline over loose JPEGs, with simplejpeg and OpenCV, which beat its own decoder. Prints its seconds."""

import itertools
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from spdl.pipeline import PipelineBuilder

files = sorted(Path(sys.argv[1]).rglob("*.JPEG"))
batch_size, threads, warmup, steps = map(int, sys.argv[2:])
TABLE = ((np.arange(256)[:, None, None] - [121, 115, 100]) / [70, 68, 71]).astype(np.float32)
rng = np.random.default_rng(0)
cv2.setNumThreads(1)


def window(height, width):
    for _ in range(100):
        area, aspect = height * width * rng.uniform(0.1, 1), 0.8 * 1.5625 ** rng.random()
        rows, columns = round((area / aspect) ** 0.5), round((area * aspect) ** 0.5)
        if rows <= height and columns <= width:
            top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
            return np.s_[top : top + rows, left : left + columns]
    return np.s_[:, :]


def load(paths):
    """It leaves out the antialiasing that the others do."""
    batch = np.empty((len(paths), 224, 224, 3), np.float32)
    for path, slot in zip(paths, batch, strict=True):
        pixels = simplejpeg.decode_jpeg(path.read_bytes())
        pixels = cv2.resize(pixels[window(*pixels.shape[:2])], (224, 224))
        cv2.LUT(cv2.flip(pixels, 1) if rng.random() < 0.5 else pixels, TABLE, slot)
    return batch


shuffled = (files[number] for _ in itertools.count() for number in rng.permutation(len(files)))
builder = PipelineBuilder().add_source(shuffled).aggregate(batch_size).pipe(load, concurrency=threads).add_sink(2)
pipeline = builder.build(num_threads=threads)
with pipeline.auto_stop():
    batches = iter(pipeline)
    for _ in range(warmup):
        next(batches)
    began = time.perf_counter()
    for _ in range(steps):
        next(batches)
    seconds = time.perf_counter() - began
print(seconds)
