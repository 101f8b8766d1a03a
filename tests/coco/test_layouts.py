"""Folders, zips and file names as exporters leave them."""

import json
import os
import unicodedata
import zipfile

import pytest

from dataprep.converters import convert
from dataprep.core import DataError, UsageError
from tests.support.coco import PICTURES, Converted, document, records, write_raw
from tests.support.files import copy_tree, cut, flip_bit, put, snapshot, zip_folder


def named(*names, key="file_name"):
    content = document()
    for image, name in zip(content["images"], names, strict=True):
        del image["file_name"]
        image[key] = name
    return content


def pictures_of(out, split):
    return {record["image/encoded"] for record in records(out, split)}


@pytest.mark.parametrize(
    ("json_name", "folder", "split", "content"),
    [
        ("annotations/instances_val2014.json", "val2014", "val", None),
        ("annotations/instances_train2017.json", "images/train2017", "train", None),
        ("coco/annotations/instances_val2017.json", "coco/val2017", "val", None),
        ("annotations/image_info_test2017.json", "test2017", "test", None),
        ("annotations/image_info_test-dev2017.json", "test2017", "test-dev", None),
        ("annotations/person_keypoints_val2017.json", "val2017", "val", None),
        ("valid/_annotations.coco.json", "valid", "val", None),
        ("annotations/instances_default.json", "images", "train", None),
        ("annotations/instances_Validation.json", "images/Validation", "val", None),
        ("annotations/instances_cars.json", "images/cars", "train", None),
        ("result.json", "images", "train", named("images\\a.jpg", "/data/upload/3/b.jpg")),
        ("labels.json", "data", "train", None),
        ("validation/labels.json", "validation/data", "val", None),
        ("lvis_v1_val.json", "train2017", "val", named(*(f"http://x/train2017/{n}" for n in PICTURES), key="coco_url")),
        ("Mine.JSON", "photos", "train", None),
    ],
)
def test_layouts_are_found(json_name, folder, split, content, tmp_path, out):
    raw = write_raw(tmp_path / "raw", content, json_name, folder)
    put(raw / "info.json", '{"note": "not annotations"}')
    assert list(convert("coco", raw, out, workers=1).splits) == [split]
    assert pictures_of(out, split) == set(PICTURES.values())


@pytest.mark.parametrize(("export", "counts"), [("roboflow", [2, 1]), ("datumaro", [1, 1])])
def test_real_exports(export, counts, samples, out):
    manifest = convert("coco", samples / "exports" / export, out, workers=1)
    assert {name: split.records for name, split in manifest.splits.items()} == {"train": counts[0], "val": counts[1]}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_official_zips_give_the_bytes_of_the_folders(method, drawn, tmp_path):
    for inner in ("train", "val", "annotations"):
        zip_folder(drawn, inner, tmp_path / "zips" / f"{inner}_2017.zip", method)
    convert("coco", drawn, tmp_path / "a", workers=1)
    convert("coco", tmp_path / "zips", tmp_path / "b", workers=1)
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")


def test_one_zip_and_a_zip_beside_its_unpacked_files(drawn, tmp_path):
    both = copy_tree(drawn, tmp_path / "both")
    zip_folder(drawn, ".", both / "export.zip")
    for name, raw in (("a", drawn), ("b", both), ("c", both / "export.zip")):
        convert("coco", raw, tmp_path / name, workers=1)
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b") == snapshot(tmp_path / "c")


def test_damaged_zips(drawn, tmp_path, out):
    raw = tmp_path / "raw"
    copy_tree(drawn / "annotations", raw / "annotations")
    archive = zip_folder(drawn, "val", raw / "val.zip")
    flip_bit(archive, 2000)
    with pytest.raises(DataError, match=r"val/000033\.jpg: its bytes in the zip are damaged"):
        convert("coco", raw, out, workers=1, splits="val")
    cut(archive, 5000)
    with pytest.raises(DataError, match=r"val\.zip is not a readable zip"):
        convert("coco", raw, out, workers=1, splits="val")


