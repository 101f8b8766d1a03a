"""Batches of pictures and masks, and the way back from predictions."""

__all__: list[str] = []
