"""YOLO and VOC against our own COCO without masks on the same images, and against Datumaro and supervision."""

import json
import sys

from benchmarks.coco import make_raw
from benchmarks.exports import export
from benchmarks.harness import DATAPREP, PEERS, Bench, run

_TITLES = {"yolo": "YOLO", "voc": "VOC"}


def main(bench: Bench) -> None:
    coco = make_raw(bench, count := round(3000 * bench.scale))
    ours, records, copy = (bench.folder / name for name in ("ours", "records", "copy"))
    objects = len(json.loads((coco / "annotations/instances_train2017.json").read_bytes())["annotations"])
    for layout, title in _TITLES.items():
        raw = export(coco, bench.folder / layout, layout)
        datumaro, supervision, reference, own = bench.race(
            {
                f"Datumaro, {title} to TFRecord": bench.timer(
                    sys.executable, PEERS / "datumaro_convert.py", layout, raw, records, fresh=records
                ),
                f"supervision, {title} to COCO": bench.timer(
                    sys.executable, PEERS / "supervision_convert.py", layout, raw, copy, fresh=copy
                ),
                "dataprep convert coco --no-masks": bench.timer(
                    DATAPREP, "convert", "coco", coco, ours, "--no-masks", fresh=ours
                ),
                f"dataprep convert {layout}": bench.timer(
                    DATAPREP, "convert", layout, raw, ours, "--split=train", fresh=ours
                ),
            }
        ).values()
        found = json.loads((ours / "manifest.json").read_bytes())["splits"]["train"]["found"]["annotations"]
        copied = len(json.loads((copy / "annotations.json").read_bytes())["annotations"])
        written = int(run(sys.executable, PEERS / "tf_count.py", records / "train*").split()[-2])
        if (found, copied, written) != (objects, objects, count):
            raise SystemExit(f"The outputs of {title} do not all hold {count} images with {objects} objects")
        bench.ratio(title, "share of our COCO rate without masks", reference, own)
        bench.ratio(title, "times as fast as Datumaro's conversion to TFRecord", datumaro, own)
        bench.ratio(title, "times as fast as supervision's conversion to COCO", supervision, own)
