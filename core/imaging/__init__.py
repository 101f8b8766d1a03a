"""Checking, decoding and repairing images."""

from dataprep.core.imaging.images import ImagePolicy, StoredImage, prepare_image

__all__ = ["ImagePolicy", "StoredImage", "prepare_image"]
