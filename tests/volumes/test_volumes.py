import json
import logging

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.converters.sources.volumes import blocks, builder, raw_array
from dataprep.core import DataError, UsageError
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.cubes import CONTAINERS, random_volume, reassemble, save, save_hdf5
from tests.support.files import cut, flip_bit, put, snapshot
from tests.support.stock import run_dali

DATA, LABEL = random_volume(0, (9, 10, 11, 4)), random_volume(1, (9, 10, 11, 5))


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


@pytest.fixture
def small_slabs(monkeypatch):
    """Makes tiny volumes take the paths of huge ones: many slabs, strips and reads."""
    monkeypatch.setattr(blocks, "_SLAB_BYTES", 3000)
    monkeypatch.setattr(builder, "_STRIP_BYTES", 400)
    monkeypatch.setattr(raw_array, "_CHEAP_READ", 64)


def run(raw, out, **options):
    return convert("volumes", raw, out, workers=1, overwrite=True, **options)


def only(out, field="data", split="train"):
    [volume] = reassemble(out, split, field).values()
    return volume


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", CONTAINERS)
def test_blocks_reassemble_exactly(kind, seed, raw, out, small_slabs):
    rng = np.random.default_rng([seed, CONTAINERS.index(kind)])
    dtype = np.dtype(rng.choice(["u1", "i2", "u4", "f4", "f8"]))
    source = random_volume(seed, (*rng.integers(1, 16, 3), rng.integers(1, 4) if seed else 1), dtype)
    axes = "".join(rng.permutation(list("DHWC"))) if seed else "DHW"
    stored = source.transpose(["DHWC".index(axis) for axis in axes]) if seed else source[..., 0]
    swapped = seed == 2 and kind[:2] in ("np", "h5")
    edge = int(rng.integers(5, 12))
    cutting = {"block": edge, "overlap": int(rng.integers(3))} if seed % 2 else {}
    path = save(raw / "cube", kind, np.ascontiguousarray(stored, dtype.newbyteorder(">" if swapped else "<")))
    found = run(path, out, axes=axes, **cutting).splits["train"].statistics["data"]
    np.testing.assert_array_equal(only(out), source, strict=True)
    values = source.reshape(-1, source.shape[3]).astype(np.float64)
    np.testing.assert_allclose([found.mean, found.std], [values.mean(0), values.std(0)], rtol=1e-9, atol=1e-9)
    assert (found.min, found.max) == (values.min(0).tolist(), values.max(0).tolist())
    assert verify(out).ok


def test_the_shards_do_not_depend_on_the_container_or_the_slabs(raw, tmp_path, request):
    expected = run(save(raw / "a/x", "npy-v3", DATA), tmp_path / "a")
    request.getfixturevalue("small_slabs")
    found = run(save(raw / "b/x", "h5-chunked", DATA.transpose(3, 0, 1, 2)), tmp_path / "b")
    assert found.files["train/data-00000.npy"] == expected.files["train/data-00000.npy"]
    assert found.fingerprints.content == expected.fingerprints.content
    np.save(tmp_path / "numpy.npy", DATA)
    assert (tmp_path / "b/train/data-00000.npy").read_bytes() == (tmp_path / "numpy.npy").read_bytes()


@pytest.mark.parametrize("name", ["anatomical.nii", "example4d.nii.gz", "someones_anatomy.nii.gz", "astronaut.zarr"])
def test_real_volumes(name, samples, out):
    import nibabel
    import zarr

    path = samples / "volumes" / name
    source = zarr.open(path, mode="r")[:] if "zarr" in name else np.asarray(nibabel.load(path).dataobj)
    run(path, out, block=200 if "zarr" in name else 40, overlap=7)
    np.testing.assert_array_equal(only(out), source.reshape(*source.shape[:3], -1))


