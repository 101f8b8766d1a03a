"""The standard medical layouts: which files make a case, and what its channels and classes are called."""

import json

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.converters.sources.volumes import assembling, descriptions, label_maps, layout
from dataprep.core.errors import DataError, UsageError
from dataprep.readers import VolumeReader
from dataprep.reports import preview, summarize
from tests.support.cubes import reassemble, save_hdf5
from tests.support.files import put
from tests.support.medical import AFFINE, SHAPE, assert_proved, classes, describe, draw_nnunet, faults, run, scan, write

MOVED = AFFINE + np.eye(4, k=3) * 0.5


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


def names(manifest):
    return {entry.label: entry.name for entry in manifest.classes}


def channels(manifest, split="train"):
    return manifest.splits[split].details.get("channels")


def unused(manifest):
    return {name for each in manifest.unused for name in each.names}


def assert_case(out, name, seeds, label=None, split="train"):
    np.testing.assert_array_equal(reassemble(out, split)[name], np.stack([scan(seed) for seed in seeds], -1))
    if label is not None:
        np.testing.assert_array_equal(reassemble(out, split, "label")[name][..., 0], label)


def test_the_decathlon_sample_needs_no_flag(samples, out):
    import nibabel

    raw = samples / "decathlon"
    manifest = run(raw, out, val=0.25, strict=True)
    assert (names(manifest), channels(manifest, "val")) == ({0: "background", 1: "Anterior", 2: "Posterior"}, ["MRI"])
    assert [split.records for split in manifest.splits.values()] == [9, 3, 2]
    for field, folder, dtype in (("data", "imagesTr", np.float32), ("label", "labelsTr", np.uint8)):
        for name, volume in reassemble(out, "val", field).items():
            expected = nibabel.load(raw / folder / f"{name}.nii.gz").get_fdata().astype(dtype)
            np.testing.assert_array_equal(volume[..., 0], expected, strict=True)
    assert_proved(raw, out)


def draw_decathlon(raw, **more):
    for seed, name in enumerate("ab"):
        write(raw / f"imagesTr/{name}.nii.gz", np.stack([scan(seed), scan(seed + 5)], -1))
        write(raw / f"labelsTr/{name}.nii.gz", classes(seed))
    training = [{"image": f"./imagesTr/{name}.nii.gz", "label": f"./labelsTr/{name}.nii.gz"} for name in "ab"]
    labels = {"0": "background", "1": "œdema", "2": "<b>core</b>"}
    describe(raw, **{"modality": {"1": "ADC", "0": "T2"}, "labels": labels, "training": training} | more)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_description_as_editors_save_it(encoding, raw, out):
    draw_decathlon(raw)
    text = json.dumps(json.loads((raw / "dataset.json").read_text()), ensure_ascii=False, indent=1)
    text = text.replace("./imagesTr/", "D:\\\\Task05\\\\IMAGESTR\\\\").replace("./labelsTr/a", "/mnt/labelsTr/a")
    put(raw / "dataset.json", text.replace("\n", "\r\n").encode(encoding))
    manifest = run(raw, out)
    assert (names(manifest)[1], channels(manifest), manifest.unused) == ("œdema", ["T2", "ADC"], ())
    assert_case(out, "b", [1, 6], classes(1))
    assert_proved(raw, out)


