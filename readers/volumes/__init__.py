"""Volume batches."""

__all__: list[str] = []
