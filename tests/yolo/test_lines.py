"""What the lines of a label file become."""

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.core import DataError, OutputError, UsageError
from dataprep.readers import CocoReader
from dataprep.verifiers import verify
from tests.support.files import put
from tests.support.pictures import decoded, distance, encoded, quadrants
from tests.support.sidecars import Converted, boxes

BOX, CORNERS = "1 0.5 0.5 0.5 0.25", [12, 12, 36, 20]
RECTANGLE = "0 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75"


def converted(folder, lines, yaml="", image=None, **options):
    files = {"a.jpg": image, "a.txt": lines, "data.yaml": f"names: [cat, dog]\n{yaml}"}
    result = Converted("yolo", folder, files, **options)
    return result, result.records["train"]["a"]


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff\r\n{BOX}  \r\n\r\n",
        "1.0\t.5\t5e-1   +0.50\u00a00.25\r",
        f"{BOX}\r\n".encode("utf-16"),
        f"{BOX}\n\x1a",
    ],
)
def test_spellings(text, tmp_path):
    result, record = converted(tmp_path, text)
    assert (boxes(record), record["image/object/class/label"], result.notes()) == ([CORNERS], [2], {})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("dog 0.5 0.5 0.1 0.1", "is not numbers"),
        ("1 0,5 0,5 0,1 0,1", "points for decimals"),
        ("2 0.5 0.5 0.1 0.1", "its class 2 has no name"),
        ("-1 0.5 0.5 0.1 0.1", "not a whole number"),
        ("0.5 0.5 0.1 0.1 1", "not a whole number"),
        ("1 0.5 0.5 0.1", "it has 4 columns"),
        ("1", "it has 1 columns"),
        ("1 0.5 0.5 0.1 0.1 0.93", "a score"),
        ("1 0.5 0.5 0.1 0.1 0.5 0.5 2", "--kpt-shape"),
        ("1 24 16 10 10", "24 is not a fraction"),
        ("1 0.5 nan 0.1 0.1", "not a finite number"),
        ("1 0.5 0.5 -0.1 0.1", "negative"),
    ],
)
def test_a_bad_line_is_named_and_costs_only_itself(line, words, tmp_path):
    text = f"{BOX}\n\n{line}\n0 0.25 0.25 0.5 0.5\n"
    with pytest.raises(DataError, match=rf"(?s)a\.txt: line 3: .*{words}.*--on-error skip"):
        converted(tmp_path, text)
    result, record = converted(tmp_path, text, on_error="skip")
    assert (boxes(record), record["image/object/class/label"]) == ([CORNERS, [0, 0, 24, 16]], [2, 1])
    assert result.manifest.splits["train"].tally.skipped == {"annotations": 1}


def test_boxes_at_the_edge_and_repeats(tmp_path):
    lines = ["0 0.833334 0.5 0.333333 1", "0 1 0.5 0.5 0.5", "0 0.5 0.5 0 0.5", "0 1.4 0.5 0.1 0.1", BOX, f"{BOX}0"]
    result, record = converted(tmp_path, "\n".join(lines))
    assert boxes(record) == [[32, 0, 48, 32], [36, 8, 48, 24], CORNERS]
    assert result.notes() == {
        "box-clipped": ["a.jpg: box clipped to the image (a.txt, line 2)"],
        "box-dropped": ["a.jpg: box of no area or wholly outside the image (a.txt, line 3, 4)"],
        "repeated-line": ["a.txt: line 6 repeats line 5"],
    }


def test_polygons_become_masks(tmp_path):
    result, record = converted(tmp_path, f"{RECTANGLE}\n{BOX}")
    expected = np.zeros((2, 32, 48))
    expected[0, 8:24, 12:36] = 1
    np.testing.assert_equal([decoded(png) for png in record["image/object/mask"]], expected)
    assert (boxes(record), record["image/object/area"]) == ([[12, 8, 36, 24], CORNERS], [384, 192])
    assert "1 of the 2 objects have a box and no polygon" in result.manifest.warnings[0]
    result, bare = converted(tmp_path, f"{RECTANGLE}\n{BOX}", masks=False)
    assert (bare | {"image/object/mask": record["image/object/mask"]}, result.manifest.warnings) == (record, ())


@pytest.mark.parametrize(("lines", "has_masks"), [(BOX, False), (RECTANGLE, True)])
def test_the_reader_has_masks_only_where_the_labels_do(lines, has_masks, tmp_path):
    result, _ = converted(tmp_path, lines)
    [batch] = CocoReader(result.out, mode="plain", batch_size=1, output="numpy", augment_input_data=False)
    assert ("masks" in batch["targets"][0], len(batch["targets"][0]["boxes"])) == (has_masks, 1)


