"""`--panoptic`: the three maps, against worked examples, panopticapi's rule and Model Garden's own code."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert
from dataprep.core import DataError, OutputError
from dataprep.readers import CocoReader
from dataprep.verifiers import verify
from tests.support.coco import Converted
from tests.support.files import put
from tests.support.garden import garden
from tests.support.panoptic import colours, painted, panoptic_document, png, write_panoptic
from tests.support.pictures import encoded

KEYS = ("image/segmentation/class/encoded", "image/panoptic/category_mask", "image/panoptic/instance_mask")
WORKED = {"a": ([110, 1, 1], [200, 1, 3], [0, 2, 3]), "b": ([2, 110], [92, 200], [0, 0])}
PNG_A = "raw/annotations/panoptic_val2017/a.png"


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def assert_maps(found, expected=WORKED):
    assert sorted(record["image/filename"] for record in found) == [f"{name}.jpg".encode() for name in expected]
    for record in found:
        name = record["image/filename"].decode()[0]
        for key, values in zip(KEYS, expected[name], strict=True):
            np.testing.assert_array_equal(pixels(record[key]), painted(f"{name}.png", values))


def problems(folder, raw="raw"):
    report = verify(folder / "out", deep=True, against=folder / raw, workers=1)
    return [finding.problem for finding in report.findings]


def converted(folder, content=None, instances=True, **options):
    write_panoptic(folder / "raw", content, instances)
    return Converted(folder, panoptic=True, **options)


def test_with_instances_the_objects_are_theirs(tmp_path):
    result = converted(tmp_path, strict=True)
    assert_maps(result.records)
    plain = Converted(tmp_path / "plain")
    assert [{key: each[key] for key in plain.records[0]} for each in result.records] == plain.records
    assert result.tally.written == {"images": 2, "annotations": 3, "segments": 5}
    assert [entry.label for entry in result.manifest.classes] == [1, 3, 92, 200]
    assert problems(tmp_path) == []


def test_without_instances_the_things_are_the_objects(tmp_path):
    result = converted(tmp_path, instances=False, strict=True)
    assert_maps(result.records)
    a, b = sorted(result.records, key=lambda record: record["image/filename"])
    assert (a["image/object/class/label"], a["image/object/is_crowd"], b["image/object/mask"]) == ([1, 3], [0, 1], [])
    assert a["image/object/bbox/xmax"] == pytest.approx([20 / 48, 35 / 48])
    masks = [painted("a.png", [0, 1, 0]), painted("a.png", [0, 0, 1])]
    np.testing.assert_array_equal(list(map(pixels, a["image/object/mask"])), masks)
    assert problems(tmp_path) == []
    [batch] = CocoReader(tmp_path / "out", "val", batch_size=2, image_size=(64, 64), output="numpy")
    assert sorted(batch["source_ids"].ravel().tolist()) == [1, 2]


@pytest.mark.parametrize("form", ["zip", "moved up", "palette", "alpha", "ids as text", "utf-16"])
def test_other_ways_to_save_it_give_the_same_maps(tmp_path, form):
    content, folder = panoptic_document(), tmp_path / "raw/annotations/panoptic_val2017"
    if form == "ids as text":
        for segment in (each for entry in content["annotations"] for each in entry["segments_info"]):
            segment.update(id=str(segment["id"]), category_id=float(segment["category_id"]))
    write_panoptic(tmp_path / "raw", json.dumps(content).encode("utf-16" if form == "utf-16" else "utf-8"), False)
    if form == "zip":
        shutil.make_archive(folder, "zip", folder.parent, folder.name)
        shutil.rmtree(folder)
    elif form == "moved up":
        folder.rename(tmp_path / "raw" / folder.name)
    elif form in ("palette", "alpha"):
        image = Image.open(io.BytesIO(png("a.png")))
        (image.quantize(8) if form == "palette" else image.convert("RGBA")).save(tmp_path / PNG_A)
    assert_maps(Converted(tmp_path, panoptic=True).records)
    assert problems(tmp_path) == []


@pytest.mark.parametrize("instances", [True, False])
def test_classes_relabel_the_maps_and_stuff_keeps_an_image(tmp_path, instances):
    result = converted(tmp_path, instances=instances, classes="rug,dog", drop_empty=True)
    assert_maps(result.records, {"a": ([2, 0, 1], [1, 0, 2], [0, 0, 3]), "b": ([0, 2], [0, 1], [0, 0])})
    assert (result.tally.skipped["segments"], result.manifest.options["stuff_offset"]) == (2, -1)
    assert problems(tmp_path) == []


def test_labels_that_no_map_can_hold_are_refused_until_renumbered(tmp_path):
    content = json.loads(json.dumps(panoptic_document()).replace('id": 200', 'id": 456'))
    with pytest.raises(DataError, match=r"cannot hold the classes 456 'rug'.\nAdd --renumber"):
        converted(tmp_path, content)
    result = Converted(tmp_path, panoptic=True, renumber=True)
    assert_maps(result.records, {"a": ([3, 1, 1], [4, 1, 2], [0, 2, 3]), "b": ([2, 3], [3, 4], [0, 0])})
    assert problems(tmp_path) == []
    with pytest.raises(DataError, match="both a thing and stuff: all"):
        Converted(tmp_path, panoptic=True, classes="all=dog+rug", overwrite=True)


def _segments(content):
    return content["annotations"][0]["segments_info"]


BAD_IMAGES = {
    "unknown-segment": (lambda content: _segments(content).pop(), r"a\.png: .* lacks: 255 \(45 pixels\)"),
    "bad-segment-id": (lambda content: _segments(content)[0].update(id=255), "an id of its own"),
    "missing-segments": (lambda content: content["annotations"].pop(0), "no annotation for the image 1"),
    "missing-mask": (lambda content: content["annotations"][0].update(file_name="c.png"), r"lists c\.png"),
}


@pytest.mark.parametrize("reason", BAD_IMAGES)
def test_a_bad_image_stops_the_run_or_costs_only_itself(tmp_path, reason):
    change, message = BAD_IMAGES[reason]
    change(content := panoptic_document())
    with pytest.raises(DataError, match=message):
        converted(tmp_path, content)
    result = Converted(tmp_path, panoptic=True, on_error="skip")
    assert_maps(result.records, {"b": WORKED["b"]})
    assert [note.reason for entry in result.ledger for note in entry.skips] == [reason]
    assert verify(tmp_path / "out", against=tmp_path / "raw", workers=1).ok


@pytest.mark.parametrize("instances", [True, False])
def test_a_bad_segment_costs_only_itself(tmp_path, instances):
    content = panoptic_document()
    _segments(content)[0]["category_id"] = 7
    _segments(content).append({"id": 9, "category_id": 92})
    content["annotations"].append({"image_id": 8, "file_name": "c.png", "segments_info": _segments(content)[1:2]})
    with pytest.raises(DataError, match="image_id 8 is not among"):
        converted(tmp_path, content, instances)
    result = Converted(tmp_path, panoptic=True, on_error="skip")
    assert_maps(result.records, WORKED | {"a": ([0, 1, 1], [0, 1, 3], [0, 2, 3])})
    assert result.tally.skipped == {"segments": 3}
    assert verify(tmp_path / "out", against=tmp_path / "raw", workers=1).ok


def test_a_png_that_cannot_be_stored(tmp_path):
    write_panoptic(tmp_path / "raw")
    put(tmp_path / PNG_A, encoded(Image.new("RGB", (32, 48)), "PNG"))
    with pytest.raises(DataError, match="it is 32 x 48, and the image is 48 x 32"):
        Converted(tmp_path, panoptic=True)
    content = panoptic_document()
    _segments(content)[:] = [{"id": own, "category_id": 1} for own in range(1, 257)]
    write_panoptic(tmp_path / "raw", content)
    put(tmp_path / PNG_A, encoded(colours(np.arange(32 * 48).reshape(32, 48) % 257), "PNG"))
    with pytest.raises(DataError, match="segment number 256"):
        Converted(tmp_path, panoptic=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content["categories"][2].pop("isthing"), "no isthing of 0 or 1 for the id 92"),
        (lambda content: content["images"][0].update(file_name="b.jpg"), "number their images differently"),
        (lambda content: content["categories"][1].update(name="cat"), "id 3 is 'dog'"),
        (lambda content: content["annotations"][1].update(image_id=1), "two annotations for the image 1"),
        (lambda content: content["annotations"][1].update(segments_info=None), "not a list of segments"),
        (lambda content: content.update(annotations=[]), "val has no JSON with segments_info"),
    ],
)
def test_files_that_are_unclear_stop_even_a_skipping_run(tmp_path, change, message):
    change(content := panoptic_document())
    with pytest.raises(DataError, match=message):
        converted(tmp_path, content, on_error="skip")


def test_without_the_flag_the_summary_names_it(tmp_path):
    write_panoptic(tmp_path / "raw")
    result = Converted(tmp_path)
    assert any("only with --panoptic" in each.reason for each in result.manifest.unused)
    assert KEYS[0] not in result.records[0]


def test_the_audit_sees_a_wrong_map_and_a_changed_png(tmp_path, monkeypatch):
    from dataprep.converters.sources.coco.panoptic.segment_map import SegmentMap

    right = SegmentMap.painted
    monkeypatch.setattr(SegmentMap, "painted", lambda self, values: right(self, values)[:, ::-1].copy())
    converted(tmp_path)
    assert any("panoptic/instance_mask is not what" in problem for problem in problems(tmp_path))
    monkeypatch.undo()
    Converted(tmp_path, panoptic=True, overwrite=True)
    put(tmp_path / PNG_A, encoded(colours(painted("a.png", [0x010203, 255, 0xFFFFFF])), "PNG"))
    with pytest.raises(OutputError, match="changed"):
        Converted(tmp_path, panoptic=True)


@pytest.mark.slow
def test_real_samples_give_model_gardens_maps_through_its_decoder(samples, tf, tmp_path, monkeypatch):
    raw = samples / "panoptic"
    convert("coco", raw, tmp_path / "out", panoptic=True, workers=1, strict=True)
    content = json.loads((raw / "panoptic_examples.json").read_text())
    things = {each["id"]: each["isthing"] for each in content["categories"]}
    script = garden("vision.data.create_coco_tf_record")
    script.FLAGS.mark_as_parsed()
    read = script.tfrecord_lib.read_image
    monkeypatch.setattr(script.tfrecord_lib, "read_image", lambda path: read(path).astype(np.int64))  # For NumPy 2.
    decoder = garden("vision.dataloaders.tf_example_decoder").TfExampleDecoder(include_mask=True)
    entries = {str(entry["image_id"]).encode(): entry for entry in content["annotations"]}
    for example in tf.data.TFRecordDataset(list(map(str, (tmp_path / "out").glob("*.tfrecord")))):
        decoded = decoder.decode(example)
        entry = entries.pop(decoded["source_id"].numpy())
        path = str(raw / "panoptic_examples" / entry["file_name"])
        theirs = script.generate_coco_panoptics_masks(entry["segments_info"], path, True, things)
        stored = tf.io.parse_single_example(example, dict.fromkeys(KEYS, tf.io.FixedLenFeature((), tf.string)))
        for key, name in zip(KEYS, ("semantic_segmentation_mask", "category_mask", "instance_mask"), strict=True):
            np.testing.assert_array_equal(tf.io.decode_image(stored[key], channels=1)[..., 0], pixels(theirs[name]))
        objects = [each for each in entry["segments_info"] if things[each["category_id"]]]
        assert decoded["groundtruth_classes"].numpy().tolist() == [each["category_id"] for each in objects]
        areas = decoded["groundtruth_instance_masks"].numpy().sum((1, 2))
        assert areas.tolist() == [each["area"] for each in objects]
    assert not entries
