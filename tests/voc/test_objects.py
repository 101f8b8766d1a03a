"""What the objects of an XML file become."""

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert
from dataprep.core import DataError, OutputError
from dataprep.verifiers import verify
from tests.support.files import put
from tests.support.pictures import decoded, encoded, quadrants
from tests.support.sidecars import Converted, boxes, palette_png, voc_object, voc_xml

CORNERS = [12, 8, 36, 24]
TWO = voc_xml(voc_object(), voc_object("cat", (41, 1, 48, 8)))
INDEXES = np.zeros((32, 48), np.uint8)
INDEXES[8:24, 12:30], INDEXES[0:8, 40:48], INDEXES[8:24, 30] = 1, 2, 255


def converted(folder, xml, more=None, **options):
    result = Converted("voc", folder, {"JPEGImages/a.jpg": None, "Annotations/a.xml": xml} | (more or {}), **options)
    return result, result.records["train"].get("a")


def masks(record):
    return [decoded(png) for png in record["image/object/mask"]]


@pytest.mark.parametrize(
    ("whole", "convention", "inner"),
    [
        ((1, 1, 48, 32), "pixels-from-1", CORNERS),
        ((0, 0, 48, 32), "edges-from-0", [13, 9, 36, 24]),
        ((1, 1, 49, 33), "edges-from-1", [12, 8, 35, 23]),
    ],
)
def test_the_convention_is_decided_once_and_stated(whole, convention, inner, tmp_path):
    other = {"JPEGImages/b.jpg": None, "Annotations/b.xml": voc_xml(voc_object(box=whole))}
    result, record = converted(tmp_path, voc_xml(), other)
    assert (boxes(record), boxes(result.records["train"]["b"])) == ([inner], [[0, 0, 48, 32]])
    assert (convention in result.guesses["corners"], result.notes()) == (True, {})
    result, record = converted(tmp_path, voc_xml(), other, corners="pixels-from-1")
    assert (boxes(record), result.guesses) == ([CORNERS], {})


def test_conflicting_conventions_ask(tmp_path):
    other = {"JPEGImages/b.jpg": None, "Annotations/b.xml": voc_xml(voc_object(box=(0, 3, 9, 9)))}
    with pytest.raises(DataError, match=r"(?s)a\.xml name the official.*b\.xml have a box.*--corners"):
        converted(tmp_path, voc_xml(official=True), other)


def test_flags_follow_their_objects_and_parts_are_no_objects(tmp_path):
    part = voc_object("head", (14, 10, 20, 15)).replace("object", "part")
    xml = voc_xml(
        voc_object(box=(5, 5, 5, 5), more="<truncated>1</truncated>"),
        voc_object(more=f"{part}<difficult> 1 </difficult><pose>Left</pose><occluded>0</occluded>"),
        voc_object(box=("48.5", 24, "13.0", 9), more="<truncated>True</truncated><difficult/>"),
    )
    result, record = converted(tmp_path, xml)
    assert boxes(record) == [CORNERS, [12, 8, 48, 24]]
    stored = [record[f"image/object/{key}"] for key in ("difficult", "truncated", "view", "is_crowd")]
    assert stored == [[1, 0], [0, 1], [b"Left", b""], [0, 0]]
    assert (list(result.unused), sorted(result.notes())) == (
        ["object/part"],
        ["box-clipped", "box-dropped", "box-swapped"],
    )
    assert converted(tmp_path, xml, difficult="crowd")[1]["image/object/is_crowd"] == [1, 0]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (voc_object(" "), "has no <name>"),
        ("<object><name>dog</name></object>", "has no <bndbox>"),
        (voc_object(box=(1, 2, "3,5", 4)), "has '3,5' for <xmax>"),
        (voc_object(box=(1, "NaN", 3, 4)), "has 'NaN' for <ymin>"),
        (voc_object(box=(1, 2, 3, "")), "has no <ymax>"),
        (voc_object(more="<difficult>2</difficult>"), "neither 0 nor 1"),
        (voc_object(more="<bndbox/>"), "more than one <bndbox>"),
        (voc_object(more="<polygon><x1>1</x1></polygon>"), "has no <y1>"),
    ],
)
def test_a_bad_object_is_named_and_costs_only_itself(bad, words, tmp_path):
    xml = "\n" + voc_xml(voc_object(), bad, voc_object("cat"))
    with pytest.raises(DataError, match=rf"(?s)Annotations/a\.xml: line 4: object 2 .*{words}.*--on-error skip"):
        converted(tmp_path, xml)
    result, record = converted(tmp_path, xml, on_error="skip")
    assert record["image/object/class/text"] == [b"dog", b"cat"]
    assert result.manifest.splits["train"].tally.skipped == {"annotations": 1}


@pytest.mark.parametrize(
    ("xml", "words"),
    [
        (voc_xml(voc_object("salt & pepper")), "a.xml is not valid XML, at line 2"),
        (voc_xml()[:-20], "a.xml is not valid XML"),
        ("<annotations/>", "starts with <annotations>"),
        ('<?xml version="1.0" encoding="klingon"?><annotation/>', "the encoding that it declares"),
    ],
)
def test_an_unreadable_file_costs_its_image(xml, words, tmp_path):
    other = {"JPEGImages/b.jpg": None, "Annotations/b.xml": voc_xml()}
    with pytest.raises(DataError, match=words):
        converted(tmp_path, xml, other)
    assert converted(tmp_path, xml, other, on_error="skip")[0].ids == {"train": ["b"]}


