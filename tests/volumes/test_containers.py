"""Grids, slopes, filters and limits: what each container's header says."""

import ast
import gzip
import io
import json
import subprocess
import sys
import zipfile

import h5py
import nibabel
import numpy as np
import pytest
import zarr

from dataprep.converters import convert
from dataprep.converters.sources.volumes import placement
from dataprep.core import DataError, UsageError
from dataprep.reports import summarize
from dataprep.verifiers import verify
from tests.support.cubes import random_volume, reassemble, save, save_hdf5
from tests.support.files import put

SCAN, MASK = random_volume(0, (4, 5, 6)), random_volume(1, (4, 5, 6), np.uint8) % 8
AFFINE = np.array([[0, 0.7, 0, -90], [-0.5, 0, 0, 12], [0, 0, 5, 300], [0, 0, 0, 1]])


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").mkdir()
    return tmp_path / "raw"


def run(raw, out, **options):
    return convert("volumes", raw, out, workers=1, overwrite=True, **options)


def only(out, field="data"):
    [volume] = reassemble(out, field=field).values()
    return volume[..., 0]


def nifti_pair(raw, label_affine, scan_affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(SCAN, scan_affine), raw / "a.nii")
    nibabel.save(nibabel.Nifti1Image(MASK, label_affine), raw / "a_label.nii")


def changed(row, column, amount):
    affine = AFFINE.copy()
    affine[row, column] += amount
    return affine


@pytest.mark.parametrize(
    ("affine", "words"),
    [(changed(2, 2, 0.05), "spacing"), (changed(0, 3, 0.25), "origin"), (changed(0, 0, 0.03), "orientation")],
)
def test_a_nifti_label_on_another_grid(affine, words, raw, out):
    nifti_pair(raw, affine)
    with pytest.raises(DataError, match=rf"a\.nii: its label a_label\.nii has .*{words}"):
        run(raw, out)
    run(raw, out, label_grid="ignore", strict=True)
    np.testing.assert_array_equal(only(out, "label"), MASK)
    assert verify(out, against=raw, workers=1).findings == []


def test_rounding_is_no_other_grid(raw, out):
    nifti_pair(raw, AFFINE + np.array([[0.002], [-0.002], [0.002], [0]]))
    run(raw, out, strict=True)


def test_tiny_voxels_are_not_lost_in_the_rounding(raw, out):
    nifti_pair(raw, np.diag([0.002, 0.002, 0.002, 1]), np.diag([0.001, 0.001, 0.001, 1]))
    with pytest.raises(DataError, match="spacing"):
        run(raw, out)


@pytest.mark.parametrize("affine", [np.eye(4), None])
def test_a_label_on_the_default_grid_is_refused_until_the_user_vouches(affine, raw, out):
    nifti_pair(raw, affine)
    with pytest.raises(DataError, match="--label-grid ignore"):
        run(raw, out)
    assert run(raw, out, label_grid="ignore").splits["train"].records == 1