@pytest.mark.parametrize(
    ("data", "label", "split"),
    [
        ("train/data", "train/label", "train"),
        ("cube_data", "cube_label", "train"),
        ("downsamp_1024crop_valid_data", "downsamp_1024crop_valid_label", "val"),
        ("validation/images/a_1", "validation/labels/a_1", "val"),
        ("Task/imagesTr/la_003", "Task/labelsTr/la_003", "train"),
        ("data_train", "label_train", "train"),
        ("train/data_000", "train/label_000", "train"),
        ("x_test", "y_test", "test"),
        ("volume-0", "segmentation-0", "train"),
        ("imagesVa/a", "labelsVa/a", "val"),
        ("imagesTr/a_0000", "labelsTr/a", "train"),
        ("case_00000/imaging", "case_00000/segmentation", "train"),
        ("test/case1/image", "test/case1/mask", "test"),
        ("volumes/a", "segmentations/a", "train"),
        ("train_images/a", "train_labels/a", "train"),
        ("scans/a_1", "ground_truth/a_1", "train"),
        ("img/img0001", "label/label0001", "train"),
        ("imagesTr/a", "masksTr/a", "train"),
        ("imagesTr/case_0000", "labelsTr/case_0000", "train"),
        ("liver_segmentation/p1", "liver_segmentation/p1_lbl", "train"),
        ("sub-1/p1", "sub-1/p1Mask", "train"),
        ("case_3_x", "case_3_y", "train"),
    ],
)
def test_pairs_are_found(data, label, split, raw, out):
    save(raw / data, "npy", DATA)
    save(raw / label, "zarr3", LABEL)
    put(raw / ".DS_Store", "")
    assert list(run(raw, out).splits) == [split]
    np.testing.assert_equal([only(out, field, split) for field in ("data", "label")], [DATA, LABEL])


def test_nersc_files(raw, out):
    for name in ("downsamp_2048crop_train.h5", "downsamp_1024crop_valid.h5"):
        save_hdf5(raw / name, {"Nbody": DATA.transpose(3, 0, 1, 2), "Hydro": LABEL.transpose(3, 0, 1, 2)})
    run(raw, out)
    for split in ("train", "val"):
        record = open_split(out, split)[0]
        np.testing.assert_equal([record["data"], record["label"], record["origin"]], [DATA, LABEL, [0, 0, 0]])


def test_keys(raw, out):
    raw.mkdir()
    np.savez(raw / "x.npz", first=DATA, second=LABEL, spacing=[1, 1, 2])
    with pytest.raises(DataError, match=r"(?s)first, second.*--data-key"):
        run(raw, out)
    with pytest.raises(DataError, match="no array 'third', only first, second"):
        run(raw, out, data_key="third")
    run(raw, out, data_key="second", label_key="first")
    np.testing.assert_equal([only(out), only(out, "label")], [LABEL, DATA])


@pytest.mark.parametrize("shape", [(8, 8, 8, 8), (3, 20, 20, 4), (40, 50, 50, 50)])
def test_an_unclear_channel_axis_asks(shape, raw, out):
    with pytest.raises(DataError, match="--axes"):
        run(save(raw / "x", "npy", np.zeros(shape, np.uint8)), out)


def test_the_label_settles_the_channel_axis(raw, out):
    save(raw / "x_data", "npy", data := random_volume(0, (8, 6, 7, 8)))
    save(raw / "x_label", "npy", label := data[0] > 50)
    statistics = run(raw, out).splits["train"].statistics["label"]
    np.testing.assert_array_equal(only(out), data.transpose(1, 2, 3, 0))
    np.testing.assert_array_equal(only(out, "label")[..., 0], label.astype(np.uint8), strict=True)
    assert statistics.classes == {0: (~label).sum(), 1: label.sum()}


def test_dtypes(raw, out):
    for name, dtype in (("a", np.int16), ("b", np.complex64)):
        save(raw / "images" / name, "npy", DATA.astype(dtype))
        save(raw / "labels" / name, "npy", LABEL.astype(np.uint8))
    with pytest.raises(DataError, match=r"(?s)a.npy is int16.*b.npy is complex64.*--dtype"):
        run(raw, out)
    split = run(raw, out, dtype="float32").splits["train"]
    assert ([field.dtype for field in split.schema.fields], split.tally.repairs) == (["float32", "uint8"], {"cast": 2})
    np.testing.assert_array_equal(reassemble(out)["b"], DATA, strict=True)
    with pytest.raises(DataError, match=r"b\.npy has values that uint8 cannot hold"):
        run(raw, out, dtype=["data=uint8", "label=int32"])