def test_names_reach_the_summary_the_preview_and_the_reader(raw, out, tmp_path):
    draw_decathlon(raw)
    summary = summarize(run(raw, out, strict=True))
    assert "channels      T2, ADC" in summary
    assert "3 classes: background, œdema" in summary
    preview(out, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert ("&lt;b&gt;core" in page, "<b>core" in page, "T2, ADC" in page) == (True, False, True)
    with VolumeReader(out, "train", batch_size=1, crop=2, output="numpy") as reader:
        assert reader.num_classes == 3


def test_a_scan_with_fewer_channels_than_the_description_is_bad(raw, out):
    draw_decathlon(raw)
    write(raw / "imagesTr/b.nii.gz", scan(0))
    with pytest.raises(DataError, match=r"b\.nii\.gz.*has 1 channel, and the dataset has 2 \(T2, ADC\)"):
        run(raw, out)
    with pytest.raises(UsageError, match="all its channels in one array"):
        run(raw, out, channels="ADC")


def test_lists_decide_pairs_channels_and_splits(raw, out, monkeypatch):
    for seed, name in enumerate(["q", "p", "s", "r", "t", "u"]):
        write(raw / f"imagesTr/{name}.nii", scan(seed))
    for seed, name in enumerate(["second", "first"]):
        write(raw / f"truth/{name}.nii", classes(seed))
    cases = [
        {"image": ["imagesTr/q.nii", "imagesTr/p.nii"], "label": "truth/second.nii", "fold": 0},
        {"image": ["imagesTr/s.nii", "imagesTr/r.nii"], "label": "truth/first.nii"},
        {"image": ["imagesTr/t.nii", "imagesTr/u.nii"]},
    ]
    describe(raw, modality=["T2", "T1"], training=cases[:1], validation=cases[1:2], test=cases[2:])
    manifest = run(raw, out)
    assert (channels(manifest, "val"), unused(manifest)) == (["T2", "T1"], {"dataset.json (fold)"})
    assert_case(out, "s", [2, 3], classes(1), "val")
    assert_case(out, "t", [4, 5], split="test")
    assert_proved(raw, out)
    run(raw, out, splits=["train"], channels="t1,t2")
    assert_case(out, "q", [1, 0], classes(0))
    assert_proved(raw, out)

    def swapped(split, scans, label):
        return listed(split, scans[::-1], label and ({"truth/first.nii", "truth/second.nii"} - {label}).pop())

    listed = descriptions.Listed
    monkeypatch.setattr(descriptions, "Listed", swapped)
    run(raw, out)
    assert all(words in faults(raw, out) for words in ("gives it the label truth/", "not the files that dataset.json"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"validation": ["imagesTr/a.nii.gz"]}, r"imagesTr/a\.nii\.gz is in train and val"),
        ({"training": [{"image": "imagesTr/a.nii.gz", "label": "../a.nii.gz"}]}, r"lists \.\./a\.nii\.gz for it"),
    ],
)
def test_a_list_that_cannot_be_right(change, words, raw, out):
    draw_decathlon(raw, **change)
    write(raw.parent / "a.nii.gz", classes(0))
    with pytest.raises(DataError, match=words):
        run(raw, out)


def test_a_case_that_the_list_forgets_is_stated(raw, out):
    draw_decathlon(raw, training=[{"image": "imagesTr/a.nii.gz", "label": "labelsTr/a.nii.gz"}])
    [guess] = run(raw, out).assumed
    assert "does not list them: imagesTr/b.nii.gz" in guess.statement
    assert_proved(raw, out)


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
def test_nnunet(ending, raw, out):
    draw_nnunet(raw, ending)
    write(raw / f"imagesTs/new_0000{ending}", scan(8, np.int16))
    write(raw / f"imagesTs/new_0001{ending}", scan(9))
    manifest = run(raw, out, strict=True, block=4)
    assert (names(manifest)[2], channels(manifest, "test")) == ("tumour", ["CT", "SUV"])
    assert_case(out, "pet_001", [2, 3], classes(1))
    np.testing.assert_array_equal(reassemble(out, "test")["new"], np.stack([scan(8, np.int16), scan(9)], -1))
    np.testing.assert_allclose(manifest.splits["train"].details["volumes"]["pet_001"]["affine"], AFFINE)
    assert_proved(raw, out)


@pytest.mark.parametrize(("chosen", "seeds"), [("suv,CT", [3, 2]), (["0001"], [3])])
def test_nnunets_channels_by_name_or_number(chosen, seeds, raw, out):
    assert channels(run(draw_nnunet(raw), out, channels=chosen, strict=True)) == ["SUV", "CT"][: len(seeds)]
    assert_case(out, "pet_001", seeds)
    assert_proved(raw, out)
    with pytest.raises(UsageError, match=r"(?s)names MR, which no file has.*CT, SUV"):
        run(raw, out, channels="CT,MR")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.unlink(), r"lacks the channel CT \(0000\)"),
        (lambda path: write(path, scan(0), MOVED), r"channel imagesTr/pet_001_0001\.nii\.gz has the origin"),
        (lambda path: write(path, scan(0)[1:]), r"covers \(5, 5, 4\)"),
        (lambda path: put(path, path.read_bytes()[:-30]), r"pet_001_0000\.nii\.gz is cut short"),
    ],
    ids=["absent", "moved", "smaller", "cut"],
)
def test_a_case_with_a_bad_channel_is_bad_as_a_whole(spoil, words, raw, out):
    spoil(draw_nnunet(raw) / "imagesTr/pet_001_0000.nii.gz")
    with pytest.raises(DataError, match=words):
        run(raw, out)
    manifest = run(raw, out, on_error="skip")
    assert (manifest.splits["train"].records, manifest.splits["train"].found, manifest.unused) == (
        2,
        {"volumes": 3},
        (),
    )
    assert faults(raw, out) == ""


