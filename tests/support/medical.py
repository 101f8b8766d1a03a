"""Tiny medical datasets in the standard layouts, written by nibabel and SimpleITK."""

import json

import numpy as np

from dataprep.converters import convert
from dataprep.verifiers import verify
from tests.support.cubes import random_volume
from tests.support.files import put

SHAPE = (6, 5, 4)
AFFINE = np.array([[0, -1.5, 0, 10], [1.25, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])


def scan(seed, dtype=np.float32):
    return random_volume(seed, SHAPE, dtype)


def classes(seed, values=(0, 1, 2)):
    return np.array(values, np.uint8)[random_volume(100 + seed, SHAPE, np.uint8) % len(values)]


def write(path, values, affine=AFFINE, compressed=False):
    """X, Y, Z and any channels. nibabel writes NIfTI, and SimpleITK the rest."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".nii" in path.name:
        import nibabel

        nibabel.save(nibabel.Nifti1Image(values, affine, dtype=values.dtype), path)
        return path
    import SimpleITK

    image = SimpleITK.GetImageFromArray(values.swapaxes(0, 2), isVector=values.ndim == 4)
    lps = np.diag([-1, -1, 1, 1]) @ affine
    image.SetSpacing(spacing := np.linalg.norm(lps[:3, :3], axis=0))
    image.SetDirection((lps[:3, :3] / spacing).ravel())
    image.SetOrigin(lps[:3, 3])
    SimpleITK.WriteImage(image, path, compressed)
    return path


def describe(raw, **content):
    put(raw / "dataset.json", json.dumps(content))


def draw_nnunet(raw, ending=".nii.gz", cases=3):
    """Case k has the channels `scan(2 * k)` and `scan(2 * k + 1)`, and the label `classes(k)`."""
    for case in range(cases):
        for channel in range(2):
            write(raw / f"imagesTr/pet_{case:03}_{channel:04}{ending}", scan(2 * case + channel))
        write(raw / f"labelsTr/pet_{case:03}{ending}", classes(case))
    labels = {"background": 0, "liver": 1, "tumour": 2}
    describe(raw, channel_names={"0": "CT", "1": "SUV"}, labels=labels, numTraining=cases, file_ending=ending)
    return raw


def run(raw, out, **options):
    return convert("volumes", raw, out, workers=1, overwrite=True, **options)


def faults(raw, out):
    return " ".join(finding.problem for finding in verify(out, against=raw, workers=1).faults)


def assert_proved(raw, out):
    report = verify(out, against=raw, deep=True, workers=1)
    assert report.findings == []
    assert any("in RAW" in sentence for sentence in report.proved)
