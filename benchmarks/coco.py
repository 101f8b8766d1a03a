"""COCO with masks against Model Garden's converter; verify against TensorFlow's record count."""

import itertools
import json
import shutil
import sys
from pathlib import Path

from benchmarks.harness import DATAPREP, PEERS, Bench, run
from dataprep.converters.demo import draw_dataset


def make_raw(bench: Bench, count: int) -> Path:
    """`count` images, by repeating the samples' under new ids."""
    if bench.samples:
        source, splits = bench.samples / "coco", ("train2017", "val2017")
    else:
        draw_dataset(source := bench.folder / "drawn")
        splits = ("train", "val")
    pool = []
    for split in splits:
        content = json.loads((source / f"annotations/instances_{split}.json").read_bytes())
        for image in content["images"]:
            objects = [each for each in content["annotations"] if each["image_id"] == image["id"]]
            pool.append((source / split / image["file_name"], image, objects))

    raw = bench.folder / "raw"
    for folder in ("train2017", "annotations"):
        (raw / folder).mkdir(parents=True)
    content |= {"images": [], "annotations": []}
    annotation_ids = itertools.count(1)
    for number, (path, image, objects) in zip(range(1, count + 1), itertools.cycle(pool)):
        name = f"{number:012d}.jpg"
        shutil.copyfile(path, raw / "train2017" / name)
        content["images"].append(image | {"id": number, "file_name": name})
        content["annotations"] += [each | {"id": next(annotation_ids), "image_id": number} for each in objects]
    (raw / "annotations/instances_train2017.json").write_text(json.dumps(content))
    print(f"{count:,} images, {len(content['annotations']):,} masks")
    return raw


def main(bench: Bench) -> None:
    count = round(3000 * bench.scale)
    raw, ours, theirs = make_raw(bench, count), bench.folder / "ours", bench.folder / "theirs"
    flags = (
        f"--image_dir={raw / 'train2017'}",
        f"--object_annotations_file={raw / 'annotations/instances_train2017.json'}",
        f"--output_file_prefix={theirs / 'train'}",
        "--num_shards=8",
        "--include_masks",
    )
    garden, convert, alone = bench.race(
        {
            "Model Garden": bench.timer(sys.executable, PEERS / "garden_coco.py", *flags, fresh=theirs),
            "dataprep convert coco": bench.timer(DATAPREP, "convert", "coco", raw, ours, fresh=ours),
            "our JPEG check alone": bench.timer(
                sys.executable, PEERS / "jpeg_floor.py", raw, "dataprep", self_timed=True
            ),
        }
    ).values()
    bench.ratio("COCO with masks", "times as fast as Model Garden's converter", garden, convert)
    bench.ratio("COCO with masks", "share of the rate of our JPEG check alone", alone, convert)

    counter = (sys.executable, PEERS / "tf_count.py")
    for folder in (ours, theirs):
        if int(run(*counter, folder / "train-*").split()[-2]) != count:
            raise SystemExit(f"{folder} does not hold {count} records")
    tensorflow, verify, _ = bench.race(
        {
            "TensorFlow's count, after its import": bench.timer(*counter, ours / "train-*", self_timed=True),
            "dataprep verify, whole process": bench.timer(DATAPREP, "verify", ours),
            "dataprep --help": bench.timer(DATAPREP, "--help"),
        }
    ).values()
    bench.ratio("verify, COCO", "times as fast as TensorFlow's count, after its import", tensorflow, verify)
