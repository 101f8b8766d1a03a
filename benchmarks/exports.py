"""A COCO set written again as YOLO and as VOC, with links to its images."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

_VOC_FILE = """<annotation>
\t<folder>JPEGImages</folder>
\t<filename>{file_name}</filename>
\t<source>
\t\t<database>Unknown</database>
\t</source>
\t<size>
\t\t<width>{width}</width>
\t\t<height>{height}</height>
\t\t<depth>3</depth>
\t</size>
\t<segmented>0</segmented>
{objects}</annotation>
"""
_VOC_OBJECT = """\t<object>
\t\t<name>{}</name>
\t\t<pose>Unspecified</pose>
\t\t<truncated>0</truncated>
\t\t<difficult>0</difficult>
\t\t<bndbox>
\t\t\t<xmin>{:.0f}</xmin>
\t\t\t<ymin>{:.0f}</ymin>
\t\t\t<xmax>{:.0f}</xmax>
\t\t\t<ymax>{:.0f}</ymax>
\t\t</bndbox>
\t</object>
"""


def export(coco: Path, raw: Path, layout: str, polygons: bool = False) -> Path:
    content = json.loads((coco / "annotations/instances_train2017.json").read_bytes())
    names = {each["id"]: each["name"] for each in content["categories"]}
    objects: dict[int, list[dict]] = {image["id"]: [] for image in content["images"]}
    for each in content["annotations"]:
        objects[each["image_id"]].append(each)
    images, labels = (
        raw / name for name in (("images/train", "labels/train") if layout == "yolo" else ("JPEGImages", "Annotations"))
    )
    images.mkdir(parents=True)
    labels.mkdir(parents=True)
    numbers = {key: number for number, key in enumerate(names)}
    for image in content["images"]:
        paths = coco / "train2017" / image["file_name"], images / image["file_name"]
        try:
            os.link(*paths)
        except OSError:  # One file may have only so many links.
            shutil.copyfile(*paths)
        label, own = labels / image["file_name"], objects[image["id"]]
        if layout == "yolo":
            label.with_suffix(".txt").write_text("".join(_yolo_lines(image, own, numbers, polygons)))
        else:
            boxes = ((names[each["category_id"]], *each["bbox"]) for each in own)
            text = "".join(_VOC_OBJECT.format(name, x + 1, y + 1, x + w, y + h) for name, x, y, w, h in boxes)
            label.with_suffix(".xml").write_text(_VOC_FILE.format(**image, objects=text), "utf-8")
    if layout == "yolo":
        (raw / "images/val").mkdir()  # Datumaro insists on one.
        splits = "train: images/train\nval: images/val"
        (raw / "data.yaml").write_text(f"{splits}\nnames: {json.dumps(list(names.values()))}\n")
    else:
        (raw / "ImageSets/Main").mkdir(parents=True)
        (raw / "ImageSets/Main/train.txt").write_text("".join(f"{path.stem}\n" for path in sorted(labels.iterdir())))
        (raw / "labelmap.txt").write_text("".join(f"{name}:::\n" for name in names.values()), "utf-8")
    return raw


def _yolo_lines(image: dict, objects: list[dict], numbers: dict[int, int], polygons: bool) -> Iterator[str]:
    sides = image["width"], image["height"]
    for each in objects:
        x, y, w, h = each["bbox"]
        values = each["segmentation"][0] if polygons else (x + w / 2, y + h / 2, w, h)
        yield f"{numbers[each['category_id']]} {' '.join(f'{v / sides[k % 2]:.6f}' for k, v in enumerate(values))}\n"
