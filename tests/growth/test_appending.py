"""`--append` where labels, options, hold-outs and readers make it hard."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest

from dataprep.converters import convert, reshard, write_dataset
from dataprep.core import DataError, OutputError, read_ledger, read_manifest
from dataprep.readers import ImageNetReader, VolumeReader, open_split
from dataprep.verifiers import diff, verify
from tests.support import medical, scenes, stock, stored, tiles
from tests.support.files import copy_tree, dataprep, move, put, snapshot
from tests.support.growing import ALL, GROWING, NEW, OLD, coco, only_train, photo, split_of
from tests.support.records import build

pytestmark = pytest.mark.slow

FOLDERS = GROWING["imagenet-tfrecord"]


@pytest.fixture
def raw(tmp_path, out):
    FOLDERS.convert(FOLDERS.draw(tmp_path / "raw", OLD), out)
    return tmp_path / "raw"


def append(dataset, raw, out, **options):
    return convert(dataset, raw, out, workers=1, append=True, **options)


def labels(manifest):
    return {entry.name: entry.label for entry in manifest.classes}


def assert_proved(out, against):
    report = verify(out, against=against, deep=True, workers=1)
    assert report.faults == []
    assert any("is in the shards" in sentence for sentence in report.proved), report


@pytest.mark.parametrize("whole", [False, True])
def test_a_new_class_follows_the_old_ones(whole, raw, out, tmp_path):
    new = raw if whole else tmp_path / "new"
    put(new / "train/bee/x.jpg", photo(90))
    put(new / "train/dog/y.jpg", photo(91))
    grown = append("imagenet", new, out)
    assert labels(grown) == {"ant": 1, "cat": 2, "dog": 3, "bee": 4}
    assert {(each["image/class/text"], each["image/class/label"]) for each in open_split(out)} == {
        (name.encode(), label) for name, label in labels(grown).items()
    }
    assert_proved(out, [raw] if whole else [raw, new])
    once = FOLDERS.convert(copy_tree(new, raw), tmp_path / "once", classes="ant,cat,dog,bee")
    assert reshard(out, tmp_path / "dealt", workers=1).fingerprints == once.fingerprints


def test_an_export_that_numbers_its_classes_anew_is_joined_by_name(out, tmp_path):
    coco(tmp_path / "old", OLD, split_of)
    coco(tmp_path / "new", NEW, split_of, {0: "dog", 1: "eel", 2: "cat", 3: "ant"})
    convert("coco", tmp_path / "old", out, workers=1)
    assert labels(append("coco", tmp_path / "new", out)) == {"ant": 1, "cat": 3, "dog": 5, "eel": 6}
    for record in open_split(out):
        assert record["image/object/class/label"].tolist() == [2 * (int(record["image/source_id"]) // 3 % 3) + 1]
    assert_proved(out, [tmp_path / "old", tmp_path / "new"])


def test_chosen_classes_hold_for_new_items_and_can_grow(out, tmp_path):
    old, new, whole = (FOLDERS.draw(tmp_path / str(len(each)), each) for each in (OLD, NEW, ALL))
    FOLDERS.convert(old, out, classes="dog,ant")
    assert append("imagenet", new, out).splits["train"].tally.skips == {"class-not-chosen": 7}
    assert_proved(out, whole)
    grown = append("imagenet", whole, out, classes="cat,dog,ant")
    assert (labels(grown), grown.splits["train"].tally.skips) == ({"dog": 1, "ant": 2, "cat": 3}, {})
    once = FOLDERS.convert(whole, tmp_path / "once", classes="dog,ant,cat")
    assert grown.fingerprints.content == once.fingerprints.content
    assert_proved(out, whole)


def test_a_changed_box_is_refused_by_name(out, tmp_path):
    coco(raw := tmp_path / "raw", OLD, split_of)
    convert("coco", raw, out, workers=1)
    coco(raw, ALL, split_of)
    document = json.loads((path := raw / "annotations/instances_train.json").read_text())
    document["annotations"][0]["bbox"][0] += 1
    path.write_text(json.dumps(document))
    with pytest.raises(DataError, match=r"train/p001.jpg: its object/bbox/xmin, object/bbox/xmax changed"):
        append("coco", raw, out)


def test_a_new_image_with_an_old_id_is_refused(out, tmp_path):
    coco(tmp_path / "old", OLD, split_of)
    convert("coco", tmp_path / "old", out, workers=1)
    coco(new := tmp_path / "new", [0], split_of)
    path = new / "annotations/instances_train.json"
    path.write_text(path.read_text().replace('id": 0', 'id": 2'))
    with pytest.raises(DataError, match=r"p000.jpg: it has the id '2', which train/p002.jpg has"):
        append("coco", new, out)


def test_a_grown_json_beside_only_the_new_images(out, tmp_path):
    coco(tmp_path / "old", OLD, split_of)
    convert("coco", tmp_path / "old", out, workers=1)
    coco(new := tmp_path / "new", ALL, split_of)
    for number in OLD:
        (new / f"{split_of(number)}/p{number:03d}.jpg").unlink()
    assert append("coco", new, out).splits["train"].found == {"images": 18, "annotations": 18}


@pytest.mark.parametrize("target", ["train/cat/p001.jpg", "val/ant/p001.jpg", "test/ant/p001.jpg"])
def test_an_item_that_was_relabelled_or_moved_is_not_added_twice(target, raw, out):
    before = snapshot(out)
    move(raw / "train/ant/p001.jpg", raw / target)
    with pytest.raises(DataError, match=f"{target}: the output has it as 'ant/p001.jpg' in train"):
        append("imagenet", raw, out)
    assert snapshot(out) == before


def test_a_copy_of_an_old_image_is_added_with_a_warning(raw, out):
    put(raw / "val/ant/twin.jpg", photo(1))
    [warning] = append("imagenet", raw, out).warnings
    assert "val/ant/twin.jpg (validation) is train/ant/p001.jpg (train)" in warning


def test_a_skipped_item_is_added_once_it_is_sound(out, tmp_path):
    raw = FOLDERS.draw(tmp_path / "raw", OLD)
    put(raw / "train/ant/late.jpg", photo(70)[:200])
    FOLDERS.convert(raw, out, on_error="skip")
    before = snapshot(out)
    append("imagenet", raw, out)
    assert snapshot(out) == before
    put(raw / "train/ant/late.jpg", photo(70))
    train = append("imagenet", raw, out).splits["train"]
    assert (train.records, train.found, train.tally.skipped) == (13, {"images": 13}, {})
    assert_proved(out, raw)


def test_bad_new_items_stop_the_run_or_are_listed(raw, out):
    put(raw / "train/ant/bad.jpg", b"no picture")
    with pytest.raises(DataError, match=r"bad\.jpg"):
        append("imagenet", raw, out)
    train = append("imagenet", raw, out, on_error="skip").splits["train"]
    assert (train.records, train.tally.skipped) == (12, {"images": 1})
    assert_proved(out, raw)


@pytest.mark.parametrize(
    "option", [{"seed": 1}, {"max_side": 20}, {"format": "ofrecord"}, {"val": 0.5}, {"classes": "ant"}]
)
def test_options_cannot_change(option, raw, out):
    with pytest.raises(OutputError, match="must be made as the output's were"):
        append("imagenet", raw, out, **option)


def test_new_items_follow_their_group_and_their_copies(out, tmp_path):
    for n in range(20):
        put(tmp_path / f"old/train/{'ab'[n % 2]}/patient{n // 2}_{n}.jpg", photo(n))
    convert("imagenet", tmp_path / "old", out, workers=1, val=0.3, group="patient[0-9]+")
    held = sorted(entry.source for entry in read_ledger(out, "val"))
    for n in range(10):
        put(tmp_path / f"new/train/a/patient{n}_later.jpg", photo(50 + n))
    put(tmp_path / "new/train/a/patient77_copy.jpg", (tmp_path / "old" / held[0]).read_bytes())
    append("imagenet", tmp_path / "new", out)
    train, val = (
        {Path(entry.source).name.split("_")[0] for entry in read_ledger(out, name)} for name in ("train", "val")
    )
    assert not train & val
    assert val == {"patient77", *(Path(source).name.split("_")[0] for source in held)}


def test_folds_stay_a_partition_and_single_items_fill_the_share(tmp_path):
    old = FOLDERS.draw(tmp_path / "old", OLD, only_train)
    outs = {f"{fold}/3": tmp_path / str(fold) for fold in (1, 2, 3)}
    for fold, out in outs.items():
        FOLDERS.convert(old, out, fold=fold)
    FOLDERS.convert(old, tmp_path / "share", val=0.25)
    for number in NEW:
        for out in (*outs.values(), tmp_path / "share"):
            append("imagenet", FOLDERS.draw(tmp_path / f"new{number}", [number], only_train), out)
    folds = [[entry.id for entry in read_ledger(out, "val")] for out in outs.values()]
    assert len({*folds[0], *folds[1], *folds[2]}) == sum(map(len, folds)) == 24
    assert max(map(len, folds)) <= 9
    assert len(open_split(tmp_path / "share", "val")) == 6


def test_inrias_custom_holds_for_new_tiles(out, tmp_path):
    for folder, names in (("old", ["austin1", "austin6"]), ("new", ["vienna2", "vienna9"])):
        for name in names:
            tiles.write_pair(tmp_path / folder / "train", name, *tiles.random_tile(len(name) * int(name[-1]), 8, 8))
    convert("inria", tmp_path / "old", out, workers=1, patch=8)
    splits = append("inria", tmp_path / "new", out).splits
    assert [list(split.details["tiles"]) for split in splits.values()] == [
        ["austin6", "vienna9"],
        ["austin1", "vienna2"],
    ]
    assert_proved(out, [tmp_path / "old", tmp_path / "new"])


@pytest.mark.parametrize(
    ("old_values", "new_values", "stored_as"),
    [
        ((0, 1, 255), (0, 255), {0: 0, 255: 255}),
        ((0, 255), (0,), {0: 0}),
        ((0, 2), (1, 7), {1: 1, 7: 7}),
        ((10, 300), (300, 5), {300: 1, 5: 2}),
    ],
)
def test_a_masks_value_keeps_its_meaning(old_values, new_values, stored_as, out, tmp_path):
    for folder, values in (("old", old_values), ("new", new_values)):
        scenes.save(tmp_path / f"{folder}/images/{folder}.png", scenes.photo(len(folder) + values[0] + len(values)))
        mask = scenes.labels(1, values, dtype=np.uint16 if max(old_values) > 255 else np.uint8)
        scenes.save(tmp_path / f"{folder}/masks/{folder}.png", mask)
    convert("segmentation", tmp_path / "old", out, workers=1)
    append("segmentation", tmp_path / "new", out)
    assert (scenes.stored_masks(out)["new"] == np.vectorize(stored_as.get)(mask)).all()
    assert_proved(out, [tmp_path / "old", tmp_path / "new"])


def test_new_volumes_get_the_old_figures_and_an_open_reader_its_old_foreground(out, tmp_path):
    medical.draw_nnunet(tmp_path / "old", cases=2)
    before = convert("volumes", tmp_path / "old", out, workers=1, spacing="median", normalize="ct")
    reader = VolumeReader(out, batch_size=1, crop=2, foreground=1.0, output="numpy", backend="cpu")
    medical.draw_nnunet(tmp_path / "all", cases=3)
    medical.write(tmp_path / "all/imagesTr/pet_002_0000.nii.gz", 1000 * medical.scan(4))
    volumes = append("volumes", tmp_path / "all", out).splits["train"].details["volumes"]
    figures = before.splits["train"].details["volumes"]["pet_000"]["preprocessed"]["normalization"][0]
    assert volumes["pet_002"]["preprocessed"]["normalization"][0] == figures
    assert all(batch["label"].any() for batch in reader)
    assert_proved(out, tmp_path / "all")
    medical.describe(
        tmp_path / "all", channel_names={"0": "CT", "1": "SUV"}, labels={"background": 0, "tumour": 1, "liver": 2}
    )
    with pytest.raises(DataError, match="'tumour' is 1, and was 2"):
        append("volumes", tmp_path / "all", out)


def test_a_reader_finishes_on_the_old_data_and_its_state_says_so(raw, out, caplog):
    def opened():
        return ImageNetReader(out, batch_size=3, size=8, backend="cpu", output="numpy", workers=1)

    expected, reader = [batch["image"] for batch in opened()], opened()
    batches = iter(reader)
    first, midway = next(batches), reader.state_dict()
    append("imagenet", FOLDERS.draw(raw, NEW), out)
    assert np.array_equal([batch["image"] for batch in (first, *batches)], expected)
    with pytest.raises(DataError, match=r"(?s)has grown .* from 12 samples an epoch to 18.*set_epoch\(1\)"):
        opened().load_state_dict(midway)
    with caplog.at_level(logging.WARNING):
        (resumed := opened()).load_state_dict(reader.state_dict())
    assert ("has grown" in caplog.text, list(resumed)) == (True, [])
    resumed.set_epoch(1)
    assert sorted(np.concatenate([batch["index"] for batch in resumed])) == list(range(18))


def test_stock_readers_that_glob_find_old_and_new(tf, dali, raw, out):
    append("imagenet", FOLDERS.draw(raw, NEW), out)
    shards, indexes = stock.shards_and_indexes(out, "train")
    assert shards == sorted(tf.io.gfile.glob(f"{out}/train-?????-of-?????.tfrecord"))
    expected = sorted(f"p{n:03d}.jpg".encode() for n in ALL if split_of(n) == "train")
    assert sorted(record["image/filename"][1][0] for record in stock.tf_records(tf, shards)) == expected
    name = {"image/filename": dali.tfrecord.FixedLenFeature((), dali.tfrecord.string, "")}
    rows = stock.run_dali(
        dali,
        lambda: dali.fn.readers.tfrecord(path=shards, index_path=indexes, features=name, name="reader")[
            "image/filename"
        ],
    )
    assert sorted(row.tobytes() for [row] in rows) == expected


def test_a_resharded_output_grows_on(raw, out, tmp_path):
    append("imagenet", FOLDERS.draw(raw, NEW[:4]), out)
    reshard(out, dealt := tmp_path / "dealt", workers=1, format="webdataset")
    append("imagenet", FOLDERS.draw(raw, NEW), dealt)
    FOLDERS.convert(raw, tmp_path / "once")
    assert diff(dealt, tmp_path / "once", workers=1).same_content
    assert_proved(dealt, raw)


@pytest.mark.parametrize("format", ["tfrecord", "webdataset"])
@pytest.mark.parametrize("name", [None, str])
def test_write_dataset_appends(name, format, out, tmp_path):
    options = {"name": name, "workers": 1}
    write_dataset(out, {"train": range(9), "val": range(50, 53)}, build, format=format, seed=4, **options)
    whole = {"train": range(12), "val": range(50, 55), "test": [70]}
    new = {"train": range(9, 12), "val": [53, 54], "test": [70]}
    if name is None:
        with pytest.raises(DataError, match=r"(?s)train\[0\]: it has changed in photo.*give the old items first"):
            write_dataset(out, new, build, append=True, **options)
    write_dataset(out, new if name else whole, build, append=True, **options)
    before = snapshot(out)
    write_dataset(out, whole, build, append=True, **options)
    assert (snapshot(out), verify(out, deep=True).findings) == (before, [])
    once = write_dataset(tmp_path / "once", whole, build, format=format, seed=4, **options)
    assert reshard(out, tmp_path / "dealt", workers=1).fingerprints == once.fingerprints


def test_outputs_of_the_released_version_grow_and_stay_version_1(tmp_path):
    stored.draw(raw := tmp_path / "raw")
    folder = copy_tree(Path(__file__).parents[1] / "stored/v1", tmp_path / "stored")
    stored.draw_more(raw)
    for name, options in stored.CONVERSIONS.items():
        grown = append(dataset := name.partition("-")[0], raw / dataset, folder / name)
        once = convert(dataset, raw / dataset, tmp_path / name, workers=1, **options)
        assert (grown.format_version, len(grown.options["appended"])) == (1, 1)
        assert diff(folder / name, tmp_path / name, workers=1).changes == []
        for split, entry in once.splits.items():
            for field, expected in entry.statistics.items():
                assert grown.splits[split].statistics[field].std == pytest.approx(expected.std)
        assert_proved(folder / name, raw / dataset)


def test_the_command_takes_the_outputs_options(tmp_path, out):
    old, new = FOLDERS.draw(tmp_path / "old", OLD), FOLDERS.draw(tmp_path / "new", NEW)
    dataprep("convert", "imagenet", old, out, "--format", "ofrecord", "--shards", "2", "--max-side", "32")
    shutil.copytree(out, tmp_path / "before")
    assert "--append" in dataprep("convert", "imagenet", new, out, "--format", "ofrecord").stderr
    assert "Added 6 records to train" in dataprep("convert", "imagenet", new, out, "--append", "--workers", "2").stderr
    assert read_manifest(out).splits["train"].shards[-1].files == ("train/part-00002",)
    assert dataprep("verify", out, "--against", old, "--against", new).returncode == 0
    assert "8" in dataprep("diff", tmp_path / "before", out).stdout