@pytest.mark.parametrize("attribute", ["element_size_um", "resolution"])
def test_hdf5_grids(attribute, raw, out):
    def write(label_spacing):
        with h5py.File(save_hdf5(raw / "a.h5", {"raw": SCAN, "label": MASK}), "a") as file:
            file["raw"].attrs[attribute], file["label"].attrs[attribute] = [2, 0.5, 0.5], label_spacing

    write([2, 0.5, 0.5])
    run(raw, out, strict=True)
    write([2, 1, 1])
    with pytest.raises(DataError, match=r"spacing \(2, 1, 1\), and the scan \(2, 0.5, 0.5\)"):
        run(raw, out)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("unit", "scale", "shift", "words"),
    [("nanometer", 500, 0, None), ("micrometer", 0.25, 0, "spacing"), ("micrometer", 0.5, 3, "origin")],
)
def test_ome_zarr_grids(version, unit, scale, shift, words, raw, out):
    def write(group, values, unit, scale, shift):
        steps = [{"type": "scale", "scale": [scale] * 3}, {"type": "translation", "translation": [shift, 0, 0]}]
        axes = [{"name": name, "type": "space", "unit": unit} for name in "zyx"]
        ome = {"multiscales": [{"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}]}
        group.attrs.update(ome if version == 2 else {"ome": ome})
        group.create_array("0", data=values)

    write(root := zarr.open_group(raw / "a.zarr", zarr_format=version), SCAN, "micrometer", 0.5, 0)
    write(root.create_group("labels/cells"), MASK, unit, scale, shift)
    keys = {"data_key": "0", "label_key": "labels/cells/0"}
    if words:
        with pytest.raises(DataError, match=words):
            run(raw, out, **keys)
    else:
        run(raw, out, strict=True, **keys)


@pytest.mark.parametrize(("axes", "order"), [("XYZ", (2, 1, 0)), ("HWD", (2, 0, 1)), ("WDH", (1, 2, 0))])
def test_the_affine_follows_the_axes(axes, order, raw, out, monkeypatch):
    nibabel.save(nibabel.Nifti1Image(SCAN, AFFINE), raw / "a.nii")
    affine = run(raw, out, axes=axes).splits["train"].details["volumes"]["a"]["affine"]
    found, expected = (
        nibabel.as_closest_canonical(nibabel.Nifti1Image(*each))
        for each in ((only(out), np.array(affine)), (SCAN, AFFINE))
    )
    np.testing.assert_array_equal(only(out), SCAN.transpose(order))
    np.testing.assert_array_equal(found.get_fdata(), expected.get_fdata())
    np.testing.assert_allclose(found.affine, expected.affine, atol=1e-6)
    assert verify(out, against=raw, workers=1).findings == []
    monkeypatch.setattr(placement, "permuted_affine", lambda affine, _: affine)
    run(raw, out, axes=axes)
    assert "affine" in str(verify(out, against=raw, workers=1).faults)


@pytest.mark.parametrize("saved_as", [np.int16, np.uint8])
def test_a_scaled_label_becomes_whole(saved_as, raw, out):
    save(raw / "a", "nii", SCAN)
    nibabel.save(nibabel.Nifti1Image(MASK.astype(float), np.eye(4), dtype=saved_as), raw / "a_seg.nii.gz")
    inexact = np.count_nonzero(nibabel.load(raw / "a_seg.nii.gz").get_fdata() != MASK)
    assert "--dtype label=uint8" in run(raw, out).warnings[0]
    assert run(raw, out, dtype="label=uint8", strict=True).splits["train"].tally.repairs["rounded"] == inexact
    np.testing.assert_array_equal(only(out, "label"), MASK, strict=True)
    assert verify(out, against=raw, workers=1).findings == []
    nibabel.save(nibabel.Nifti1Image(MASK / 7, np.eye(4), dtype=saved_as), raw / "a_seg.nii.gz")
    with pytest.raises(DataError, match="uint8 cannot hold"):
        run(raw, out, dtype="label=uint8")


def test_a_slope_just_under_one(raw, out):
    save(raw / "a", "nii", SCAN)
    (image := nibabel.Nifti1Image(MASK * 30, np.eye(4))).header.set_slope_inter(0.99998, 0)
    nibabel.save(image, raw / "a_seg.nii")
    assert run(raw, out, dtype="label=uint8").splits["train"].tally.repairs["rounded"] == np.count_nonzero(MASK)
    np.testing.assert_array_equal(only(out, "label"), MASK * 30, strict=True)


def test_the_summary_mentions_nan(raw, out):
    save(raw / "a", "npy", np.array([[[1, 3, np.nan, np.inf]]]))
    assert "mean 2; deviation 1; not counting 2 NaN or infinite" in summarize(run(raw, out))


@pytest.mark.parametrize(("chunks", "absent"), [((2, 5, 6), 1), ((1, 5, 3), 4), (None, 1)])
def test_hdf5_values_that_were_never_written_are_counted(chunks, absent, raw, out):
    with h5py.File(raw / "a.h5", "w") as file:
        array = file.create_dataset("data", SCAN.shape, "f4", chunks=chunks)
        if chunks:
            array[:2] = SCAN[:2]
    assert run(raw, out).splits["train"].tally.repairs == {"absent-chunk-filled": absent}


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_store_is_listed_as_it_is_on_disk(version, raw, out):
    zarr.open_group(store := raw / "a.zarr", zarr_format=version).create_array("data", data=SCAN)
    zarr.consolidate_metadata(store)
    zarr.create_array(store / "label", data=MASK, zarr_format=version)
    put(store / "weights/0.0.0", "a chunk whose metadata is gone")
    put(store / "classes.csv", "x")
    for name in ("back", "back_again"):
        (store / name).symlink_to(".")
    [left] = run(raw, out, data_key="data").unused
    assert (left.names, left.asked) == (("a.zarr (classes.csv)", "a.zarr (weights/)"), False)
    np.testing.assert_array_equal(only(out, "label"), MASK)


def declare(raw, kind, shape, chunks=(64, 64, 64)):
    """A small file with the header of a large one."""
    if kind == "zarr":
        zarr.create_array(raw / "a.zarr", shape=shape, chunks=chunks, dtype="u1")
    elif kind == "h5":
        with h5py.File(raw / "a.h5", "w") as file:
            file.create_dataset("data", shape, "u1", chunks=chunks)
    elif kind == "npz":
        np.lib.format.write_array_header_1_0(
            header := io.BytesIO(), {"descr": "|u1", "fortran_order": False, "shape": shape}
        )
        with zipfile.ZipFile(raw / "a.npz", "w") as archive:
            archive.writestr("data.npy", header.getvalue())
            archive.filelist[0].file_size = 2**62
    else:
        (header := nibabel.Nifti1Header()).set_data_shape(shape)
        header.set_data_offset(352)
        put(raw / "a.nii.gz", gzip.compress(header.binaryblock + bytes(100)))


@pytest.mark.parametrize(
    "arguments",
    [
        *((kind, (100_000,) * 3) for kind in ("zarr", "h5", "npz")),
        *((kind, (3_000,) * 3) for kind in ("zarr", "h5", "npz", "nii.gz")),
        ("zarr", (500,) * 3, (1, 1, 1)),
        ("h5", (500,) * 3, (1, 1, 1)),
        ("zarr", (5,) * 3, (10_000,) * 3),
        ("zarr", (10**9, 1, 1), (10**6, 1, 1)),
    ],
    ids=str,
)
def test_an_enormous_declared_array_is_refused(arguments, raw, out):
    declare(raw, *arguments)
    with pytest.raises(DataError, match=r"a\.\w+.*over the limit"):
        run(raw, out, block=64)


def test_too_many_blocks(raw, out):
    declare(raw, "zarr", (1000,) * 3)
    with pytest.raises(UsageError, match=f"would number {937**3:,}, over the limit"):
        run(raw, out, block=64, overlap=63)


def test_absent_shards_are_counted_as_zarr_does(raw, out):
    array = zarr.create_array(raw / "a.zarr", shape=(8, 8, 8), chunks=(2, 2, 2), shards=(4, 4, 4), dtype="u1")
    array[:4] = 99
    assert run(raw, out).splits["train"].tally.repairs == {"absent-chunk-filled": 32}


def test_npy_headers_are_read_without_ast(raw, out, monkeypatch):
    for kind in ("npy-fortran", "npy-v2", "npy-v3", "npz"):
        save(raw / kind, kind, SCAN.astype(">f4"))
    parse = ast.literal_eval
    monkeypatch.setattr(ast, "literal_eval", lambda text: pytest.fail(text) if ">f4" in text else parse(text))
    run(raw, out)
    assert verify(out, against=raw, workers=1).findings == []
    monkeypatch.undo()
    np.testing.assert_array_equal([each[..., 0] for each in reassemble(out).values()], [SCAN] * 4)


def test_an_unknown_filter_is_not_called_damage(raw, out):
    with h5py.File(raw / "a.h5", "w") as file:
        file.create_dataset("data", SCAN.shape, "f4", compression=300, allow_unknown_filter=True)
    with pytest.raises(DataError, match="needs HDF5's filter 300"):
        run(raw, out)


@pytest.mark.slow
def test_a_plugin_filter(raw, out):
    import hdf5plugin

    def dataprep(*arguments, hide=""):
        script = f"import sys; {hide}from dataprep.cli import main; main()"
        return subprocess.run([sys.executable, "-c", script, *arguments, "--workers=1"], capture_output=True, text=True)

    save_hdf5(raw / "a.h5", {"data": (values := np.tile(SCAN, (4, 4, 4)))}, **hdf5plugin.Blosc())
    refusal = dataprep("convert", "volumes", raw, out, hide="sys.modules['hdf5plugin'] = None; ").stderr
    assert ("hdf5plugin" in refusal, "[hdf5]" in refusal, "damaged" in refusal) == (True, True, False)
    assert dataprep("convert", "volumes", raw, out).returncode == 0
    assert dataprep("verify", out, "--against", raw).returncode == 0
    np.testing.assert_array_equal(only(out), values)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "fatal"), [("npz", "b.npz"), ("npz", ".values"), ("zarr2", "0.0.0")], ids=["header", "stage", "read"]
)
def test_a_crash_costs_one_volume(kind, fatal, raw, out, tmp_path, monkeypatch):
    hook = f"lambda event, details: event == 'open' and str(details[0]).endswith({json.dumps(fatal)}) and os.abort()"
    put(tmp_path / "site/sitecustomize.py", f"import os, sys; sys.addaudithook({hook})")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delenv("DATAPREP_IN_PROCESS")
    save(raw / "a", "npy", SCAN)
    save(raw / "b", kind, SCAN)
    with pytest.raises(DataError, match=r"b\.\w+: .*crashes the process"):
        run(raw, out)
    run(raw, out, on_error="skip")
    assert list(reassemble(out)) == ["a"]
    assert "crashes the process (SIGABRT)" in (out / "ledger/train.jsonl").read_text()


def with_attributes(raw, kind, data, label):
    if kind == "h5":
        with h5py.File(save_hdf5(raw / "a.h5", {"data": SCAN, "label": MASK}), "a") as file:
            file["data"].attrs.update(data)
            file["label"].attrs.update(label)
    else:
        group = zarr.open_group(raw / "a.zarr")
        group.create_array("data", data=SCAN, attributes=data)
        group.create_array("label", data=MASK, attributes=label)


@pytest.mark.parametrize("kind", ["h5", "zarr"])
@pytest.mark.parametrize(
    ("data", "label", "is_guessed"),
    [
        ({"resolution": [40, 4, 4]}, {"resolution": [40, 4, 4], "offset": [400, 40, 40]}, True),
        ({}, {"offset": [400, 40, 40]}, True),
        ({"origin": [1, 0, 0]}, {}, True),
        ({}, {"offset": [0, 0, 0]}, False),
        ({"offset": [1, 2, 3]}, {"offset": [1, 2, 3]}, False),
        ({"origin": "a scanner"}, {}, False),
    ],
)
def test_an_offset_on_one_side_is_stated(kind, data, label, is_guessed, raw, out):
    with_attributes(raw, kind, data, label)
    assert [f"a.{kind} (label)" in guess.statement for guess in run(raw, out).assumed] == [True] * is_guessed
    run(raw, out, label_grid="ignore", strict=True)


@pytest.mark.parametrize("kind", ["h5", "zarr"])
def test_attributes_that_change_what_values_mean_are_reported(kind, raw, out):
    declared = {"scale_factor": 0.01, "add_offset": 273, "_FillValue": -32768}
    with_attributes(raw, kind, declared, {"scale_factor": [1.0], "_FillValue": "AAAAAAAA+H8="})
    manifest = run(raw, out)
    [warning] = manifest.warnings
    assert f"a.{kind} (data) has scale_factor 0.01 and add_offset 273 and _FillValue -32768." in warning
    assert manifest.splits["train"].details["volumes"]["a"]["sources"]["data"]["unapplied"] == declared
    np.testing.assert_array_equal(only(out), SCAN, strict=True)


@pytest.mark.parametrize("kind", ["zarr2", "zarr3", "h5-chunked", "npy", "npy-fortran", "npz"])
def test_five_axes_with_one_moment(kind, raw, out):
    values = random_volume(0, (1, 2, 7, 8, 9))
    save(raw / "a", kind, values)
    run(raw, out, block=5)
    np.testing.assert_array_equal(reassemble(out)["a"], values[0].transpose(1, 2, 3, 0))
    assert verify(out, against=raw, workers=1).findings == []
    save(raw / "b", kind, np.concatenate([values, values]))
    with pytest.raises(DataError, match="save each moment"):
        run(raw, out)
