"""COCO's panoptic files: a JSON of segments, and a PNG of their ids for each image."""

__all__: list[str] = []
