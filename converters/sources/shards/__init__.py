"""Finished shards as a source."""

__all__: list[str] = []
