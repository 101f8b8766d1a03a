"""Arrays of many samples, targets and packing. Shards are read back with stock NumPy."""

import json

import h5py
import nibabel
import numpy as np
import pytest
import zarr

from dataprep.converters import convert, reshard
from dataprep.converters.sources.volumes import packed_builder, packing, samples, science
from dataprep.core import DataError, OutputError, UsageError, limits, read_ledger, read_manifest
from dataprep.readers import VolumeReader, open_split
from dataprep.reports import preview
from dataprep.verifiers import verify
from tests.support.cubes import draw_small, random_volume, save, save_hdf5
from tests.support.files import flip_bit

DATA = random_volume(0, (11, 4, 5, 6))
MASKS = random_volume(1, (11, 4, 5, 6), np.uint8) % 3
PARAMETERS = random_volume(2, (11, 3), np.float64)


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setenv("DATAPREP_IN_PROCESS", "1")


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").mkdir()
    return tmp_path / "raw"


def run(raw, out, **options):
    return convert("volumes", raw, out, workers=1, **options)


def stacked(out, split="train"):
    """Each field, in the order of the volumes' names."""
    entry = read_manifest(out).splits[split]
    fields = {
        name: np.concatenate([np.load(out / shard.files[column]) for shard in entry.shards])
        for column, name in enumerate(entry.schema.names)
    }
    order = sorted(range(entry.records), key=lambda at: (len(fields["volume"][at]), fields["volume"][at]))
    return {name: values[order] for name, values in fields.items()}


def faults(out, raw):
    return [str(each) for each in verify(out, deep=True, against=raw, workers=1).findings]


def assert_proved(out, raw):
    report = verify(out, deep=True, against=raw, workers=1)
    assert report.findings == []
    assert any("voxel of each volume" in sentence for sentence in report.proved)


@pytest.mark.parametrize(
    ("kind", "axis"),
    [
        ("npy", 0),
        ("npy", 2),
        ("npy-fortran", -1),
        ("npz", 0),
        ("npz", 3),
        ("h5-chunked", 0),
        ("zarr3", 1),
        ("nii.gz", 3),
    ],
)
def test_each_sample_is_a_record(kind, axis, raw, out, monkeypatch):
    monkeypatch.setattr(samples, "_RUN_BYTES", 4 * DATA[0].nbytes)
    for name, values in (("cubes_data", DATA), ("cubes_label", MASKS)):
        save(raw / name, kind, np.moveaxis(values, 0, axis))
    manifest = run(raw, out, sample_axis=axis, shards=2)
    fields = stacked(out)
    np.testing.assert_array_equal(fields["data"], DATA[..., None], strict=True)
    np.testing.assert_array_equal(fields["label"], MASKS[..., None], strict=True)
    assert fields["volume"].tolist() == [b"cubes/%d" % number for number in range(11)]
    statistics = manifest.splits["train"].statistics
    assert statistics["data"].std == pytest.approx([DATA.std(dtype=np.float64)])
    assert statistics["label"].classes == dict(enumerate(np.bincount(MASKS.ravel())))
    assert not manifest.account.objections()
    assert_proved(out, raw)


def test_the_question_about_samples_names_the_flag_that_answers_it(raw, out):
    data, label = random_volume(0, (10, 32, 32, 32)), random_volume(1, (10, 32, 32, 32), np.uint8) % 2
    save_hdf5(raw / "set.h5", {"data": data, "label": label})
    with pytest.raises(DataError, match="If they are samples, give --sample-axis 0"):
        run(raw, out)
    assert run(raw, out, sample_axis=0).splits["train"].records == 10


def test_a_file_of_one_sample_is_not_cut_into_its_channels(raw, out):
    values = random_volume(0, (3, 2, 5, 6, 7))
    for name, part in (("a", values[:1]), ("b", values[1:])):
        save(raw / name, "h5", part)
    run(raw, out, sample_axis=0, axes="CDHW")
    np.testing.assert_array_equal(stacked(out)["data"], np.moveaxis(values, 1, 4))
    assert_proved(out, raw)


