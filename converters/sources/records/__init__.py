"""A user's items and function as a source."""

__all__: list[str] = []
