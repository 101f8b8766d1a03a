"""Decodes each tile and mask with Pillow, and saves it with NumPy."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

raw, out = map(Path, sys.argv[1:])
for path in sorted(raw.rglob("*.tif")):
    with Image.open(path) as image:
        np.save(out / f"{path.parent.name}-{path.stem}.npy", np.asarray(image))
