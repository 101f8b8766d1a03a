"""What an output says of itself: the manifest, the ledger, schemas and statistics."""

__all__: list[str] = []
