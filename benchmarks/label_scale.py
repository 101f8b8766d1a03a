"""Memory and time for 120,000 label files, with as many objects as COCO's train2017 has."""

import shutil

from benchmarks.exports import export
from benchmarks.full_size import draw_coco
from benchmarks.harness import Bench
from benchmarks.scale import convert


def main(bench: Bench) -> None:
    images, objects = (round(count * bench.scale) for count in (120_000, 860_001))
    draw_coco(coco := bench.folder / "coco", images, objects)
    for title, layout, polygons in (
        ("YOLO boxes", "yolo", False),
        ("YOLO polygons", "yolo", True),
        ("VOC", "voc", False),
    ):
        raw = export(coco, bench.folder / "raw", layout, polygons)
        convert(
            f"{title}, {images:,} files, {objects:,} objects",
            layout,
            raw,
            bench.folder / "out",
            "--shards=160",
            "--split=train",
        )
        shutil.rmtree(raw)
