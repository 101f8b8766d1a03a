"""A package for each layout of raw data."""

__all__: list[str] = []
