"""Read finished splits."""

from dataprep.indexers.opening import open_split
from dataprep.indexers.split import Split
from dataprep.readers.stitching import stitch_tiles, write_predictions

__all__ = ["Split", "open_split", "stitch_tiles", "write_predictions"]
