"""What the ranks of a training job would read."""

__all__: list[str] = []
