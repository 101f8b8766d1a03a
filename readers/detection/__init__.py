"""Batches for detectors."""

__all__: list[str] = []
