import contextlib
import io

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from dataprep.converters import convert
from dataprep.converters.demo import draw_dataset
from dataprep.core import UsageError
from dataprep.readers import CocoReader
from dataprep.readers.detection.anchors import Anchors
from dataprep.readers.detection.params import Params
from tests.support.coco import HEIGHT, PICTURES, WIDTH, document, write_raw
from tests.support.pictures import decoded, distance, encoded, quadrants
from tests.support.reader_contract import ReaderRecipe, RecordContract

SMALL = {"image_size": (64, 96), "max_level": 4, "anchor_scale": 3, "gt_mask_size": 8, "output": "numpy"}
EXACT = {"augment_input_data": False, "rpn_batch_size_per_im": 10**7, "shuffle": False, "output": "numpy"}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    draw_dataset(folder / "raw", train=23, val=5)
    for name, options in (("tfrecord", {}), ("ofrecord", {"format": "ofrecord"})):
        convert("coco", folder / "raw", folder / name, workers=1, shards=3, **options)
    return folder


class TestContract(RecordContract):
    @pytest.fixture
    def recipe(self, shapes):
        return ReaderRecipe(
            CocoReader, shapes / "tfrecord", shapes / "ofrecord", 23, SMALL | {"rpn_batch_size_per_im": 16}
        )


@pytest.fixture(scope="module", params=["ours", "upstream's"])
def real(request, samples, tmp_path_factory):
    if request.param == "upstream's":
        return samples / "reference/coco"
    convert("coco", samples / "coco", out := tmp_path_factory.mktemp("real") / "out", splits="val")
    return out


def batch_of(tmp_path, content, pictures=None, **options):
    if not (tmp_path / "out").exists():
        convert("coco", write_raw(tmp_path / "raw", content, pictures=pictures), tmp_path / "out", workers=1)
    [batch] = CocoReader(tmp_path / "out", "val", batch_size=2, shuffle=False, **{"mode": "train"} | SMALL | options)
    return batch


def test_training_matches_the_reference(real, samples):
    wanted = {int(path.stem): path for path in (samples / "reference/mask_rcnn").iterdir()}
    for batch in CocoReader(real, "val", mode="train", batch_size=1, **EXACT):
        if path := wanted.pop(int(batch["source_ids"][0]), None):
            with np.load(path) as reference:
                found = {key: value[0] for key, value in batch.items() if key not in ("index", "valid")}
                found["images_every_8th"] = found.pop("images")[::8, ::8]
                assert found.keys() == reference.keys()
                for key, value in found.items():
                    np.testing.assert_allclose(
                        value, reference[key], 1e-5, 5e-4, err_msg=f"{path.stem} {key}", strict=True
                    )
        if not wanted:
            break
    assert not wanted


def test_ground_truth_scores_a_box_ap_of_one(real, samples):
    detections = []
    for rank in range(3):
        options = {"include_groundtruth_in_features": True, "rank": rank, "world_size": 3}
        for batch in CocoReader(real, "val", batch_size=4, **SMALL | options):
            for k in np.flatnonzero(batch["valid"]):
                count, size = batch["num_groundtruth_labels"][k], [batch["height"][k], batch["width"][k]]
                for (y0, x0, y1, x1), [label] in zip(
                    batch["groundtruth_boxes"][k, :count] * (size * 2), batch["groundtruth_classes"][k], strict=False
                ):
                    detections.append([batch["source_ids"][k], x0, y0, x1 - x0, y1 - y0, 1, label])
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(samples / "coco/annotations/instances_val2017.json")
        scoring = COCOeval(truth, truth.loadRes(np.array(detections)), "bbox")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    assert (len(detections), scoring.stats[0]) == (382, pytest.approx(1))