def test_keys_that_name_splits_as_medmnist_has(raw, tmp_path, out):
    parts, classes = (
        {"train": slice(6), "val": slice(6, 9), "test": slice(9, 11)},
        np.arange(11, dtype=np.uint8)[:, None],
    )
    arrays = {
        f"{split}_{key}": own[part]
        for split, part in parts.items()
        for key, own in (("images", DATA), ("labels", classes))
    }
    np.savez_compressed(raw / "organmnist3d.npz", **arrays)
    assert list(run(raw / "organmnist3d.npz", out, sample_axis=0, strict=True).splits) == list(parts)
    for split, part in parts.items():
        np.testing.assert_array_equal(stacked(out, split)["data"][..., 0], DATA[part])
        np.testing.assert_array_equal(stacked(out, split)["target"], classes[part], strict=True)
    assert_proved(out, raw / "organmnist3d.npz")
    assert list(run(raw, tmp_path / "val", sample_axis=0, splits="val", strict=True).splits) == ["val"]
    assert_proved(tmp_path / "val", raw)


@pytest.mark.parametrize("way", ["key", "guess", "label-file", "own-file", "last-axis", "zarr"])
def test_a_row_of_targets_per_sample(way, raw, out):
    options = {"sample_axis": 0}
    if way in ("key", "guess"):
        save_hdf5(raw / "set.h5", {"x": DATA, "y" if way == "guess" else "theta": PARAMETERS})
        options |= {"target_key": "theta"} if way == "key" else {}
    elif way == "last-axis":
        np.savez(raw / "set.npz", data=np.moveaxis(DATA, 0, 3), targets=PARAMETERS.T)
        options = {"sample_axis": -1}
    elif way == "zarr":
        group = zarr.open_group(raw / "set.zarr", mode="w")
        group.create_array("data", data=DATA), group.create_array("target", data=PARAMETERS)
    else:
        save(raw / "x_train", "npy", DATA)
        save(raw / ("y_train" if way == "label-file" else "theta_train"), "npy", PARAMETERS.astype(">f8"))
        options |= {"target_files": "theta*"} if way == "own-file" else {}
    manifest = run(raw, out, **options)
    np.testing.assert_array_equal(stacked(out)["target"], PARAMETERS, strict=True)
    assert manifest.splits["train"].statistics["target"].mean == pytest.approx(PARAMETERS.mean(0))
    assert ([each.flag for each in manifest.assumed], manifest.unused) == (["--target-key"] * (way == "guess"), ())
    assert_proved(out, raw)


@pytest.mark.parametrize("axes", [None, "WHD"])
def test_keys_of_samples_stack_as_channels(axes, raw, out):
    save_hdf5(raw / "runs.h5", {"density": DATA, "heat": -DATA, "label": MASKS}, chunks=True)
    manifest = run(raw, out, sample_axis=0, channels="heat,density", axes=axes)
    order = (0, 3, 2, 1, 4) if axes else range(5)
    np.testing.assert_array_equal(stacked(out)["data"], np.stack([-DATA, DATA], 4).transpose(order))
    np.testing.assert_array_equal(stacked(out)["label"], MASKS[..., None].transpose(order))
    assert manifest.splits["train"].details["channels"] == ["heat", "density"]
    assert_proved(out, raw)


def test_channels_before_the_samples_cannot_shift_a_label(raw, out):
    """Along axis 1 the label has as many planes as there are samples."""
    data, label = random_volume(0, (2, 4, 4, 5, 6)), random_volume(1, (4, 4, 5, 6), np.uint8)
    np.savez(raw / "set.npz", data=data, label=label)
    with pytest.raises(DataError, match="count --sample-axis from the other end"):
        run(raw, out, sample_axis=1, axes="CDHW")
    run(raw, out, sample_axis=-4, axes="CDHW")
    np.testing.assert_array_equal(stacked(out)["data"], np.moveaxis(data, 0, 4))
    np.testing.assert_array_equal(stacked(out)["label"][..., 0], label)


def test_medical_cases_are_packed_with_their_masks_and_spacings(raw, out, caplog):
    for number in range(3):
        arrays = {"ct": DATA[number], "masks/liver": MASKS[number] == 1, "masks/spleen": MASKS[number] == 2}
        for name, values in arrays.items():
            (path := raw / f"s{number}/{name}.nii.gz").parent.mkdir(parents=True, exist_ok=True)
            values = values.astype(np.uint8) if values.dtype == bool else values
            nibabel.save(nibabel.Nifti1Image(values, np.diag([1, 2, 3 + number, 1])), path)
    manifest = run(raw, out, pack=True, classes="spleen,liver")
    fields = stacked(out)
    np.testing.assert_array_equal(fields["label"][..., 0], np.uint8([0, 2, 1])[MASKS[:3]])
    assert fields["spacing"].tolist() == [[1, 2, 3], [1, 2, 4], [1, 2, 5]]
    assert [each.name for each in manifest.classes][1:] == ["spleen", "liver"]
    assert_proved(out, raw)
    VolumeReader(out, batch_size=1, crop=4)
    assert "swaps axes of unequal spacing in 3 volumes" in caplog.text


