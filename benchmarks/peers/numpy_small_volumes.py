"""Loads each npy file of a folder, and saves either each by itself or one stack per folder. Then it syncs."""

import os
import sys
from pathlib import Path

import numpy as np

raw, out, mode = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
for folder in sorted(raw.glob("train/*")):
    paths = sorted(folder.iterdir())
    if mode == "stacked":
        np.save(out / folder.name, np.stack([np.load(path) for path in paths]))
    else:
        for path in paths:
            np.save(out / f"{folder.name}-{path.name}", np.load(path))
os.sync()