def test_nnunets_first_version_and_its_count(raw, out):
    draw_nnunet(raw, cases=2)
    describe(raw, channel_names={"0": "CT"}, labels={"background": 0, "liver": 1}, numTraining=3)
    manifest = run(raw, out)
    assert "promises 3 training cases, and there are 2" in manifest.warnings[0]
    assert "the values 2, which are none of the dataset's classes" in manifest.warnings[1]
    assert unused(manifest) == {f"imagesTr/pet_00{k}_0001.nii.gz" for k in range(2)}
    assert_proved(raw, out)
    training = [{"image": f"./imagesTr/pet_00{k}.nii.gz", "label": f"./labelsTr/pet_00{k}.nii.gz"} for k in range(2)]
    describe(raw, modality={"0": "CT", "1": "SUV"}, training=training)
    run(raw, out, strict=True)
    assert_case(out, "pet_001", [2, 3], classes(1))
    assert_proved(raw, out)


def test_regions_and_ignored_voxels(raw, out):
    draw_nnunet(raw, cases=1)
    write(raw / "labelsTr/pet_000.nii.gz", label := classes(0, (0, 1, 2, 3)))
    labels = {"background": 0, "whole": [1, 2], "core": 2, "ignore": 3}
    describe(raw, channel_names={"0": "CT", "1": "SUV"}, labels=labels, regions_class_order=[1, 2])
    manifest = run(raw, out, strict=True)
    assert names(manifest) == {0: "background", 1: "whole (1)", 2: "core", 3: "ignore"}
    details = manifest.splits["train"].details
    assert (details["regions"][1], details["regions_class_order"]) == ({"name": "whole", "labels": [1, 2]}, [1, 2])
    assert_proved(raw, out)
    assert names(run(raw, out, classes="core")) == {0: "background", 1: "core", 2: "ignore"}
    assert_case(out, "pet_000", [0, 1], np.array([0, 0, 1, 2])[label])
    assert_proved(raw, out)


def test_the_audit_finds_wrong_channels_and_names(raw, out, monkeypatch):
    draw_nnunet(raw)
    stacked, legend = assembling.stacked, descriptions._legend
    with monkeypatch.context() as patch:
        patch.setattr(assembling, "stacked", lambda members, names: stacked(members[::-1], names))
        run(raw, out)
    assert "calls its channels ['CT', 'SUV'], and dataset.json ['SUV', 'CT']" in faults(raw, out)
    with monkeypatch.context() as patch:
        patch.setattr(descriptions, "_legend", lambda *given: layout.Legend(legend(*given).classes[:2]))
        run(raw, out)
    assert "do not have 'tumour'" in faults(raw, out)
    run(raw, out)
    write(raw / "imagesTr/pet_002_0001.nii.gz", scan(50))
    assert "its data is not that of" in faults(raw, out)


@pytest.mark.parametrize(
    ("case", "endings", "values"),
    [
        ("BraTS2021_0000{}", ["_t1", "_t1ce", "_t2", "_flair", "_seg"], (0, 1, 2, 4)),
        ("BraTS-GLI-00007-00{}", ["-t1n", "-t1c", "-t2w", "-t2f", "-seg"], (0, 1, 2, 3)),
    ],
)
def test_brats(case, endings, values, raw, out):
    for name in (case.format(0), case.format(1)):
        for seed, ending in enumerate(endings):
            values_of = classes(0, values) if "seg" in ending else scan(seed + 9 * int(name[-1]))
            write(raw / name / f"{name}{ending}.nii.gz", values_of)
    manifest = run(raw, out, strict=True)
    assert channels(manifest) == [ending[1:] for ending in endings[:4]]
    assert names(manifest) == dict(zip(values, ["background", "necrosis", "oedema", "enhancing"], strict=True))
    assert_case(out, f"{name}/{name}", range(9, 13), classes(0, values))
    assert_proved(raw, out)

    manifest = run(raw, out, classes="oedema,core=necrosis+enhancing", channels=endings[3][1:] + "," + endings[0][1:])
    assert_case(out, f"{name}/{name}", [12, 9], classes(0, (0, 2, 1, 2)))
    assert_proved(raw, out)
    warnings = run(raw, out, val=1).warnings
    assert ["--group 'BraTS-[A-Z]+-[0-9]+'" in each for each in warnings] == [True] * ("GLI" in case)
    for ending in endings[1:4]:
        (raw / name / f"{name}{ending}.nii.gz").unlink()
    with pytest.raises(DataError, match=f"lacks the channel {endings[1][1:]}, "):
        run(raw, out)


