"""Local files and object stores."""

__all__: list[str] = []