def universes(raw):
    """As CosmoFlow's files are, but smaller."""
    for number in range(3):
        arrays = {
            "full": random_volume(number, (6, 6, 6, 4), np.int16),
            "unitPar": PARAMETERS[number].astype(np.float32),
            "physPar": PARAMETERS[number] * 2,
            "namePar": np.array([b"Omega_m", b"sigma_8", b"N_spec"]),
        }
        save_hdf5(raw / f"univ_{number}.hdf5", arrays)
    return raw


def test_every_block_of_a_large_volume_has_its_target(raw, tmp_path, out):
    manifest = run(universes(raw), out, target_key="unitPar", block=4, axes="DHWC")
    expected = {f"univ_{number}": PARAMETERS[number].astype(np.float32).tolist() for number in range(3)}
    assert [record["target"] == expected[record["volume"]] for record in open_split(out, "train")] == [True] * 24
    assert [each.count for each in manifest.unused] == [6]
    assert_proved(out, raw)
    assert f"target {PARAMETERS[0, 0]:.4g}" in preview(out, tmp_path / "page.html", samples=24).read_text()
    assert "target" not in json.dumps(
        json.loads((run(raw, tmp_path / "plain") and tmp_path / "plain/manifest.json").read_text())["splits"]
    )
    for key, words in (("unitpar", "small arrays are namePar, physPar, unitPar"), ("namePar", "holds .S7 values")):
        with pytest.raises((UsageError, DataError), match=words):
            run(raw, tmp_path / "wrong", target_key=key)


@pytest.mark.parametrize("pack", [False, True])
def test_a_changed_target_is_noticed(pack, raw, out):
    options = {"pack": pack, "target_files": "*/params/*"}
    run(draw_small(raw), out, **options)
    assert_proved(out, raw)
    save(raw / "train/params/c", "npy", np.zeros(3, np.float32))
    assert any("target" in fault and "params/c.npy" in fault for fault in faults(out, raw))
    with pytest.raises(OutputError, match="--overwrite"):
        run(raw, out, **options)


def test_bad_targets_and_odd_shapes_cost_only_their_volume(raw, out):
    draw_small(raw)
    (raw / "train/params/a.npy").rename(raw / "train/params/z.npy")
    save(raw / "train/params/b", "npy", np.float32([1, np.nan, 3]))
    save(raw / "train/params/c", "npy", np.float32([1, 2]))
    save(raw / "train/images/d", "npy", random_volume(0, (6, 5, 7, 3)))
    options = {"pack": True, "target_files": "*/params/*"}
    with pytest.raises(DataError, match="Found 5 problems"):
        run(raw, out, **options)
    run(raw, out, on_error="skip", **options)
    assert {each.source: each.skips[0].reason for each in read_ledger(out, "train") if each.skips} == {
        "train/images/a.npy": "missing-partner",
        "train/params/z.npy": "missing-partner",
        "train/images/b.npy": "non-finite-target",
        "train/images/c.npy": "other-shape",
        "train/images/d.npy": "other-shape",
    }
    np.testing.assert_array_equal(stacked(out)["target"], [np.load(raw / f"train/params/{name}.npy") for name in "efg"])
    assert_proved(out, raw)


