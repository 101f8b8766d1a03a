"""Write and check DALI indexes."""

from dataprep.indexers.indexing import IndexFile, index

__all__ = ["IndexFile", "index"]