def test_clutter_changes_nothing(drawn, tmp_path):
    raw = copy_tree(drawn, tmp_path / "raw")
    for name in (
        *(".DS_Store", "train/Thumbs.db", "train/._000001.jpg", "train/000001.jpg.aux.xml", "val/desktop.ini"),
        *("__MACOSX/annotations/instances_val.json", "annotations/._instances_val.json", ".git/x.zip"),
        *("annotations/.ipynb_checkpoints/instances_val-checkpoint.json", "annotations/instances_val.json~"),
    ):
        put(raw / name, b"\0junk")
    (raw / "train" / "loop").symlink_to(raw)
    assert convert("coco", raw, tmp_path / "a", workers=1) == convert("coco", drawn, tmp_path / "b", workers=1)


def test_a_test_folder_needs_no_json(tmp_path):
    put(write_raw(tmp_path / "raw") / "test2017/000000000139.JPG", PICTURES["a.jpg"])
    [record] = Converted(tmp_path, split="test").records
    assert (record["image/source_id"], record["image/object/mask"]) == (b"139", [])


@pytest.mark.parametrize(
    "name",
    [
        "C:\\Users\\x\\val2017\\a.jpg",
        "/home/x/photos/a.jpg",
        "../../a.jpg",
        "val2017\\a.jpg",
        "A.JPG",
        "file:///x/a.jpg",
        "https://x/%61.jpg?signature=1",
        "/data/local-files/?d=x/a.jpg",
    ],
)
def test_other_machines_paths_are_resolved(name, tmp_path):
    result = Converted(tmp_path, named(name, "b.jpg"))
    assert (result.records[0]["image/encoded"], result.ledger[0].source) == (PICTURES["a.jpg"], "val2017/a.jpg")
    assert result.tally.repairs == {"path-resolved": 1}


def test_accents_as_macos_stores_them(tmp_path):
    pictures = {unicodedata.normalize("NFD", "é.jpg"): PICTURES["a.jpg"], "b.jpg": PICTURES["b.jpg"]}
    assert (
        Converted(tmp_path, named("é.jpg", "b.jpg"), pictures=pictures).records[0]["image/encoded"] == PICTURES["a.jpg"]
    )


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    pictures = {"x/a.jpg": PICTURES["a.jpg"], "y/a.jpg": PICTURES["b.jpg"], "b.jpg": PICTURES["b.jpg"]}
    with pytest.raises(DataError, match=r"could be val2017/x/a\.jpg, val2017/y/a\.jpg"):
        Converted(tmp_path, named("D:\\z\\a.jpg", "b.jpg"), pictures=pictures)


@pytest.mark.parametrize("spell", [str, lambda path: f"../../{path.name}"])
def test_nothing_outside_raw_is_opened(spell, tmp_path):
    outside = put(tmp_path / "outside.jpg", PICTURES["a.jpg"])
    with pytest.raises(DataError, match=r"outside\.jpg: the image is listed, but there is no such file"):
        Converted(tmp_path, named(spell(outside), "b.jpg"))


@pytest.mark.parametrize("present", [["b.jpg"], []])
def test_a_missing_image_is_not_taken_from_another_split(present, tmp_path):
    raw = write_raw(tmp_path / "raw", pictures={name: PICTURES[name] for name in present})
    write_raw(raw, None, "annotations/instances_train2017.json", "train2017")
    with pytest.raises(DataError, match=r"a\.jpg"):
        Converted(tmp_path)


def test_splits_cut_from_one_folder(tmp_path):
    first, second = document()["images"]
    raw = write_raw(tmp_path / "raw", {"images": [first]}, "train.json", "train2017")
    put(raw / "val.json", json.dumps({"images": [second]}))
    assert [record["image/encoded"] for record in Converted(tmp_path).records] == [PICTURES["b.jpg"]]


