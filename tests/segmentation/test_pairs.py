"""Finding each image's mask and split."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_equal
from PIL import Image

from dataprep.converters import convert, plan_conversion
from dataprep.core import DataError, UsageError, read_ledger
from tests.support import scenes
from tests.support.scenes import converted, labels, pair, photo, relabelled, save, stored_masks, write

LAYOUTS = [
    ("img_dir/{s}/{n}.jpg", "ann_dir/{s}/{n}.png", {}),
    ("{s}/images/{n}.jpg", "{s}/masks/{n}.png", {}),
    ("{s}/Images/{n}.JPG", "{s}/Labels/{n}_Mask.PNG", {}),
    ("{s}/{n}.png", "{s}annot/{n}.png", {}),
    ("{s}/{n}.png", "{s}_labels/{n}_L.png", {}),
    ("{s}/{n}_sat.jpg", "{s}/{n}_mask.png", {}),
    ("{s}/{n}.jpg", "{s}/{n}_mask.png", {}),
    ("my_test_masks/{s}/image_{n}.jpg", "my_test_masks/{s}/mask_{n}.png", {}),
    ("{s}/Urban/images_png/{n}.png", "{s}/Urban/masks_png/{n}.png", {}),
    ("images/{s}/{n}.jpg", "{s}_gt/{n}.bmp", {}),
    ("{s}/{n}.jpg", "{s}/{n}.png", {"image_suffix": ".jpg", "mask_suffix": ".png"}),
    ("{s}/A/{n}.jpg", "{s}/truth/v2/{n}.png", {"image_folder": "A", "mask_folder": "truth/v2/"}),
    (
        "{s}/images/{n}_training.tif",
        "{s}/1st_manual/{n}_manual1.gif",
        {"mask_folder": "1st_manual", "image_suffix": "_training", "mask_suffix": "_manual1"},
    ),
]


@pytest.mark.parametrize(("image", "mask", "options"), LAYOUTS, ids=[each[1] for each in LAYOUTS])
def test_layouts(image, mask, options, raw, out):
    names = {"train": ["1", "10", "b.c"], "val": ["2"]}
    drawn = {
        split: {
            name: pair(raw, image.format(s=split, n=name), mask.format(s=split, n=name), seed + 9 * len(split))
            for seed, name in enumerate(own)
        }
        for split, own in names.items()
    }
    converted(raw, strict=True, **options)
    assert_equal({split: stored_masks(out, split) for split in names}, drawn)


def test_voc_goes_by_its_lists_and_its_palettes_indexes(raw, out):
    root = scenes.draw_voc(raw, 3, 1) / "VOC2012"
    save(root / "JPEGImages/2008_000001.jpg", photo(50))
    save(root / "SegmentationObject/2007_000000.png", labels(7, [0, 1]))
    write(root / "Annotations/2007_000000.xml", "<annotation/>")
    write(root / "ImageSets/Main/train.txt", "2008_000001\n")
    write(root / "ImageSets/Segmentation/trainval.txt", "\n".join(f"2007_00000{n}" for n in range(4)))
    manifest = converted(raw, strict=True)
    assert {name: split.records for name, split in manifest.splits.items()} == {"train": 3, "val": 1}
    assert (len(manifest.classes), manifest.classes[15].name) == (21, "person")
    for name, mask in stored_masks(out).items():
        assert_equal(mask, np.asarray(Image.open(root / f"SegmentationClass/{name}.png")))
    assert converted(raw, splits=["trainval"]).splits["trainval"].records == 4

    extra = labels(3, [0, 2])
    save(root / "SegmentationClassAug/2008_000001.png", extra)
    write(root / "ImageSets/Segmentation/aug.txt", "/JPEGImages/2008_000001.jpg /SegmentationClassAug/2008_000001.png")
    converted(raw, strict=True)
    assert_equal(stored_masks(out, "aug"), {"2008_000001": extra})


def test_cityscapes_gets_its_train_ids_from_its_two_zips(raw, out, tmp_path):
    train_ids = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]
    for seed, (split, city) in enumerate([("train", "aachen"), ("train", "ulm"), ("val", "lindau"), ("test", "bonn")]):
        stem = f"{split}/{city}/{city}_000000_000019"
        pair(tmp_path, f"a/leftImg8bit/{stem}_leftImg8bit.png", f"b/gtFine/{stem}_gtFine_labelIds.png", seed, range(34))
        for other in ("color", "instanceIds", "labelTrainIds"):
            save(tmp_path / f"b/gtFine/{stem}_gtFine_{other}.png", labels(seed, range(19)))
        write(tmp_path / f"b/gtFine/{stem}_gtFine_polygons.json", "{}")
    for folder, name in (("a", "leftImg8bit"), ("b", "gtFine")):
        write(tmp_path / folder / "README", "text")
        shutil.make_archive(raw / f"{name}_trainvaltest", "zip", tmp_path / folder)
    manifest = converted(raw, strict=True)
    assert [manifest.classes[label].name for label in (0, 13, 18)] == ["road", "car", "bicycle"]
    expected = relabelled(labels(2, range(34)), {value: label for label, value in enumerate(train_ids)})
    assert_equal(stored_masks(out, "val"), {"lindau_000000_000019": expected})
    assert stored_masks(out, "test") == {"bonn_000000_000019": None}

    converted(raw, ignore="road")
    assert_equal(stored_masks(out, "val")["lindau_000000_000019"], np.where(expected == 0, 255, expected))
    assert len(converted(raw, ignore="none").classes) == 34
    assert len(converted(raw, mask_suffix="_gtFine_labelTrainIds.png", strict=True).classes) == 19
    assert_equal(stored_masks(out, "val")["lindau_000000_000019"], labels(2, range(19)))


def test_cityscapes_coarse_masks_serve_only_train_extra(raw, out):
    for seed, (split, kinds) in enumerate([("train", ["Fine", "Coarse"]), ("train_extra", ["Coarse"])]):
        for kind in kinds:
            stem, value = f"{split}/ulm/ulm_00000{seed}_000019", 7 if kind == "Fine" else 8
            pair(
                raw, f"leftImg8bit/{stem}_leftImg8bit.png", f"gt{kind}/{stem}_gt{kind}_labelIds.png", seed, [value, 11]
            )
    manifest = converted(raw)
    shown = {name: sorted(split.statistics["mask"].classes) for name, split in manifest.splits.items()}
    assert shown == {"train": [0, 2], "train_extra": [1, 2]}


def test_ade20k_loses_its_zero(raw, out):
    for seed, stem in enumerate(["training/ADE_train_00000001", "validation/ADE_val_00000001"]):
        mask = pair(raw / "ADEChallengeData2016", f"images/{stem}.jpg", f"annotations/{stem}.png", seed, [0, 1, 150])
    rows = "".join(f"{n}\t0.1\t20\t2\tthing {n}, object\n" for n in range(1, 151))
    write(raw / "ADEChallengeData2016/objectInfo150.txt", "Idx\tRatio\tTrain\tVal\tName\n" + rows)
    write(raw / "ADEChallengeData2016/sceneCategories.txt", "ADE_train_00000001 airport\n")
    manifest = converted(raw, strict=True)
    assert (len(manifest.classes), manifest.classes[0].name) == (150, "thing 1, object")
    assert_equal(stored_masks(out, "val"), {"ADE_val_00000001": relabelled(mask, {1: 0, 150: 149})})


def test_real_camvid(samples, out):
    manifest = converted(samples / "camvid", out, strict=True)
    assert (len(manifest.classes), manifest.classes[3].name) == (11, "road")
    for split, count in (("train", 5), ("val", 2), ("test", 2)):
        masks = stored_masks(out, split)
        assert len(masks) == count
        for name, mask in masks.items():
            source = np.asarray(Image.open(samples / f"camvid/{split}annot/{name}.png"))
            assert_equal(mask, np.where(source == 11, 255, source))


@pytest.mark.parametrize(
    "text",
    [
        "a\nb\n",
        "\ufeffA.JPG\r\n\r\nb.jpg\r\nb.jpg",
        "name\na\nb",
        "C:\\x\\images\\a.jpg,C:\\x\\masks\\a.png\nb",
        "a\nb".encode("utf-16"),
    ],
)
def test_lists_as_people_save_them(text, raw, out):
    for seed, name in enumerate("abcd"):
        pair(raw, f"images/{name}.jpg", f"masks/{name}.png", seed)
    write(raw / "splits/train.txt", text)
    write(raw / "splits/val.txt", "c")
    [unused] = converted(raw).unused
    assert (sorted(stored_masks(out)), unused.names) == (["a", "b"], ("images/d.jpg", "masks/d.png"))


def test_all_missing_files_are_reported_and_can_be_skipped(raw, out):
    for seed, name in enumerate("abcd"):
        pair(raw, f"images/{name}.jpg", f"masks/{name}.png", seed)
    (raw / "images/a.jpg").unlink()
    (raw / "masks/b.png").unlink()
    save(raw / "masks/c.png", labels(0, [0, 1], 20))
    with pytest.raises(DataError, match=r"(?s)a\.png.*no image.*b\.jpg.*no mask.*c\.png: it is 32 x 20"):
        converted(raw)
    assert converted(raw, on_error="skip").splits["train"].tally.skipped == {"images": 3}
    write(raw / "train.txt", "images/d.jpg masks/c.png\nd\ne")
    with pytest.raises(DataError, match=r"(?s)line 1.*another mask.*line 3: e is listed"):
        converted(raw)
    assert converted(raw, on_error="skip").splits["train"].records == 1


def test_two_folders_of_masks_need_a_choice(raw, out):
    pair(raw, "images/a.jpg", "masks/a.png")
    save(raw / "labels/a.png", other := labels(5, [0, 3]))
    with pytest.raises(DataError, match=r"(?s)labels/a\.png and masks/a\.png.*--mask-folder"):
        converted(raw)
    assert converted(raw, mask_folder="labels").unused[0].names == ("masks/a.png",)
    assert_equal(stored_masks(out), {"a": other})


def test_namesakes_keep_their_own_masks(raw, out):
    names = ["rural/1", "urban/1", "urban/face", "urban/face_mask"]
    drawn = {name: pair(raw, f"images/{name}.jpg", f"masks/{name}.png", seed) for seed, name in enumerate(names)}
    converted(raw, strict=True)
    assert_equal(stored_masks(out), drawn)


def test_folders_with_only_their_files_names_in_common_are_a_stated_guess(raw):
    pair(raw, "jpg_images/a.jpg", "png_masks/a.png")
    [guess] = converted(raw).assumed
    assert "jpg_images/ with png_masks/" in guess.statement


def test_a_split_with_no_masks_is_stored_without(raw, out):
    pair(raw, "train/1_sat.jpg", "train/1_mask.png")
    save(raw / "valid/2_sat.jpg", photo(2))
    save(raw / "test/3_sat.jpg", photo(3))
    save(raw / "figures/plot.png", photo(4))
    manifest = converted(raw)
    assert (stored_masks(out, "val"), stored_masks(out, "test")) == ({"2": None}, {"3": None})
    assert ([each[:15] for each in manifest.warnings], manifest.unused[0].names) == (
        ["No image of val"],
        ("figures/plot.png",),
    )


@pytest.mark.parametrize("options", [{"val": 2}, {"fold": "2/3", "patch": 16}])
def test_whole_images_are_held_out(options, raw, out):
    for seed in range(6):
        pair(raw, f"images/{seed}.png", f"masks/{seed}.png", seed)
    converted(raw, strict=True, **options)
    train, val = ({entry.source for entry in read_ledger(out, split)} for split in ("train", "val"))
    assert (len(train), len(val), len(train | val)) == (4, 2, 6)


def test_a_listed_train_can_be_divided(raw):
    manifest = converted(scenes.draw_voc(raw, 4, 1), splits=["train"], val=1)
    assert {name: split.records for name, split in manifest.splits.items()} == {"train": 3, "val": 1}


def test_nothing_to_pair(raw):
    save(raw / "cats/a.jpg", photo(0))
    with pytest.raises(DataError, match=r"(?s)no image with a mask.*--mask-suffix.*convert imagenet"):
        converted(raw)


@pytest.mark.parametrize("options", [{"stride": 4}, {"patch": 4, "stride": 8}, {"mask_suffix": ""}, {"nodata": "x"}])
def test_wrong_usage(options, raw):
    with pytest.raises(UsageError):
        plan_conversion("segmentation", raw, **options)


@pytest.mark.parametrize("dataset", ["coco", "yolo", "voc", "table", "inria", "volumes"])
@pytest.mark.parametrize("layout", [LAYOUTS[0], LAYOUTS[3], LAYOUTS[5]], ids=["mmseg", "camvid", "suffix"])
def test_other_commands_point_here(dataset, layout, raw, out):
    pair(raw, *(each.format(s="train", n="a") for each in layout[:2]))
    with pytest.raises(DataError, match="dataprep convert segmentation"):
        convert(dataset, raw, out, workers=1)


def test_inria_points_here_for_more_classes(raw, out):
    pair(raw, "images/a.png", "gt/a.png")
    with pytest.raises(DataError, match="dataprep convert segmentation"):
        convert("inria", raw, out, workers=1)
