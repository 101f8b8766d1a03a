"""What the records hold, and stock readers on them."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from dataprep.converters import convert
from dataprep.core import DataError, UsageError, read_ledger
from dataprep.readers import open_split
from tests.support import imagenet
from tests.support.coco import records
from tests.support.files import put
from tests.support.pictures import RED, decoded, distance, encoded, opened, quadrants
from tests.support.stock import run_dali, shards_and_indexes, tf_records

CORNERS = [f"image/object/bbox/{key}" for key in ("xmin", "ymin", "xmax", "ymax")]


def one_record(tmp_path, image, xml=None, **options):
    put(tmp_path / "raw/train/n00000001/x.JPEG", image)
    put(tmp_path / "raw/train/n00000002/y.JPEG", encoded(quadrants()))
    if xml:
        put(tmp_path / "raw/train/n00000001/x.xml", xml)
    manifest = convert("imagenet", tmp_path / "raw", tmp_path / "out", workers=1, **options)
    position = [entry.id for entry in read_ledger(tmp_path / "out", "train")].index("n00000001/x.JPEG")
    return open_split(tmp_path / "out")[position], manifest.splits["train"].tally


def test_ofrecord_schema(tmp_path, out):
    convert("imagenet", imagenet.flat(tmp_path / "raw"), out, workers=1, format="ofrecord")
    assert records(out, "val")[1] == {
        "encoded": imagenet.VAL["ILSVRC2012_val_00000002.JPEG"],
        "height": 36,
        "width": 32,
        "colorspace": b"RGB",
        "channels": 3,
        "format": b"JPEG",
        "filename": b"ILSVRC2012_val_00000002.JPEG",
        "class/label": 0,
        "class/synset": b"n01440764",
        "class/text": b"tench, Tinca tinca",
        "data_id": b"1",
        **{f"object/bbox/{key}": [] for key in ("xmin", "ymin", "xmax", "ymax", "label")},
    }
    assert open_split(out, "val")[1]["object/bbox/label"].dtype == np.int32


def test_boxes(tmp_path):
    objects = [
        ("n00000002", (0, 0, 9, 9)),
        ("n00000001", (75, 10, 25, 20)),
        ("unknown", (-5, 25, 200, 50)),
        ("n00000001", (100, 0, 120, 9)),
    ]
    record, tally = one_record(tmp_path, encoded(quadrants()), imagenet.xml(objects))
    np.testing.assert_allclose([record[key] for key in CORNERS], [[0.25, 0], [0.2, 0.5], [0.75, 1], [0.4, 1]])
    assert (tally.repairs, tally.skips) == (
        {"box-swapped": 1, "box-clipped": 1},
        {"box-of-other-class": 1, "box-dropped": 1},
    )


@pytest.mark.parametrize(
    "xml", [b"<annotation><size>", imagenet.xml([("a", (1, 2, "x", 4))]), imagenet.xml([("a", (1, 2, 3, 4))], 0)]
)
def test_unreadable_boxes_name_their_file(xml, tmp_path):
    with pytest.raises(DataError, match=r"x\.JPEG: its boxes in train/n00000001/x\.xml"):
        one_record(tmp_path, encoded(quadrants()), xml)


@pytest.mark.parametrize(
    ("orientation", "options"),
    [(None, {"max_side": 60}), (6, {}), *((each, {"exif": "apply", "max_side": 90}) for each in range(2, 9))],
)
def test_the_box_still_frames_the_red_quadrant(orientation, options, tmp_path):
    xml = imagenet.xml([("n00000001", (0, 0, 120, 80))], 240, 160)
    record, _ = one_record(tmp_path, encoded(quadrants(240, 160), orientation=orientation), xml, **options)
    pixels = decoded(record["image/encoded"])
    assert pixels.shape[:2] == (record["image/height"], record["image/width"])
    assert sorted(pixels.shape[:2]) == {60: [40, 60], 90: [60, 90], None: [160, 240]}[options.get("max_side")]
    left, top, right, bottom = (round(record[key][0] * pixels.shape[1 - k % 2]) for k, key in enumerate(CORNERS))
    assert (right - left) * (bottom - top) * 4 == pixels.size // 3
    assert np.abs(pixels[top:bottom, left:right].mean((0, 1)) - RED).max() < 12


def test_boxes_drawn_on_the_turned_picture_turn_the_pixels(tmp_path):
    data = encoded(quadrants(), orientation=6)
    record, _ = one_record(tmp_path, data, imagenet.xml([("n00000001", (16, 0, 32, 24))], 32, 48))
    assert distance(decoded(record["image/encoded"]), ImageOps.exif_transpose(opened(data))) < 2
    assert [record[key][0] for key in CORNERS] == [0.5, 0, 1, 0.5]


@pytest.mark.parametrize("options", [{"max_side": 47}, {"size": 47}])
def test_shrinking_is_antialiased(options, tmp_path):
    stripes = np.tile(np.array([0, 255], np.uint8), (400, 200))
    record, _ = one_record(tmp_path, encoded(Image.fromarray(stripes), "PNG"), **options)
    pixels = record["image"] if "size" in options else decoded(record["image/encoded"])
    assert np.abs(pixels[:, 2:-2] - 127.5).max() < 6


def test_small_images_are_not_touched_and_quality_counts(tmp_path):
    data = imagenet.TRAIN["n01440764/n01440764_31.JPEG"]
    assert one_record(tmp_path / "a", data, max_side=71, quality=20)[0]["image/encoded"] == data
    low, high = (one_record(tmp_path / str(q), data, max_side=70, quality=q)[0]["image/encoded"] for q in (20, 95))
    assert len(low) < len(high) / 2


def test_npy_holds_the_central_square(tmp_path, out):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 50, 3), np.uint8)
    record, _ = one_record(tmp_path, encoded(Image.fromarray(pixels), "PNG"), format="npy", size=20, shards=1)
    np.testing.assert_array_equal(record["image"], pixels[:, 15:35])
    images, labels = np.load(out / "train/image-00000.npy"), np.load(out / "train/label-00000.npy")
    assert (images.shape, images.dtype, sorted(labels), labels.dtype) == ((2, 20, 20, 3), np.uint8, [0, 1], np.int64)
    np.testing.assert_array_equal(images[labels == 0][0], pixels[:, 15:35])
    np.save(tmp_path / "again.npy", images)
    assert (tmp_path / "again.npy").read_bytes() == (out / "train/image-00000.npy").read_bytes()


@pytest.mark.parametrize(
    "options",
    [{"format": "npy"}, {"format": "tfrecord", "size": 9}, {"size": 9, "max_side": 9}, {"quality": 50}, {"size": 0}],
)
def test_options_that_do_not_go_together(options, tmp_path):
    with pytest.raises(UsageError):
        one_record(tmp_path, encoded(quadrants()), **options)


def nvidia_graph(dali, out, split):
    """The features that NVIDIA's ResNet-50 reader declares."""
    kinds, (files, indexes) = dali.tfrecord, shards_and_indexes(out, f"{split}-")
    features = {
        "image/encoded": kinds.FixedLenFeature((), kinds.string, ""),
        "image/class/label": kinds.FixedLenFeature([1], kinds.int64, -1),
        "image/class/text": kinds.FixedLenFeature([], kinds.string, ""),
        **{key: kinds.VarLenFeature(kinds.float32, 0.0) for key in CORNERS},
    }

    def graph():
        read = dali.fn.readers.tfrecord(path=files, index_path=indexes, features=features, name="reader")
        return dali.fn.decoders.image(read["image/encoded"]), read["image/class/label"] - 1, read[CORNERS[0]]

    return graph


