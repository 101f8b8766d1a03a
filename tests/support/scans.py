"""Small scans with a geometry, and what SciPy makes of them when it is called as nnU-Net calls it."""

import nibabel
import numpy as np
from scipy import ndimage

from dataprep.converters import convert
from dataprep.readers import open_split
from dataprep.verifiers import verify


def phantom(seed, shape):
    """A CT in Hounsfield units, with ragged blobs of the classes 1, 2 and 5."""
    random = np.random.default_rng(seed)
    blobs = ndimage.gaussian_filter(random.standard_normal(shape), 1.2)
    label = np.array([0, 1, 5, 2], np.uint8)[np.digitize(blobs, np.quantile(blobs, [0.5, 0.7, 0.9]))]
    return (random.normal(-100, 150, shape) + 60.0 * label).astype(np.int16), label


def affine_of(spacing, code="RAS", degrees=0):
    """The axes point as the code says, but for a rotation about the third axis of space."""
    affine, turn = np.zeros((4, 4)), np.eye(4)
    for column, (letter, size) in enumerate(zip(code, spacing, strict=True)):
        row, is_reversed = divmod("RLAPSI".index(letter), 2)
        affine[row, column] = -size if is_reversed else size
    affine[:, 3] = 10, -20, 30, 1
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn[:2, :2] = [[cosine, -sine], [sine, cosine]]
    return turn @ affine


def save_case(raw, name, scan, label, affine, split="train"):
    for folder, values in (("images", scan), ("labels", label)):
        if values is not None:
            (raw / split / folder).mkdir(parents=True, exist_ok=True)
            image = nibabel.Nifti1Image(values, affine, dtype=values.dtype)
            nibabel.save(image, raw / split / folder / f"{name}.nii.gz")


def converted(raw, out, **options):
    """Every conversion must also pass the audit."""
    manifest = convert("volumes", raw, out, **{"workers": 1, "overwrite": True} | options)
    assert verify(out, deep=True, against=raw, workers=1).ok
    return manifest


def details_of(out, name="a", split="train"):
    return open_split(out, split).entry.details["volumes"][name]


def zoomed(values, shape, order, coarse=None):
    """Across a `coarse` axis, slices are resampled one by one and the nearest is taken."""
    if coarse is not None:
        slices = [zoomed(each, np.delete(shape, coarse), order) for each in np.moveaxis(values, coarse, 0)]
        places = len(slices) / shape[coarse] * (np.arange(shape[coarse]) + 0.5) - 0.5
        nearest = ndimage.map_coordinates(np.arange(len(slices)), [places], order=0, mode="nearest")
        return np.stack([slices[at] for at in nearest], coarse)
    factors = np.divide(shape, values.shape)
    result = ndimage.zoom(values.astype(np.float64), factors, order=order, mode="nearest", grid_mode=True)
    return result.clip(values.min(), values.max())


def assert_best_labels(stored, label, coarse=None):
    """Each voxel has a class whose linearly interpolated indicator is highest there."""
    classes = np.unique(label)
    assert set(np.unique(stored)) <= set(classes)
    scores = np.stack([zoomed((label == each).astype(float), stored.shape, 1, coarse) for each in classes])
    own = np.take_along_axis(scores, np.searchsorted(classes, stored)[None], 0)[0]
    np.testing.assert_allclose(own, scores.max(0), atol=1e-9)


def draw(raw):
    for seed, (split, thickness) in enumerate([("train", 2), ("train", 3), ("val", 5)]):
        save_case(raw, f"case{seed}", *phantom(seed, (16, 14, 9)), affine_of((0.8, 0.8, thickness), "LPS"), split)
    return raw
