"""WebDataset: a plain tar, in which neighbouring files with one stem make a sample."""

__all__: list[str] = []
