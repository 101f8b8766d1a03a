"""ImageNet, and any dataset with a folder per class."""

__all__: list[str] = []
