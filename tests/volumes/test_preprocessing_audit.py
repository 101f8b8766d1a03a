"""The audit finds what a faulty converter would write. The fault stays, so converting again does not show it."""

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.converters.sources.volumes import source
from dataprep.converters.sources.volumes.preprocessing import arrays, geometry, holes, intensities, splines
from dataprep.core.imaging.regridding import Turn
from dataprep.core.model import foreground_picks as foreground
from dataprep.verifiers import verify
from tests.support.scans import affine_of, phantom, save_case


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    raw = tmp_path_factory.mktemp("raw")
    for seed, name in enumerate("ab"):
        scan, label = (np.pad(each, 2) for each in phantom(seed, (9, 8, 7)))
        scan[5, 5, 5] = 0
        save_case(raw, name, np.stack([scan, scan], 3), label, affine_of((1 + seed / 2, 1, 4 + seed), "LAS"))
    return raw


def one_voxel_changed(values, change):
    values = values.copy()
    values[4, 4, 4, 0] = change(values[4, 4, 4, 0])
    return values


# Where the fault is, what becomes of the right result, and what the audit must say.
FAULTS = {
    "one value": (arrays.NewValues, "tile", lambda tile: one_voxel_changed(tile, lambda own: own + 0.001), "its data"),
    "one label": (arrays, "voted", lambda tile: one_voxel_changed(tile, lambda _: 3), "its label"),
    "labels shifted": (arrays, "voted", lambda tile: np.roll(tile, 1, 1), "its label"),
    "spline": (splines, "interpolate", lambda values: np.rint(values * 0.9999), "its data"),
    "slices blended": (geometry, "coarse_axis", lambda axis: None, "its data"),
    "holes": (holes, "_joined", np.zeros_like, "its data"),
    "no flip": (geometry, "turn_to", lambda turn: Turn(), "do not point towards RAS"),
    "affine": (geometry, "stored_affine", lambda rows: (rows + np.eye(4, k=3) / 4).tolist(), "corners"),
    "median": (geometry, "median_spacing", lambda sizes: (*sizes[:2], sizes[2] + 0.01), "train gives"),
    "ct bounds": (intensities, "_ct", lambda how: how | {"clip": [-100.0, 100.0]}, "CT statistics"),
    "ct mean": (intensities, "_ct", lambda how: how | {"mean": how["mean"] + 0.1}, "CT statistics"),
    "deviation": (intensities, "_std", lambda std: std * 1.001, "another mean or deviation"),
    "mask": (intensities.Figures, "of", lambda figures: figures._replace(is_masked=False), "empty borders"),
    "nothing done": (source, "Preprocessor", lambda _: type("Idle", (), {"run": list}), "was not preprocessed"),
    "voxels": (foreground, "_runs_by_class", lambda runs: [(c, (a + 1, n)) for c, (a, n) in runs], "not of that class"),
    "a class": (foreground, "_runs_by_class", lambda runs: list(runs)[1:], "counts the classes"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found(fault, raw, out, monkeypatch):
    owner, name, spoil, message = FAULTS[fault]
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: spoil(right(*arguments)))
    convert("volumes", raw, out, workers=1, orient="RAS", spacing="median", normalize="ct,zscore")
    report = verify(out, deep=True, against=raw, workers=1)
    assert not report.ok
    assert message in str(report.findings)
