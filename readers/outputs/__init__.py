"""Handing batches to a framework, on its device."""

__all__: list[str] = []
