"""COCO's labels as a whole: what is warned of, what is assumed, and which keys are not read."""

import json

import pytest

from dataprep.converters import convert
from dataprep.core import DataError
from dataprep.verifiers import verify
from tests.support.coco import HEIGHT, WIDTH, Converted, document, write_raw
from tests.support.files import put, zip_folder
from tests.support.pictures import decoded, distance, encoded, quadrants


def each_object(change, **parts):
    content = document() | parts
    content["annotations"] = [each | change(each) for each in content["annotations"]]
    return content


def corners(each):
    x, y, width, height = each["bbox"]
    return {"bbox": [x, y, x + width, y + height]}


def categories(*ids):
    return [{"id": each, "name": f"class {each}"} for each in ids]


SUSPECT = {
    "3 of the 3 boxes of val are under a pixel": each_object(
        lambda each: {"bbox": [side / 48 for side in each["bbox"]]}
    ),
    "boxes of val do not fit their own masks": each_object(corners),
    "boxes of val reach outside": each_object(
        lambda each: {"bbox": [3 * side for side in each["bbox"]], "segmentation": []}
    ),
    "3 of the 3 boxes of val have iscrowd 1": each_object(lambda _: {"iscrowd": 1}),
    "takes label 0 for background": each_object(
        lambda each: {"category_id": each["category_id"] - 1}, categories=categories(0, 2)
    ),
}


@pytest.mark.parametrize("words", SUSPECT)
def test_labels_that_cannot_be_meant(words, tmp_path, caplog):
    with pytest.raises(DataError, match=rf"(?s)--strict.*{words}"):
        Converted(tmp_path, SUSPECT[words], strict=True)
    assert not (tmp_path / "out/manifest.json").exists()
    [warning] = Converted(tmp_path).manifest.warnings
    assert (words in warning, verify(tmp_path / "out").warnings) == (True, [warning])
    caplog.clear()
    Converted(tmp_path)
    assert warning in caplog.text


def test_an_unused_parent_matters_only_when_it_takes_a_label(tmp_path):
    content = document() | {"categories": categories(0, 1, 3)}
    assert Converted(tmp_path / "a", content).manifest.warnings == ()
    assert "real classes start at 2" in Converted(tmp_path / "b", content, renumber=True).manifest.warnings[0]


def test_empty_classes(tmp_path, out):
    content = document() | {"categories": categories(1, 2, 3)}
    content["annotations"] *= 2
    raw = write_raw(tmp_path / "raw", content, "instances_train.json", "train")
    assert "No object is of 1 class: 2 'class 2'" in convert("coco", raw, out, workers=1).warnings[0]


def test_keys_that_are_not_read(tmp_path):
    content = each_object(
        lambda each: {"ignore": 0, "num_keypoints": 3, "attributes": {"occluded": each["id"] == 12}},
        videos=[1],
        info={"a": 1},
    )
    content["images"][1] |= {"weather": "rain", "license": 3}
    [unused] = Converted(tmp_path, content).manifest.unused
    assert (unused.unit, unused.names) == ("JSON keys", ("annotations.attributes.occluded", "images.weather", "videos"))


def photos(raw, *specs):
    """Each is an orientation, and whether the JSON declares the upright size. All show `quadrants` when upright."""
    content = {"images": []}
    for number, (orientation, upright) in enumerate(specs):
        stored = quadrants().rotate({3: 180, 6: 90}[orientation], expand=True)
        put(raw / f"images/{number}.jpg", encoded(stored, orientation=orientation))
        width, height = (WIDTH, HEIGHT) if upright else stored.size
        content["images"].append({"id": number, "file_name": f"{number}.jpg", "width": width, "height": height})
    put(raw / "val.json", json.dumps(content))
    return raw


@pytest.mark.parametrize("zipped", [False, True])
def test_one_photo_shows_that_all_labels_were_made_upright(zipped, tmp_path):
    raw = photos(tmp_path / ("loose" if zipped else "raw"), (6, True), (3, True))
    if zipped:
        zip_folder(raw, ".", tmp_path / "raw/all.zip")
    result = Converted(tmp_path)
    assert all(distance(decoded(record["image/encoded"]), quadrants()) < 2 for record in result.records)
    assert [(guess.flag, guess.statement.endswith("1.jpg")) for guess in result.manifest.assumed] == [("--exif", True)]
    assert verify(tmp_path / "out", against=tmp_path / "raw", workers=1).findings == []


@pytest.mark.parametrize(("specs", "guesses"), [([(3, True)], 1), ([(6, False), (3, True)], 0)])
def test_with_no_such_sign_photos_are_not_turned(specs, guesses, tmp_path):
    photos(tmp_path / "raw", *specs)
    result = Converted(tmp_path)
    assert (result.tally.repairs, len(result.manifest.assumed)) == ({"exif-neutralised": len(specs)}, guesses)


def test_sizes_that_disagree_about_exif_ask(tmp_path):
    photos(tmp_path / "raw", (6, True), (6, False), (3, True))
    with pytest.raises(DataError, match=r"(?s)labels of images/2\.jpg.*--exif ignore"):
        Converted(tmp_path)
    assert Converted(tmp_path, exif="ignore", strict=True).tally.repairs == {"exif-applied": 1, "exif-neutralised": 2}


def test_panoptic_files_are_called_that(tmp_path, caplog):
    content = document() | {"annotations": [{"image_id": 1, "file_name": "a.png", "segments_info": [{"id": 5}]}]}
    write_raw(tmp_path / "a/raw", content, "panoptic_val2017.json")
    with pytest.raises(DataError, match=r"Panoptic.* only with --panoptic.*panoptic_val2017\.json"):
        Converted(tmp_path / "a")
    with pytest.raises(DataError):
        Converted(tmp_path / "b", content)
    assert "instances_val2017.json is a panoptic file" in caplog.text