def test_the_worked_example(tmp_path):
    content = {
        "images": [{"id": 16777217, "file_name": "a.jpg"}, {"id": "b", "file_name": "a.jpg"}],
        "annotations": [
            {
                "image_id": 16777217,
                "category_id": 5,
                "bbox": [16, 12, 32, 24],
                "segmentation": [[16, 12, 48, 12, 48, 36, 16, 36]],
            }
        ],
        "categories": [{"id": 5, "name": "x"}],
    }
    options = {
        "image_size": (120, 190),
        "max_level": 6,
        "anchor_scale": 8,
        "gt_mask_size": 12,
        "augment_input_data": False,
    }
    batch = batch_of(tmp_path, content, {"a.jpg": encoded(quadrants(64, 48))}, **options)
    assert (batch["images"].shape, batch["source_ids"][0], batch["source_ids"][1] > 0) == (
        (2, 128, 192, 3),
        16777217,
        True,
    )
    np.testing.assert_allclose(batch["image_info"][0], [120, 160, 0.4, 48, 64])
    assert batch["gt_boxes"][0, :2].tolist() == [[30, 40, 90, 120], [-1] * 4]
    assert np.argwhere(batch["score_targets_3"][0] == 1).tolist() == [[7, 9, 0], [7, 10, 0]]
    assert [sum((batch[f"score_targets_{n}"][k] == 0).sum() for n in range(2, 7)) for k in (0, 1)] == [254, 256]
    np.testing.assert_allclose(batch["box_targets_3"][0, 7, 9, :4], [0, 0.0625, -0.06454, 0.22314], atol=1e-5)
    np.testing.assert_allclose(
        batch["cropped_gt_masks"][0, 0, 2, 1:-1], [0, 0.5625, *[0.75] * 10, 0.5625, 0], atol=1e-5
    )
    anchors = Anchors(Params()).boxes
    np.testing.assert_allclose(
        anchors[:4], [[-14, -14, 18, 18], [-9.2, -20.4, 13.2, 24.4], [-20.4, -9.2, 24.4, 13.2], [-14, -10, 18, 22]]
    )
    assert len(anchors) == 279_279


@pytest.mark.parametrize("seed", range(12))
def test_sparse_matching_equals_comparing_every_anchor(seed):
    rng = np.random.default_rng(seed)
    low, high = [(0.3, 0.7), (0.05, 0.5), (0, 0.4)][seed % 3]
    params = Params(
        (96, 128),
        2,
        5,
        1 + seed % 2,
        4,
        rpn_negative_overlap=low,
        rpn_positive_overlap=high,
        rpn_batch_size_per_im=10**7,
    )
    anchors = Anchors(params)
    corners = rng.integers(0, 90, (9, 2))
    boxes = np.hstack([corners, corners + rng.choice([0, 1, 3, 8, 20, 70], (9, 2))]).astype(np.float32)[[*range(9), 0]]
    a, b = anchors.boxes[None], boxes[:, None]
    shared = np.maximum(0, np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).prod(2)
    overlaps = shared / ((b[..., 2:] - b[..., :2]).prod(2) + (a[..., 2:] - a[..., :2]).prod(2) - shared)
    expected = np.select([overlaps.max(0) >= np.float32(high), overlaps.max(0) < np.float32(low)], [1, 0], -1)
    owners = overlaps.argmax(0)
    for box in reversed(range(10)):
        expected[overlaps[box].argmax()], owners[overlaps[box].argmax()] = 1, box

    grids = {level: (96 >> level) * (128 >> level) * anchors.per_place for level in params.levels}
    slots = {
        f"{kind}_targets_{level}": np.zeros(n * width)
        for level, n in grids.items()
        for kind, width in (("score", 1), ("box", 4))
    }
    anchors.write_targets(boxes, rng, slots)
    scores, offsets = (
        np.concatenate([slots[f"{kind}_targets_{level}"] for level in grids]) for kind in ("score", "box")
    )
    np.testing.assert_array_equal(scores, expected)
    matched = anchors.boxes[expected == 1]
    sizes = np.exp(offsets.reshape(-1, 4)[expected == 1, 2:]) * (matched[:, 2:] - matched[:, :2])
    np.testing.assert_allclose(sizes, (boxes[:, 2:] - boxes[:, :2])[owners[expected == 1]], atol=1e-3)


@pytest.mark.parametrize("skip_crowds", [True, False])
def test_only_crowds_and_more_than_a_hundred_objects(skip_crowds, tmp_path, caplog):
    content = document()
    content["annotations"] = [content["annotations"][1], *[content["annotations"][2]] * 130]
    batch = batch_of(tmp_path, content, skip_crowd_during_training=skip_crowds, use_category=False)
    assert (batch["gt_classes"] == 1).sum((1, 2)).tolist() == [0 if skip_crowds else 1, 100]
    assert (batch["cropped_gt_masks"].max((2, 3)) > 0).sum(1).tolist() == [0 if skip_crowds else 1, 100]
    assert "130 objects" in caplog.text
    truth = batch_of(
        tmp_path, content, mode="eval", include_groundtruth_in_features=True, visualize_images_summary=True
    )
    assert (truth["num_groundtruth_labels"].tolist(), truth["groundtruth_is_crowd"].sum()) == ([1, 100], 1)
    assert distance(truth["orig_images"][0] * 255, quadrants(96, 64)) < 5


