"""`--append`: adding to a finished output, whose shards stay as they are."""

__all__: list[str] = []
