"""ImageNet against a one-process TensorFlow script, webdataset's writer, and cat plus sync."""

import itertools
import shutil
import sys
from pathlib import Path

from benchmarks.harness import DATAPREP, PEERS, Bench, benchmark, show_ratio
from dataprep.converters.demo import draw_dataset


def make_raw(bench: Bench, count: int) -> Path:
    """`count` images in 100 class folders, by repeating the samples'."""
    if bench.samples:
        pool = sorted((bench.samples / "imagenet").rglob("*.JPEG"))
    else:
        draw_dataset(bench.folder / "drawn")
        pool = sorted((bench.folder / "drawn").rglob("*.jpg"))
    raw = bench.folder / "raw"
    for number, path in zip(range(count), itertools.cycle(pool)):
        synset = f"n{number % 100:08d}"
        (raw / "train" / synset).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, raw / "train" / synset / f"{synset}_{number}.JPEG")
    print(f"{count:,} images, {sum(path.stat().st_size for path in raw.rglob('*.JPEG')) / 1e9:.2f} GB")
    return raw


def main(bench: Bench) -> None:
    raw, out = make_raw(bench, round(10_000 * bench.scale)), bench.folder / "out"
    ours = (DATAPREP, "convert", "imagenet", raw, out)
    copy = 'find "$0" -type f -exec cat {} + > "$1/all" && sync "$1/all"'
    tensorflow, decode, alone, webdataset, cat, header = bench.race(
        {
            "TensorFlow, decoding each image": bench.timer(
                sys.executable, PEERS / "tf_imagenet.py", raw, out, fresh=out
            ),
            "dataprep convert imagenet": bench.timer(*ours, fresh=out),
            "the decode check alone, on all cores": bench.timer(
                sys.executable, PEERS / "jpeg_floor.py", raw, self_timed=True
            ),
            "webdataset's ShardWriter": bench.timer(sys.executable, PEERS / "wds_imagenet.py", raw, out, fresh=out),
            "cat plus sync": bench.timer("sh", "-c", copy, raw, out, fresh=out),
            "dataprep convert imagenet --check header": bench.timer(*ours, "--check", "header", fresh=out),
        }
    ).values()
    show_ratio("decode check, times as fast as TensorFlow", tensorflow, decode)
    show_ratio("the check alone, times as fast as TensorFlow", tensorflow, alone)
    show_ratio("decode check, share of the rate of the check alone", alone, decode)
    show_ratio("header check, times as fast as webdataset", webdataset, header)
    show_ratio("header check, times as long as cat plus sync", header, cat)


if __name__ == "__main__":
    with benchmark(__doc__) as bench:
        main(bench)
