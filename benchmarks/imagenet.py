"""ImageNet against a one-process TensorFlow script, litdata, webdataset and cat; verify and index on its shards."""

import itertools
import os
import shutil
import sys
from pathlib import Path

from benchmarks.harness import DATAPREP, PEERS, Bench
from dataprep.converters.demo import draw_dataset


def make_raw(bench: Bench, count: int, linked: bool = False) -> Path:
    """`count` images in 100 class folders, by repeating the samples'. Those that are `linked` take no room."""
    if bench.samples:
        pool = sorted((bench.samples / "imagenet").rglob("*.JPEG"))
    else:
        draw_dataset(bench.folder / "drawn")
        pool = sorted((bench.folder / "drawn").rglob("*.jpg"))
    raw, pool = bench.folder / "raw", [shutil.copyfile(path, bench.folder / f"{k}.jpg") for k, path in enumerate(pool)]
    for number, path in zip(range(count), itertools.cycle(pool)):
        synset = f"n{number % 100:08d}"
        (raw / "train" / synset).mkdir(parents=True, exist_ok=True)
        (os.link if linked else shutil.copyfile)(path, raw / "train" / synset / f"{synset}_{number}.JPEG")
    print(f"{count:,} images, {sum(path.stat().st_size for path in raw.rglob('*.JPEG')) / 1e9:.2f} GB")
    return raw


def main(bench: Bench) -> None:
    raw, out = make_raw(bench, round(10_000 * bench.scale)), bench.folder / "out"
    ours = (DATAPREP, "convert", "imagenet", raw, out)
    copy = 'find "$0" -type f -exec cat {} + > "$1/all" && sync "$1/all"'
    floor = (sys.executable, PEERS / "jpeg_floor.py", raw)
    tensorflow, decode, libjpeg, alone, litdata, webdataset, cat, header = bench.race(
        {
            "TensorFlow, decoding each image": bench.timer(
                sys.executable, PEERS / "tf_imagenet.py", raw, out, fresh=out
            ),
            "dataprep convert imagenet": bench.timer(*ours, fresh=out),
            "libjpeg-turbo's check alone, on all cores": bench.timer(*floor, "libjpeg", self_timed=True),
            "our check alone, on all cores": bench.timer(*floor, "dataprep", self_timed=True),
            "litdata's optimize": bench.timer(sys.executable, PEERS / "litdata_imagenet.py", raw, out, fresh=out),
            "webdataset's ShardWriter": bench.timer(sys.executable, PEERS / "wds_imagenet.py", raw, out, fresh=out),
            "cat plus sync": bench.timer("sh", "-c", copy, raw, out, fresh=out),
            "dataprep convert imagenet --check header": bench.timer(*ours, "--check", "header", fresh=out),
        }
    ).values()
    for work, measure, *seconds in (
        ("ImageNet, decode check", "times as fast as a TensorFlow script", tensorflow, decode),
        ("ImageNet, decode check", "share of the rate of libjpeg-turbo's check alone", libjpeg, decode),
        ("ImageNet, decode check", "share of the rate of our check alone", alone, decode),
        ("ImageNet, header check", "times as fast as litdata", litdata, header),
        ("ImageNet, header check", "times as fast as webdataset", webdataset, header),
        ("ImageNet, header check", "times as long as cat plus sync", header, cat),
    ):
        bench.ratio(work, measure, *seconds)
    shutil.rmtree(raw)
    race_scans(bench, out)


def race_scans(bench: Bench, out: Path) -> None:
    bare, indexes = bench.folder / "bare", bench.folder / "indexes"
    bare.mkdir()
    for shard in out.glob("train-*"):
        (bare / shard.name).hardlink_to(shard)
    # With -S, the script finds no TensorFlow to import.
    each_shard = 'for shard in "$2"/*; do "$0" -S "$1" "$shard" "$3/${shard##*/}"; done'
    tool = Path(sys.executable).with_name("tfrecord2idx")
    tensorflow, verify, theirs, index, cat = bench.race(
        {
            "TensorFlow's count, after its import": bench.timer(
                sys.executable, PEERS / "tf_count.py", out / "train-*", self_timed=True
            ),
            "dataprep verify, whole process": bench.timer(DATAPREP, "verify", out),
            "tfrecord2idx": bench.timer("sh", "-c", each_shard, sys.executable, tool, bare, indexes, fresh=indexes),
            "dataprep index": bench.timer(DATAPREP, "index", bare, "--out", indexes, fresh=indexes),
            "cat": bench.timer("sh", "-c", 'cat "$0"/* > /dev/null', bare),
        }
    ).values()
    bench.ratio("verify, ImageNet", "times as fast as TensorFlow's count, after its import", tensorflow, verify)
    bench.ratio("verify, ImageNet", "times as long as cat", verify, cat)
    bench.ratio("index, ImageNet", "times as fast as tfrecord2idx without TensorFlow", theirs, index)
