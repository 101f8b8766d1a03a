"""Raw data as a listing: folders, archives and text files."""

__all__: list[str] = []
