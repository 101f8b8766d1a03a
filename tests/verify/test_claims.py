"""Each clause that verify can prove has a planted fault here, which only the check behind that clause sees."""

import dataclasses
import importlib

import msgspec
import numpy as np
import pytest

from dataprep.converters import convert, write_dataset
from dataprep.converters.sources.coco.builder import CocoBuilder
from dataprep.converters.sources.coco.panoptic.builder import PanopticBuilder
from dataprep.converters.sources.imagenet.builder import EncodedBuilder
from dataprep.converters.sources.segmentation.patches import PatchBuilder
from dataprep.converters.sources.table.builder import TableBuilder
from dataprep.converters.sources.volumes import builder as volume_builder
from dataprep.core import Manifest, read_manifest
from dataprep.core.model.manifest import encode_manifest
from dataprep.kinds import registry
from dataprep.kinds.keys import CORNERS
from dataprep.readers import EpochPlan
from dataprep.verifiers import verify
from tests.support import cubes, imagenet, panoptic, records, scenes, tables, tiles
from tests.support.coco import document, write_raw
from tests.support.files import put
from tests.support.planted import tamper


def planted(dataset, builder, draw, change, **options):
    def write(folder, monkeypatch):
        tamper(monkeypatch, builder, change)
        convert(dataset, draw(folder / "raw"), folder / "out", workers=1, shards=1, **options)

    return write


def coco(change):
    return planted("coco", CocoBuilder, write_raw, change)


def photos(change, draw=imagenet.flat):
    return planted("imagenet", EncodedBuilder, draw, change)


def annotated(change):
    return planted("table", TableBuilder, tables.hugging_face, change)


def patches(change):
    return planted("inria", PatchBuilder, tiles.draw, change, patch=32)


def scene_patches(change):
    return planted("segmentation", PatchBuilder, scenes.draw_land_cover, change, patch=32)


def unlisted_classes(folder, monkeypatch):
    """With no classes, the label's base is all that can be checked."""
    photos(lambda _: {"class/label": 0, "object/bbox/label": [], **{each: [] for each in CORNERS}})(folder, monkeypatch)
    rewrite_manifest(folder / "out", lambda plain: plain.update(classes=[]))


def misdescribed_block(folder, monkeypatch):
    convert("volumes", cubes.draw(folder / "raw"), folder / "out", workers=1)
    rewrite_manifest(folder / "out", lambda plain: plain["splits"]["val"]["shards"][0]["details"].update(shape=[1] * 3))


def cut_photos(folder, monkeypatch):
    write_dataset(folder / "out", records.ITEMS, lambda item: {"a": records.build(item)["photo"][:-90]}, workers=1)


def rewrite_manifest(out, change):
    change(plain := msgspec.json.decode(msgspec.json.encode(read_manifest(out))))
    put(out / "manifest.json", encode_manifest(msgspec.convert(plain, Manifest, str_keys=True)))


IMAGES, BOXES = "every image decodes at its declared size", "all boxes are in range and line up with their labels"
FAULTS = {
    ("detection", IMAGES): coco(lambda _: {"height": 99}),
    ("detection", BOXES): coco(lambda record: {CORNERS[2]: [1.5] * len(record[CORNERS[2]])}),
    ("detection", "every mask fits its image"): coco(
        lambda record: {"object/mask": [each[:60] for each in record["object/mask"]]}
    ),
    ("detection", "every label is among the classes"): coco(
        lambda record: {"object/class/label": [2] * len(record[CORNERS[0]])}
    ),
    ("classification", IMAGES): photos(lambda _: {"height": 99}),
    ("classification", BOXES): photos(lambda record: {CORNERS[2]: [1.5] * len(record[CORNERS[2]])}),
    ("classification", "no label lies below the format's first"): unlisted_classes,
    ("classification", "every label is among the classes"): photos(
        lambda record: {"class/label": 9, "object/bbox/label": [9] * len(record[CORNERS[0]])}
    ),
    ("detection", "the panoptic maps fit their image, the classes and each other"): planted(
        "coco",
        PanopticBuilder,
        panoptic.write_panoptic,
        lambda record: {"panoptic/instance_mask": record["panoptic/category_mask"]},
        panoptic=True,
    ),
    ("segmentation", f"{IMAGES}, with any mask of that size and of known classes"): scene_patches(
        lambda _: {"mask": np.full((32, 32), 99)}
    ),
    ("segmentation", "every record starts inside its tile"): scene_patches(lambda _: {"offset": (0, 999)}),
    ("buildings", f"{IMAGES}, with any mask of that size and of 0, 1 and nodata"): patches(
        lambda _: {"mask": np.full((32, 32), 255)}
    ),
    ("buildings", "every record starts inside its tile"): patches(lambda _: {"offset": (0, 99)}),
    ("volumes", "every array has the shape that the manifest gives its block"): misdescribed_block,
    ("annotated", IMAGES): annotated(lambda _: {"height": 99}),
    ("annotated", "every label is among the classes"): annotated(lambda _: {"labels": [9], "label_names": [b"cat"]}),
    ("records", "every JPEG and PNG value decodes"): cut_photos,
}


KINDS = {name: (f"dataprep.kinds.{name}", "KIND") for name in registry._KINDS}
KINDS["buildings"] = "dataprep.kinds.segmentation", "BUILDINGS"


