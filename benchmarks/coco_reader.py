"""CocoReader against Model Garden's Mask R-CNN parser, both through tf.data, at 1024 x 1024 with masks."""

import sys

from benchmarks.coco import make_raw
from benchmarks.harness import DATAPREP, PEERS, Bench, run


def main(bench: Bench) -> None:
    out, steps = bench.folder / "out", round(50 * bench.scale)
    run(DATAPREP, "convert", "coco", make_raw(bench, 400), out)
    print(f"{steps} training batches of 4")
    script = (sys.executable, PEERS / "mask_rcnn_batches.py")
    names = ("Model Garden", "as_dataset", "CocoReader")
    peer, dataset, direct = bench.race(
        {name: bench.timer(*script, name, out, steps, self_timed=True) for name in names}
    ).values()
    bench.ratio("CocoReader.as_dataset()", "times as fast as Model Garden's parser", peer, dataset)
    bench.ratio("CocoReader.as_dataset()", "times as fast as iterating the reader", direct, dataset)
