"""Inria aerial tiles, and any dataset of images and binary masks."""

__all__: list[str] = []
