"""Memory and time at the real datasets' counts. One round takes about 45 minutes on two cores, and 15 GB of disk."""

import shutil
import sys
from pathlib import Path

from benchmarks.full_size import draw_coco, draw_imagenet_folders, draw_imagenet_tar
from benchmarks.harness import DATAPREP, Bench, run
from benchmarks.memory import Usage, measure_usage

_OPEN_AND_READ = """
import random, resource, sys, time
from dataprep.readers import ImageNetReader, open_split
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
began = time.perf_counter()
split = open_split(sys.argv[1])
print(f"{split} opens in {time.perf_counter() - began:.2f} s")
reader = ImageNetReader(sys.argv[1], batch_size=256, backend="cpu", output="numpy", size=8)
touched = {split.find(index)[0] for _, batch in zip(range(64), reader) for index in batch["index"]}
print(f"With a limit of 256 open files, ImageNetReader read from {len(touched):,} shards")
"""


def convert(title: str, dataset: str, raw: Path, out: Path, *flags: object) -> Usage:
    shutil.rmtree(out, ignore_errors=True)
    usage = measure_usage(DATAPREP, "convert", dataset, raw, out, *flags)
    parent, *workers = usage.megabytes
    progress = "none" if usage.seconds_to_progress is None else f"{usage.seconds_to_progress:.1f} s"
    print(
        f"{title}: {usage.seconds:.0f} s, {sum(usage.megabytes):,.0f} MB "
        f"({parent:,.0f} + {len(workers)} workers of up to {max(workers, default=0):,.0f}), progress after {progress}",
        flush=True,
    )
    return usage


def coco(bench: Bench) -> None:
    raw, out, results = bench.folder / "coco", bench.folder / "out", []
    for times in (1, 10):
        images, annotations = (round(count * times * bench.scale) for count in (118_287, 860_001))
        size = draw_coco(raw, images, annotations).stat().st_size
        title = f"COCO, {images:,} images, {annotations:,} masks, {size / 1e6:,.0f} MB of JSON"
        # As many records to a shard as the real images would give.
        usage = convert(title, "coco", raw, out, "--shards", 160 * times)
        results.append((usage.seconds / images, sum(usage.megabytes), size))
        if times == 1:
            convert("The same with 8 workers", "coco", raw, out, "--shards", 160, "--workers", 8)
        shutil.rmtree(raw)
    time, memory, json = (large / small for small, large in zip(*results, strict=True))
    print(f"Ten times the size: {time:.2f} times the time per image, {memory:.2f} the memory, {json:.2f} the JSON")


def imagenet(bench: Bench) -> None:
    raw, out, count = bench.folder / "imagenet", bench.folder / "out", round(1_281_167 * bench.scale)
    for layout, draw in (("folders", draw_imagenet_folders), ("the tar of tars", draw_imagenet_tar)):
        draw(raw, count)
        convert(f"ImageNet, {count:,} images from {layout}", "imagenet", raw, out, "--shards", 1024)
        shutil.rmtree(raw)
    print(run(sys.executable, "-c", _OPEN_AND_READ, out), end="", flush=True)


def main(bench: Bench) -> None:
    imagenet(bench)
    coco(bench)
