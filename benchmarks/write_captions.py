"""A user's script: rows of a path and a caption to shuffled shards, on all cores."""

import json
import sys
from pathlib import Path

from dataprep.converters import write_dataset


def build(row):
    return {"photo": Path(row[0]).read_bytes(), "caption": row[1]}


write_dataset(sys.argv[2], {"train": json.loads(Path(sys.argv[1]).read_text())}, build)
