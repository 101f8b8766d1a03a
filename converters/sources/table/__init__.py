"""Images that a CSV, TSV or JSON-lines file names."""

__all__: list[str] = []
