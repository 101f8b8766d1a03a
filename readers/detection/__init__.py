"""COCO batches."""

__all__: list[str] = []
