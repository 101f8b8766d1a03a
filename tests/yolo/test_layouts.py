"""Where YOLO's images, labels and names lie."""

import pytest

from dataprep.converters import convert, plan_conversion
from dataprep.core import DataError
from tests.support.files import put, zip_folder
from tests.support.sidecars import PHOTO, Converted, boxes, write

BOX = "1 0.5 0.5 0.5 0.5\n"
NAMES = "names: [cat, dog]\n"


def pair(image, label):
    return {f"{image}.jpg": None, f"{label}.txt": BOX}


ULTRALYTICS = pair("images/train/a", "labels/train/a") | pair("images/val/b.1", "labels/val/b.1")
ROBOFLOW = pair("train/images/a", "train/labels/a") | pair("valid/images/b.1", "valid/labels/b.1")
FLAT = pair("images/a", "labels/a") | pair("images/b.1", "labels/b.1")
LAYOUTS = {
    "plain": ULTRALYTICS | {"data.yaml": f"train: images/train\nval: images/val\ntest:\n{NAMES}"},
    "stale path": ULTRALYTICS
    | {"my.yml": f"path: /home/me/set\ntrain: images/train\nvalidation: images/val/\n{NAMES}"},
    "windows": ULTRALYTICS | {"d.yaml": f"train: C:\\set\\Images\\train\nval: C:\\set\\Images\\val\n{NAMES}"},
    "yaml above": {f"sets/pets/{name}": content for name, content in ULTRALYTICS.items()}
    | {"cfg/pets.yaml": f"path: ../datasets/pets\ntrain: [images/train]\nval: images/val\n{NAMES}"},
    "beside a network": ULTRALYTICS
    | {"a.yaml": "nc: 80\nbackbone: []\n", "b.yaml": "nc: 2\nnames: {0: cat, 1: dog}\n"},
    "roboflow": ROBOFLOW | {"data.yaml": f"train: ../train/images\nval: ../valid/images\nnc: 2\n{NAMES}"},
    "lists": FLAT
    | {"data.yaml": f"train: one.txt\nval: [sub/two.txt]\n{NAMES}", "one.txt": "./images/a.jpg\r\n\r\n"}
    | {"sub/two.txt": "/content/set/images/b.1.jpg"},
    "loose lists": FLAT
    | {"classes.txt": "cat\ndog\n\n", "autosplit_train.txt": "a.jpg", "autosplit_val.txt": "B.1.JPG"},
    "darknet": pair("obj_train_data/a", "obj_train_data/a")
    | pair("obj_valid_data/b.1", "obj_valid_data/b.1")
    | {"obj.data": "classes = 2\ntrain = data/train.txt\nvalid= data/test.txt\nnames = data/obj.names\nbackup = b/\n"}
    | {"obj.names": "cat\ndog", "train.txt": "data/obj_train_data/a.jpg", "test.txt": "data/obj_valid_data/b.1.jpg"},
    "darknet's voc": pair("train/JPEGImages/a", "train/labels/a")
    | pair("val/JPEGImages/b.1", "val/labels/B.1")
    | {"voc.names": "cat\ndog\n"},
    "labelImg": pair("train/a", "train/a")
    | pair("val/b.1", "val/b.1")
    | {"train/classes.txt": "cat\n", "val/classes.txt": "cat\ndog\n".encode("utf-16")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_records(layout, tmp_path):
    result = Converted("yolo", tmp_path, LAYOUTS[layout])
    assert result.ids == {"train": ["a"], "val": ["b.1"]}
    assert result.classes == [(1, "cat", "0"), (2, "dog", "1")]
    for record in (result.records["train"]["a"], result.records["val"]["b.1"]):
        assert (boxes(record), record["image/object/class/label"]) == ([[12, 8, 36, 24]], [2])
        assert (record["image/encoded"], record["image/object/area"]) == (PHOTO, [24 * 16])
    assert (result.guesses, set(result.unused) - {"a.yaml"}, result.manifest.warnings) == ({}, set(), ())


def test_a_zip_gives_the_same_bytes(tmp_path):
    plain = Converted("yolo", tmp_path, LAYOUTS["roboflow"])
    zipped = Converted("yolo", tmp_path / "zipped", raw=zip_folder(plain.raw, ".", tmp_path / "export.zip"))
    assert zipped.manifest.fingerprints == plain.manifest.fingerprints


def test_with_no_splits_all_is_train_and_with_no_names_that_is_said(tmp_path):
    result = Converted("yolo", tmp_path, {f"my_test_set/{name}": content for name, content in FLAT.items()})
    assert (result.ids, result.classes) == ({"train": ["a", "b.1"]}, [(1, "class_0", "0"), (2, "class_1", "1")])
    assert list(result.guesses) == ["classes"]


def test_names_keep_their_spelling_and_their_gaps(tmp_path):
    files = {"a.jpg": None, "a.txt": "5 .5 .5 .1 .1", "data.yaml": "names: {5: no, 0: 007, 2: 1.10}"}
    result = Converted("yolo", tmp_path, files)
    assert result.classes == [(1, "007", "0"), (3, "1.10", "2"), (6, "no", "5")]
    assert result.records["train"]["a"]["image/object/class/text"] == [b"no"]
    assert result.manifest.warnings == ()


def test_missing_empty_and_orphaned_label_files(tmp_path):
    more = {
        "images/train/c.jpg": None,
        "images/train/d.png": None,
        "labels/train/d.txt": "\n",
        "labels/train/e.txt": BOX,
    }
    result = Converted("yolo", tmp_path, LAYOUTS["plain"] | more | {"images/spare/f.jpg": None})
    assert [len(boxes(result.records["train"][name])) for name in "acd"] == [1, 0, 0]
    assert result.manifest.splits["train"].tally.repairs == {"no-label-file": 1, "empty-label-file": 1}
    assert {name: reason[:8] for name, reason in result.unused.items()} == {
        "labels/train/e.txt": "No image",
        "images/spare/f.jpg": "No split",
    }


def test_namesakes_elsewhere_never_stand_in(tmp_path):
    more = {"images/test/c.jpg": None, "runs/predict/labels/c.txt": BOX, "masks/train/a.png": None}
    result = Converted("yolo", tmp_path, ULTRALYTICS | more)
    assert (result.ids["train"], boxes(result.records["test"]["c"])) == (["a"], [])
    assert sorted(result.unused) == ["masks/train/a.png", "runs/predict/labels/c.txt"]


def test_folders_of_any_name_are_a_stated_guess(tmp_path):
    result = Converted("yolo", tmp_path, pair("photos/a", "boxes/a") | {"classes.txt": "cat\ndog"})
    assert (len(boxes(result.records["train"]["a"])), "boxes/ for photos/" in result.guesses["labels"]) == (1, True)


def test_stems_that_clash_become_paths(tmp_path):
    files = pair("images/x/7", "labels/x/7") | pair("images/y/007", "labels/y/007") | pair("images/y/8", "labels/y/8")
    assert Converted("yolo", tmp_path, files).ids == {"train": ["8", "x/7.jpg", "y/007.jpg"]}


def test_one_split_has_the_classes_and_keys_of_all(tmp_path):
    files = ULTRALYTICS | {"labels/train/a.txt": "3 .1 .1 .9 .1 .5 .9"}
    whole, part = (Converted("yolo", tmp_path / str(only), files, splits=only) for only in (None, "val"))
    assert (part.records, part.classes) == ({"val": whole.records["val"]}, whole.classes)
    assert [(each.count, each.asked) for each in part.manifest.unused] == [(2, True)]


def test_a_missing_split_is_never_made_from_another(tmp_path):
    files = FLAT | {"data.yaml": f"train: images\nval: ../valid/images\ntest: ../test/images\n{NAMES}"}
    with pytest.raises(DataError, match=r"(?s)val: \.\./valid/images\n.*--split"):
        Converted("yolo", tmp_path, files)
    assert Converted("yolo", tmp_path, files, splits="train").ids == {"train": ["a", "b.1"]}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"data.yaml": f"train: images/train\nval: images/train\n{NAMES}"}, "train and val share 1 image"),
        ({"data.yaml": f"train: images/train\ntest: images/test\n{NAMES}"}, "test: images/test, which is not in RAW"),
        ({"images/val/c.jpg": None, "images/val/d.jpg": None}, "2 of the 3 images of val have no label file"),
    ],
)
def test_warnings(change, words, tmp_path):
    [warning] = plan_conversion("yolo", write(tmp_path, LAYOUTS["plain"] | change), workers=1).warnings
    assert words in warning


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"data.yaml": f"nc: 3\n{NAMES}"}, "data.yaml: it counts 3 classes, and 2 are named"),
        ({"data.yaml": "nc: 999999999999"}, "not from 1 to 100,000"),
        ({"data.yaml": "names:\n  0: cat\n  0: dog\n"}, "data.yaml, line 3: the key '0' is repeated"),
        ({"data.yaml": "names: {cat: 0, dog: 1}"}, "keys of names are not different whole numbers"),
        ({"data.yaml": "names: cat, dog"}, "neither a list nor a file under RAW"),
        ({"data.yaml": "nc: 2\nnames: [cat, dog\nval: x"}, "data.yaml is not valid YAML, at line 3"),
        ({"data.yaml": f"{NAMES}kpt_shape: [17, 4]"}, r"kpt_shape is not \[points, 2 or 3\]"),
        ({"data.yaml": f"test: images/test\n{NAMES}"}, "(?s)are not in.*test: images/test"),
        ({"more.yaml": NAMES}, "(?s)data.yaml, more.yaml.*--annotations"),
        ({"data.yaml": "", "obj.names": "cat\n\ndog"}, "obj.names, line 2 is blank"),
        ({"data.yaml": "", "a/classes.txt": "cat\ndog", "b/classes.txt": "dog\ncat"}, "line 1 is 'cat' in a/classes"),
        ({"images/train/a.png": None}, "labels/train/a.txt fits images/train/a.jpg, images/train/a.png"),
    ],
)
def test_refusals(change, words, tmp_path):
    with pytest.raises(DataError, match=words):
        plan_conversion("yolo", write(tmp_path, LAYOUTS["plain"] | change), workers=1)


