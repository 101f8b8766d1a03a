"""Rows of a path and a caption to shuffled chunks with litdata, on all cores. It neither hashes nor syncs."""

import json
import os
import random
import sys
from pathlib import Path

from litdata import optimize


def build(row):
    return {"photo": Path(row[0]).read_bytes(), "caption": row[1]}


if __name__ == "__main__":
    table, out = map(Path, sys.argv[1:])
    os.environ["DATA_OPTIMIZER_CACHE_FOLDER"] = str(out / "cache")
    os.environ["DATA_OPTIMIZER_DATA_CACHE_FOLDER"] = str(out / "inputs")
    rows = [tuple(row) for row in json.loads(table.read_text())]
    random.Random(0).shuffle(rows)
    optimize(build, rows, str(out / "chunks"), chunk_bytes="128MB", num_workers=os.cpu_count())
