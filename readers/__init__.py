"""Read finished splits."""

from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split

__all__ = ["Split", "open_split"]