def test_every_check_has_a_fault():
    kinds = {name: registry.load(":".join(place)) for name, place in KINDS.items()}
    assert FAULTS.keys() == {(name, check.claim) for name, kind in kinds.items() for check in kind.checks}


@pytest.mark.parametrize(("kind", "claim"), FAULTS)
def test_a_claim_stands_and_falls_with_its_check(kind, claim, tmp_path, out, monkeypatch):
    FAULTS[kind, claim](tmp_path, monkeypatch)
    report = verify(out, deep=True, workers=1)
    of_records = [each for each in report.proved if "noted as foreground" not in each]
    assert ({fault.check for fault in report.faults}, of_records) == ({"content"}, [])
    whole = registry.load(":".join(KINDS[kind]))
    others = tuple(check for check in whole.checks if check.claim != claim)
    monkeypatch.setattr(".".join(KINDS[kind]), dataclasses.replace(whole, checks=others))
    report = verify(out, deep=True, workers=1)
    assert (report.faults, claim in report.proved[0].lower()) == ([], False)


def test_a_record_that_does_not_fit_its_schema(out):
    write_dataset(out, {"val": [1]}, lambda _: {"v": np.zeros(3, np.int64)}, workers=1)
    rewrite_manifest(out, lambda plain: plain["splits"]["val"]["schema"]["fields"][0].update(shape=[4]))
    report = verify(out, deep=True)
    assert (report.proved, "the schema says int64 (4,)" in report.faults[0].problem) == ([], True)


def test_nothing_is_claimed_of_what_is_not_there(tmp_path, out):
    convert("coco", write_raw(tmp_path / "raw", document() | {"annotations": []}), out, workers=1)
    assert verify(out, deep=True).proved == [f"Every record fits its schema, and {IMAGES}."]


def test_nothing_is_claimed_of_an_unknown_kind(tf, tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "train.tfrecord")) as writer:
        (example := tf.train.Example()).features.feature["sound"].bytes_list.value.append(b"not decoded")
        writer.write(example.SerializeToString())
    report = verify(tmp_path, deep=True)
    assert (report.ok, report.proved, "nothing installed knows" in report.unchecked[-1]) == (True, [], True)


def shifted_keypoints(folder, monkeypatch):
    (content := document())["annotations"][0]["keypoints"] = [5, 6, 2]
    key = "object/keypoint/x"
    change = lambda record: {key: [x + 0.1 for x in record[key]]}  # noqa: E731
    planted("coco", CocoBuilder, lambda raw: write_raw(raw, content), change)(folder, monkeypatch)


def reversed_label(folder, monkeypatch):
    monkeypatch.setattr(volume_builder, "_cast", lambda values, _: values[:, ::-1] if values.itemsize == 1 else values)
    convert("volumes", cubes.draw(folder / "raw"), folder / "out", workers=1)


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (shifted_keypoints, "its keypoints are not the JSON's"),
        (photos(lambda _: {"encoded": next(iter(imagenet.VAL.values()))}), "not the file's bytes"),
        (patches(lambda record: {"image": record["image"][::-1]}), "its image is not that of"),
        (reversed_label, "its label is not that of"),
    ],
    ids=["keypoints", "photo", "tile", "label"],
)
def test_what_an_audit_names_it_compares(write, words, tmp_path, out, monkeypatch):
    """test_against.py has the audits' other words."""
    write(tmp_path, monkeypatch)
    report = verify(out, against=tmp_path / "raw", workers=1)
    assert any(words in fault.problem for fault in report.faults)
    assert not any("is in the shards" in sentence for sentence in report.proved)


@pytest.mark.parametrize("fault", ["repeats 1 sample", "gives the ranks"])
def test_a_plan_that_is_wrong(fault, out, monkeypatch):
    write_dataset(out, {"val": range(8)}, lambda number: {"n": number}, workers=1)
    step, length = EpochPlan.step, EpochPlan.__len__

    def repeating(plan, number):
        (found := step(plan, number)).index[found.index == 3] = 2
        return found

    if fault == "gives the ranks":
        monkeypatch.setattr(EpochPlan, "__len__", lambda plan: length(plan) - plan.rank)
    else:
        monkeypatch.setattr(EpochPlan, "step", repeating)
    report = verify(out, world_size=2, batch_size=2)
    assert (any(fault in each.problem for each in report.faults), report.proved) == (True, [])


def forgets_to_run(audit):
    audit.compare_records("val", lambda *_: ["differs"], [1, 1])
    audit.claim("everything")
    yield from ()


def forgets_to_claim(audit):
    yield from audit.compare_records("val", lambda *_: [], [1, 1])


@pytest.mark.parametrize(
    ("audit", "words"),
    [(forgets_to_run, "2 records against RAW"), (forgets_to_claim, "makes no claim"), (lambda _: None, "TypeError")],
)
def test_a_careless_audit_proves_nothing(audit, words, tmp_path, out, monkeypatch):
    convert("coco", raw := write_raw(tmp_path / "raw"), out, workers=1)
    monkeypatch.setattr(importlib.import_module("dataprep.verifiers.source.coco"), "check", audit)
    report = verify(out, against=raw, workers=1)
    assert words in " ".join([*report.unchecked, *map(str, report.faults)])
    assert not any("is in the shards" in sentence for sentence in report.proved)
