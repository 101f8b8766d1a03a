"""--val, --fold and --group, from raw files to records."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert, reshard
from dataprep.core import OutputError, UsageError, read_ledger
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support import cubes
from tests.support.cases import CASES
from tests.support.files import dataprep, put, snapshot, zip_folder
from tests.support.pictures import encoded, noise


@pytest.fixture
def raw(tmp_path):
    """Ten patients with four photos each. Six are healthy, three sick and one rare."""
    for number in range(40):
        name = "healthy" if number < 24 else "sick" if number < 36 else "rare"
        put(tmp_path / f"raw/{name}/patient{number // 4}_{number % 4}.jpg", encoded(noise(12, 12, number)))
    return tmp_path / "raw"


def sides(out):
    return [
        {entry.source for entry in read_ledger(out, split) if entry.status != "skipped"} for split in ("train", "val")
    ]


def run(raw, out, dataset="imagenet", **options):
    convert(dataset, raw, out, workers=1, shards=None if dataset == "volumes" else 1, **options)
    return sides(out)


def proved(out, raw):
    report = verify(out, deep=True, against=raw, workers=1)
    assert (report.faults, any("is in the shards" in each for each in report.proved)) == ([], True)


@pytest.mark.parametrize("val", [0.25, "25%", 10, "10", np.int64(10), "1/4"], ids=repr)
def test_each_class_gives_its_share(val, raw, out):
    train, held = run(raw, out, val=val)
    assert (len(train), Counter(name.partition("/")[0] for name in held)) == (30, {"healthy": 6, "sick": 3, "rare": 1})
    assert Counter(record["image/class/label"] for record in open_split(out, "val")) == {1: 6, 2: 1, 3: 3}


def test_the_seed_and_the_names_decide(raw, tmp_path, out):
    first = run(raw, out, val=0.25)
    proved(out, raw)
    zip_folder(raw, ".", tmp_path / "zipped/all.zip")  # It lists them backwards.
    assert run(tmp_path / "zipped", tmp_path / "a", val=0.25)[1] == {f"all/{name}" for name in first[1]}
    assert run(raw, tmp_path / "b", val=0.25, seed=1) != first
    before = snapshot(out)
    run(raw, out, val="25%")
    assert snapshot(out) == before
    with pytest.raises(OutputError, match="held_out"):
        run(raw, out, val=0.3)


def test_resharding_keeps_the_sides_and_the_proof(raw, tmp_path, out):
    first = run(raw, out, val=0.25)
    reshard(out, tmp_path / "new", seed=7, workers=1)
    assert sides(tmp_path / "new") == first
    proved(tmp_path / "new", raw)
    reshard(out, tmp_path / "half", splits="val", workers=1)
    report = verify(tmp_path / "half", against=raw, workers=1)
    assert (report.faults, "only one side" in str(report.unchecked)) == ([], True)


def test_another_container_has_the_bytes_of_a_conversion(raw, tmp_path, out):
    options = {"val": 0.25, "classes": "ill=sick+rare,healthy"}
    run(raw, out, **options)
    run(raw, tmp_path / "converted", format="ofrecord", **options)
    reshard(out, tmp_path / "resharded", format="ofrecord", shards=1, workers=1)
    for split in ("train", "validation"):
        assert snapshot(tmp_path / "resharded" / split) == snapshot(tmp_path / "converted" / split) != {}


@pytest.mark.parametrize("group", [None, r"patient\d+"])
@pytest.mark.parametrize("first", [0, 1])
def test_folds_partition_the_data(group, first, raw, tmp_path):
    folds = [run(raw, tmp_path / str(number), fold=(number, 5), group=group) for number in range(first, first + 5)]
    assert [len(held) for _, held in folds] == [8] * 5
    assert all(train | held == set().union(*(held for _, held in folds)) and not train & held for train, held in folds)


@pytest.mark.parametrize("group", [r"patient\d+", r"^(.*)_", r"/([a-z]+\d+)"])
def test_a_patient_stays_on_one_side(group, raw, out):
    train, held = ({name.partition("_")[0] for name in side} for side in run(raw, out, val=0.3, group=group))
    assert (train & held, len(held), "rare/patient9" in train) == (set(), 3, True)
    proved(out, raw)


@pytest.mark.parametrize("group", [r"patient\d+", r"clips/([^/]+)/"])
def test_items_with_no_match_may_stand_alone(group, tmp_path, out):
    names = [f"a/clips/patient{number // 4}/scan{number % 4}_patient{number // 4}.jpg" for number in range(12)]
    for number, name in enumerate([*names, "b/misc.jpg", "b/other.jpg"]):
        put(tmp_path / "raw" / name, encoded(noise(12, 12, number)))
    held = run(tmp_path / "raw", out, val=5, group=group, allow_ungrouped=True)[1]
    assert sorted(Counter(name.rpartition("/")[0] for name in held).values()) == [1, 4]
    proved(out, tmp_path / "raw")


def test_roboflows_copies_are_pointed_out(tmp_path, out):
    for number in range(16):
        put(tmp_path / f"raw/{'ab'[number // 8]}/{number // 4}_jpg.rf.{number}.jpg", encoded(noise(12, 12, number)))
    assert "Roboflow's copies" in str(convert("imagenet", tmp_path / "raw", out, workers=1, val=0.25).warnings)
    assert not convert(
        "imagenet", tmp_path / "raw", tmp_path / "grouped", workers=1, val=0.5, group="(.*)[.]rf[.]"
    ).warnings


def test_identical_images_never_straddle(raw, tmp_path):
    copies = {f"sick/copy{number}.jpg": f"healthy/patient{number}_0.jpg" for number in range(6)}
    for copy, original in copies.items():
        put(raw / copy, (raw / original).read_bytes())
    for seed in range(8):
        held = run(raw, tmp_path / str(seed), val=0.5, seed=seed)[1]
        assert (len(held), [copy in held for copy in copies]) == (23, [each in held for each in copies.values()])


def test_files_that_only_start_alike_are_not_tied(tmp_path, out):
    for number in range(4):
        pixels = np.zeros((100, 100, 3), np.uint8)
        pixels[0, 0] = number  # A BMP ends with its first row.
        put(tmp_path / f"raw/{'ab'[number % 2]}/{number}.bmp", encoded(Image.fromarray(pixels), "BMP"))
    assert len(run(tmp_path / "raw", out, val=0.5)[1]) == 2


def test_rare_classes_of_real_coco_reach_both_sides(samples, out):
    with pytest.raises(UsageError, match="add --split train"):
        run(samples / "coco", out, "coco", val=0.4)
    train, held = run(samples / "coco", out, "coco", val=0.4, splits="train", masks=False)
    assert (len(train), len(held)) == (30, 20)
    document = json.loads((samples / "coco/annotations/instances_train2017.json").read_text())
    pairs = {(each["category_id"], each["image_id"]) for each in document["annotations"]}
    images = Counter(label for label, _ in pairs)
    needed = {image for label, image in pairs if images[label] == 1}  # Training has no other of that class.
    trained, validated = (
        {label for record in open_split(out, split) for label in record["image/object/class/label"]}
        for split in ("train", "val")
    )
    assert trained == set(images)
    assert validated == {label for label, image in pairs if image not in needed}
    proved(out, samples / "coco")


@pytest.mark.parametrize("name", CASES)
def test_every_layout_holds_out_whole_sources(name, tmp_path, out):
    case = CASES[name]
    case.draw(raw := tmp_path / "raw")
    options = {"splits": "train", "shards": None if "shards" not in case.options else 1}
    options |= {"val_tiles": "none"} if case.dataset == "inria" else {}
    case.convert(raw, tmp_path / "all", **options)
    everything = {entry.source for entry in read_ledger(tmp_path / "all", "train")}
    case.convert(raw, out, val=1, **options | ({"val_tiles": None} if case.dataset == "inria" else {}))
    train, held = sides(out)
    assert (len(held), train | held, train & held) == (1, everything, set())
    proved(out, raw)


def test_the_audit_still_compares_what_was_held_out(raw, out, monkeypatch):
    from dataprep.converters.choices import holding_out, items

    def mislabelled(held):
        return [items.changed(item, entry=held[0].entry) if len(held) == 10 else item for item in held]

    monkeypatch.setattr(holding_out, "renumbered", mislabelled)
    run(raw, out, val=0.25)
    assert "its folder or label file gives" in str(verify(out, against=raw, workers=1).faults)


def test_volumes_of_one_patient_and_their_copies(tmp_path, out):
    for number in range(8):
        cubes.save(tmp_path / f"raw/p{number // 2}_visit{number % 2}", "npy", cubes.random_volume(number, (4, 4, 4)))
    held = run(tmp_path / "raw", out, "volumes", fold="1/4", group=r"p\d")[1]
    assert (len(held), len({name[:2] for name in held})) == (2, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"val": 0}, "between 0 and 1"),
        ({"val": 1.0}, "between 0 and 1"),
        ({"val": "0,2"}, "between 0 and 1"),
        ({"val": "1e999999999"}, "between 0 and 1"),
        ({"val": True}, "between 0 and 1"),
        ({"val": 40}, "none would be for training"),
        ({"val": 0.001}, "none would be for validation"),
        ({"fold": "6/5"}, "K/N"),
        ({"fold": "1/41"}, "too few for 41"),
        ({"val": 0.2, "fold": "1/5"}, "not both"),
        ({"group": "x"}, "needs --val"),
        ({"val": 0.2, "group": "("}, "regular expression"),
        ({"val": 0.2, "group": "patient[1-9]"}, "matches nothing in 4 paths: healthy/patient0_0.jpg"),
        ({"val": 0.2, "group": "patient"}, "make 1 group"),
    ],
    ids=str,
)
def test_wrong_choices(options, words, raw, out):
    with pytest.raises(UsageError, match=words):
        run(raw, out, **options)
    assert not out.exists()


def test_a_group_that_ties_nothing_is_pointed_out(raw, out):
    assert "puts no two items together" in str(convert("imagenet", raw, out, workers=1, val=4, group=".+").warnings)


@pytest.mark.slow
def test_from_the_command_line(raw, out):
    result = dataprep(
        "convert", "imagenet", raw, out, "--fold", "2/5", "--group", r"patient\d+", "--classes", "sick,healthy"
    )
    assert (result.returncode, "validation: 8 records" in result.stdout) == (0, True), result.stderr
    assert "--classes" not in dataprep("convert", "inria", "--help").stdout
