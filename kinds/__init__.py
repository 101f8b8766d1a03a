"""What records mean."""

__all__: list[str] = []
