"""YOLO and VOC against our own COCO without masks on the same images, and against supervision's conversion."""

import json
import sys

from benchmarks.coco import make_raw
from benchmarks.exports import export
from benchmarks.harness import DATAPREP, PEERS, Bench

_TITLES = {"yolo": "YOLO", "voc": "VOC"}


def main(bench: Bench) -> None:
    coco, ours, theirs = make_raw(bench, round(6000 * bench.scale)), bench.folder / "ours", bench.folder / "theirs"
    objects = len(json.loads((coco / "annotations/instances_train2017.json").read_bytes())["annotations"])
    for layout, title in _TITLES.items():
        raw = export(coco, bench.folder / layout, layout)
        peer, reference, own = bench.race(
            {
                f"supervision, {title} to COCO": bench.timer(
                    sys.executable, PEERS / "supervision_convert.py", layout, raw, theirs, fresh=theirs
                ),
                "dataprep convert coco --no-masks": bench.timer(
                    DATAPREP, "convert", "coco", coco, ours, "--no-masks", fresh=ours
                ),
                f"dataprep convert {layout}": bench.timer(DATAPREP, "convert", layout, raw, ours, fresh=ours),
            }
        ).values()
        found = json.loads((ours / "manifest.json").read_bytes())["splits"]["train"]["found"]["annotations"]
        if {found, len(json.loads((theirs / "annotations.json").read_bytes())["annotations"])} != {objects}:
            raise SystemExit(f"The outputs of {title} do not both have {objects} objects")
        bench.ratio(title, "share of our COCO rate without masks", reference, own)
        bench.ratio(title, "times as fast as supervision's conversion to COCO", peer, own)
