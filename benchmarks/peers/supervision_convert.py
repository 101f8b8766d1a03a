"""supervision's conversion of YOLO or VOC to COCO, images included. It copies them, and decodes none of YOLO's."""

import sys

import supervision

layout, raw, out = sys.argv[1:]
if layout == "yolo":
    dataset = supervision.DetectionDataset.from_yolo(f"{raw}/images/train", f"{raw}/labels/train", f"{raw}/data.yaml")
else:
    dataset = supervision.DetectionDataset.from_pascal_voc(f"{raw}/JPEGImages", f"{raw}/Annotations")
dataset.as_coco(f"{out}/images", f"{out}/annotations.json")
