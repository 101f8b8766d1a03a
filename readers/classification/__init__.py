"""ImageNet batches."""

__all__: list[str] = []
