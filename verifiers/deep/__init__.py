"""What the records hold."""

__all__: list[str] = []