def test_non_finite_values_are_counted_once_and_kept(raw, out, small_slabs):
    data = DATA.copy()
    data[4, 4, 4, 1], data[8, 0, 5, 1], data[..., 3] = np.nan, -np.inf, np.nan
    split = run(save(raw / "x", "npy", data), out, block=6, overlap=3).splits["train"]
    np.testing.assert_array_equal(only(out), data)
    found, count = split.statistics["data"], 2 + data[..., 3].size
    assert (found.non_finite, split.tally.repairs, found.mean[3]) == (count, {"non-finite-kept": count}, None)
    assert found.mean[1] == pytest.approx(data[..., 1][np.isfinite(data[..., 1])].mean())


def test_a_large_mean_does_not_cancel_the_deviation(raw, out):
    data = 1e9 + random_volume(0, (20, 20, 20), np.float64) / 100
    assert run(save(raw / "x", "npy", data), out).splits["train"].statistics["data"].std[0] == pytest.approx(data.std())


@pytest.mark.parametrize(("kind", "chunk"), [("zarr2", "0.0.0.0"), ("zarr3", "c/0/0/0/0")])
def test_absent_zarr_chunks_are_counted(kind, chunk, raw, out):
    (save(raw / "x", kind, DATA) / chunk).unlink()
    assert run(raw, out).splits["train"].tally.repairs == {"absent-chunk-filled": 1}
    assert not only(out)[:3, :4, :5].any()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("input was unpickled",)


def test_nothing_is_unpickled(raw, out):
    import pickle

    save(raw / "a", "npy", np.full((2, 2, 2), Trap()))
    store = save(raw / "b", "zarr2", DATA)
    settings = json.loads((store / ".zarray").read_text())
    put(store / ".zarray", json.dumps(settings | {"compressor": {"id": "pickle"}}))
    put(store / "0.0.0.0", pickle.dumps(Trap()))
    with pytest.raises(DataError) as caught:
        run(raw, out, dtype="float32")
    assert len(caught.value.problems) == 2


@pytest.mark.parametrize("kind", ["npy", "npz", "h5", "h5-chunked", "zarr2", "nii", "nii.gz"])
def test_a_cut_file_is_named_and_can_be_skipped(kind, raw, out, tmp_path):
    save(raw / "a", kind, DATA)
    bad = save(raw / "b", kind, DATA)
    bad_file = bad / "1.1.1.0" if bad.is_dir() else bad
    cut(bad_file, bad_file.stat().st_size - 30)
    with pytest.raises(DataError, match=f"{bad.name}.* is cut short"):
        run(raw, out)
    run(raw, out, on_error="skip")
    assert list(reassemble(out)) == ["a"]
    assert str(tmp_path) not in (out / "ledger/train.jsonl").read_text()


def test_a_flipped_bit_in_a_compressed_source_is_caught(raw, out):
    flip_bit(save(raw / "x", "nii.gz", DATA), 5000)
    with pytest.raises(DataError, match="damaged"):
        run(raw, out)


def test_partners(raw, out):
    for name in "abc":
        save(raw / "images" / name, "npy", DATA)
    for name, label in (("a", LABEL), ("b", LABEL[1:]), ("d", LABEL)):
        save(raw / "labels" / name, "npy", label)
    with pytest.raises(DataError) as caught:
        run(raw, out)
    assert sorted(problem.split(":")[0] for problem in caught.value.problems) == [
        "images/b.npy",
        "images/c.npy",
        "labels/d.npy",
    ]
    assert "labels/b.npy covers (8, 10, 11)" in str(caught.value)


