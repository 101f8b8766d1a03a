"""Several JSON files for one split."""

import json

import pytest

from dataprep.converters import convert
from dataprep.core import DataError, UsageError, read_ledger
from dataprep.readers import open_split
from dataprep.verifiers import verify
from tests.support.coco import HEIGHT, WIDTH
from tests.support.files import dataprep, put
from tests.support.pictures import encoded, noise


def export(raw, name, folder, files, categories, left=0):
    """Ids count from 1, as each tool's do. Image k has one object of each category, k pixels wide."""
    images = [{"id": at, "file_name": file, "width": WIDTH, "height": HEIGHT} for at, file in enumerate(files, 1)]
    pairs = [(image["id"], label) for image in images for label in range(1, len(categories) + 1)]
    annotations = [
        {"id": at, "image_id": image, "category_id": label, "bbox": [left, label, 4 * image, 5]}
        for at, (image, label) in enumerate(pairs, 1)
    ]
    listed = [{"id": label, "name": each} for label, each in enumerate(categories, 1)]
    for file in files:
        put(raw / folder / file, encoded(noise(WIDTH, HEIGHT, sum(f"{folder}{file}".encode()))))
    return f"train={put(raw / name, json.dumps({'images': images, 'annotations': annotations, 'categories': listed}))}"


def run(raw, out, annotations, **options):
    """Each image's id and its objects' names, tops and widths."""
    paths = {"annotations": annotations, "images": options.pop("images", None)}
    manifest = convert("coco", raw, out, workers=1, masks=False, **paths, **options)
    report = verify(out, deep=True, against=raw, workers=1, **paths)
    assert (report.faults, any("pycocotools finds" in each for each in report.proved)) == ([], True)
    names, found = {entry.label: entry.name for entry in manifest.classes}, {}
    for record, entry in zip(open_split(out, "train"), read_ledger(out, "train"), strict=False):
        left, right, top = (record[f"image/object/bbox/{key}"] for key in ("xmin", "xmax", "ymin"))
        rows = zip(record["image/object/class/label"], top * HEIGHT, (right - left) * WIDTH, strict=True)
        found[entry.source] = (
            int(record["image/source_id"]),
            [(names[label], round(y), round(w)) for label, y, w in rows],
        )
    return manifest, found


def test_clashing_ids_stay_apart_and_categories_join_by_name(tmp_path, out):
    raw = tmp_path / "raw"
    given = [
        export(raw, "a/a.json", "a", ["1.jpg", "2.jpg"], ["dog", "cat"]),
        export(raw, "b/b.json", "b", ["1.jpg"], ["cat", "ant"]),
    ]
    manifest, found = run(raw, out, given)
    assert [(entry.label, entry.name) for entry in manifest.classes] == [(1, "ant"), (2, "cat"), (3, "dog")]
    assert found == {
        "a/1.jpg": (1, [("dog", 1, 4), ("cat", 2, 4)]),
        "a/2.jpg": (2, [("dog", 1, 8), ("cat", 2, 8)]),
        "b/1.jpg": (3, [("cat", 1, 4), ("ant", 2, 4)]),
    }
    assert "labels" in [guess.topic for guess in manifest.assumed]
    chosen = run(raw, tmp_path / "cats", given, classes="cat")[1]
    assert [objects for _, objects in chosen.values()].count([("cat", 1, 4)]) == 1


def test_one_image_in_two_files_is_one_record(tmp_path, out):
    raw = tmp_path / "raw"
    given = [
        export(raw, "a.json", "images", ["x.jpg", "y.jpg"], ["dog"]),
        export(raw, "b.json", "images", ["y.jpg", "z.jpg"], ["cat"]),
    ]
    assert run(raw, out, given)[1] == {
        "images/x.jpg": (1, [("dog", 1, 4)]),
        "images/y.jpg": (2, [("dog", 1, 8), ("cat", 1, 4)]),
        "images/z.jpg": (3, [("cat", 1, 8)]),
    }


def test_repeated_objects_and_other_spellings_are_pointed_out(tmp_path, out):
    raw = tmp_path / "raw"
    given = [export(raw, f"{name}.json", "images", ["x.jpg"], ["dog", name]) for name in ("Big cat", "big_cat")]
    warnings = str(run(raw, out, given)[0].warnings)
    assert ("the same object in images/x.jpg" in warnings, "'Big cat' and 'big_cat'" in warnings) == (True, True)


def test_each_file_may_have_its_own_folder_and_lose_an_image(tmp_path, out):
    raw = tmp_path / "raw"
    given = [export(raw, f"{name}.json", name * 3, ["1.jpg", "2.jpg"], ["dog"]) for name in "ab"]
    with pytest.raises(DataError, match="Choose with --images"):
        run(raw, out, given)
    (raw / "bbb/1.jpg").unlink()
    found = run(raw, out, given, images=["train=aaa", "train=bbb"], on_error="skip")[1]
    assert sorted(found) == ["aaa/1.jpg", "aaa/2.jpg", "bbb/2.jpg"]
    with pytest.raises(UsageError, match="one for each in their order"):
        run(raw, tmp_path / "other", given, images=["train=aaa"] * 3)


@pytest.mark.slow
def test_the_official_train_and_val_together(samples, out):
    raw = samples / "coco"
    flags = [f"--annotations=train={raw}/annotations/instances_{split}2017.json" for split in ("train", "val")]
    result = dataprep("convert", "coco", raw, out, *flags, "--no-masks", "--val", "10")
    assert (result.returncode, "train: 90 records" in result.stdout) == (0, True), result.stderr
    assert (
        sum(len(record["image/object/area"]) for split in ("train", "val") for record in open_split(out, split)) == 852
    )
    assert "pycocotools finds" in dataprep("verify", out, "--against", raw, *flags).stdout


def test_an_export_without_images_takes_no_namesakes(tmp_path, out):
    raw = tmp_path / "raw"
    given = [export(raw, f"{task}/annotations/x.json", "one/images", ["0.jpg"], [task]) for task in ("one", "two")]
    with pytest.raises(DataError, match=r"two/annotations/x\.json has no images of its own"):
        run(raw, out, given)
    assert run(raw, out, given, images="one/images")[1] == {"one/images/0.jpg": (1, [("one", 1, 4), ("two", 1, 4)])}


def test_keypoints_in_another_order_are_refused(tmp_path, out):
    raw = tmp_path / "raw"
    given = [export(raw, f"{name}/x.json", name, [f"{name}.jpg"], ["person"]) for name in "ab"]
    for name, points in zip("ab", (["left", "right"], ["right", "left"]), strict=True):
        content = json.loads((raw / name / "x.json").read_text())
        content["categories"][0]["keypoints"] = points
        put(raw / name / "x.json", json.dumps(content))
    with pytest.raises(DataError, match="different keypoints for 'person'"):
        run(raw, out, given)
