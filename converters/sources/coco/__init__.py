"""COCO and its dialects."""

__all__: list[str] = []
