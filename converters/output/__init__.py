"""The output folder: its lock, its commit, and converting into it again."""

__all__: list[str] = []
