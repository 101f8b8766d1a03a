"""--classes and --drop-empty."""

import json
from collections import Counter

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.converters.choices import listing, relabelling
from dataprep.converters.sources.registry import source_type
from dataprep.core import DataError, UsageError, read_ledger
from dataprep.readers import ImageNetReader, open_split
from dataprep.verifiers import verify
from tests.support import coco, imagenet
from tests.support.cases import CASES
from tests.support.files import put, snapshot
from tests.support.pictures import encoded, noise

FOLDERS = ("bus", "C++", "car", "person", "traffic light")


@pytest.fixture
def raw(tmp_path):
    for number, name in enumerate(FOLDERS * 2):
        put(tmp_path / f"raw/{name}/{number // 5}.jpg", encoded(noise(12, 12, number)))
    return tmp_path / "raw"


def run(raw, out, classes, dataset="imagenet", **options):
    manifest = convert(dataset, raw, out, workers=1, shards=1, classes=classes, **options)
    report = verify(out, deep=True, against=raw, workers=1)
    assert (report.faults, any("is in the shards" in each for each in report.proved)) == ([], True)
    return manifest


def table(manifest):
    return [(entry.label, entry.name) for entry in manifest.classes]


@pytest.mark.parametrize("options", [{}, {"format": "ofrecord"}, {"size": 8}], ids=str)
def test_folders_are_kept_ordered_and_merged(options, raw, out):
    manifest = run(raw, out, "person,vehicle=car+bus", **options)
    [batch] = ImageNetReader(out, batch_size=6, shuffle=False, size=8, backend="cpu", output="numpy")
    written, skipped = (
        [entry for entry in read_ledger(out, "train") if bool(entry.skips) == each] for each in (False, True)
    )
    assert batch["label"].tolist() == [int(not entry.source.startswith("person")) for entry in written]
    assert [entry.name for entry in manifest.classes] == ["person", "vehicle"]
    assert Counter(entry.skips[0].detail for entry in skipped) == {
        "its class is C++": 2,
        "its class is traffic light": 2,
    }
    balanced = ImageNetReader(out, batch_size=6, size=8, output="numpy", backend="cpu", weights="balanced")
    assert (sorted(balanced.weights), balanced.num_classes) == ([0.75] * 4 + [1.5] * 2, 2)
    before = snapshot(out)
    run(raw, out, {"person": "person", "vehicle": ["car", "bus"]}, **options)
    assert snapshot(out) == before


@pytest.mark.parametrize("given", ["C++, Traffic  Light", ["C++", "traffic light"], '"C++";traffic light,'], ids=repr)
def test_names_as_people_type_them(given, raw, out):
    assert table(run(raw, out, given)) == [(1, "C++"), (2, "traffic light")]


@pytest.mark.parametrize(
    "content",
    [
        "person\nbike\ncar\n",
        '\ufeffClasses\r\n\r\nperson \r\nbike,,\r\n"Car"',
        "person;bike;car",
        "# mine\nperson\nbike\ncar",
    ],
    ids=repr,
)
def test_a_file_pins_classes_that_have_no_item_yet(content, raw, out):
    manifest = run(raw, out, str(put(raw / "mine.txt", content)))
    assert (table(manifest), manifest.warnings) == ([(1, "person"), (2, "bike"), (3, "car")], ())
    assert all(each.unit == "lines" for each in manifest.unused)


@pytest.mark.parametrize(
    ("content", "words"), [("car\npersn", "line 2: .*did you mean 'person'"), ("My list\ncar", "a title")]
)
def test_a_doubtful_line_is_pointed_out(content, words, raw, tmp_path, out):
    with pytest.raises(DataError, match=words):
        run(raw, out, put(tmp_path / "mine.txt", content), strict=True)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("car,persn", "'persn'; did you mean 'person'"),
        ("all=car+buss", "'buss'; did you mean 'bus'"),
        ("car,both=car+bus", "'car' is listed twice"),
        ("car,car=bus", "'car' is listed twice"),
        ("a=car,a=bus", "'a' is listed twice"),
        ("absent.txt", "or an existing file"),
        ("", "names no class"),
        ({"car", "bus"}, "in the order of the labels"),
    ],
    ids=["typo", "typo in a merge", "twice", "same name", "same new name", "no file", "empty", "set"],
)
def test_wrong_lists(given, words, raw, out):
    with pytest.raises(UsageError, match=words):
        run(raw, out, given)


