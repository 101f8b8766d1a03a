"""A torchvision v2 Dataset on the raw files, with SegmentationReader's steps. Prints the seconds of the timed steps."""

import sys
import time
from pathlib import Path

import torch
from torchvision import tv_tensors
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

raw, (workers, batch_size, warmup, steps, crop) = Path(sys.argv[1]), map(int, sys.argv[2:])
paths = sorted(raw.glob("images/train/*"))
IGNORE, MEAN, STD = 255, (124.0, 116.0, 104.0), (58.0, 57.0, 57.0)
flip = v2.RandomHorizontalFlip()
finish = v2.Compose(
    [v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}), v2.Normalize(MEAN, STD, inplace=True)]
)


def is_mixed(mask):
    counts = torch.bincount(mask.flatten(), minlength=256)[:IGNORE]
    return counts.max() < 0.75 * counts.sum()


class Pictures(torch.utils.data.Dataset):
    """As torchvision advises for speed: its own decoder, and bytes until the end."""

    def __len__(self):
        return 10**6

    def __getitem__(self, number):
        path = paths[number % len(paths)]
        image = tv_tensors.Image(decode_image(path, ImageReadMode.RGB))
        mask = tv_tensors.Mask(decode_image(raw / f"annotations/train/{path.stem}.png")[0])
        factor = 0.5 + 1.5 * torch.rand(()).item()
        size = [round(side * factor) for side in mask.shape]
        image, mask = v2.Resize(size, antialias=True)(image, mask)
        height, width = (min(crop, side) for side in size)
        for _ in range(10 if max(size) > crop else 1):
            top, left = (torch.randint(spare + 1, ()).item() for spare in (size[0] - height, size[1] - width))
            if is_mixed(mask[top : top + height, left : left + width]):
                break
        image, mask = (v2.functional.crop(each, top, left, height, width) for each in (image, mask))
        if min(height, width) < crop:
            fill = {tv_tensors.Image: [int(each) for each in MEAN], tv_tensors.Mask: IGNORE}
            image, mask = v2.Pad([0, 0, crop - width, crop - height], fill)(image, mask)
        return finish(*flip(image, mask))


batches = iter(torch.utils.data.DataLoader(Pictures(), batch_size, num_workers=workers))
for _ in range(warmup):
    images, masks = next(batches)
assert (images.shape, masks.shape) == ((batch_size, 3, crop, crop), (batch_size, crop, crop))
began = time.perf_counter()
for _ in range(steps):
    images, masks = next(batches)
print(time.perf_counter() - began)
