"""MONAI's foreground crops from a filled CacheDataset. Prints the seconds that the timed steps took.

The cache also holds each label's foreground and background indices, and tensors carry no metadata, as MONAI's guide
to fast training advises. The loader is `threads`, `processes` or `none`.
"""

import os
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from monai import data, transforms

out, loader = Path(sys.argv[1]), sys.argv[2]
edge, batch_size, warmup, steps = map(int, sys.argv[3:])
keys, workers = ("data", "label"), len(os.sched_getaffinity(0))
torch.set_num_threads(workers)


def load(file: Path) -> dict[str, torch.Tensor]:
    files = (file, file.with_name(file.name.replace("data", "label")))
    return {
        key: torch.from_numpy(np.moveaxis(np.load(each), 3, 0).copy()) for key, each in zip(keys, files, strict=True)
    }


data.set_track_meta(False)
indices = {"fg_indices_key": "label_fg_indices", "bg_indices_key": "label_bg_indices"}
pipeline = [
    transforms.Lambda(load, track_meta=False),
    transforms.FgBgToIndicesd("label"),
    transforms.RandCropByPosNegLabeld(keys, "label", [edge] * 3, pos=1, neg=2, **indices),
    transforms.SelectItemsd(keys),
    *(transforms.RandFlipd(keys, 0.5, axis) for axis in range(3)),
]
cache = data.CacheDataset(sorted(out.glob("train/data-*.npy")), pipeline, copy_cache=False, progress=False)
sampler = torch.utils.data.RandomSampler(cache, True, batch_size * (warmup + steps))
options = {"batch_size": batch_size, "sampler": sampler, "num_workers": 0 if loader == "none" else workers}
if loader == "threads":
    batches = iter(data.ThreadDataLoader(cache, use_thread_workers=True, **options))
else:
    batches = iter(data.DataLoader(cache, **options))
list(islice(batches, warmup))
began = time.perf_counter()
for batch in batches:
    assert batch["data"].shape == (batch_size, 1, edge, edge, edge)
print(time.perf_counter() - began)
