"""Batches for classifiers."""

__all__: list[str] = []