def test_overrides(tmp_path, out):
    raw = write_raw(tmp_path / "raw")
    write_raw(raw, None, "annotations/instances_val2014.json", "val2014")
    with pytest.raises(DataError, match=r"(?s)both describe val.*--annotations"):
        convert("coco", raw, out, workers=1)
    swapped = dict(zip(PICTURES, reversed(PICTURES.values()), strict=True))
    elsewhere = write_raw(tmp_path / "elsewhere", json_name="x.json", folder="pics", pictures=swapped)
    annotations = ["annotations/instances_val2014.json", f"test={elsewhere / 'x.json'}"]
    convert("coco", raw, out, workers=1, annotations=annotations, images=["val2014", f"test={elsewhere / 'pics'}"])
    assert [records(out, split)[0]["image/encoded"] for split in ("val", "test")] == list(PICTURES.values())
    with pytest.raises(UsageError, match="need a split each"):
        convert("coco", raw, tmp_path / "b", workers=1, annotations=annotations, images=["val2014", "val2017"])


def test_nothing_found_says_where_it_looked(tmp_path, out):
    put(tmp_path / "raw/readme.txt", "hello")
    with pytest.raises(DataError, match=r"(?s)no COCO annotation file in .*raw.*Roboflow"):
        convert("coco", tmp_path / "raw", out, workers=1)


def test_a_split_whose_images_were_not_downloaded(tmp_path, out):
    raw = write_raw(tmp_path / "raw")
    put(raw / "annotations/instances_train2017.json", json.dumps(named("x.jpg", "y.jpg")))
    with pytest.raises(DataError, match=r"(?s)None of the 2 images.*leave train out with --split"):
        convert("coco", raw, out, workers=1)
    assert list(convert("coco", raw, out, workers=1, splits=["validation"]).splits) == ["val"]


def test_images_that_no_file_lists_are_mentioned(tmp_path, caplog):
    put(write_raw(tmp_path / "raw") / "val2017" / os.fsdecode(b"extra.jpg"), PICTURES["a.jpg"])
    assert len(Converted(tmp_path).records) == 2
    assert "val2017/extra.jpg" in caplog.text


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (["a.jpg", "b.jpg"], ["images/a.jpg", "masks/a.jpg", "masks/b.jpg"]),
        (["a.jpg", "b.jpg"], ["photos/a.jpg", "masks/a.jpg", "masks/b.jpg"]),
        (["cam1/a.jpg", "cam2/a.jpg"], ["images/cam1/a.jpg"]),
        (["cam2/a.jpg", "cam2/b.jpg"], ["images/cam2/a.jpg", "images/cam1/b.jpg"]),
        (["D:/cam1/a.jpg", "D:/cam2/a.jpg"], ["images/a.jpg"]),
    ],
)
def test_a_namesake_never_stands_in_for_a_missing_image(names, files, tmp_path, out):
    raw = write_raw(tmp_path / "raw", named(*names), "x.json", ".", dict.fromkeys(files, PICTURES["a.jpg"]))
    with pytest.raises(DataError, match=r"a\.jpg|b\.jpg"):
        convert("coco", raw, out, workers=1)


@pytest.mark.parametrize("present", [["b.jpg"], []])
def test_subsets_do_not_borrow_each_others_images(present, tmp_path, out):
    raw = write_raw(tmp_path / "raw", None, "annotations/instances_night.json", "images/night")
    write_raw(raw, None, "annotations/instances_day.json", "images/day", {name: PICTURES[name] for name in present})
    with pytest.raises(DataError, match=r"a\.jpg"):
        convert("coco", raw, out, workers=1)


def test_objects_in_a_file_named_labels(tmp_path):
    put(write_raw(tmp_path / "raw", json_name="labels_val.json") / "captions_val.json", '{"annotations": []}')
    assert Converted(tmp_path).tally.written["annotations"] == 3


def test_out_behind_a_link_in_raw_is_refused(tmp_path):
    store = write_raw(tmp_path / "store")
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/data").symlink_to(store)
    with pytest.raises(UsageError, match="never written to"):
        convert("coco", tmp_path / "raw", store / "out", workers=1)
