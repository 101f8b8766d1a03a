"""supervision's conversion of YOLO or VOC to COCO, images included."""

import sys

import supervision

layout, raw, out = sys.argv[1:]
if layout == "yolo":
    dataset = supervision.DetectionDataset.from_yolo(f"{raw}/images", f"{raw}/labels", f"{raw}/data.yaml")
else:
    dataset = supervision.DetectionDataset.from_pascal_voc(f"{raw}/JPEGImages", f"{raw}/Annotations")
dataset.as_coco(f"{out}/images", f"{out}/annotations.json")
