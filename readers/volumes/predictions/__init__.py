"""From predictions for windows to a file per volume."""

__all__: list[str] = []