@pytest.mark.parametrize(
    ("name", "declared", "codec"),
    [("\u732b", "GBK", "gbk"), ("\u732b", "utf-8", "utf-16"), ("\u732b", "", "utf-8-sig"), ("caf\u00e9", "", "cp1252")],
)
def test_encodings(name, declared, codec, tmp_path):
    start = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
    result, _ = converted(tmp_path, (start + voc_xml(voc_object(name))).encode(codec))
    assert (result.classes[0][1], "text" in result.guesses) == (name, codec == "cp1252")


def test_a_wrong_size(tmp_path):
    assert boxes(converted(tmp_path, voc_xml(size=(0, "")))[1]) == [CORNERS]
    xml = voc_xml(size=(96, 128))
    with pytest.raises(DataError, match=r"a\.xml says 96 x 128, but the image is 48 x 32; give --wrong-size"):
        converted(tmp_path, xml)
    assert boxes(converted(tmp_path, xml, wrong_size="ignore")[1]) == [CORNERS]
    assert boxes(converted(tmp_path, xml, wrong_size="scale")[1]) == [[6, 2, 18, 6]]


def test_the_size_shows_that_a_photo_was_labelled_turned(tmp_path):
    photo = {"JPEGImages/a.jpg": encoded(quadrants(), orientation=6)}
    _, record = converted(tmp_path, voc_xml(voc_object(box=(3, 5, 30, 45)), size=(32, 48)), photo)
    assert (record["image/height"], boxes(record)) == (48, [[2, 4, 30, 45]])


@pytest.mark.parametrize("form", ["palette", "gray", "colours"])
def test_instance_masks(form, tmp_path):
    colours = np.zeros((256, 3), np.uint8)
    colours[[1, 2, 255]] = (128, 0, 0), (0, 128, 0), (224, 224, 192)
    pixels = colours[INDEXES] if form == "colours" else INDEXES
    png = palette_png(INDEXES) if form == "palette" else encoded(Image.fromarray(pixels), "PNG")
    more = {"SegmentationObject/a.png": png, "SegmentationClass/a.png": png}
    result, record = converted(tmp_path, TWO, more)
    np.testing.assert_equal(masks(record), [INDEXES == 1, INDEXES == 2])
    assert (record["image/object/area"], list(result.unused)) == ([16 * 18, 64], ["SegmentationClass/a.png"])
    assert "image/object/mask" not in converted(tmp_path, TWO, more, masks=False)[1]


def test_a_mask_stays_with_its_object_when_another_is_skipped(tmp_path):
    xml, more = TWO.replace("dog", ""), {"SegmentationObject/a.png": palette_png(INDEXES)}
    np.testing.assert_equal(masks(converted(tmp_path, xml, more, on_error="skip")[1]), [INDEXES == 2])


@pytest.mark.parametrize(
    ("png", "words", "kept"),
    [
        (palette_png(INDEXES[:9]), "it is 48 x 9, and the image 48 x 32", [False, False]),
        (b"no picture", "not an image", [False, False]),
        (palette_png(INDEXES % 255 * 2 % 3), "index 1 lies mostly outside the box of object 1", [False, False]),
        (palette_png(np.where(INDEXES == 2, 9, INDEXES)), "a.xml has no object 9", [True, False]),
    ],
)
def test_a_mask_that_does_not_fit_costs_only_itself(png, words, kept, tmp_path):
    with pytest.raises(DataError, match=rf"SegmentationObject/a\.png: .*{words}"):
        converted(tmp_path, TWO, {"SegmentationObject/a.png": png})
    _, record = converted(tmp_path, TWO, on_error="skip")
    assert [mask.any() for mask in masks(record)] == kept


def test_polygons_and_objects_with_no_mask(tmp_path):
    points = zip(("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"), (13, 9, 37, 9, 37, 25, 13, 25), strict=True)
    polygon = "<polygon>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in points) + "</polygon>"
    result, record = converted(tmp_path, voc_xml(voc_object(more=polygon), voc_object("cat")))
    expected = np.zeros((2, 32, 48))
    expected[0, 8:24, 12:36] = 1
    np.testing.assert_equal(masks(record), expected)
    assert "1 of the 2 objects have no mask" in result.manifest.warnings[0]


def test_a_change_is_noticed_by_a_rerun_and_by_the_audit(tmp_path):
    result, _ = converted(tmp_path, TWO, {"SegmentationObject/a.png": palette_png(INDEXES)})
    for name, content, words in (
        ("Annotations/a.xml", TWO.replace(">13<", ">14<"), "object 1: its box"),
        ("Annotations/a.xml", TWO.replace("<name>cat", "<difficult>1</difficult><name>cat"), "its object/difficult"),
        ("Annotations/a.xml", voc_xml(voc_object("cat"), voc_object("dog", (41, 1, 48, 8))), "object 2: its class"),
        ("SegmentationObject/a.png", palette_png(np.minimum(INDEXES, 3) % 3 * (np.arange(48) > 12)), "its mask"),
    ):
        before = (result.raw / name).read_bytes()
        put(result.raw / name, content)
        assert any(words in finding.problem for finding in verify(result.out, against=result.raw, workers=1).faults)
        with pytest.raises(OutputError, match="changed"):
            convert("voc", result.raw, result.out, workers=1, shards=1)
        put(result.raw / name, before)