def test_bad_samples_and_files_are_listed(raw, out, monkeypatch):
    monkeypatch.setattr(samples, "_RUN_BYTES", 1)
    targets = PARAMETERS.copy()
    targets[9, 1] = np.inf
    save_hdf5(raw / "a.h5", {"data": DATA, "target": targets}, compression="gzip", chunks=True, fletcher32=True)
    save_hdf5(raw / "b.h5", {"data": DATA, "target": PARAMETERS[:10]})
    with h5py.File(raw / "c.h5", "w") as file:
        file["target"] = PARAMETERS
        damaged = file.create_dataset("data", data=-DATA, chunks=(2, 4, 5, 6), fletcher32=True).id.get_chunk_info(1)
    flip_bit(raw / "c.h5", damaged.byte_offset + 5)
    split = run(raw, out, sample_axis=0, on_error="skip").splits["train"]
    assert {each.id: each.skips[0].reason for each in read_ledger(out, "train") if each.skips} == {
        "a/9": "non-finite-target",
        "b": "size-mismatch",
        "c/2": "damaged-file",
        "c/3": "damaged-file",
    }
    assert (split.found, split.records) == ({"volumes": 22, "files": 1}, 19)
    assert_proved(out, raw)


def test_samples_are_held_out_by_class_and_a_subset_takes_single_ones(raw, tmp_path, out):
    data, classes = random_volume(0, (40, 3, 3, 3)), np.arange(40) // 30
    save_hdf5(raw / "set.h5", {"data": data, "label": classes})
    run(raw, out, sample_axis=0, val=0.2)
    train, val = stacked(out), stacked(out, "val")
    numbers = [int(name.split(b"/")[1]) for name in (*train["volume"], *val["volume"])]
    assert (sorted(numbers), np.bincount(val["target"]).tolist()) == (list(range(40)), [6, 2])
    np.testing.assert_array_equal(np.concatenate([train["data"], val["data"]])[..., 0], data[numbers])
    assert_proved(out, raw)
    assert reshard(out, tmp_path / "part", subset={"train": 5}, workers=1).splits["train"].records == 5
    assert_proved(tmp_path / "part", raw)


def test_packing_holds_out_the_same_volumes(raw, tmp_path, out):
    options = {"splits": "train", "fold": "2/3", "data_files": "*/images/*"}
    apart = run(draw_small(raw), tmp_path / "apart", **options)
    run(raw, out, pack=True, **options)
    assert [name.decode() for name in stacked(out, "val")["volume"]] == list(apart.splits["val"].details["volumes"])


@pytest.mark.parametrize(
    ("module", "name", "bug", "words"),
    [
        (packed_builder, "at_sample", lambda real: lambda field, number: real(field, number - 1), "its data is not"),
        (packing, "sample_count", lambda real: lambda fields: real(fields) - 1, "1 of its samples are in no ledger"),
        (science, "rows_of", lambda real: lambda *given: real(*given)[::-1], "its target is not"),
    ],
)
def test_the_audit_finds_a_converters_bug(module, name, bug, words, raw, out, monkeypatch):
    np.savez(raw / "set.npz", data=DATA, target=PARAMETERS)
    monkeypatch.setattr(module, name, bug(getattr(module, name)))
    run(raw, out, sample_axis=0)
    assert any(words in fault for fault in faults(out, raw))


def test_what_cannot_be_packed_is_refused(raw, out, monkeypatch):
    save(raw / "a", "npy", DATA[0])
    save(raw / "b", "npy", DATA[0].T)
    for options, words in (
        ({"pack": True, "block": 2}, "--pack .* cannot be combined with --block"),
        ({"sample_axis": 0, "block": 2}, "--sample-axis .* cannot be combined with --block"),
        ({"pack": True}, r"(?s)differ in shape.*\(4, 5, 6, 1\): a.*Leave out --pack"),
        ({"sample_axis": 0}, "no array of four or five dimensions"),
        ({"sample_axis": 7}, "from -5 to 4"),
        ({"target_files": "*.txt"}, "chooses no file"),
    ):
        with pytest.raises((UsageError, DataError), match=words):
            run(raw, out, **options)
    monkeypatch.setattr(limits, "MAX_WHOLE_ARRAY_BYTES", 100)
    with pytest.raises(UsageError, match="over the limit of 100"):
        run(raw / "a.npy", out, pack=True)


def test_many_small_volumes_get_a_hint_and_the_same_output(raw, out, caplog, monkeypatch):
    monkeypatch.setattr(packing, "_MANY_VOLUMES", 5)
    manifest = run(draw_small(raw), out, data_files="*/images/*", strict=True)
    assert "will take 28 files. With --pack" in caplog.text
    assert (manifest.splits["train"].schema.record_per_file, manifest.warnings) == (True, ())
    assert not {"pack", "sample_axis", "target_key", "target_files"} & manifest.options.keys()
