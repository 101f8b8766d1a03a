"""Batches that are ready on a card: our device stage beside torchvision's DataLoader, nvJPEG and a plain upload.

Everything runs in this process, on drawn data. With DATAPREP_DEVICE=cpu it rehearses, and its figures mean nothing.
"""

import io
import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch
from PIL import Image

from benchmarks.harness import Bench
from dataprep.converters import convert
from dataprep.converters.demo import draw_dataset
from dataprep.core.execution.engines import worker_count
from dataprep.core.extras import is_installed
from dataprep.readers import CocoReader, ImageNetReader, InriaReader, VolumeReader
from dataprep.readers.outputs.base import map_leaves

DEVICE = torch.device(os.environ.get("DATAPREP_DEVICE") or "cuda")
WORKERS = worker_count(None)
SECONDS = 3  # Of each contestant in each round.

Batches = Callable[[], Iterator[Any]]


def main(bench: Bench) -> None:
    if DEVICE.type == "cuda" and not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no GPU. To rehearse on the CPU, set DATAPREP_DEVICE=cpu.")
    card = torch.cuda.get_device_name(DEVICE) if DEVICE.type == "cuda" else "the CPU, as a rehearsal"
    print(f"On {card}, with PyTorch {torch.__version__} and {WORKERS} workers")
    photos, size = draw_photos(bench), scaled(bench, 128)
    ours = {"recipe": "torchvision", "batch_size": size}
    shards = converted(bench, "imagenet", photos)
    peers: dict[str, Batches] = {}
    if is_installed("torchvision"):
        from benchmarks.peers import torchvision_photos

        peers = torchvision_photos.contestants(photos / "train", size, WORKERS, DEVICE)
    else:
        bench.rows.append(("ImageNetReader", "beside torchvision and nvJPEG", "not measured: install torchvision"))
    if is_installed("nvidia.dali"):
        peers["our DALI backend"] = partial(staged, ImageNetReader, shards, ours | {"backend": "dali"})
    race(bench, ImageNetReader, shards, ours | {"backend": "cpu"}, peers)

    draw_dataset(bench.folder / "shapes", train=scaled(bench, 64), val=1)
    race(bench, CocoReader, converted(bench, "coco", bench.folder / "shapes"), {"batch_size": scaled(bench, 8)})
    race(bench, InriaReader, converted(bench, "inria", draw_tile(bench), patch=512), {"batch_size": scaled(bench, 16)})
    np.save(bench.folder / "cube.npy", np.random.default_rng(0).random((128, 128, 128, 4), np.float32))
    cubes = converted(bench, "volumes", bench.folder / "cube.npy", axes="DHWC")
    race(bench, VolumeReader, cubes, {"batch_size": scaled(bench, 8), "samples": 1024, "backend": "cpu"})


def race(
    bench: Bench, reader: type, path: Path, options: dict[str, Any], peers: dict[str, Batches] | None = None
) -> None:
    ours, size = f"{reader.__name__} with the device stage", options["batch_size"]
    contestants = {
        ours: partial(staged, reader, path, options),
        "finishing on the host, then uploading": partial(uploaded, reader, path, options),
        **(peers or {}),
    }
    print(f"{reader.__name__}, batches of {size}, seconds per 10,000 samples", flush=True)
    # Only DataLoader's processes deliver in bursts, a batch each.
    bursts = {name: WORKERS if reader is InriaReader or "DataLoader" in name else 1 for name in contestants}
    seconds = bench.race({name: partial(timed, bench, each, size, bursts[name]) for name, each in contestants.items()})
    for name in list(contestants)[1:]:
        bench.ratio(ours, f"times as fast as {name}", seconds[name], seconds[ours])


def timed(bench: Bench, make: Batches, size: int, burst: int) -> float:
    """The warm-up takes all that was made ahead, and the clock stops when the card is done."""
    wait = torch.get_device_module(DEVICE.type).synchronize
    with closing(make()) as batches:
        for _ in range(2 * burst + 4):
            next(batches)
        wait()
        began, steps = time.perf_counter(), 0
        while not steps or steps % burst or time.perf_counter() - began < SECONDS * bench.scale:
            next(batches)
            steps += 1
        wait()
        return (time.perf_counter() - began) / (steps * size) * 10_000


def staged(reader: type, path: Path, options: dict[str, Any]) -> Iterator[Any]:
    with reader(path, output="torch", device=DEVICE, repeat=True, workers=WORKERS, **options) as batches:
        batches._outputs.rehearses = True
        yield from batches


def uploaded(reader: type, path: Path, options: dict[str, Any]) -> Iterator[Any]:
    def moved(value: Any) -> Any:
        if DEVICE.type == "cpu" or not torch.is_tensor(value):
            return value
        return value.pin_memory().to(DEVICE, non_blocking=True)

    with reader(path, output="torch", device="cpu", repeat=True, workers=WORKERS, **options) as batches:
        yield from (map_leaves(moved, batch) for batch in batches)


def scaled(bench: Bench, count: int) -> int:
    return max(1, round(count * bench.scale))


def converted(bench: Bench, layout: str, raw: Path, **options: Any) -> Path:
    convert(layout, raw, bench.folder / layout, workers=min(4, WORKERS), **options)
    return bench.folder / layout


def draw_photos(bench: Bench) -> Path:
    """Of ImageNet's usual size, with enough grain to take about its 110 KB each."""
    rng, pool, raw = np.random.default_rng(0), [], bench.folder / "photos"
    for _ in range(scaled(bench, 64)):
        smooth = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).resize(
            (500, 375), Image.Resampling.BICUBIC
        )
        grainy = np.asarray(smooth) + rng.normal(0, 16, (375, 500, 1))
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(jpeg := io.BytesIO(), "JPEG", quality=92)
        pool.append(jpeg.getvalue())
    for number, data in zip(range(scaled(bench, 2048)), itertools.cycle(pool)):
        (folder := raw / "train" / f"class{number % 8}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(data)
    print(f"Photos of 500 x 375, {np.mean([len(data) for data in pool]) / 1e3:.0f} KB each")
    return raw


def draw_tile(bench: Bench) -> Path:
    raw, shape = bench.folder / "tiles", (512 * scaled(bench, 8), 2048)
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    for folder, values in (("images", pixels), ("gt", (pixels[..., 0] > 200) * np.uint8(255))):
        (raw / "train" / folder).mkdir(parents=True)
        tifffile.imwrite(raw / "train" / folder / "a.tif", values)
    return raw
