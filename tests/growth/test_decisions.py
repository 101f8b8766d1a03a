"""A folder of a few new items must not be decided otherwise than the data that it is added to."""

import json

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert, write_dataset
from dataprep.core import DataError
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.files import put, snapshot
from tests.support.growing import photo
from tests.support.pictures import encoded, noise


def add(dataset, raw, out, **options):
    return convert(dataset, raw, out, workers=1, append=out.exists(), **options)


def column(out, key):
    return {record["image/filename"].decode().rpartition("/")[2]: record[key] for record in open_split(out)}


def assert_proved(out, *folders):
    assert verify(out, against=list(folders), deep=True, workers=1).faults == []


def yolo(raw, number, classes, names=None):
    put(raw / f"images/train/{number}.jpg", photo(number))
    put(raw / f"labels/train/{number}.txt", "".join(f"{each} .5 .5 .2 .2\n" for each in classes).encode())
    if names:
        put(raw / "data.yaml", f"train: images/train\nnames: {names}\n".encode())
    return raw


def masks(raw, number, values, names=None):
    mask = np.resize(np.repeat(np.array(values, np.uint8), 96), (32, 48))
    put(raw / f"images/train/{number}.png", encoded(noise(48, 32, number), "PNG"))
    put(raw / f"masks/train/{number}.png", encoded(Image.fromarray(mask), "PNG"))
    if names:
        put(raw / "classes.txt", "\n".join(names).encode())
    return raw


@pytest.mark.parametrize(("dataset", "draw"), [("yolo", yolo), ("segmentation", masks)])
def test_bare_numbers_are_refused_once_they_have_had_two_meanings(dataset, draw, tmp_path, out):
    folders = [
        draw(tmp_path / "first", 1, [0, 1, 2], ["background", "road", "sky"]),
        draw(tmp_path / "bare", 2, [0, 1, 2]),
        draw(tmp_path / "renumbered", 3, [0, 1, 2, 3], ["background", "car", "road", "sky"]),
    ]
    classes = [add(dataset, folder, out).classes for folder in folders][-1]
    assert [entry.name for entry in classes] == ["background", "road", "sky", "car"]
    before = snapshot(out)
    with pytest.raises(DataError, match="1 has meant 'road' and 'car'"):
        add(dataset, draw(tmp_path / "unclear", 4, [0, 1, 2]), out)
    assert snapshot(out) == before
    assert_proved(out, *folders)


def test_255_as_a_class_does_not_spread_to_masks_with_other_values(tmp_path, out):
    add("segmentation", masks(tmp_path / "old", 1, [0, 255]), out)
    assert add("segmentation", masks(tmp_path / "same", 2, [0, 255]), out).splits["train"].records == 2
    with pytest.raises(DataError, match="255 may mean 'no label'"):
        add("segmentation", masks(tmp_path / "new", 3, [0, 1, 255]), out)


def test_two_synsets_of_one_name_stay_apart(tmp_path, out):
    for number, synset in enumerate(("n02012849", "n03126707")):
        put(tmp_path / f"{synset}/train/{synset}/{number}.jpg", photo(number))
        put(tmp_path / f"{synset}/LOC_synset_mapping.txt", f"{synset} crane\n".encode())
        add("imagenet", tmp_path / synset, out)
    assert column(out, "image/class/label") == {"0.jpg": 1, "1.jpg": 2}


def voc(raw, lefts):
    for number, left in lefts.items():
        box = f"<bndbox><xmin>{left}</xmin><ymin>3</ymin><xmax>20</xmax><ymax>20</ymax></bndbox>"
        put(raw / f"JPEGImages/{number}.jpg", encoded(noise(48, 32, number)))
        put(
            raw / f"Annotations/{number}.xml", f"<annotation><object><name>a</name>{box}</object></annotation>".encode()
        )
    return raw


def test_corners_count_as_they_first_did(tmp_path, out):
    for folder in (voc(tmp_path / "old", {1: 0, 2: 3}), voc(tmp_path / "new", {3: 3})):
        add("voc", folder, out)
    assert [column(out, "image/object/bbox/xmin")[name].tolist() for name in ("2.jpg", "3.jpg")] == [[3 / 48]] * 2
    assert_proved(out, voc(tmp_path / "all", {1: 0, 2: 3, 3: 3}))


def test_corners_that_count_otherwise_are_warned_of(tmp_path, out):
    add("voc", voc(tmp_path / "old", {1: 3}), out)
    assert any("off by a pixel" in each for each in add("voc", voc(tmp_path / "new", {2: 0}), out).warnings)


def table(raw, rows):
    for number in rows:
        put(raw / f"images/{number}.jpg", photo(number))
    put(raw / "train.csv", "\n".join(["file;label;w", *(f"{n}.jpg;{row}" for n, row in rows.items())]).encode())
    return raw


def test_the_decimal_mark_and_the_labels_separator_stay(tmp_path, out):
    folders = table(tmp_path / "old", {1: "a|b;1,5", 2: "b;2,25"}), table(tmp_path / "new", {3: "a;1.250"})
    for folder in folders:
        add("table", folder, out)
    assert column(out, "column/w") == {"1.jpg": 1.5, "2.jpg": 2.25, "3.jpg": 1250}
    assert_proved(out, *folders)
    with pytest.raises(DataError, match=r"decimal mark '\.', and had ','"):
        add("table", table(tmp_path / "other", {4: "a;1.5"}), out)


def keypoints(raw, number, names):
    shape = {"id": number, "image_id": number, "category_id": 1, "bbox": [2, 3, 9, 9], "keypoints": [6, 4, 2, 6, 9, 2]}
    document = {
        "images": [{"id": number, "file_name": f"{number}.jpg", "width": 48, "height": 32}],
        "annotations": [shape],
        "categories": [{"id": 1, "name": "person", "keypoints": names}],
    }
    put(raw / f"train2017/{number}.jpg", encoded(noise(48, 32, number)))
    put(raw / "annotations/instances_train2017.json", json.dumps(document).encode())
    return raw


def test_keypoints_keep_their_order(tmp_path, out):
    for number in (1, 2):
        add("coco", keypoints(tmp_path / str(number), number, ["head", "foot"]), out)
    with pytest.raises(DataError, match="person had head, foot, and now has foot, head"):
        add("coco", keypoints(tmp_path / "3", 3, ["foot", "head"]), out)


def test_a_guess_about_rotation_from_the_new_items_alone_is_warned_of(tmp_path, out):
    add("voc", voc(tmp_path / "old", {1: 3}), out)
    put(voc(tmp_path / "new", {2: 3}) / "JPEGImages/2.jpg", encoded(noise(48, 32), orientation=3))
    assert any("from the new items alone" in each for each in add("voc", tmp_path / "new", out).warnings)


def as_record(value):
    return {"x": value}


def test_a_value_that_the_schema_cannot_hold_gets_advice_that_works(out):
    write_dataset(out, {"train": [1, 2]}, as_record, name=str, workers=1)
    with pytest.raises(DataError, match="overwrite=True"):
        write_dataset(out, {"train": [7.5]}, as_record, name=str, workers=1, append=True)
