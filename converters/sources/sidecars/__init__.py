"""What YOLO and VOC share: each image has a label file of its own name, and becomes a COCO item."""
