"""Scoring from the shards alone, against pycocotools on the original JSON."""

import numpy as np
import pytest
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from dataprep.converters import convert
from dataprep.core import UsageError
from dataprep.readers import CocoReader, coco_ground_truth

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


@pytest.fixture(scope="module", params=["tfrecord", "ofrecord"])
def real(request, samples, tmp_path_factory):
    convert(
        "coco", samples / "coco", out := tmp_path_factory.mktemp("real") / "out", splits="val", format=request.param
    )
    return out


@pytest.fixture(scope="module")
def original(samples):
    return COCO(samples / "coco/annotations/instances_val2017.json")


def scores(truth, results, kind):
    scoring = COCOeval(truth, truth.loadRes([dict(each) for each in results]), kind)
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    return scoring.stats


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_a_flawed_model_scores_the_same(kind, real, original):
    rng, results = np.random.default_rng(0), []
    for each in original.anns.values():
        shift = rng.normal(0, 0.08, 4) * (each["bbox"][2:] * 2)
        found = {"bbox": (each["bbox"] + shift).tolist()}
        if kind == "segm":
            moved = np.roll(original.annToMask(each), shift[1::-1].astype(int), (0, 1))
            found = {"segmentation": masks.encode(np.asfortranarray(moved))}
        results.append({key: each[key] for key in ("image_id", "category_id")} | found | {"score": rng.random()})
    expected = scores(original, results, kind)
    assert 0.2 < expected[0] < 0.8
    np.testing.assert_allclose(scores(coco_ground_truth(real, "val"), results, kind), expected, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{"mode": "plain"}, {"mode": "plain", "resize": True}, {"mode": "eval", "include_groundtruth_in_features": True}],
    ids=["plain", "resized", "eval"],
)
def test_a_batchs_boxes_lead_back_to_the_original_image(options, real, original):
    size = {"image_size": (128, 192)} if len(options) > 1 else {}
    reader, compared = CocoReader(real, "val", batch_size=5, output="numpy", limit=10, **size, **options), 0
    for batch in reader:
        for number in range(5):
            if options["mode"] == "plain":
                image, boxes = (batch["targets"][number][key] for key in ("image_id", "boxes"))
                assert max(batch["images"][number].shape) <= (192 if size else 640)
            else:  # These are in fractions, and a model's are in pixels of the scaled image.
                image, truth = batch["source_ids"][number], batch["groundtruth_boxes"][number]
                boxes = truth[truth[:, 0] >= 0] * np.tile(batch["image_info"][number, :2], 2)
            expected = np.reshape([each["bbox"] for each in original.imgToAnns[int(image)]], (-1, 4))
            np.testing.assert_allclose(reader.original_boxes(batch, number, boxes), expected, atol=0.01)
            compared += len(expected)
    assert compared > 20


def test_resized_masks_stay_on_their_boxes(real):
    options = {"mode": "plain", "resize": True, "image_size": (256, 256), "output": "numpy", "training": True}
    batch = next(iter(CocoReader(real, "val", batch_size=8, **options)))
    for image, target in zip(batch["images"], batch["targets"], strict=True):
        assert (max(image.shape), target["masks"].shape[1:]) == (256, image.shape[1:])
        for box, mask in zip(target["boxes"], target["masks"], strict=True):
            if mask.sum() > 500:
                rows, columns = np.nonzero(mask)
                np.testing.assert_allclose([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], box, atol=6)


def test_mirrored_boxes_have_no_way_back(real):
    reader = CocoReader(real, "val", batch_size=1, mode="plain", training=True, output="numpy")
    with pytest.raises(UsageError, match="no way back"):
        reader.original_boxes({}, 0, [[0, 0, 1, 1]])


def test_plain_mode_says_when_it_ignores_a_size(real, caplog):
    CocoReader(real, "val", batch_size=1, mode="plain", image_size=(64, 64))
    assert "resize=True" in caplog.text
