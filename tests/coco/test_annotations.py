"""Annotation files as people really have them."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from dataprep.converters import convert, reshard
from dataprep.core import DataError
from dataprep.verifiers import verify
from tests.support.coco import HEIGHT, PICTURES, TRIANGLE, WIDTH, Converted, document, records, write_raw
from tests.support.files import put
from tests.support.pictures import decoded, distance, encoded, quadrants

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return Converted(tmp_path_factory.mktemp("clean")).records


def changed(part, position, **values):
    content = document()
    entry = content[part][position]
    entry.update(values)
    for key in [key for key, value in values.items() if value is ...]:
        del entry[key]
    return content


def respelled(value, spell):
    if isinstance(value, dict):
        return {key: respelled(each, spell) for key, each in reversed(value.items())}
    if isinstance(value, list):
        return [respelled(each, spell) for each in value]
    return value if isinstance(value, str) else spell(value)


def filled(*polygons):
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(list(polygons), HEIGHT, WIDTH)))


def test_the_clean_set(clean):
    first = clean[0]
    assert first["image/encoded"] == PICTURES["a.jpg"]
    assert first["image/object/class/text"] == ["café".encode(), b"dog"]
    assert (first["image/object/class/label"], first["image/object/is_crowd"]) == ([1, 3], [0, 1])
    assert first["image/object/bbox/xmax"] == pytest.approx([20 / 48, 3 / 48])
    assert first["image/object/bbox/ymin"] == [4 / 32, 8 / 32]
    np.testing.assert_array_equal(decoded(first["image/object/mask"][0]), filled(TRIANGLE))
    assert np.argwhere(decoded(first["image/object/mask"][1]))[[0, -1]].tolist() == [[8, 1], [17, 2]]


TEXT = json.dumps(document(), ensure_ascii=False, indent=2)
SAME_MEANING = {
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
    "crlf": TEXT.replace("\n", "\r\n"),
    "strings": respelled(document(), str),
    "floats": respelled(document(), float),
    "floats as strings": respelled(document(), lambda value: str(float(value))),
    "extra keys": changed("annotations", 0, attributes={"x": [1]}, score=float("nan"), keypoints=None) | {"info": None},
    "boolean crowd": changed("annotations", 1, iscrowd=True),
    "null crowd": changed("annotations", 0, iscrowd=None),
    "no annotation id": changed("annotations", 0, id=...),
    "repeated annotation id": changed("annotations", 1, id=10),
    "repeated image entry": document() | {"images": document()["images"] * 2},
    "repeated category": document() | {"categories": document()["categories"] * 2},
    "no size": changed("images", 0, width=..., height=None),
    "size not positive": changed("images", 0, width=0, height=-1),
    "flat polygon": changed("annotations", 0, segmentation=TRIANGLE),
    "points": changed("annotations", 0, segmentation=[[4, 4], [20, 4], [12, 18]]),
    "nested points": changed("annotations", 0, segmentation=[[[4, 4], [20, 4], [12, 18]]]),
    "null part": changed("annotations", 0, segmentation=[TRIANGLE, None]),
    "corners": changed("annotations", 0, bbox=[4, 4, 20, 18], bbox_mode=0),
    "half an emoji": document() | {"categories": [*document()["categories"], {"id": 9, "name": "\ud83d"}]},
    "nested twice": changed("annotations", 0, segmentation=[[TRIANGLE]]),
    "odd polygon": changed("annotations", 0, segmentation=[[*TRIANGLE, 7]]),
    "short part first": changed("annotations", 0, segmentation=[[1, 1, 9, 9], [], TRIANGLE]),
    "runs as text, not a crowd": changed(
        "annotations",
        0,
        segmentation={
            "size": [HEIGHT, WIDTH],
            "counts": coco_mask.frPyObjects([TRIANGLE], HEIGHT, WIDTH)[0]["counts"].decode(),
        },
    ),
    "runs in a list": changed("annotations", 1, segmentation=[document()["annotations"][1]["segmentation"]]),
}


@pytest.mark.parametrize("form", SAME_MEANING)
def test_same_meaning_gives_same_records(form, clean, tmp_path):
    assert Converted(tmp_path, SAME_MEANING[form]).records == clean
    assert verify(tmp_path / "out").ok


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ("null crowd", "iscrowd-defaulted"),
        ("repeated annotation id", "repeated-annotation-id"),
        ("repeated image entry", "repeated-image-entry"),
        ("no size", "size-filled-in"),
        ("flat polygon", "polygon-mended"),
        ("odd polygon", "polygon-mended"),
        ("short part first", "polygon-mended"),
    ],
)
def test_repairs_are_counted_and_named(form, reason, tmp_path):
    result = Converted(tmp_path, SAME_MEANING[form])
    assert list(result.tally.repairs) == [reason]
    assert (result.ledger[0].status, result.ledger[0].repairs[0].reason) == ("repaired", reason)


@pytest.mark.parametrize("image_id", ["img-a", "007", 2**24 + 1, 2**70])
def test_the_original_id_survives(image_id, clean, tmp_path):
    content = changed("images", 0, id=image_id)
    for annotation in content["annotations"][:2]:
        annotation["image_id"] = str(image_id)
    assert Converted(tmp_path, content).records[0] == clean[0] | {"image/source_id": str(image_id).encode()}


@pytest.mark.parametrize(
    "segmentation", [..., None, [], [[]], [[1, 1, 9, 9]], {}, [None], {"size": [32, 48], "counts": []}]
)
def test_an_unusable_segmentation_keeps_the_box_and_the_alignment(segmentation, clean, tmp_path):
    result = Converted(tmp_path, changed("annotations", 0, segmentation=segmentation))
    empty, crowd = result.records[0]["image/object/mask"]
    assert (decoded(empty).shape, decoded(empty).any()) == ((HEIGHT, WIDTH), False)
    assert crowd == clean[0]["image/object/mask"][1]
    assert result.records[0]["image/object/bbox/xmin"] == clean[0]["image/object/bbox/xmin"]
    assert sum(result.tally.repairs.values()) == 1


def test_a_crowd_with_polygons(tmp_path):
    square = [30, 2, 40, 2, 40, 9, 30, 9]
    record = Converted(tmp_path, changed("annotations", 1, segmentation=[TRIANGLE, square])).records[0]
    np.testing.assert_array_equal(decoded(record["image/object/mask"][1]), filled(TRIANGLE, square))


@pytest.mark.parametrize("masks", [True, False])
def test_area_and_box_are_computed(masks, clean, tmp_path):
    record = Converted(tmp_path, changed("annotations", 2, area=..., bbox=...), masks=masks).records[1]
    assert record["image/object/area"] == [96]
    assert record["image/object/bbox/xmax"] == clean[1]["image/object/bbox/xmax"]
    assert ("image/object/mask" in record) == masks


def test_boxes_are_clipped(tmp_path):
    result = Converted(tmp_path, changed("annotations", 2, bbox=[-6, 16, 60, 30]))
    corners = [result.records[1][f"image/object/bbox/{key}"] for key in ("xmin", "ymin", "xmax", "ymax")]
    assert (corners, result.tally.repairs) == ([[0], [0.5], [1], [1]], {"box-clipped": 1})


INFINITY = float("inf")
NO_AREA = [[48, 0, 5, 5], [-9, -9, 9, 20], [4, 4, 0, 9], [9, 9, -3, 4], [0, 0, 0, 0]]
PLACEHOLDERS = [..., None, [], [INFINITY, INFINITY, -INFINITY, -INFINITY]]


def boxes_of(record):
    corners = [record[f"image/object/bbox/{key}"] for key in ("xmin", "ymin", "xmax", "ymax")]
    return (np.transpose(corners) * [WIDTH, HEIGHT, WIDTH, HEIGHT]).round(3).tolist()


def audited(folder):
    return verify(folder / "out", against=folder / "raw", workers=1).findings == []


@pytest.mark.parametrize("box", [*NO_AREA, *PLACEHOLDERS, [1, 2, 3], [1, 2, 3, float("nan")], "box"], ids=str)
@pytest.mark.parametrize("rest", ["segmentation", "keypoints"])
def test_the_rest_of_an_object_rebuilds_its_box(box, rest, tmp_path):
    shape = {"segmentation": [[4, 6, 12, 6, 12, 16, 4, 16]], "keypoints": [4, 16, 2, 0, 0, 0, 12, 6, 1]}[rest]
    content = changed("annotations", 0, bbox=box, **{"segmentation": [], rest: shape})
    assert boxes_of(Converted(tmp_path, content, masks=rest == "keypoints").records[0])[0] == [4, 6, 12, 16]
    assert audited(tmp_path)


@pytest.mark.parametrize(
    ("degrees", "box"), [(90, [14, 4, 18, 20]), (180, [8, 10, 24, 14]), (-30, [8.072, 6.268, 23.928, 17.732])]
)
def test_a_rotated_box_gives_the_upright_one_around_it(degrees, box, tmp_path):
    content = changed(
        "annotations", 0, bbox=[8, 10, 16, 4], segmentation=[], attributes={"occluded": False, "rotation": degrees}
    )
    result = Converted(tmp_path, content)
    assert (boxes_of(result.records[0])[0], result.manifest.unused, audited(tmp_path)) == (box, (), True)


def test_more_keypoints_than_names_are_all_kept(tmp_path):
    content = changed("annotations", 2, keypoints=[24, 16, 2, 36, 16, 1, 36, 24, 2])
    content["categories"][1]["keypoints"] = ["nose", "tail"]
    record = Converted(tmp_path, content).records[1]
    assert (record["image/object/keypoint/y"], record["image/object/keypoint/text"]) == (
        [0.5, 0.5, 0.75],
        [b"nose", b"tail", b""],
    )


@pytest.mark.parametrize("box", NO_AREA + PLACEHOLDERS, ids=str)
def test_an_object_with_no_box_and_no_shape_is_dropped_alone(box, clean, tmp_path):
    result = Converted(tmp_path, changed("annotations", 0, bbox=box, segmentation=[]))
    assert audited(tmp_path)
    assert result.records[0]["image/object/mask"] == clean[0]["image/object/mask"][1:]
    assert result.records[0]["image/object/class/label"] == [3]
    assert (result.tally.written["annotations"], result.tally.skipped) == (2, {"annotations": 1})
    assert "annotation 10" in result.ledger[0].skips[0].detail


@pytest.mark.parametrize("annotations", [..., None, []])
def test_images_with_no_objects_keep_every_key(annotations, clean, tmp_path):
    content = {"images": document()["images"]} | ({} if annotations is ... else {"annotations": annotations})
    record = Converted(tmp_path, content).records[0]
    assert record == {key: [] if key.startswith("image/object/") else value for key, value in clean[0].items()}


def with_category_ids(first, second):
    content = document()
    content["categories"] = [{"id": first, "name": "café"}, {"id": second, "name": "dog"}]
    for annotation in content["annotations"]:
        annotation["category_id"] = first if annotation["category_id"] == 1 else second
    return content


@pytest.mark.parametrize(("ids", "labels"), [((0, 90), [0, 90]), ((2**40, 5), [2**40, 5]), (("b", "a"), [2, 1])])
def test_category_ids_are_kept_where_they_can_be(ids, labels, tmp_path):
    result = Converted(tmp_path, with_category_ids(*ids))
    assert result.records[0]["image/object/class/label"] == labels
    assert {entry.source_id for entry in result.manifest.classes} == set(map(str, ids))


def test_renumbering_is_the_same_for_every_split(tmp_path):
    raw = write_raw(tmp_path / "raw", with_category_ids(20, 90))
    train = with_category_ids(20, 90)
    train["categories"].append({"id": 0, "name": "parent"})
    write_raw(raw, train, "annotations/instances_train2017.json", "train2017")
    result = Converted(tmp_path, renumber=True, splits=["val"])
    assert result.records[0]["image/object/class/label"] == [2, 3]
    assert [(entry.label, entry.source_id) for entry in result.manifest.classes] == [(1, "0"), (2, "20"), (3, "90")]


@pytest.mark.parametrize("ids", [(2, 1), (3, 4)])
def test_splits_that_number_their_categories_differently(ids, tmp_path, out):
    raw = write_raw(tmp_path / "raw", with_category_ids(1, 2))
    write_raw(raw, with_category_ids(*ids), "annotations/instances_train2017.json", "train2017")
    with pytest.raises(DataError, match=r"(?s)disagree.*--renumber"):
        convert("coco", raw, out, workers=1)
    convert("coco", raw, out, workers=1, renumber=True)
    for split in ("train", "val"):
        assert sorted(record["image/object/class/label"] for record in records(out, split)) == [[1, 2], [2]]


def test_a_rotated_declared_size_turns_the_pixels(tmp_path):
    sideways = encoded(quadrants().rotate(90, expand=True), orientation=6)
    result = Converted(tmp_path, pictures=PICTURES | {"a.jpg": sideways})
    assert distance(decoded(result.records[0]["image/encoded"]), quadrants()) < 2
    assert result.tally.repairs == {"exif-applied": 1}


def test_captions_and_keypoints_are_joined(tmp_path):
    raw = write_raw(tmp_path / "raw")
    captions = [{"id": 1, "image_id": "2", "caption": " A dog.\n"}, {"id": 1, "image_id": 2, "caption": "Noise"}]
    put(raw / "annotations/captions_val2017.json", json.dumps({"annotations": captions}))
    points = document()["annotations"][1] | {"keypoints": [12, 8, 2, 0, 0, 0]}
    content = {"annotations": [points], "categories": [{"id": 3, "name": "dog", "keypoints": ["nose", "tail"]}]}
    put(raw / "annotations/person_keypoints_val2017.json", json.dumps(content))
    first, second = Converted(tmp_path).records
    assert (first["image/caption"], second["image/caption"]) == ([], [b" A dog.\n", b"Noise"])
    assert {key: first[f"image/object/keypoint/{key}"] for key in ("x", "y", "visibility", "num", "text")} == {
        "x": [0, 0, 0.25, 0],
        "y": [0, 0, 0.25, 0],
        "visibility": [0, 0, 2, 0],
        "num": [0, 1],
        "text": [b"nose", b"tail"] * 2,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed("images", 1, id="1"), r"a\.jpg and b\.jpg both have the id 1"),
        (changed("images", 1, file_name=...), "entry 1 of images has no file_name"),
        (changed("categories", 1, id=1), "id 1 is 'café'.* and 'dog'"),
        (TEXT[:200], r"instances_val2017\.json is not valid JSON.*line"),
        ("", "not valid JSON"),
        ("[" * 100_000, "nested over the limit"),
        ("[[]]", "not in COCO's form"),
        ({"images": {"a": 1}}, r"not in COCO's form.*\$\.images"),
        ({"images": []}, "lists no images"),
    ],
    ids=range(9),
)
def test_unclear_files_stop_even_with_skip(content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        Converted(tmp_path, content, on_error="skip")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed("images", 0, width=96, height=64), "say 96 x 64, but the image is 48 x 32"),
        (changed("images", 0, width=32, height=48), "say 32 x 48"),
    ],
    ids=range(2),
)
def test_a_bad_image_fails_by_name_or_is_skipped(content, message, clean, tmp_path):
    with pytest.raises(DataError, match=rf"val2017/a\.jpg: .*{message}"):
        Converted(tmp_path, content)
    result = Converted(tmp_path, on_error="skip")
    assert (result.records, result.tally.skipped) == (clean[1:], {"images": 1, "annotations": 2})


ZIGZAG = [value for step in range(50) for value in (999_999, step, -999_999, step)]


@pytest.mark.parametrize(
    ("change", "message", "changed_key"),
    [
        ({"bbox": [1, 2, 3], "segmentation": []}, "bbox", None),
        ({"iscrowd": "maybe"}, "iscrowd", None),
        ({"area": 1e300}, "area", "area"),
        ({"keypoints": [1, 2, 3, 4]}, "triples", ""),
        ({"segmentation": [[1, 1, 1e12, 1, 5, 5]]}, "pixels away", "mask"),
        ({"segmentation": [ZIGZAG]}, "outline over the limit", "mask"),
        ({"segmentation": [[0, 0, 47, 31] * 30_000]}, "outline over the limit", "mask"),
        ({"segmentation": [[1, 1, None, 1, 5, 5]]}, "other than numbers", "mask"),
        ({"segmentation": {"size": [4, 4], "counts": [16]}}, r"size \[4, 4\]", "mask"),
        ({"segmentation": {"size": [32, 48], "counts": [5, 9999]}}, "do not add up", "mask"),
        ({"segmentation": {"size": [32, 48], "counts": "5oo"}}, "do not add up", "mask"),
    ],
    ids=range(11),
)
def test_a_bad_part_fails_by_name_or_costs_only_itself(change, message, changed_key, clean, tmp_path):
    with pytest.raises(DataError, match=rf"val2017/a\.jpg: annotation 10: .*{message}"):
        Converted(tmp_path, changed("annotations", 0, **change))
    result = Converted(tmp_path, on_error="skip")
    differing = [key.removeprefix("image/object/") for key in clean[0] if result.records[0][key] != clean[0][key]]
    if changed_key is None:
        assert (result.records[0]["image/object/class/label"], result.tally.skipped) == ([3], {"annotations": 1})
    else:
        assert ("".join(differing), result.tally.skipped) == (changed_key, {})
    assert (result.tally.skips, audited(tmp_path)) == ({"bad-annotation": 1}, True)
    with pytest.raises(DataError, match="is finished, but was written without"):
        Converted(tmp_path)
    assert reshard(tmp_path / "out", tmp_path / "new", workers=1).splits["val"].tally == result.tally


def test_everything_unlisted_or_missing_is_reported_before_writing(tmp_path):
    content = document()
    content["images"].append({"id": 5, "file_name": "gone.jpg"})
    template = content["annotations"][0]
    content["annotations"] += [template | {"id": 20, "image_id": 99}, template | {"id": 21, "category_id": 77}]
    with pytest.raises(DataError) as caught:
        Converted(tmp_path, content)
    for problem, words in zip(caught.value.problems, ["image_id 99", "category_id 77", "gone.jpg"], strict=True):
        assert words in problem
    assert not (tmp_path / "out").exists()
    result = Converted(tmp_path, on_error="skip")
    assert result.manifest.splits["val"].found == {"images": 3, "annotations": 5}
    assert result.tally.skips == {"unlisted-image": 1, "unlisted-category": 1, "missing-image": 1}
    assert verify(tmp_path / "out").ok


@pytest.mark.parametrize("change", [{"category_id": 3}, {"id": 77, "keypoints": []}])
def test_keypoints_of_another_object_are_reported(change, tmp_path):
    points = document()["annotations"][0] | {"keypoints": [12, 8, 2]} | change
    put(
        write_raw(tmp_path / "raw") / "annotations/person_keypoints_val2017.json", json.dumps({"annotations": [points]})
    )
    with pytest.raises(DataError, match="no object of the same id, image and category"):
        Converted(tmp_path)


def test_captions_on_objects_and_in_lists(tmp_path):
    content = changed("annotations", 0, caption="on a box")
    content["annotations"].append({"image_id": 1, "caption": ["one", "two"], "bbox": []})
    result = Converted(tmp_path, content)
    assert result.records[0]["image/caption"] == [b"on a box", b"one", b"two"]
    assert result.tally.written == {"images": 2, "annotations": 3, "captions": 3}


def test_text_category_ids_get_the_same_labels_split_by_split(tmp_path):
    train = with_category_ids("b", "c")
    train["categories"].append({"id": "a", "name": "ant"})
    raw = write_raw(tmp_path / "raw", with_category_ids("b", "c"))
    write_raw(raw, train, "annotations/instances_train2017.json", "train2017")
    assert Converted(tmp_path, splits="val").records[0]["image/object/class/label"] == [2, 3]


@pytest.mark.parametrize("stray", [None, 7, "text", [1, {}]])
@pytest.mark.parametrize("part", ["annotations", "images"])
def test_an_entry_that_is_no_object_costs_only_itself(part, stray, tmp_path):
    content = document()
    content[part].insert(1, stray)
    with pytest.raises(DataError, match=rf"(?s){part}\[1\] is .*not a JSON object.*skip"):
        Converted(tmp_path, json.dumps(content, indent=2))
    result = Converted(tmp_path, on_error="skip")
    assert result.records == Converted(tmp_path / "sound").records
    assert (result.tally.skipped, result.tally.skips) == ({part: 1}, {"not-an-object": 1})
    assert verify(tmp_path / "out", deep=True, against=tmp_path / "raw", workers=1).ok


def test_a_category_that_is_no_object_is_listed_as_not_used(tmp_path):
    content = document()
    content["categories"].insert(0, None)
    result = Converted(tmp_path, content)
    assert result.records == Converted(tmp_path / "sound").records
    assert [unused.names for unused in result.manifest.unused] == [
        ("annotations/instances_val2017.json: categories[0]",)
    ]
    assert verify(tmp_path / "out", against=tmp_path / "raw", workers=1).ok


def test_a_list_with_no_object_at_all_has_another_form(tmp_path):
    with pytest.raises(DataError, match=r"not in COCO's form.*\$\.annotations\[0\]"):
        Converted(tmp_path, document() | {"annotations": [[1, 2, 3, 4]]}, on_error="skip")
