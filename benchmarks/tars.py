"""WebDataset shards: writing against ShardWriter, indexing against wds2idx, and reading against our TFRecord."""

import sys
from pathlib import Path

from benchmarks.harness import DATAPREP, PEERS, Bench, run
from benchmarks.imagenet import make_raw


def main(bench: Bench) -> None:
    raw, out, theirs = make_raw(bench, round(10_000 * bench.scale)), bench.folder / "out", bench.folder / "theirs"
    ours = (DATAPREP, "convert", "imagenet", raw, out, "--format", "webdataset")
    peer, header, decode = bench.race(
        {
            "webdataset's ShardWriter": bench.timer(
                sys.executable, PEERS / "wds_imagenet.py", raw, theirs, fresh=theirs
            ),
            "dataprep, --check header": bench.timer(*ours, "--check", "header", fresh=out),
            "dataprep, checking every image": bench.timer(*ours, fresh=out),
        }
    ).values()
    bench.ratio("Tars, header check", "times as fast as ShardWriter", peer, header)
    bench.ratio("Tars, decode check", "times as fast as ShardWriter", peer, decode)

    indexes, tool = bench.folder / "indexes", Path(sys.executable).with_name("wds2idx")
    each_shard = 'for shard in "$2"/*.tar; do "$0" "$1" "$shard" "$3/${shard##*/}"; done'
    wds2idx, index = bench.race(
        {
            "wds2idx": bench.timer("sh", "-c", each_shard, sys.executable, tool, theirs, indexes, fresh=indexes),
            "dataprep index": bench.timer(DATAPREP, "index", theirs, "--out", indexes, fresh=indexes),
        }
    ).values()
    bench.ratio("index, ShardWriter's tars", "times as fast as wds2idx", wds2idx, index)

    run(DATAPREP, "reshard", out, records := bench.folder / "records", "--format", "tfrecord")
    timers = {
        path.name: bench.reader_timer(path, 64, round(150 * bench.scale), 8, "--backend=cpu") for path in (records, out)
    }
    bench.ratio("ImageNetReader from tars", "times as fast as from TFRecord", *bench.race(timers).values())
