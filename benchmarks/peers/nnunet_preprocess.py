"""nnU-Net's own normalisation and resampling of each CT, a process per core. It prints its seconds, without imports.

It is given the figures of train, and neither crops nor samples the foreground, so it does less than its pipeline.
"""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import nibabel
import numpy as np
from nnunetv2.preprocessing.normalization.default_normalization_schemes import CTNormalization
from nnunetv2.preprocessing.resampling.default_resampling import compute_new_shape, resample_data_or_seg_to_shape

raw, out, done = Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3])
[how], target = done["normalization"], done["target_spacing"][::-1]
figures = {"mean": how["mean"], "std": how["std"], "percentile_00_5": how["clip"][0], "percentile_99_5": how["clip"][1]}


def preprocess(name):
    """As nnU-Net has them, arrays are C, Z, Y, X."""
    scan, label = (nibabel.load(raw / folder / name) for folder in ("imagesTr", "labelsTr"))
    spacing = [float(size) for size in scan.header.get_zooms()[::-1]]
    data = CTNormalization(intensityproperties=figures).run(np.asarray(scan.dataobj).T.astype(np.float32))[None]
    grid = (compute_new_shape(data.shape[1:], spacing, target), spacing, target)
    data = resample_data_or_seg_to_shape(data, *grid, is_seg=False, order=3, force_separate_z=None)
    np.save(out / f"{name}.data.npy", data)
    label = np.asarray(label.dataobj).T[None]
    label = resample_data_or_seg_to_shape(label, *grid, is_seg=True, order=1, force_separate_z=None)
    np.save(out / f"{name}.label.npy", label)


began = time.perf_counter()
with multiprocessing.get_context("fork").Pool(os.cpu_count()) as pool:
    pool.map(preprocess, sorted(os.listdir(raw / "imagesTr")), 1)
os.sync()
print(time.perf_counter() - began)
