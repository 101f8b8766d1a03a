"""torchvision's training recipe, as batches of float32 on a device: with Pillow in a DataLoader, and with nvJPEG.

As a script, it prints the seconds that the DataLoader takes for the timed steps on the CPU.
"""

import sys
import time
from functools import partial

import torch
from torch.utils.data import DataLoader, RandomSampler
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_jpeg, read_file
from torchvision.transforms import v2

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
AUGMENT = [v2.RandomResizedCrop(224, antialias=True), v2.RandomHorizontalFlip()]
NORMALISE = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])


def contestants(folder, size, workers, device):
    decoder = "nvJPEG" if device.type == "cuda" else "decode_jpeg"
    return {
        "torchvision's DataLoader": partial(by_pillow, folder, size, workers, device),
        f"{decoder}, then torchvision's transforms": partial(by_nvjpeg, folder, size, device, True),
        f"{decoder}'s decoding alone": partial(by_nvjpeg, folder, size, device, False),
    }


def endless(dataset, size, **options):
    return DataLoader(dataset, size, sampler=RandomSampler(dataset, True, 10**9), **options)


def by_pillow(folder, size, workers, device):
    """Bytes cross, and the card normalises them, which is the faster way to use a DataLoader."""
    dataset = ImageFolder(folder, v2.Compose([*AUGMENT, v2.PILToTensor()]))
    for images, labels in endless(dataset, size, num_workers=workers, pin_memory=device.type == "cuda"):
        yield NORMALISE(images.to(device, non_blocking=True)), labels.to(device, non_blocking=True)


def by_nvjpeg(folder, size, device, transforms):
    """The files are in memory, so this leaves out the reading that the others do."""
    dataset, augment = ImageFolder(folder), v2.Compose(AUGMENT)
    files = [(read_file(path), label) for path, label in dataset.samples]
    for batch in endless(files, size, collate_fn=list):
        images = decode_jpeg([data for data, _ in batch], ImageReadMode.RGB, device)
        if transforms:
            images = NORMALISE(torch.stack([augment(image) for image in images]))
        yield images, torch.tensor([label for _, label in batch]).to(device, non_blocking=True)


if __name__ == "__main__":
    size, workers, warmup, steps = map(int, sys.argv[2:])
    batches = by_pillow(sys.argv[1], size, workers, torch.device("cpu"))
    for _ in range(warmup):
        next(batches)
    began = time.perf_counter()
    for _ in range(steps):
        next(batches)
    print(time.perf_counter() - began)