def test_oriented_boxes_keep_their_corners(tmp_path):
    diamond = "1 0.5 -0.25 1 0.25 0.5 0.75 0 0.25"
    result, record = converted(tmp_path, f"0 .5 .5 .5 .5 .5 .5 .5 .5\n{diamond}")
    assert (record["image/object/oriented/x"], record["image/object/oriented/y"]) == (
        [0.5, 1, 0.5, 0],
        [-0.25, 0.25, 0.75, 0.25],
    )
    assert (boxes(record), "oriented boxes" in result.guesses["lines"]) == ([[0, 0, 48, 24]], True)
    result, record = converted(tmp_path, diamond, task="segment")
    assert ("image/object/oriented/x" in record, result.guesses) == (False, {})
    with pytest.raises(DataError, match="line 2: it has 5 columns, and an oriented box has 9"):
        converted(tmp_path, f"{diamond}\n{BOX}", task="obb")


@pytest.mark.parametrize(
    ("points", "dims", "visibility"), [("0.25 0.75 2 0 0 0", 3, [2, 0]), ("0.25 0.75 -1 -1", 2, [1, 0])]
)
def test_poses(points, dims, visibility, tmp_path):
    yaml = f"kpt_shape: [2, {dims}]\nflip_idx: [1, 0]\nkpt_names: {{1: [left, right]}}"
    result, record = converted(tmp_path, f"{BOX} {points}\n0 .5 .5 .2 .2", yaml)
    stored = {key: record[f"image/object/keypoint/{key}"] for key in ("x", "y", "visibility", "text", "num")}
    assert stored == {
        "x": [0.25, 0, 0, 0],
        "y": [0.75, 0, 0, 0],
        "visibility": [*visibility, 0, 0],
        "text": [b"left", b"right", b"", b""],
        "num": [1, 0],
    }
    assert (boxes(record)[0], result.manifest.splits["train"].details["flip_idx"]) == (CORNERS, [1, 0])
    assert (result.guesses, result.unused) == ({}, {})


def test_poses_with_no_kpt_shape_are_not_silently_polygons(tmp_path):
    line = f"{BOX} .4 .4 .5 .5 .6 .6"
    assert "as poses would" in converted(tmp_path, line)[0].guesses["lines"]
    result, record = converted(tmp_path, line, kpt_shape="3,2")
    assert (boxes(record), record["image/object/keypoint/num"], result.guesses) == ([CORNERS], [3], {})
    with pytest.raises(DataError, match="it has 11 columns, and a pose of 3 x 3 has 14"):
        converted(tmp_path, line, kpt_shape=(3, 3))
    with pytest.raises(UsageError, match="as in 17,3"):
        converted(tmp_path, line, kpt_shape="17")


def test_a_visibility_that_makes_no_sense_costs_the_keypoints(tmp_path):
    with pytest.raises(DataError, match=r"a\.txt, line 1: every third number"):
        converted(tmp_path, f"{BOX} .5 .5 .87", kpt_shape="1,3")
    _, record = converted(tmp_path, f"{BOX} .5 .5 .87", kpt_shape="1,3", on_error="skip")
    assert (boxes(record), record["image/object/keypoint/num"]) == ([CORNERS], [0])


def test_fractions_are_of_the_turned_photo(tmp_path):
    photo = encoded(quadrants(), orientation=6)
    result, record = converted(tmp_path, BOX, image=photo)
    assert (boxes(record), "a.jpg" in result.guesses["exif"]) == ([[8, 18, 24, 30]], True)
    assert distance(decoded(record["image/encoded"]), np.rot90(np.asarray(quadrants()), -1)) < 3
    result, record = converted(tmp_path, BOX, image=photo, exif="ignore")
    assert (boxes(record), result.guesses) == ([CORNERS], {})


def test_a_changed_line_is_noticed_by_a_rerun_and_by_the_audit(tmp_path):
    result, _ = converted(tmp_path, f"{BOX}\n{RECTANGLE}")
    for text, words in (
        (f"1 0.5 0.51 0.5 0.25\n{RECTANGLE}", "line 1: its box"),
        (f"0{BOX[1:]}\n{RECTANGLE}", "line 1: its class"),
        (f"{BOX}\n{RECTANGLE} 0.5 0.5", "line 2: its mask"),
        (f"{BOX}\n{RECTANGLE}\n0 .1 .1 .1 .1", "the record has 2 objects"),
        (f"{BOX}\n{RECTANGLE}\nwords", "the ledger names no skip"),
    ):
        put(result.raw / "a.txt", text)
        assert any(words in finding.problem for finding in verify(result.out, against=result.raw, workers=1).faults)
        with pytest.raises(OutputError, match="labels of train have changed"):
            convert("yolo", result.raw, result.out, workers=1, shards=1, on_error="skip")
    put(result.raw / "b.jpg", b"")
    assert "b.jpg" in {finding.file for finding in verify(result.out, against=result.raw, workers=1).faults}
