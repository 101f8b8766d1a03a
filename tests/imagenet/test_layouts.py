"""The four layouts, other folder-per-class sets, and label files as people save them."""

import shutil
import sys
import tarfile
from itertools import pairwise

import pytest

from dataprep.converters import convert
from dataprep.core import DataError, MissingExtraError
from dataprep.readers import open_split
from dataprep.reports import summarize
from dataprep.verifiers import verify
from tests.support import imagenet
from tests.support.coco import records
from tests.support.files import cut, flip_bit, move, put, snapshot, zip_folder
from tests.support.imagenet import DEVKIT, LABELS, TRAIN, VAL, VAL_SYNSETS, put_all, tar

JPEG = next(iter(VAL.values()))
VAL_LABELS = [LABELS[synset] for synset in VAL_SYNSETS]


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


def run(raw, **options):
    return convert("imagenet", raw, raw.with_name("out"), workers=1, overwrite=True, **options)


def column(raw, split, key="image/class/label"):
    return [record[key] for record in records(raw.with_name("out"), split)]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return run(imagenet.flat(tmp_path_factory.mktemp("flat") / "raw")).fingerprints.content


@pytest.mark.parametrize("layout", [imagenet.official, imagenet.kaggle, imagenet.class_folders, imagenet.flat])
def test_every_layout_gives_the_same_records(layout, expected, raw, out):
    before = snapshot(layout(raw))
    assert run(raw).fingerprints.content == expected
    assert snapshot(raw) == before
    assert (column(raw, "val"), column(raw, "val", "image/encoded")) == (VAL_LABELS, list(VAL.values()))
    train = records(out, "train")
    assert {(r["image/encoded"], r["image/class/label"], r["image/class/text"].decode()) for r in train} == {
        (data, LABELS[name[:9]], DEVKIT[name[:9]]) for name, data in TRAIN.items()
    }
    labels = [record["image/class/label"] for record in train]
    assert sum(a != b for a, b in pairwise(labels)) > 2, "classes are not mixed"
    [boxed] = [record for record in train if record["image/object/bbox/label"]]
    corners = [boxed[f"image/object/bbox/{key}"] for key in ("xmin", "ymin", "xmax", "ymax", "label")]
    assert (boxed["image/filename"], corners) == (b"n01440764_2.JPEG", [[0.25], [0.5], [0.75], [1], [1]])


def test_kaggles_zip(expected, tmp_path, raw):
    zip_folder(imagenet.kaggle(tmp_path / "unpacked"), ".", raw / "imagenet-object-localization-challenge.zip")
    assert run(raw).fingerprints.content == expected


def test_tars_beside_a_half_finished_extraction(expected, raw):
    put_all(imagenet.official(raw) / "train", dict(list(TRAIN.items())[:4]))
    assert run(raw).fingerprints.content == expected
    cut(raw / "train" / next(iter(TRAIN)), 100)
    with pytest.raises(DataError, match="twice, and differ"):
        run(raw)


def test_clutter_and_the_case_of_extensions(raw):
    imagenet.class_folders(raw)
    for name in (".DS_Store", "train/.ipynb_checkpoints/x.JPEG", "train/n01440764/._a.JPEG", "val/Thumbs.db"):
        put(raw / name, b"junk")
    move(raw / "train/n03126707/n03126707_2.JPEG", raw / "train/n03126707/n03126707_2.jPg")
    assert [split.records for split in run(raw).splits.values()] == [9, 4]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
def test_tar_dialects(format, raw):
    folder = "é" * 40
    put(raw / "train.tar", tar({f"./train/{folder}/{'x' * 70}.jpg": JPEG, "../../train/b/y.jpg": JPEG}, format=format))
    assert [entry.name for entry in run(raw).classes] == ["b", folder]
    assert column(raw, "train", "image/encoded") == [JPEG] * 2


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("ILSVRC2012_img_train.tar", lambda path: cut(path, 15_000)),
        ("ILSVRC2012_img_train.tar", lambda path: flip_bit(path, 520)),
        ("ILSVRC2012_img_val.tar", lambda path: cut(path, path.read_bytes().index(b"ILSVRC2012_val_00000002"))),
        ("ILSVRC2012_devkit_t12.tar.gz", lambda path: cut(path, path.stat().st_size - 5)),
    ],
    ids=["cut in a member", "inner header", "cut between members", "devkit"],
)
def test_damaged_archives_stop_even_with_skip(name, damage, raw):
    damage(imagenet.official(raw) / name)
    with pytest.raises(DataError, match=f"{name}.* is cut short or damaged"):
        run(raw, on_error="skip")


@pytest.mark.parametrize("prefix", ["", "train/", "photos/all/", "seg_train/seg_train/"])
def test_any_folder_per_class_set(prefix, raw):
    classes = ["bullet_train", "car", "test tube", "train"]
    put_all(raw, {f"{prefix}{name}/1.jpg": JPEG for name in classes})
    assert [(entry.label, entry.name) for entry in run(raw).classes] == list(enumerate(classes, 1))
    assert sorted(column(raw, "train")) == [1, 2, 3, 4]


