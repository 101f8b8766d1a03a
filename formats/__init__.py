"""Containers, as bytes only. Internal: read shards with `dataprep.readers.open_split`."""

__all__: list[str] = []