def test_synsets_and_flat_validation(tmp_path, out):
    raw = imagenet.flat(tmp_path / "raw")
    first, _, last = convert("imagenet", raw, tmp_path / "all", workers=1, splits="train").classes[:3]
    manifest = run(raw, out, [last.source_id, first.name.partition(",")[0]])
    assert table(manifest) == [(1, last.name), (2, first.name)]
    for record in open_split(out, "val"):
        assert record["image/class/synset"].decode() == (last, first)[record["image/class/label"] - 1].source_id


@pytest.mark.parametrize("drop_empty", [False, True])
def test_real_coco(drop_empty, samples, out):
    manifest = run(samples / "coco", out, "person,vehicle=car+bus+truck", "coco", splits="val", drop_empty=drop_empty)
    document, labels = (
        json.loads((samples / "coco/annotations/instances_val2017.json").read_text()),
        {1: 1, 3: 2, 6: 2, 8: 2},
    )
    expected = {} if drop_empty else {image["id"]: [] for image in document["images"]}
    for each in document["annotations"]:
        if each["category_id"] in labels:
            expected.setdefault(each["image_id"], []).append((labels[each["category_id"]], round(each["area"])))
    found = {
        int(record["image/source_id"]): list(
            zip(record["image/object/class/label"], record["image/object/area"].round(), strict=True)
        )
        for record in open_split(out, "val")
    }
    assert (found, table(manifest)) == (expected, [(1, "person"), (2, "vehicle")])
    assert manifest.splits["val"].tally.skips["class-not-chosen"] == 382 - sum(map(len, expected.values()))


def test_drop_empty_spares_a_split_with_no_labels(tmp_path, out):
    raw = coco.write_raw(tmp_path / "raw")
    put(raw / "test2017/1.jpg", coco.PICTURES["a.jpg"])
    manifest = run(raw, out, "café", "coco", drop_empty=True)
    assert {name: split.records for name, split in manifest.splits.items()} == {"val": 1, "test": 1}


# Masks apply the choice pixel by pixel, and are tested with their layouts.
WITH_CLASSES = [
    name for name, case in CASES.items() if (own := source_type(case.dataset)).has_classes and not own.applies_choices
]


def draw(name, tmp_path):
    """The raw data, the options for its train, and two of its classes with the count of their labels."""
    CASES[name].draw(raw := tmp_path / "raw")
    options = {"splits": "train", "shards": 1}
    manifest = CASES[name].convert(raw, tmp_path / "all", **options)
    counts = label_counts(tmp_path / "all")
    return raw, options, {entry.name: counts[entry.label] for entry in manifest.classes if counts[entry.label]}


def label_counts(out):
    keys = (
        "image/object/class/label",
        "object/class/label",
        "image/class/label",
        "class/label",
        "label",
        "labels",
        "image/labels",
    )
    values = (next(record[key] for key in keys if key in record) for record in open_split(out, "train"))
    return Counter(label for each in values for label in np.ravel(each).tolist())


@pytest.mark.parametrize("name", WITH_CLASSES)
def test_every_layout_keeps_the_chosen_class_alone(name, tmp_path, out):
    raw, options, counts = draw(name, tmp_path)
    [entry] = CASES[name].convert(raw, out, classes={"kept": list(counts)[-1]}, drop_empty=True, **options).classes
    assert (entry.name, label_counts(out)) == ("kept", {entry.label: list(counts.values())[-1]})
    report = verify(out, deep=True, against=raw, workers=1)
    assert (report.faults, any("is in the shards" in each for each in report.proved)) == ([], True)


@pytest.mark.parametrize("name", WITH_CLASSES)
def test_each_audit_sees_a_chosen_class_that_was_lost(name, tmp_path, out, monkeypatch):
    def losing(found, chosen, known):
        return relabelling.choose_classes(found, [chosen[0]._replace(members=chosen[0].members[:1])])

    raw, options, counts = draw(name, tmp_path)
    monkeypatch.setattr(listing, "choose_classes", losing)
    CASES[name].convert(raw, out, classes={"all": list(counts)}, drop_empty=True, **options)
    report = verify(out, against=raw, workers=1)
    assert "Converted again" in str(report.proved)  # So only the audit can tell.
    assert report.faults