@pytest.mark.parametrize(("images", "labels"), [("Training/img", "Training/label"), ("imagesTr", "labelsTr")])
def test_btcv(images, labels, raw, out):
    for case in (1, 2, 21):
        write(raw / images / f"img{case:04}.nii.gz", scan(case))
        write(raw / labels / f"label{case:04}.nii.gz", classes(case))
    write(raw / "Testing/img/img0061.nii.gz", scan(61))
    assert list(run(raw, out, strict=True).splits) == ["train", "test"]
    assert_case(out, max(reassemble(out)), [21], classes(21))
    assert_proved(raw, out)
    assert names(run(raw, out, classes="liver=2", strict=True)) == {0: "background", 1: "liver"}
    assert_case(out, max(reassemble(out)), [21], classes(21) == 2)
    assert_proved(raw, out)


def organ(start, stop):
    mask = np.zeros(SHAPE, np.uint8)
    mask[start:stop, 1:, :3] = 1
    return mask


ORGANS = {"liver": organ(0, 3), "liver_tumor": organ(2, 3), "rib_10": organ(5, 6), "rib_2": organ(4, 5)}


def draw_organs(raw, ending=".nii.gz", cases=("s1", "s2")):
    for seed, case in enumerate(cases):
        write(raw / case / f"ct{ending}", scan(seed))
        for name, mask in ORGANS.items():
            write(raw / case / f"segmentations/{name}{ending}", np.roll(mask * (255 if seed else 1), seed, 2))
    return raw


@pytest.mark.parametrize("ending", [".nii.gz", ".mha"])
def test_a_mask_for_each_organ(ending, raw, out, monkeypatch):
    monkeypatch.setattr(label_maps, "_SLAB_VOXELS", 70)
    write(draw_organs(raw, ending) / f"s1/combined_labels{ending}", classes(0))
    manifest = run(raw, out, block=4)
    assert list(names(manifest).values()) == ["background", "liver", "liver_tumor", "rib_2", "rib_10"]
    expected = organ(0, 3) + organ(2, 3) + 3 * organ(4, 5) + 4 * organ(5, 6)
    assert_case(out, "s2/ct", [1], np.roll(expected, 1, 2))
    assert manifest.splits["train"].tally.repairs == {"masks-overlap": 2 * organ(2, 3).sum()}
    assert ([each.flag for each in manifest.assumed], unused(manifest)) == (
        ["--classes"],
        {f"s1/combined_labels{ending}"},
    )
    assert_proved(raw, out)


def test_organs_are_chosen_merged_and_ordered(raw, out, monkeypatch):
    draw_organs(raw)
    options = {"classes": "liver_tumor,ribs=rib_2+rib_10,liver"}
    assert list(names(run(raw, out, strict=True, **options)).values())[1:] == ["liver_tumor", "ribs", "liver"]
    assert_case(out, "s1/ct", [0], 3 * organ(0, 3) + 2 * organ(4, 6))
    assert_proved(raw, out)
    put(raw / "s1/segmentations/liver_tumor.nii.gz", "It is never opened.")
    run(raw, out, classes="liver", strict=True)
    assert_case(out, "s1/ct", [0], organ(0, 3))
    assert_proved(raw, out)
    painted = assembling.painted
    monkeypatch.setattr(assembling, "painted", lambda masks, top: painted([(m, 3 - k) for m, k in masks], top))
    run(raw, out, classes="liver,rib_2")
    assert "has the label 2, which is not that of its name" in faults(raw, out)


def test_organs_are_numbered_alike_in_every_split(raw, out):
    draw_organs(raw, cases=("train/s1", "val/s2"))
    (raw / "val/s2/segmentations/liver.nii.gz").unlink()
    manifest = run(raw, out, splits=["val"])
    assert names(manifest)[2] == "liver_tumor"
    assert any("no mask is absent from its scan: val/s2/ct" in each.statement for each in manifest.assumed)
    assert_proved(raw, out)
    run(raw, out, splits=["val"], classes="liver")
    assert not reassemble(out, "val", "label")["s2/ct"].any()
    assert_proved(raw, out)