def test_a_wrapper_named_like_a_split(expected, raw):
    imagenet.flat(raw / "my_train_data")
    assert run(raw).fingerprints.content == expected


def test_one_map_for_all_splits_whichever_are_converted(raw):
    put_all(raw, {"train/a/1.jpg": JPEG, "train/c/1.jpg": JPEG, "val/b/1.jpg": JPEG, "val/c/1.jpg": JPEG})
    run(raw, splits="val")
    assert column(raw, "val") == [2, 3]
    run(raw, splits="train", format="ofrecord")
    assert sorted(column(raw, "train", "class/label")) == [0, 2]


def test_validation_alone_from_the_official_tars(raw):
    run(imagenet.official(raw), splits="val")
    assert column(raw, "validation") == VAL_LABELS


def test_test_images_are_unlabelled(raw):
    put(imagenet.official(raw) / "ILSVRC2012_img_test_v10102019.tar", tar({"test/ILSVRC2012_test_00000001.JPEG": JPEG}))
    run(raw)
    assert (column(raw, "test"), column(raw, "test", "image/class/synset")) == ([-1], [b""])


SAVED_AS = {
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank lines and spaces": lambda text: "\n" + text.replace("\n", "  \n\n").rstrip(),
    "quoted": lambda text: "".join(f'"{line}"\n' for line in text.splitlines()),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";").replace("\n", ";;\n"),
    "a header": lambda text: "Exported labels\n" + text,
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    "labels", ["synset_labels.txt", "LOC_val_solution.csv", "ILSVRC2012_validation_ground_truth.txt"]
)
def test_label_files_as_editors_save_them(labels, saved_as, expected, raw):
    (imagenet.flat(raw) / "synset_labels.txt").unlink()
    table = "".join(f"{synset} {k} x\n" for k, synset in enumerate(DEVKIT, 1))
    text = {"s": imagenet.SYNSET_LABELS, "L": imagenet.SOLUTION, "I": imagenet.DEVKIT_IDS}[labels[0]]
    files = {labels: text, "LOC_synset_mapping.txt": imagenet.MAPPING, "map_clsloc.txt": table}
    put_all(raw, {name: SAVED_AS[saved_as](content) for name, content in files.items()})
    assert run(raw).fingerprints.content == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"synset_labels.txt": "n01440764\n" * 3}, "3 labels for 4 validation images"),
        ({"synset_labels.txt": "n01440764\n" * 5}, "5 labels for 4"),
        ({"synset_labels.txt": "n01440764\noops\nn01440764\nn01440764\n"}, "line 2 is 'oops'"),
        ({"synset_labels.txt": "1\n2\n3\n4\n"}, "one synset"),
        ({"synset_labels.txt": "n09999999\n" * 4}, "does not list these classes: n09999999"),
        ({"ILSVRC2012_validation_ground_truth.txt": imagenet.DEVKIT_IDS}, "no table of them"),
        ({"synset_labels.txt": "n01440764\n" * 4, "LOC_val_solution.csv": imagenet.SOLUTION}, "disagree"),
        ({}, "nothing labels them"),
    ],
    ids=range(8),
)
def test_labels_that_cannot_be_trusted(files, message, raw):
    (imagenet.flat(raw) / "synset_labels.txt").unlink()
    with pytest.raises(DataError, match=message):
        run(put_all(raw, files), on_error="skip")


def test_a_gap_in_the_image_numbers_cannot_shift_labels(raw):
    move(
        imagenet.flat(raw) / "validation/ILSVRC2012_val_00000002.JPEG", raw / "validation/ILSVRC2012_val_00000009.JPEG"
    )
    with pytest.raises(DataError, match="not numbered 1 to 4"):
        run(raw)


def test_images_with_no_label_and_labels_with_no_image(raw):
    val = imagenet.kaggle(raw) / "ILSVRC/Data/CLS-LOC/val"
    move(val / "ILSVRC2012_val_00000002.JPEG", val / "other.JPEG")
    put(val.with_name("train") / "loose.jpg", JPEG)
    with pytest.raises(DataError) as caught:
        run(raw)
    assert len(caught.value.problems) == 3
    assert run(raw, on_error="skip").splits["validation"].tally.skips == {"no-label": 1, "missing-image": 1}


def test_the_devkit_asks_for_its_extra(raw, monkeypatch):
    imagenet.official(raw)
    monkeypatch.setitem(sys.modules, "scipy.io", None)
    with pytest.raises(MissingExtraError, match=r"pip install -e '\.\[devkit\]'"):
        run(raw)


