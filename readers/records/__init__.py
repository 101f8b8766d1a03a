"""Batches of any records."""

__all__: list[str] = []