def test_flips_move_image_boxes_and_masks_together_and_noise_is_drawn_apart(tmp_path):
    plain, seen = batch_of(tmp_path, None, augment_input_data=False), set()
    for seed in range(24):
        batch = batch_of(tmp_path, None, seed=seed)
        flipped = batch["gt_boxes"][0, 0, 1] > 48
        image = batch["images"][0, :, ::-1] if flipped else batch["images"][0]
        ratio = image[:20, :30] / plain["images"][0, :20, :30]
        seen.add((bool(flipped), bool(ratio.std() > 0.05)))
        assert ratio.mean() == pytest.approx(1, abs=0.05)
        assert batch["gt_boxes"][0, 0].tolist() == pytest.approx([8, 56, 36, 88] if flipped else [8, 8, 36, 40])
        assert (
            distance(batch["cropped_gt_masks"][0, 0, :, :: -1 if flipped else 1], plain["cropped_gt_masks"][0, 0])
            < 1e-3
        )
    assert len(seen) == 4


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools
def test_plain_mode_follows_torchvision(tmp_path):
    batch = batch_of(tmp_path, None, mode="plain")
    image, target = batch["images"][0], batch["targets"][0]
    assert (image.shape, image.dtype) == ((3, HEIGHT, WIDTH), np.float32)
    assert distance(image.transpose(1, 2, 0) * 255, decoded(PICTURES["a.jpg"])) < 2
    np.testing.assert_allclose(target["boxes"], [[4, 4, 20, 18], [1, 8, 3, 18]], 1e-6)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(tmp_path / "raw/annotations/instances_val2017.json")
    np.testing.assert_array_equal(target["masks"], [truth.annToMask(each) for each in truth.imgToAnns[1]], strict=True)
    assert (target["labels"].tolist(), target["iscrowd"].tolist(), target["image_id"]) == ([1, 3], [0, 1], 1)


def test_a_transform_feeds_the_parser(tmp_path):
    def top_half(sample, rng):
        return sample | {"image": sample["image"][:24], "masks": sample["masks"][:, :24]}

    assert batch_of(tmp_path, None, transform=top_half)["image_info"][0].tolist() == [48, 96, 0.5, 24, 48]
    with pytest.raises(UsageError, match="an entry per box"):
        batch_of(tmp_path, None, transform=lambda sample, rng: sample | {"labels": [1, 2, 3]})


def test_ofrecord_and_shards_without_masks(shapes, out):
    convert("coco", shapes / "raw", out, workers=1, shards=3, masks=False)
    first, second, third = (
        next(iter(CocoReader(path, batch_size=3, **SMALL))) for path in (shapes / "tfrecord", shapes / "ofrecord", out)
    )
    np.testing.assert_equal(first, second)
    np.testing.assert_equal({key: value for key, value in first.items() if key != "cropped_gt_masks"}, third)
    with pytest.raises(UsageError, match="--no-masks"):
        CocoReader(out, batch_size=1, use_instance_mask=True, **SMALL)


def test_as_dataset_has_upstreams_structure(tf, shapes):
    options = tf.data.Options()
    options.experimental_slack, options.threading.private_threadpool_size = True, 2
    reader, seen = CocoReader(shapes / "tfrecord", batch_size=4, **SMALL), []
    for pipeline in range(2):
        dataset = reader.as_dataset(tf.distribute.InputContext(2, pipeline, 2), options=options, prefetch_to="/cpu:0")
        for features, labels in dataset:
            assert (features["images"].shape, labels["score_targets_2"].dtype) == ((4, 64, 96, 3), tf.int32)
            seen += features["source_ids"][features["valid"]].numpy().tolist()
    assert sorted(seen) == list(range(1, 24))
    assert reader.as_dataset(options=options).options().threading.private_threadpool_size == 2
    for truth, keys in ((False, {"features"}), (True, {"features", "labels"})):
        evaluation = CocoReader(
            shapes / "tfrecord", "val", batch_size=2, image_size=(64, 64), include_groundtruth_in_features=truth
        )
        assert next(iter(evaluation.as_dataset())).keys() == keys
    assert isinstance(next(iter(evaluation))["images"], tf.Tensor)