@pytest.mark.parametrize(
    ("values", "affine", "words"),
    [
        (classes(0), AFFINE, "has the value 2"),
        (organ(0, 1), MOVED, "has the origin"),
        (organ(0, 1)[1:], AFFINE, "5, 5"),
    ],
)
def test_a_bad_mask_costs_its_case(values, affine, words, raw, out):
    write(draw_organs(raw) / "s2/segmentations/rib_2.nii.gz", values, affine)
    with pytest.raises(DataError, match=f"rib_2.nii.gz.*{words}"):
        run(raw, out)
    assert run(raw, out, on_error="skip").splits["train"].records == 1
    assert faults(raw, out) == ""


def test_masks_in_any_place_by_a_glob(raw, out):
    for case in (1, 2):
        write(raw / f"p{case}_ct.nii", scan(case))
        write(raw / f"p{case}_kidney.nii", organ(0, case))
        write(raw / f"p{case}_spleen.nii", organ(3, 4))
    assert names(run(raw, out, data_files="*_ct.nii", label_files="*_[ks]*")) == dict(
        enumerate(["background", "kidney", "spleen"])
    )
    assert_case(out, "p2_ct", [2], organ(0, 2) + 2 * organ(3, 4))
    assert_proved(raw, out)


def draw_bids(raw):
    put(raw / "dataset_description.json", "{}")
    put(raw / "participants.tsv", "participant_id\nsub-01\nsub-02\n")
    put(raw / "derivatives/manual/dseg.tsv", "index\tname\n1\tgray\n2\twhite\n")
    for seed, (subject, session) in enumerate([("01", "retest"), ("01", "test"), ("02", "test")]):
        folder, stem = f"sub-{subject}/ses-{session}", f"sub-{subject}_ses-{session}"
        for at, name in enumerate([f"anat/{stem}_T1w", f"anat/{stem}_run-1_FLAIR", f"dwi/{stem}_adc"]):
            write(raw / folder / f"{name}.nii.gz", scan(3 * seed + at))
            put(raw / folder / f"{name}.json", "{}")
        write(raw / f"derivatives/manual/{folder}/anat/{stem}_desc-tissue_dseg.nii.gz", classes(seed))
        write(raw / f"derivatives/n4/{folder}/anat/{stem}_desc-preproc_T1w.nii.gz", scan(99))
    return raw


def test_bids(raw, out):
    manifest = run(draw_bids(raw), out)
    assert (list(manifest.splits), channels(manifest), names(manifest)[2]) == (["train"], ["T1w", "FLAIR"], "white")
    assert (manifest.assumed, [each.count for each in manifest.unused if not each.asked]) == ((), [6])
    assert_case(out, "sub-01_ses-test", [3, 4], classes(1))
    assert_proved(raw, out)
    put(raw / "derivatives/manual/dseg.tsv", "index\tname\n2\tgray\n1\twhite\n")
    assert "its classes are not those of derivatives/manual/dseg.tsv" in faults(raw, out)
    run(raw, out, channels="adc,t1w", strict=True, val=2, group="sub-[0-9]+")
    assert_case(out, "sub-01_ses-test", [5, 3], classes(1), "val")
    assert_proved(raw, out)
    (raw / "sub-02/ses-test/anat/sub-02_ses-test_T1w.nii.gz").unlink()
    with pytest.raises(DataError, match=r"sub-02.*lacks the channel T1w"):
        run(raw, out)
    run(raw, out, on_error="skip")
    assert faults(raw, out) == ""


def test_bids_with_several_labels(raw, out):
    draw_bids(raw)
    for label in sorted(raw.glob("derivatives/manual/*/*/*/*")):
        for name in ("liver", "rib_2"):
            write(label.with_name(label.name.replace("desc-tissue_dseg", f"label-{name[:3]}_mask")), ORGANS[name])
    with pytest.raises(DataError, match=r"(?s)only one label.*--label-files"):
        run(raw, out)
    assert names(run(raw, out, label_files="*_mask.nii.gz")) == {0: "background", 1: "liv", 2: "rib"}
    assert_case(out, "sub-02_ses-test", [6, 7], organ(0, 3) + 2 * organ(4, 5))
    assert_proved(raw, out)


def test_bids_runs_are_cases_of_their_own(raw, out):
    for seed, name in enumerate(["run-1_T1w", "run-1_T2w", "run-2_T1w", "run-2_T2w"]):
        write(raw / f"sub-a/anat/sub-a_{name}.nii", scan(seed))
    for number in (1, 2):
        write(raw / f"derivatives/x/sub-a/anat/sub-a_run-{number}_label-L_mask.nii", classes(number))
    run(raw, out, strict=True)
    assert_case(out, "sub-a_run-2", [2, 3], classes(2))
    assert_proved(raw, out)


