"""Where work runs: threads, processes and Ray."""

__all__: list[str] = []
