"""The preview page."""

__all__: list[str] = []
