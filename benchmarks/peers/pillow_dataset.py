"""A Dataset with the steps of Cerebras's Inria processor. Prints the seconds that so many tiles take."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

raw, workers, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
paths = sorted(raw.glob("train/images/*.tif"))


class Tiles(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, number):
        path = paths[number % len(paths)]
        image = torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1) / 127.5 - 1
        mask = torch.from_numpy(np.array(Image.open(path.parent.with_name("gt") / path.name)))[None] / 255
        flip, turns, brighten = torch.rand(3).tolist()
        image, mask = ((each.flip(2) if flip < 0.5 else each).rot90(int(turns * 3), (1, 2)) for each in (image, mask))
        return image + 0.2 if brighten < 0.5 else image, mask


batches = iter(torch.utils.data.DataLoader(Tiles(), batch_size=1, num_workers=workers))
for _ in range(workers):
    next(batches)
began = time.perf_counter()
for _ in range(count):
    next(batches)
print(time.perf_counter() - began)
