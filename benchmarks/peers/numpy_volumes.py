"""Loads each channels-first array of an HDF5 file in turn, transposes it, saves it and syncs."""

import os
import sys
from pathlib import Path

import h5py
import numpy as np

source, out = map(Path, sys.argv[1:])
with h5py.File(source, "r") as arrays:
    for key in arrays:
        with open(out / f"{key}.npy", "wb") as file:
            np.save(file, np.ascontiguousarray(arrays[key][:].transpose(1, 2, 3, 0)))
            file.flush()
            os.fsync(file.fileno())
