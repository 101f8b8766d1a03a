"""3-D volumes."""

__all__: list[str] = []