def test_a_named_yaml_may_lie_outside(tmp_path):
    outside = put(tmp_path / "cfg/pets.yaml", "path: ../datasets/pets\nval: images/val\nnames: [ant, bee]")
    result = Converted("yolo", tmp_path, LAYOUTS["plain"], annotations=outside)
    assert (result.ids, result.classes[1][1]) == ({"val": ["b.1"]}, "bee")


def test_nothing_is_run_and_nothing_outside_is_opened(tmp_path):
    write(tmp_path / "other", pair("images/c", "labels/c") | {"secret.names": "x\ny"})
    script = f"download: touch {tmp_path}/ran\nroboflow: !!python/object/apply:os.mkdir [{tmp_path}/ran]\n"
    listed = f"images/a.jpg\n../other/images/c.jpg\n{tmp_path}/other/images/c.jpg\n"
    files = FLAT | {"data.yaml": f"train: train.txt\n{NAMES}{script}", "train.txt": listed}
    with pytest.raises(DataError, match=r"(?s)train\.txt: line 2: \.\./other/images/c\.jpg is listed.*line 3"):
        Converted("yolo", tmp_path, files)
    result = Converted("yolo", tmp_path, files, on_error="skip")
    assert (result.ids, result.manifest.splits["train"].tally.skipped) == ({"train": ["a"]}, {"images": 2})
    assert not (tmp_path / "ran").exists()
    for text in (f"train: ../other/images/c\n{NAMES}", f"names: {tmp_path}/other/secret.names"):
        put(tmp_path / "raw/data.yaml", text)
        with pytest.raises(DataError, match=r"not in|nor a file under RAW"):
            convert("yolo", tmp_path / "raw", tmp_path / "refused", workers=1)


@pytest.mark.parametrize(
    ("command", "labels", "fitting"),
    [("coco", "a.txt", "yolo"), ("voc", "a.txt", "yolo"), ("yolo", "a.xml", "voc"), ("imagenet", "a.xml", "voc")],
)
def test_other_commands_name_the_one_that_fits(command, labels, fitting, tmp_path):
    with pytest.raises(DataError, match=f"Try: dataprep convert {fitting} RAW OUT"):
        plan_conversion(command, write(tmp_path, {"train/a.jpg": None, f"train/{labels}": BOX}), workers=1)
