"""YOLO and VOC against supervision: as it reads the real samples, and as it exports COCO."""

import json

import numpy as np
import pytest
from pycocotools.cocoeval import COCOeval

from dataprep.readers import coco_ground_truth
from tests.support.pictures import decoded
from tests.support.sidecars import Converted, boxes

pytestmark = pytest.mark.xdist_group("supervision")


def by_stem(dataset):
    return {path.rpartition("/")[2].rpartition(".")[0]: dataset.annotations[path] for path in dataset.image_paths}


def names(record):
    return [name.decode() for name in record["image/object/class/text"]]


def test_the_real_yolo_sample(supervision, samples, tmp_path):
    raw = samples / "yolo"
    ours = Converted("yolo", tmp_path, raw=raw, strict=True)
    for split, folder in (("train", "train"), ("val", "valid"), ("test", "test")):
        paths = (f"{raw}/{folder}/images", f"{raw}/{folder}/labels", f"{raw}/data.yaml")
        theirs = by_stem(supervision.DetectionDataset.from_yolo(*paths))
        assert ours.ids[split] == sorted(theirs)
        for stem, record in ours.records[split].items():
            np.testing.assert_allclose(np.reshape(boxes(record), (-1, 4)), theirs[stem].xyxy.clip(0, 640), atol=0.01)
            assert record["image/object/class/label"] == (theirs[stem].class_id + 1).tolist()


def test_the_real_voc_sample(supervision, samples, tmp_path):
    raw = samples / "voc"
    ours = Converted("voc", tmp_path, raw=raw)
    theirs = by_stem(dataset := supervision.DetectionDataset.from_pascal_voc(f"{raw}/JPEGImages", f"{raw}/Annotations"))
    assert [name for _, name, _ in ours.classes] == dataset.classes
    points = 0
    for split, records in ours.records.items():
        assert ours.ids[split] == sorted((raw / f"ImageSets/Main/{split}.txt").read_text().split())
        for stem, record in records.items():
            objects = theirs[stem][theirs[stem].box_area > 1]
            points += len(theirs[stem]) - len(objects)
            np.testing.assert_allclose(boxes(record), objects.xyxy, atol=0.01)
            assert record["image/object/class/label"] == (objects.class_id + 1).tolist()
    assert points == sum(split.tally.skips.get("box-dropped", 0) for split in ours.manifest.splits.values()) == 2


def exported(supervision, images, annotations, layout, raw, **options):
    dataset = supervision.DetectionDataset.from_coco(str(images), str(annotations), **options)
    if layout == "yolo":
        dataset.as_yolo(f"{raw}/images", f"{raw}/labels", f"{raw}/data.yaml", ignore_crowd=False)
    else:
        dataset.as_pascal_voc(f"{raw}/JPEGImages", f"{raw}/Annotations")
    return raw


def without_shapes(source, target):
    content = json.loads(source.read_bytes())
    content["annotations"] = [each | {"segmentation": []} for each in content["annotations"]]
    target.write_text(json.dumps(content))
    return content


@pytest.mark.parametrize(("layout", "pixels"), [("yolo", 0.02), ("voc", 0.51)])  # VOC is written in whole pixels.
def test_coco_comes_back_with_the_same_boxes(layout, pixels, supervision, samples, tmp_path):
    content = without_shapes(samples / "coco/annotations/instances_val2017.json", tmp_path / "boxes.json")
    raw = exported(supervision, samples / "coco/val2017", tmp_path / "boxes.json", layout, tmp_path / "raw")
    records = Converted(layout, tmp_path, raw=raw).records["train"]
    categories = {each["id"]: each["name"] for each in content["categories"]}
    assert len(records) == len(content["images"])
    for image in content["images"]:
        record = records[image["file_name"].removesuffix(".jpg")]
        objects = [each for each in content["annotations"] if each["image_id"] == image["id"]]
        expected = [[x, y, x + w, y + h] for x, y, w, h in (each["bbox"] for each in objects)]
        assert names(record) == [categories[each["category_id"]] for each in objects]
        np.testing.assert_allclose(boxes(record), expected, atol=pixels)
        assert record["image/encoded"] == (samples / "coco/val2017" / image["file_name"]).read_bytes()


@pytest.mark.parametrize("layout", ["yolo", "voc"])
def test_coco_comes_back_with_its_masks(layout, supervision, drawn, tmp_path):
    annotations = drawn / "annotations/instances_val.json"
    options = {"force_masks": True, "mask_rasterizer": "pycocotools"}
    raw = exported(supervision, drawn / "val", annotations, layout, tmp_path / "raw", **options)
    theirs = by_stem(supervision.DetectionDataset.from_coco(str(drawn / "val"), str(annotations), **options))
    records = Converted(layout, tmp_path, raw=raw).records["train"]
    assert sorted(records) == sorted(theirs)
    for stem, record in records.items():
        for png, mask in zip(record["image/object/mask"], theirs[stem].mask, strict=True):
            # It traces a mask through the centres of the outer pixels, which loses half of each.
            assert (decoded(png) & mask).sum() / (decoded(png) | mask).sum() > 0.85


@pytest.mark.parametrize("layout", ["yolo", "voc"])
def test_the_json_scores_full_marks_against_its_export(layout, supervision, drawn, tmp_path):
    content = without_shapes(drawn / "annotations/instances_val.json", tmp_path / "boxes.json")
    raw = exported(supervision, drawn / "val", tmp_path / "boxes.json", layout, tmp_path / "raw")
    truth = coco_ground_truth(Converted(layout, tmp_path, raw=raw).out, "train")
    labels = {each["name"]: label for label, each in truth.cats.items()}
    ours = {each["id"]: labels[each["name"]] for each in content["categories"]}
    found = [
        {"image_id": each["image_id"], "category_id": ours[each["category_id"]], "bbox": each["bbox"], "score": 1}
        for each in content["annotations"]
    ]
    scores = COCOeval(truth, truth.loadRes(found), "bbox")
    for step in (scores.evaluate, scores.accumulate, scores.summarize):
        step()
    assert scores.stats[0] == pytest.approx(1)
