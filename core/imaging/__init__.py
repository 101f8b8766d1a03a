"""Checking, decoding and repairing images."""

__all__: list[str] = []
