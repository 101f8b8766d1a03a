"""Where VOC's images, XML files and lists lie."""

import pytest

from dataprep.converters import plan_conversion
from dataprep.core import DataError
from tests.support.files import zip_folder
from tests.support.sidecars import Converted, boxes, draw_voc, voc_object, voc_xml, write


def pair(image, label, xml=None):
    return {f"{image}.jpg": None, f"{label}.xml": xml or voc_xml()}


FLAT = pair("JPEGImages/a", "Annotations/a") | pair("JPEGImages/b 1.x", "Annotations/b 1.x")
LISTED = FLAT | {"ImageSets/Main/train.txt": "a\n", "ImageSets/Main/val.txt": "b 1.x\r\n"}
LAYOUTS = {
    "official": LISTED
    | {
        "ImageSets/Main/trainval.txt": "a\nb 1.x\n",
        "ImageSets/Main/dog_val.txt": "a  1",
    },
    "paths in lists": FLAT | {"train.txt": "./JPEGImages/a.jpg ./Annotations/a.xml", "valid.txt": "C:\\x\\b 1.x.jpg"},
    "two years": pair("VOC2007/JPEGImages/a", "VOC2007/Annotations/a")
    | pair("VOC2012/JPEGImages/b 1.x", "VOC2012/Annotations/b 1.x")
    | {"VOC2007/ImageSets/Main/default.txt": "a", "VOC2012/ImageSets/Main/val.txt": "b 1.x"},
    "roboflow": pair("train/a", "train/a") | pair("valid/b 1.x", "valid/b 1.x"),
    "twin folders": pair("train_images/a", "train_annots/A") | pair("val/images/b 1.x", "val/annotations/xmls/b 1.x"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_records(layout, tmp_path):
    result = Converted("voc", tmp_path, LAYOUTS[layout])
    assert (result.ids, result.classes) == ({"train": ["a"], "val": ["b 1.x"]}, [(1, "dog", "dog")])
    for record in (result.records["train"]["a"], result.records["val"]["b 1.x"]):
        assert (boxes(record), record["image/object/class/label"]) == ([[12, 8, 36, 24]], [1])
    assert (list(result.guesses), result.unused, result.manifest.warnings) == (["corners"], {}, ())


def test_the_official_files_need_no_guess_and_keep_the_official_numbers(tmp_path):
    plain = Converted("voc", tmp_path, raw=draw_voc(tmp_path / "raw"), strict=True)
    assert (len(plain.classes), plain.records["val"]["000010"]["image/object/class/label"]) == (20, [12, 8])
    zipped = Converted("voc", tmp_path / "zipped", raw=zip_folder(plain.raw, ".", tmp_path / "voc.zip"))
    assert zipped.manifest.fingerprints == plain.manifest.fingerprints


def test_with_no_splits_all_is_train(tmp_path):
    result = Converted("voc", tmp_path, FLAT | {"JPEGImages/c.jpg": None, "Annotations/d.xml": voc_xml()})
    assert (result.ids, list(result.notes())) == ({"train": ["a", "b 1.x", "c"]}, ["no-label-file"])
    assert list(result.unused) == ["Annotations/d.xml"]


def test_trainval(tmp_path):
    files = FLAT | {"ImageSets/Main/trainval.txt": "a\nb 1.x", "ImageSets/Main/val.txt": "b 1.x"}
    result = Converted("voc", tmp_path, files)
    assert (result.ids, "trainval.txt" in result.guesses["split"]) == ({"train": ["a"], "val": ["b 1.x"]}, True)
    assert Converted("voc", tmp_path, files, splits="trainval").ids == {"trainval": ["a", "b 1.x"]}


def test_an_empty_list_is_named(tmp_path):
    result = Converted("voc", tmp_path, LISTED | {"ImageSets/Main/test.txt": ""})
    assert (list(result.ids), list(result.unused)) == (["train", "val"], ["ImageSets/Main/test.txt"])


def test_the_lists_of_another_task(tmp_path):
    files = LISTED | {"ImageSets/Segmentation/train.txt": "b 1.x"}
    assert list(Converted("voc", tmp_path, files).unused) == ["ImageSets/Segmentation/train.txt"]
    result = Converted("voc", tmp_path, files, image_sets="Segmentation")
    assert (result.ids, "JPEGImages/a.jpg" in result.unused) == ({"train": ["b 1.x"]}, True)


def test_a_listed_image_that_is_missing(tmp_path):
    files = LISTED | {"ImageSets/Main/train.txt": "a\n\ngone\na\n"}
    with pytest.raises(DataError, match=r"train\.txt: line 3: gone is listed"):
        Converted("voc", tmp_path, files)
    result = Converted("voc", tmp_path, files, on_error="skip")
    assert (result.ids["train"], sorted(result.notes())) == (["a"], ["missing-image", "repeated-image-entry"])


def test_one_split_has_the_classes_and_the_corners_of_all(tmp_path):
    files = LISTED | {"Annotations/a.xml": voc_xml(voc_object("ant", (0, 5, 9, 9)))}
    record = Converted("voc", tmp_path, files, splits="val").records["val"]["b 1.x"]
    assert (boxes(record), record["image/object/class/label"]) == ([[13, 9, 36, 24]], [2])


@pytest.mark.parametrize(
    "listing",
    [{"classes.txt": "zebra\ndog\n"}, {"labelmap.txt": "# name:colour\nbackground:0,0,0::\nzebra:1,2,3::\ndog:::\n"}],
)
def test_a_list_orders_the_classes(listing, tmp_path):
    assert Converted("voc", tmp_path, FLAT | listing).classes == [(1, "zebra", "zebra"), (2, "dog", "dog")]
    with pytest.raises(DataError, match="line 2: object 1 is a 'Dog', which is not in the list"):
        Converted("voc", tmp_path, {"Annotations/a.xml": voc_xml(voc_object("Dog"))})


def test_names_that_differ_in_spelling_or_look_like_numbers(tmp_path):
    names = ["Dog", "dog", "7", "007", "\u00e9", "e\u0301"]
    result = Converted("voc", tmp_path, pair("a", "a", voc_xml(*map(voc_object, names))))
    assert result.records["train"]["a"]["image/object/class/label"] == [3, 4, 2, 1, 5, 5]
    assert "'Dog' and 'dog'" in result.manifest.warnings[0]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (pair("images/a", "annotations/a") | {"labels/a.xml": voc_xml()}, "annotations/a.xml and labels/a.xml both"),
        (pair("train/a", "train/a") | pair("eval/b", "eval/b"), "which split these belong to: eval/"),
        (LISTED | {"ImageSets/Main/valid.txt": "a"}, "val.txt and ImageSets/Main/valid.txt both list val"),
        (LISTED | {"ImageSets/Main/index.txt": "a"}, "cannot be that of a split"),
        (LISTED | {"classes.txt": ""}, "classes.txt lists no classes"),
        (LISTED | {"labelmap.txt": "My classes\ndog:::"}, "labelmap.txt, line 1 is not name:colour"),
        ({"VOCtrainval.tar": "x"}, "unpack any tar"),
    ],
)
def test_refusals(files, words, tmp_path):
    with pytest.raises(DataError, match=words):
        plan_conversion("voc", write(tmp_path, files), workers=1)
