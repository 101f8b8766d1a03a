"""Class folders to shuffled chunks with litdata, on all cores. It neither checks nor syncs."""

import os
import random
import sys
from pathlib import Path

from litdata import optimize


def sample(item):
    path, label = item
    return {"image": Path(path).read_bytes(), "label": label}


if __name__ == "__main__":
    raw, out = map(Path, sys.argv[1:])
    os.environ["DATA_OPTIMIZER_CACHE_FOLDER"] = str(out / "cache")
    os.environ["DATA_OPTIMIZER_DATA_CACHE_FOLDER"] = str(out / "inputs")
    paths = sorted(raw.glob("train/*/*.JPEG"))
    labels = {synset: label for label, synset in enumerate(sorted({path.parent.name for path in paths}))}
    random.Random(0).shuffle(paths)
    items = [(str(path), labels[path.parent.name]) for path in paths]
    optimize(sample, items, str(out / "chunks"), chunk_bytes="128MB", num_workers=os.cpu_count())