def test_nothing_found_and_rival_folders(raw):
    put(raw / "imagenette.tgz", tar({"train/a/1.jpg": JPEG}, "w:gz"))
    with pytest.raises(DataError, match=r"(?s)no images in .*must be unpacked"):
        run(raw)
    shutil.rmtree(raw)
    with pytest.raises(DataError, match="More than one folder could be train"):
        run(put_all(raw, {"full/train/a/1.jpg": JPEG, "small/train/a/1.jpg": JPEG}))


def test_the_summary_compares_with_the_official_counts(raw, monkeypatch):
    assert "Official" not in summarize(run(imagenet.flat(raw)))
    shutil.rmtree(raw)
    put(raw / "ILSVRC2012_img_val.tar", tar({f"n{k:08d}/{k}.JPEG": JPEG for k in range(1000)}))
    assert "NOT met: 50,000 images in 1,000 classes; this has 1,000 in 1,000" in summarize(run(raw))
    monkeypatch.setattr("dataprep.converters.sources.imagenet.source._OFFICIAL_RECORDS", {"validation": 1000})
    assert "counts are met" in summarize(run(raw))


def test_namesakes_in_two_archives_are_compared(raw):
    put(raw / "train_part1.tar", tar({"cat/1.jpg": JPEG}))
    put(raw / "train_part2.tar", tar({"cat/1.jpg": JPEG[:-3] + b"x" + JPEG[-2:]}))
    with pytest.raises(DataError, match="twice, and differ"):
        run(raw)


@pytest.mark.parametrize(
    "names", [["train/photos/a/1.jpg", "train/photos/b/1.jpg"], ["train/a/1.jpg", "train/b/1.jpg", "test/all/1.jpg"]]
)
def test_wrappers_are_no_classes(names, raw):
    assert summarize(run(put_all(raw, dict.fromkeys(names, JPEG)))).endswith("2 classes: a, b")


def test_doubtful_classes_are_pointed_out(raw, caplog):
    run(put_all(raw, dict.fromkeys(["train/a/x/1.jpg", "train/a/y/1.jpg", "train/b/1.jpg", "val/c/1.jpg"], JPEG)))
    assert ("subfolders of a" in caplog.text, "train lacks, and they get labels too: c" in caplog.text) == (True, True)
    with pytest.raises(DataError, match="B and b"):
        run(put_all(raw, {"val/B/2.jpg": JPEG}))


def test_boxes_of_namesakes_in_subfolders_and_a_class_list_with_spaces(raw):
    files = {f"train/great dane/day{day}/1.jpg": JPEG for day in (1, 2, 3)} | {"train/pug/1.jpg": JPEG}
    files |= {f"train/great dane/day{day}/1.xml": imagenet.xml([("x", (25 * day, 0, 99, 9))]) for day in (1, 2)}
    run(put_all(raw, files | {"synsets.txt": "pug\ngreat dane\n", "words.txt": "unrelated"}))
    found = dict(
        zip(column(raw, "train", "image/filename"), column(raw, "train", "image/object/bbox/xmin"), strict=True)
    )
    assert found == {b"day1/1.jpg": [0.25], b"day2/1.jpg": [0.5], b"day3/1.jpg": [], b"1.jpg": []}


def test_kaggles_columns_in_the_other_order(tmp_path, out):
    rows = [",".join(line.split(",")[::-1]) for line in imagenet.SOLUTION.splitlines()]
    put(imagenet.kaggle(tmp_path / "raw") / "LOC_val_solution.csv", "\n".join(rows))
    convert("imagenet", tmp_path / "raw", out, workers=1)
    assert [record["image/class/synset"].decode() for record in open_split(out, "val")] == imagenet.VAL_SYNSETS
    assert verify(out, against=tmp_path / "raw").ok


@pytest.mark.parametrize("mask", ["x (1)_mask.jpg", "x (1)_mask_1.jpg", "mask-x (1).jpg", "masks/x (1).jpg"])
def test_masks_among_the_photos(mask, raw):
    for name in ("a/x (1).jpg", "a/gas_mask.jpg", "b/gas.jpg"):
        put(raw / name, JPEG)
    assert run(raw).warnings == ()
    put(raw / "a" / mask, JPEG)
    [warning] = run(raw).warnings
    assert ("1 image named like the mask of another" in warning, f": a/{mask}." in warning) == (True, True)


def test_subfolders_are_said_to_join_their_parent(raw):
    for name in ("cat/old/1.jpg", "cat/young/2.jpg", "dog/3.jpg"):
        put(raw / name, JPEG)
    [warning] = run(raw).warnings
    assert "all images in cat/old/, cat/young/ get the class cat" in warning


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_class_in_two_unicode_forms(split, raw):
    for name in ("train/caf\xe9/1.jpg", "train/tea/2.jpg", f"{split}/cafe\u0301/3.jpg"):
        put(raw / name, JPEG)
    [warning] = run(raw).warnings
    assert ("NFC and NFD" in warning, r"'cafe\u0301' and 'caf\xe9'" in warning) == (True, True)
