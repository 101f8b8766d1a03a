"""From a volume's stored grid back to its source's."""

import nibabel
import numpy as np
import pytest

from dataprep.core.errors import UsageError
from dataprep.core.imaging import regridding
from dataprep.kinds import volumes_restoring
from dataprep.kinds.volumes_restoring import OnSourceGrid
from tests.support.cubes import reassemble
from tests.support.scans import affine_of, assert_best_labels, converted, details_of, phantom, save_case, zoomed

SCAN, LABEL = phantom(0, (15, 18, 11))


def whole(restored):
    return restored.read([slice(None)] * 3)


@pytest.mark.parametrize("code", ["RAS", "PIL", "SRA"])
@pytest.mark.parametrize("options", [{}, {"orient": "LPS"}, {"orient": "IAR", "axes": "WDH", "spacing": 0.5}], ids=str)
def test_the_stored_label_comes_back_as_the_sources(code, options, tmp_path, out):
    """Three times as many voxels along an axis lose nothing."""
    save_case(tmp_path / "raw", "a", SCAN, LABEL, affine_of((1.5, 0.5, 0.5), code, 0))
    converted(tmp_path / "raw", out, **options)
    restored = OnSourceGrid(reassemble(out, field="label")["a"][..., 0], details_of(out))
    np.testing.assert_array_equal(whole(restored), LABEL, strict=True)
    np.testing.assert_array_equal(restored.affine, nibabel.load(tmp_path / "raw/train/images/a.nii.gz").affine)


@pytest.mark.parametrize(("thickness", "coarse"), [(1.5, None), (5, 2)])
def test_scores_and_ids_agree_with_scipy(thickness, coarse, tmp_path, out, monkeypatch):
    save_case(tmp_path / "raw", "a", SCAN, LABEL, affine_of((1, 1, thickness), "LAS"))
    converted(tmp_path / "raw", out, orient="RAS", spacing=(1.3, 0.8, 2))
    monkeypatch.setattr(regridding, "TILE_EDGE", 9)
    monkeypatch.setattr(volumes_restoring, "_SLAB_BYTES", 10_000)
    volume = details_of(out)
    scores = np.random.default_rng(0).random((3, *volume["shape"]), np.float32)
    expected = np.stack([zoomed(each, SCAN.shape, 1, coarse)[::-1] for each in scores])

    slabs = [values for _, values in OnSourceGrid(scores, volume).slabs(2)]
    assert len(slabs) > 1
    np.testing.assert_allclose(np.concatenate(slabs, 3), expected, atol=1e-6)
    np.testing.assert_array_equal(whole(OnSourceGrid(scores, volume, classes=True)), expected.argmax(0))
    ids = 7 * scores.argmax(0)
    assert_best_labels(whole(OnSourceGrid(ids, volume))[::-1], ids, coarse)
    with pytest.raises(UsageError, match="has the shape"):
        OnSourceGrid(LABEL, volume)