def test_dali_decodes_irregular_sources_and_mixed_boxes(dali, tmp_path, out):
    expected = imagenet.irregular(tmp_path / "raw")
    put(tmp_path / "raw/train/plain/x.xml", imagenet.xml([("plain", (25, 0, 50, 9))]))
    convert("imagenet", tmp_path / "raw", out, workers=1, shards=2)
    rows = run_dali(dali, nvidia_graph(dali, out, "train"), batch_size=6)
    assert sorted(label[0] for _, label, _ in rows) == list(range(6))
    for image, [label], xmin in rows:
        kind = sorted(expected)[label]
        assert distance(image, expected[kind]) < 2
        assert xmin.tolist() == ([0.25] if kind == "plain" else [])


def test_real_samples_get_the_official_labels(tf, dali, samples, out):
    raw = samples / "imagenet"
    convert("imagenet", raw, out)
    synsets = sorted(line.split()[0] for line in (raw / "LOC_synset_mapping.txt").read_text().splitlines())
    wanted = [synsets.index(synset) for synset in (raw / "synset_labels.txt").read_text().split()]
    rows = run_dali(dali, nvidia_graph(dali, out, "validation"), batch_size=10)
    assert [label[0] for _, label, _ in rows] == wanted
    for (image, _, _), path in zip(rows, sorted((raw / "validation").iterdir()), strict=True):
        assert distance(image, decoded(path.read_bytes(), "RGB")) < 3
    train = {r["image/filename"][1][0].decode(): r["image/class/label"][1] for r in tf_records(tf, out.glob("train-*"))}
    assert train == {path.name: [synsets.index(path.parent.name) + 1] for path in raw.glob("train/*/*")}


def test_dali_reads_the_npy_file_lists(dali, tmp_path, out):
    convert("imagenet", imagenet.flat(tmp_path / "raw"), out, workers=1, size=8, shards=2)

    def graph():
        lists = {"reader": out / "index/validation/image.txt", "labels": out / "index/validation/label.txt"}
        return tuple(
            dali.fn.readers.numpy(file_root=str(out), file_list=str(path), name=n) for n, path in lists.items()
        )

    images, labels = (np.concatenate(column) for column in zip(*run_dali(dali, graph), strict=True))
    assert labels.tolist() == [imagenet.LABELS[synset] - 1 for synset in imagenet.VAL_SYNSETS]
    np.testing.assert_array_equal(images, [record["image"] for record in open_split(out, "val")])