def test_a_large_array_resumes_and_is_checked_plane_by_plane(raw, out, tmp_path, small_slabs, caplog):
    data = np.floor(DATA)
    data[7, 0, 0, 0] = 0.5
    with pytest.raises(DataError, match="cannot hold"):
        run(save(raw / "x", "npy", data), out, dtype="int32")
    [staged] = (out / ".dataprep").glob("*.0")
    flip_bit(staged, 3000)
    with caplog.at_level(logging.INFO, "dataprep"):
        run(save(raw / "x", "npy", np.floor(DATA)), out, dtype="int32")
    run(raw / "x.npy", tmp_path / "new", dtype="int32")
    assert ("kept 7 of 9" in caplog.text, snapshot(out)) == (True, snapshot(tmp_path / "new"))
    flip_bit(out / "train/data-00000.npy", 128 + 5 * DATA[0].nbytes)
    assert [finding.problem for finding in verify(out).findings] == ["plane 5: payload checksum is wrong"]


@pytest.mark.parametrize(
    "options",
    [{"overlap": 1}, {"block": 4, "overlap": 4}, {"axes": "DDHW"}, {"dtype": "object"}, {"shards": 4}],
    ids=str,
)
def test_wrong_options(options, raw, out):
    with pytest.raises(UsageError):
        run(save(raw / "x", "npy", DATA), out, **options)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint16"])
def test_dali_reads_a_region_of_each_block(dali, dtype, raw, out):
    data = DATA.astype(dtype)
    save(raw / "val/data", "npy-fortran", data.astype(data.dtype.newbyteorder(">")))
    save(raw / "val/label", "npy", LABEL)
    shards = run(raw, out, block=8, overlap=2).splits["val"].shards

    def graph():
        region = {"file_root": str(out), "roi_start": [1, 2, 3], "roi_shape": [4, 4, 4], "roi_axes": [0, 1, 2]}
        lists = {"reader": out / "index/val/data.txt", "labels": out / "index/val/label.txt"}
        return tuple(dali.fn.readers.numpy(file_list=str(path), name=name, **region) for name, path in lists.items())

    for shard, crops in zip(shards, run_dali(dali, graph), strict=True):
        box = tuple(slice(start + shift, start + shift + 4) for shift, start in enumerate(shard.details["origin"], 1))
        np.testing.assert_equal(crops, (data[box], LABEL[box]))


def test_a_folder_of_no_known_split_is_not_trained_on(raw, out):
    for folder in ("train", "eval"):
        save(raw / folder / "data", "npy", DATA)
    with pytest.raises(DataError, match=r"unclear which split.*eval/"):
        run(raw, out)


def test_hdf5_links_and_flat_labels(raw, out):
    import h5py

    path = save_hdf5(raw / "x.h5", {"data": DATA, "label": 3})
    manifest = run(raw, out)
    assert (manifest.splits["train"].schema.names, manifest.unused[0].names) == (("data",), ("x.h5 (label)",))
    with h5py.File(path, "a") as file:
        del file["label"]
        file["stored"], file["label"] = LABEL, h5py.SoftLink("/stored")
    run(raw, out)
    np.testing.assert_array_equal(only(out, "label"), LABEL)
    with h5py.File(path, "a") as file:
        file["more"] = h5py.ExternalLink("elsewhere.h5", "/x")
    with pytest.raises(DataError, match="its more is stored in other files"):
        run(raw, out)


def test_a_mirrored_nifti_label_is_refused(raw, out):
    import nibabel

    save(raw / "a_data", "nii", DATA)
    nibabel.save(nibabel.Nifti1Image(LABEL[::-1], np.diag([-1.0, 1, 1, 1])), raw / "a_label.nii")
    with pytest.raises(DataError, match=r"a_data\.nii: its label a_label\.nii has its axes in another orientation"):
        run(raw, out)


def test_whole_numbers_are_not_rounded(raw, out):
    with pytest.raises(DataError, match="float16 cannot hold"):
        run(save(raw / "x", "npy", np.full((2, 2, 2), 4097, np.uint16)), out, dtype="float16")