def test_keys_are_channels(raw, out):
    for case in (0, 1):
        save_hdf5(raw / f"{case}.h5", {"flair": scan(case), "t1": scan(case + 2), "seg": classes(case)})
    [guess] = run(raw, out).assumed
    assert guess.flag == "--channels t1,flair"
    assert_case(out, "1", [3, 1], classes(1))
    assert_proved(raw, out)
    save_hdf5(raw / "2.h5", {"t1": scan(0), "seg": classes(0)})
    with pytest.raises(DataError, match=r"2\.h5 lacks the channel flair"):
        run(raw, out)


@pytest.mark.parametrize("pattern", ["sim{case}_{name}.npy", "{name}/sim{case}.npy", "sim{case}.npz"])
def test_any_names_are_channels_if_the_user_says_so(pattern, raw, out):
    for case in (0, 1):
        arrays = {name: scan(3 * case + at) for at, name in enumerate(["vx", "vy", "rho"])}
        for name, values in arrays.items():
            (path := raw / pattern.format(case=case, name=name)).parent.mkdir(parents=True, exist_ok=True)
            np.savez(path, **arrays) if path.suffix == ".npz" else np.save(path, values)
    assert channels(run(raw, out, channels="rho,vx", strict=True)) == ["rho", "vx"]
    assert_case(out, "sim1", [5, 3])
    assert_proved(raw, out)
    with pytest.raises((DataError, UsageError), match="channel"):
        run(raw, out, channels="a,b")


def test_a_rerun_sees_a_later_channel_and_a_mask_change(raw, out):
    draw_organs(raw, cases=["s1"])
    write(raw / "s1/pet.nii.gz", scan(1))
    first = run(raw, out, classes="liver")
    assert convert("volumes", raw, out, workers=1, classes=["liver"]).fingerprints == first.fingerprints
    for name, values in (("pet", scan(2)), ("segmentations/liver", organ(0, 1))):
        run(raw, out, classes="liver")
        write(raw / f"s1/{name}.nii.gz", values)
        with pytest.raises(Exception, match="--overwrite"):
            convert("volumes", raw, out, workers=1, classes="liver")


def test_a_value_of_no_class_is_not_made_background(raw, out):
    write(draw_nnunet(raw, cases=1) / "labelsTr/pet_000.nii.gz", classes(0, (0, 1, 7)))
    with pytest.raises(DataError, match="has the value 7, which is none of the dataset's classes"):
        run(raw, out, classes="liver")


@pytest.mark.parametrize("draw", [draw_nnunet, draw_organs])
def test_layouts_with_preprocessing_and_packing(draw, raw, out):
    options = {"classes": "liver"}
    run(draw(raw), out, **options)
    whole = {field: reassemble(out, field=field) for field in ("data", "label")}
    run(raw, out, orient="RAS", spacing="median", normalize="ct", **options)
    for name, label in reassemble(out, field="label").items():
        np.testing.assert_array_equal(label, whole["label"][name].swapaxes(0, 1)[::-1])
    assert_proved(raw, out)
    run(raw, out, spacing="1,1,2", normalize="zscore", val=1, **options)
    assert_proved(raw, out)
    run(raw, out, pack=True, **options)
    with VolumeReader(out, "train", batch_size=1, output="numpy", training=False) as reader:
        batches = list(reader)
    for field, volumes in whole.items():
        assert sorted(batch[field][0].sum() for batch in batches) == pytest.approx(
            sorted(map(np.sum, volumes.values()))
        )
    assert_proved(raw, out)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (("p{}_ct", "p{}_pet", "p{}_tumor"), {"label_files": "*_tumor*"}),
        (("p{}_ct", "p{}_pt", "p{}_gtvt"), {"label_files": "*gtvt*", "channels": "ct,pt"}),
        (("imagesTr/p{}__CT", "imagesTr/p{}__PT", "labelsTr/p{}"), {}),
    ],
)
def test_ct_and_pet_with_a_label(names, options, raw, out):
    for case in (1, 2):
        for name, values in zip(names, (scan(case), scan(10 + case), classes(case)), strict=True):
            write(raw / f"{name.format(case)}.nii.gz", values)
    run(raw, out, **options)
    assert_case(out, "p2", [2, 12], classes(2))
    assert_proved(raw, out)
