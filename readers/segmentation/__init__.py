"""Batches of tiles and masks."""

__all__: list[str] = []
