"""NVIDIA's training recipe as one would write it for speed. Prints the seconds that the timed steps took."""

import sys
import time
from pathlib import Path

from nvidia.dali import fn, pipeline_def, tfrecord, types

out = Path(sys.argv[1])
batch_size, threads, warmup, steps = map(int, sys.argv[2:])


@pipeline_def(batch_size=batch_size, num_threads=threads, device_id=None)
def training():
    shards, indexes = (sorted(map(str, folder.glob("train-*"))) for folder in (out, out / "index"))
    features = {
        "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
    }
    read = fn.readers.tfrecord(path=shards, index_path=indexes, features=features, random_shuffle=True)
    crop = {"random_area": [0.1, 1], "random_aspect_ratio": [0.8, 1.25], "num_attempts": 100}
    images = fn.resize(fn.decoders.image_random_crop(read["image/encoded"], **crop), size=[224, 224])
    scaling = {"mean": [121, 115, 100], "std": [70, 68, 71], "dtype": types.FLOAT, "output_layout": "HWC"}
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), **scaling), read["image/class/label"]


pipeline = training()
for _ in range(warmup):
    pipeline.run()
began = time.perf_counter()
for _ in range(steps):
    pipeline.run()
print(time.perf_counter() - began)
